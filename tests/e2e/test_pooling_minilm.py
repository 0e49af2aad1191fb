"""Two real encoders through the server, against what sentence-transformers makes of them."""

import json

import numpy as np
import pytest

from api_client import error_of, openai_client, post
from harness import ROOT, Server

EXPECTED = json.loads((ROOT / "tests/fixtures/minilm.json").read_text())
QUERY, TEXTS = EXPECTED["query"], EXPECTED["texts"]
# sentence-transformers cuts long texts without being asked.
CUT = {"truncate_prompt_tokens": -1}


@pytest.fixture(scope="module")
def embedder():
    with Server(EXPECTED["embedder"]) as server:
        yield server


@pytest.fixture(scope="module")
def reranker():
    with Server(EXPECTED["reranker"]) as server:
        yield server


def scores(server, path="/score", **body):
    return [entry["score"] for entry in post(server, path, **body, **CUT)["data"]]


def test_embeddings_match_sentence_transformers(embedder):
    """With no format given, the client asks for base64 and decodes it."""
    with openai_client(embedder) as client:
        ask = {"model": EXPECTED["embedder"], "input": TEXTS, "extra_body": CUT}
        packed = client.embeddings.create(**ask)
        plain = client.embeddings.create(**ask, encoding_format="float")
    vectors = np.float32([entry.embedding for entry in packed.data])
    assert np.array_equal(vectors, np.float32([entry.embedding for entry in plain.data]))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-6)
    assert min(np.sum(vectors * EXPECTED["embeddings"], axis=1)) > 0.999


def test_an_embedding_is_the_same_alone_in_a_batch_and_from_ids(embedder):
    batch = post(embedder, "/v1/embeddings", input=TEXTS, **CUT)["data"]
    ids = post(embedder, "/tokenize", prompt=TEXTS[1])["tokens"]
    for given in [TEXTS[1], ids, [ids]]:
        reply = post(embedder, "/v1/embeddings", input=given)
        assert reply["data"] == [batch[1] | {"index": 0}]
        assert reply["usage"]["prompt_tokens"] == reply["usage"]["total_tokens"] == len(ids)


def test_a_long_text_is_never_cut_unasked(embedder, reranker):
    for server, path, body, limit in [
        (embedder, "/v1/embeddings", {"input": TEXTS}, 256),
        (reranker, "/rerank", {"query": QUERY, "documents": TEXTS}, 512),
    ]:
        message = error_of(server.http.post(path, json=body))["message"]
        assert message.startswith(f"This model's maximum context length is {limit} tokens.")


def test_an_embedding_model_scores_by_cosine(embedder):
    found = scores(embedder, text_1=QUERY, text_2=TEXTS)
    assert found == pytest.approx(EXPECTED["cosines"], abs=0.005)
    assert scores(embedder, text_1=[QUERY, TEXTS[0]], text_2=[TEXTS[1], TEXTS[0]]) == [found[1], 1]


def test_scores_match_the_cross_encoder_in_every_spelling(reranker):
    found = scores(reranker, text_1=QUERY, text_2=TEXTS)
    assert found == pytest.approx(EXPECTED["scores"], abs=0.02)
    assert scores(reranker, "/v1/score", queries=QUERY, documents=TEXTS[1]) == found[1:2]
    assert scores(reranker, data_1=[QUERY] * 2, data_2=TEXTS[:2]) == found[:2]


@pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
def test_documents_are_ranked_as_the_cross_encoder_ranks_them(reranker, path):
    order = np.argsort(EXPECTED["scores"])[::-1].tolist()
    results = post(reranker, path, query=QUERY, documents=TEXTS, **CUT)["results"]
    assert [(one["index"], one["document"]["text"]) for one in results] == [
        (i, TEXTS[i]) for i in order
    ]
    wrapped = [{"text": text} for text in TEXTS]
    best = post(reranker, path, query=QUERY, documents=wrapped, top_n=2, **CUT)["results"]
    assert best == results[:2]
