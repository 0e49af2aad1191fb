"""The fields and refusals of the pooling routes, on tiny random models."""

import base64
import json
import re
import shutil

import numpy as np
import pytest

from api_client import CHAT, COMPLETIONS, HELLO, error_of, metric, post
from harness import ROOT, TINY_LLAMA, Server

EMBEDDINGS = "/v1/embeddings"
FIXTURES = ROOT / "tests/fixtures/pooling"
AS_EMBEDDER = (TINY_LLAMA, "--runner", "pooling", "--max-model-len", 64)
WIDTH = json.loads((TINY_LLAMA / "config.json").read_text())["hidden_size"]
BODIES = {
    EMBEDDINGS: {"input": [[5]]},
    "/pooling": {"input": [[5]]},
    "/classify": {"input": [[5]]},
    "/score": {"text_1": "a", "text_2": "b"},
    "/rerank": {"query": "a", "documents": ["b"]},
    COMPLETIONS: {"prompt": [5]},
    CHAT: {"messages": HELLO},
}


@pytest.fixture(scope="module")
def embedder():
    matryoshka = json.dumps({"matryoshka_dimensions": [8, 16]})
    with Server(*AS_EMBEDDER, "--hf-overrides", matryoshka) as server:
        yield server


@pytest.fixture(scope="module")
def classifier():
    with Server(FIXTURES / "qwen2-classifier", "--tokenizer", TINY_LLAMA) as server:
        yield server


def embed(server, **body):
    (entry,) = post(server, EMBEDDINGS, **body)["data"]
    return entry["embedding"]


def unit(vector):
    return np.array(vector) / np.linalg.norm(vector)


def ids_of(server, **body):
    return post(server, "/tokenize", **body)["tokens"]


def test_a_reply_has_vllms_envelope(embedder):
    before = metric(embedder, "request_success_total", finished_reason="stop")
    reply = post(embedder, EMBEDDINGS, input=[[5, 6], [7]])
    assert re.fullmatch("embd-[0-9a-f]{32}", reply["id"])
    assert (reply["object"], reply["model"]) == ("list", str(TINY_LLAMA))
    assert [(one["index"], one["object"], len(one["embedding"])) for one in reply["data"]] == [
        (i, "embedding", WIDTH) for i in range(2)
    ]
    assert reply["usage"]["total_tokens"] == 3
    assert metric(embedder, "request_success_total", finished_reason="stop") == before + 2


def test_vectors_are_shortened_and_then_normalized(embedder):
    raw = embed(embedder, input="Owls", normalize=False)
    assert np.linalg.norm(raw) > 2
    assert embed(embedder, input="Owls") == pytest.approx(unit(raw), abs=1e-6)
    assert embed(embedder, input="Owls", dimensions=8) == pytest.approx(unit(raw[:8]), abs=1e-6)


def test_messages_go_through_the_template(embedder):
    for fields in [{}, {"add_generation_prompt": True}]:
        ids = ids_of(embedder, messages=HELLO, **{"add_generation_prompt": False} | fields)
        assert embed(embedder, messages=HELLO, **fields) == embed(embedder, input=ids)


def test_truncation_keeps_the_start_of_a_text_and_the_end_of_ids(embedder):
    ids, cut = ids_of(embedder, prompt="123456"), {"truncate_prompt_tokens": 2}
    start = embed(embedder, input=ids[:2])
    assert embed(embedder, input="123456", **cut) == start
    assert embed(embedder, input="123456", add_special_tokens=False, **cut) == start
    assert embed(embedder, input=ids, **cut) == embed(embedder, input=ids[-2:])


def test_a_cached_prefix_does_not_change_a_vector(embedder):
    ids = list(range(70, 134))
    assert embed(embedder, input=ids) == embed(embedder, input=ids)


def test_pooling_gives_a_vector_for_each_token_if_told_to_pool_none(start_server, embedder):
    config = {"pooling_type": "ALL", "dimensions": 8}
    server = start_server(
        *AS_EMBEDDER, "--pooler-config", json.dumps(config), "--hf-overrides.is_matryoshka", "true"
    )
    ids = list(range(70, 110))
    for _ in range(2):  # The second time, a prefix could come from the cache.
        rows = post(server, "/pooling", input=ids)["data"][0]["data"]
        assert len(rows) == 40
        assert [rows[2], rows[-1]] == [
            embed(embedder, input=ids[:n], dimensions=8) for n in [3, 40]
        ]
    packed = post(server, "/pooling", input=ids, encoding_format="base64")["data"][0]["data"]
    assert base64.b64decode(packed) == np.float32(rows).tobytes()
    assert "/pooling" in error_of(server.http.post(EMBEDDINGS, json={"input": ids}))["message"]


def test_a_model_that_asks_for_lower_case_gets_it(start_server, tmp_path):
    folder = shutil.copytree(TINY_LLAMA, tmp_path / "model")
    shutil.copytree(FIXTURES / "qwen3-last-token/1_Pooling", folder / "1_Pooling")
    shutil.copy(FIXTURES / "qwen3-last-token/modules.json", folder)
    (folder / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    server = start_server(folder, "--runner", "pooling")
    assert embed(server, input="GRÖßE") == embed(server, input=ids_of(server, prompt="größe"))


def test_classes_match_transformers(classifier):
    cases = json.loads((FIXTURES / "qwen2-classifier/expected.json").read_text())
    inputs = [case["input_ids"] for case in cases]
    data = post(classifier, "/classify", input=inputs)["data"]
    raw = post(classifier, "/classify", input=inputs, activation=False)["data"]
    pooled = post(classifier, "/pooling", input=inputs)["data"]
    for i, case in enumerate(cases):
        odds = np.exp(case["result"])
        assert raw[i]["probs"] == pytest.approx(case["result"], abs=0.03)
        assert data[i] == {
            "index": i,
            "label": f"LABEL_{odds.argmax()}",
            "probs": pytest.approx(odds / odds.sum(), abs=0.01),
            "num_classes": 2,
        }
        assert pooled[i]["data"] == pytest.approx(data[i]["probs"])


@pytest.mark.parametrize(
    ("model", "fit"),
    [
        ("tiny_server", {COMPLETIONS, CHAT}),
        ("embedder", {EMBEDDINGS, "/pooling", "/score", "/rerank"}),
        ("classifier", {"/pooling", "/classify"}),
    ],
)
def test_a_route_unfit_for_the_model_is_a_400(request, model, fit):
    server = request.getfixturevalue(model)
    for path, body in BODIES.items():
        response = server.http.post(path, json=body)
        if path in fit:
            assert response.status_code == 200, response.text
        else:
            error = error_of(response)
            assert (error["type"], error["param"]) == ("BadRequestError", "model")


@pytest.mark.parametrize(
    ("path", "field", "values"),
    [
        (EMBEDDINGS, "input", [None, "", [], [[]], ["a", ""], 7, [-7], [384], [5] * 65]),
        (EMBEDDINGS, "dimensions", [0, -1, 9, 10**6, "few"]),
        (EMBEDDINGS, "encoding_format", ["bytes"]),
        (EMBEDDINGS, "truncate_prompt_tokens", [0, 65]),
        (EMBEDDINGS, "cache_salt", ["s" * 2000]),
        ("/pooling", "task", ["classify"]),
        ("/score", "text_1", [None, 7]),
        ("/score", "text_2", [None, []]),
        ("/rerank", "query", [None, ["a"]]),
        ("/rerank", "documents", [None, [], ["a"] * 5000]),
        ("/rerank", "top_n", [-1]),
    ],
)
def test_a_bad_value_is_named(embedder, path, field, values):
    for value in values:
        response = embedder.http.post(path, json=BODIES[path] | {field: value})
        assert error_of(response)["param"] == field
    assert len(embed(embedder, input="a")) == WIDTH


def test_texts_must_pair_up(embedder):
    response = embedder.http.post("/score", json={"text_1": ["a", "b"], "text_2": ["c"] * 3})
    assert "got 2:3" in error_of(response)["message"]


def test_only_a_matryoshka_model_shortens_its_vectors(start_server):
    server = start_server(TINY_LLAMA, "--task", "embed")
    response = server.http.post(EMBEDDINGS, json={"input": "a", "dimensions": 8})
    assert "matryoshka" in error_of(response)["message"]
    assert len(embed(server, input="a", dimensions=WIDTH)) == WIDTH
