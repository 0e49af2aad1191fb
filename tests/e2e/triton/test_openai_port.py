"""The OpenAI routes of a whole repository, and the metrics of all ports."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from api_client import CHAT, COMPLETIONS, HELLO, complete, error_of, openai_client, post
from harness import ROOT, TINY_LLAMA
from triton_harness import write_model


def test_every_model_is_listed_and_answers(triton):
    client = openai_client(triton.openai)
    names = [model.id for model in client.models.list()]
    assert names == ["eyes", "long", "tiny", "tuned", "poet", "vectors"]
    assert client.models.retrieve("tiny").max_model_len == 256
    for name in names[:-1]:
        reply = client.chat.completions.create(model=name, messages=HELLO, max_tokens=2)
        assert (reply.model, reply.usage.completion_tokens > 0) == (name, True)
    assert client.embeddings.create(model="vectors", input="Hello").data[0].embedding
    chunks = client.completions.create(model="tiny", prompt="Hi", temperature=0, stream=True)
    text = "".join(chunk.choices[0].text for chunk in chunks)
    assert text == complete(triton.openai, "Hi", model="tiny")["text"]
    assert triton.openai.http.get("/health/ready").status_code == 200


def test_a_request_has_to_name_one_of_several_models(triton):
    send = triton.openai.http.post
    assert "`tiny`" in error_of(send(COMPLETIONS, json={"prompt": "Hi"}))["message"]
    unknown = send(COMPLETIONS, json={"model": "owl", "prompt": "Hi"})
    assert "`owl` does not exist" in error_of(unknown, 404)["message"]
    assert "invalid JSON" in error_of(send(COMPLETIONS, content="{"))["message"]


def test_the_front_ends_flags(start_triton, tmp_path, tmp_path_factory):
    tokenizer = tmp_path_factory.mktemp("tokenizer")
    (tokenizer / "tokenizer.json").symlink_to(TINY_LLAMA / "tokenizer.json")
    (tokenizer / "chat_template.jinja").write_text("Owl: {{ messages[0].content }}")
    adapters = json.dumps({"poet": str(ROOT / "tests/fixtures/adapters/llama-all")})
    for name, more in [("a", {}), ("b", {"chat_template": "Bee: {{ messages[0].content }}"})]:
        file = write_model(tmp_path, name, enable_lora=True, served_model_name=f"{name}2", **more)
        file.with_name("multi_lora.json").write_text(adapters)
    flags = ["--lora-separator=_lora_", "--default-max-tokens=3", "--tool-call-parser=llama3"]
    server = start_triton("--tokenizer", tokenizer, *flags)

    for name, text in [("a", "Owl: Hello"), ("b2", "Bee: Hello")]:
        tokens = post(server.openai, "/tokenize", model=name, messages=HELLO)["tokens"]
        assert post(server.openai, "/detokenize", model=name, tokens=tokens)["prompt"] == text
    reply = post(server.openai, CHAT, model="b_lora_poet", messages=HELLO, ignore_eos=True)
    assert (reply["model"], reply["usage"]["completion_tokens"]) == ("b_lora_poet", 3)
    tuned = server.generate("a", "Hi", lora_name="poet", max_tokens=3)["text_output"]
    assert tuned == "Hi" + complete(server.openai, "Hi", model="a_lora_poet")["text"]


def test_requests_of_every_port_are_counted_for_their_model(start_triton, tmp_path):
    write_model(tmp_path, "a", version=3)
    write_model(tmp_path, "b")
    server = start_triton()
    sampling = {"max_tokens": 4, "ignore_eos": True}
    server.generate("a", "Hi", **sampling)
    server.over_grpc("a", "Hi", **sampling)
    complete(server.openai, "Hi", model="a", **sampling)
    assert server.http.post("/v2/models/a/generate", json={}).status_code == 400

    def metric(name, **labels):
        return server.metric(name, model="a", version="3", **labels)

    for name in ("request_success", "count", "exec_count"):
        assert metric(f"nv_inference_{name}") == 3
        assert server.metric(f"nv_inference_{name}", model="b") == 0
    assert metric("nv_inference_request_failure", reason="OTHER") == 1
    assert metric("nv_inference_pending_request_count") == 0
    parts = [metric(f"nv_inference_{name}_duration_us") for name in ("queue", "compute_infer")]
    assert 0 < min(parts) < sum(parts) < metric("nv_inference_request_duration_us")
    assert metric("vllm:generation_tokens_total") == 12
    assert metric("vllm:time_to_first_token_seconds_count") == 3
    for page in (server.metrics.get("/metrics"), server.openai.http.get("/metrics")):
        assert page.text.count("# TYPE vllm:prompt_tokens_total ") == 1
        assert 'nv_inference_count{model="a",version="3"} 3\n' in page.text

    with server.grpc() as client:
        (entry,) = client.get_inference_statistics("a").model_stats
    assert (entry.inference_count, entry.inference_stats.fail.count) == (3, 1)
    duration = metric("nv_inference_request_duration_us")
    assert entry.inference_stats.success.ns / 1000 == pytest.approx(duration, abs=2)
    entries = server.http.get("/v2/models/stats").json()["model_stats"]
    assert [(each["name"], each["inference_count"]) for each in entries] == [("a", 3), ("b", 0)]


def test_models_load_and_unload_through_this_port_too(start_triton, tmp_path):
    write_model(tmp_path, "owl")
    http = start_triton("--model-control-mode=explicit").openai.http
    assert "has no model" in error_of(http.post(COMPLETIONS, json={}), 404)["message"]
    assert http.post("/v1/models/owl/load").json()["id"] == "owl"
    assert http.post(COMPLETIONS, json={"prompt": "Hi"}).json()["model"] == "owl"
    assert http.post("/v1/models/owl/unload").json() == {"status": "success", "model": "owl"}
    assert http.get("/v1/models").json()["data"] == []
    assert "'bee'" in error_of(http.post("/v1/models/bee/load"), 404)["message"]


def test_no_request_fails_while_the_version_changes(start_triton, tmp_path):
    for version in (1, 2):
        write_model(tmp_path, "owl", version)
    server = start_triton("--model-control-mode=explicit", "--load-model=owl")
    with server.grpc() as client, ThreadPoolExecutor(4) as callers:
        for version in (1, 2) * 3:
            replies = callers.map(lambda _: complete(server.openai, "Hi", max_tokens=1), range(40))
            policy = {"specific": {"versions": [version]}}
            client.load_model("owl", config=json.dumps({"version_policy": policy}))
            assert all(replies)
