"""The routes under /v2, with curl's eyes and with Triton's HTTP client."""

import base64
import gzip
import json
import random

import pytest
import tritonclient.http as httpclient
from tritonclient.utils import InferenceServerException

from api_client import CHAT, COMPLETIONS, ENDLESS, complete, post
from harness import ROOT
from triton_harness import tensors, text_of

GENERATE = "/v2/models/tiny/generate"
STREAM = "/v2/models/tiny/generate_stream"
INFER = "/v2/models/tiny/infer"
PROMPT = "Bees make"
RETURNS = "finish_reason cumulative_logprob logprobs num_input_tokens num_output_tokens".split()  # noqa: SIM905
EVERYTHING = {f"return_{name}": True for name in RETURNS}


@pytest.fixture
def client(triton):
    with httpclient.InferenceServerClient(triton.address) as client:
        yield client


def completion(triton, **fields):
    return complete(triton.openai, PROMPT, model="tiny", **fields)


def events(triton, **body):
    response = triton.http.post(STREAM, json={"text_input": PROMPT} | body)
    assert response.headers["content-type"] == "text/event-stream; charset=utf-8"
    *found, rest = response.text.split("\n\n")
    assert rest == ""
    return [json.loads(event.removeprefix("data: ")) for event in found]


def error_of(response, status=400):
    assert response.status_code == status, response.text
    ((key, message),) = response.json().items()
    assert key == "error"
    return message


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("tiny")
    assert client.is_model_ready("tiny", "1")
    assert not client.is_model_ready("tiny", "2")
    assert not client.is_model_ready("owl")
    assert "model_repository" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("tiny")
    assert (metadata["name"], metadata["versions"]) == ("tiny", ["1"])
    assert {"name": "text_input", "datatype": "BYTES", "shape": [1]} in metadata["inputs"]
    assert [output["name"] for output in metadata["outputs"]] == ["text_output", *RETURNS]
    assert {"name": "tiny", "version": "1", "state": "READY"} in client.get_model_repository_index()


def test_the_config_is_completed(client):
    config = client.get_model_config("tiny")
    assert (config["name"], config["backend"], config["max_batch_size"]) == ("tiny", "vllm", 0)
    assert config["model_transaction_policy"] == {"decoupled": True}
    assert config["instance_group"][0]["kind"] == "KIND_MODEL"
    image = {"name": "image", "data_type": "TYPE_STRING", "dims": [-1], "optional": True}
    assert image in config["input"]


def test_the_prompt_is_repeated_unless_it_is_excluded_or_streamed(triton):
    text = completion(triton)["text"]
    assert triton.generate("tiny", PROMPT) == {
        "model_name": "tiny",
        "model_version": "1",
        "text_output": PROMPT + text,
    }
    assert triton.generate("tiny", PROMPT, exclude_input_in_output=True)["text_output"] == text
    deltas = [event["text_output"] for event in events(triton, stream=True, temperature=0)]
    assert len(deltas) > 1
    assert "".join(deltas) == text
    assert [event["text_output"] for event in events(triton, temperature=0)] == [PROMPT + text]
    assert triton.generate("tiny", PROMPT, stream=True)["text_output"] == text


def test_a_stop_list_and_string_values_are_honoured_in_each_spelling(triton):
    stop = ["!", completion(triton, max_tokens=9)["text"][4:6]]
    expected = completion(triton, max_tokens=9, stop=stop)
    assert expected["finish_reason"] == "stop"
    parameters = {"stop": stop, "temperature": "0", "max_tokens": 9}
    for spelling in [
        parameters,
        {"parameters": parameters},
        {"sampling_parameters": json.dumps(parameters), "parameters": {"max_tokens": 1}},
        {"parameters": {"sampling_parameters": parameters}},
    ]:
        reply = post(triton, GENERATE, text_input=PROMPT, **spelling)
        assert reply["text_output"] == PROMPT + expected["text"]


def test_the_string_false_is_false(triton):
    ended = triton.generate("tiny", PROMPT, logit_bias='{"2": 100}', ignore_eos="false")
    assert ended["text_output"] == PROMPT


@pytest.mark.parametrize("max_tokens", [1000, "1000", None])
def test_a_reply_ends_where_the_context_does(triton, max_tokens):
    reply = triton.generate("tiny", PROMPT, max_tokens=max_tokens, ignore_eos=True, **EVERYTHING)
    assert reply["finish_reason"] == "length"
    assert reply["num_input_tokens"] + reply["num_output_tokens"] == 256


def test_every_optional_output(triton):
    reply = triton.generate("tiny", PROMPT, max_tokens=3, logprobs=2, **EVERYTHING)
    expected = completion(triton, max_tokens=3, logprobs=2, return_token_ids=True)
    scores = expected["logprobs"]["token_logprobs"]
    assert reply["num_input_tokens"] == len(expected["prompt_token_ids"])
    assert (reply["num_output_tokens"], reply["finish_reason"]) == (3, "length")
    assert reply["cumulative_logprob"] == pytest.approx(sum(scores))
    positions = json.loads(reply["logprobs"])
    for position, token, score in zip(positions, expected["token_ids"], scores, strict=True):
        assert len(position) == 2
        assert (position[str(token)]["logprob"], position[str(token)]["rank"]) == (score, 1)

    plain = triton.generate("tiny", PROMPT, max_tokens=3, **EVERYTHING)
    assert (plain["logprobs"], plain["cumulative_logprob"]) == ("null", reply["cumulative_logprob"])


def test_a_stream_has_an_element_for_each_choice(triton):
    sampling = {"n": 2, "seed": 5, "temperature": 1, "max_tokens": 6, "ignore_eos": True}
    choices = post(triton.openai, COMPLETIONS, model="tiny", prompt=PROMPT, **sampling)["choices"]
    found = events(triton, id="owl", stream=True, **sampling, **EVERYTHING)
    assert {event["id"] for event in found} == {"owl"}
    for i, choice in enumerate(choices):
        assert "".join(event["text_output"][i] for event in found) == choice["text"]
        assert sum(event["num_output_tokens"][i] for event in found) == 6
    assert found[0]["finish_reason"] == ["None", "None"]
    assert found[-1]["finish_reason"] == ["length", "length"]


@pytest.mark.parametrize("name", ["structured_outputs", "guided_decoding"])
def test_structured_output_comes_as_a_string_of_json(triton, name):
    reply = triton.generate("tiny", "A ", **{name: json.dumps({"choice": ["bee"]})})
    assert reply["text_output"] == "A bee"


def test_an_adapter_is_chosen_by_lora_name(triton):
    tuned = triton.generate("tuned", PROMPT, lora_name="poet")["text_output"]
    assert tuned != triton.generate("tuned", PROMPT)["text_output"]
    assert tuned == PROMPT + complete(triton.openai, PROMPT, model="poet")["text"]
    body = {"text_input": PROMPT, "lora_name": "cook"}
    assert "It has: poet" in error_of(triton.http.post("/v2/models/tuned/generate", json=body))


def test_an_image_is_base64(triton):
    image = base64.b64encode((ROOT / "tests/fixtures/vision/small.png").read_bytes()).decode()
    parts = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}]
    messages = [{"role": "user", "content": parts}]
    chat = post(triton.openai, CHAT, model="eyes", messages=messages, max_tokens=1)
    reply = triton.generate("eyes", "<image>", image=[image], max_tokens=1, **EVERYTHING)
    assert 10 < reply["num_input_tokens"] < chat["usage"]["prompt_tokens"]
    body = {"text_input": "<image>", "image": "bm8gcGljdHVyZQ=="}
    assert "image[0]" in error_of(triton.http.post("/v2/models/eyes/generate", json=body))


def test_an_embedding_request_gets_its_vector_as_text(triton):
    expected = post(triton.openai, "/v1/embeddings", model="vectors", input=PROMPT)["data"][0]
    reply = triton.generate("vectors", "", embedding_request=json.dumps({"input": PROMPT}))
    assert json.loads(reply["text_output"]) == pytest.approx(expected["embedding"], abs=1e-6)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_infer_with_tritons_client(triton, client, binary, compression):
    values = {"text_input": PROMPT, "exclude_input_in_output": True}
    names = ["text_output", "num_output_tokens"]
    result = client.infer(
        "tiny",
        tensors(httpclient, binary, **values),
        outputs=[httpclient.InferRequestedOutput(name, binary) for name in names],
        parameters={"temperature": 0, "max_tokens": "5"},
        request_id="owl",
        request_compression_algorithm=compression,
    )
    text = text_of(result) if binary else result.as_numpy("text_output")[0]
    assert text == completion(triton, max_tokens=5)["text"]
    assert result.as_numpy("num_output_tokens").tolist() == [5]
    assert result.get_response()["id"] == "owl"


def test_infer_gives_every_output_that_is_switched_on(client):
    result = client.infer("tiny", tensors(httpclient, text_input=PROMPT, **EVERYTHING), priority=1)
    assert [each["name"] for each in result.get_response()["outputs"]] == ["text_output", *RETURNS]
    assert result.as_numpy("cumulative_logprob")[0] < 0
    with pytest.raises(InferenceServerException, match="did you mean text_input"):
        client.infer("tiny", tensors(httpclient, text_imput=PROMPT))


@pytest.mark.parametrize("path", [GENERATE, STREAM])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"text_input": None}, "'text_input' is required"),
        ({"text_input": ["a", "b"]}, "must have the shape [1], not [2]"),
        ({"text_input": 5}, "'text_input' must be a string"),
        ({"text_input": "owl " * 300}, "maximum context length is 256"),
        ({"stream": "perhaps"}, "'stream' must be true or false"),
        ({"stream": True, "exclude_input_in_output": False}, "cannot be false"),
        ({"stream": True, "parameters": {"stream": True}}, "given twice"),
        ({"parameters": []}, "'parameters' must be an object"),
        ({"parameters": {"temprature": 0}}, "did you mean temperature"),
        ({"parameters": {"temperature": "hot"}}, "'temperature' must be"),
        ({"parameters": {"max_tokens": 0}}, "'max_tokens' must be at least 1"),
        ({"sampling_parameters": "{"}, "Cannot read 'sampling_parameters'"),
        ({"sampling_parameters": "[]"}, "must be a JSON object"),
        ({"lora_name": "poet"}, "need enable_lora"),
        ({"image": "aGk="}, "does not take images"),
        ({"text_input": "owl " * 3000, "n": 4000}, "too large for 4000 sequences"),
        ({"id": "x" * 2000}, "at most 1024 bytes"),
    ],
)
def test_a_bad_request_is_told_why(triton, path, changes, message):
    assert message in error_of(triton.http.post(path, json={"text_input": PROMPT} | changes))


def test_every_error_has_tritons_shape(triton):
    send = triton.http.post
    assert "'owl'" in error_of(send("/v2/models/owl/generate", json={}), 404)
    assert "version 7" in error_of(send("/v2/models/tiny/versions/7/generate", json={}), 404)
    assert "takes POST" in error_of(triton.http.get(GENERATE), 405)
    assert "no route" in error_of(triton.http.get("/v3"), 404)
    assert "invalid JSON" in error_of(send(GENERATE, content="{"))
    assert "Shared memory" in error_of(triton.http.get("/v2/systemsharedmemory/status"), 501)
    assert "=explicit" in error_of(send("/v2/repository/models/tiny/unload"), 503)
    packed = {"Content-Encoding": "gzip"}
    assert "not compressed" in error_of(send(INFER, content="{}", headers=packed))
    large = gzip.compress(bytes(65 << 20), compresslevel=1)
    assert "--http-max-input-size" in error_of(send(INFER, content=large, headers=packed))


def test_a_damaged_binary_body_fails_cleanly(triton):
    inputs = tensors(httpclient, text_input=PROMPT, stream=False, sampling_parameters={"n": 1})
    whole, length = httpclient.InferenceServerClient.generate_request_body(inputs)
    rng = random.Random(1)
    statuses = set()
    for _ in range(300):
        body = bytearray(whole)
        at = rng.randrange(len(body))
        body[at : at + rng.randrange(3)] = rng.choice([b"", b"9", b"-", b"\xff", b"\0"])
        headers = {"Inference-Header-Content-Length": str(length + rng.choice([0, 0, 0, 1, 999]))}
        statuses.add(triton.http.post(INFER, content=bytes(body), headers=headers).status_code)
    assert statuses == {200, 400}


def test_a_client_that_leaves_cancels_its_request(triton):
    body = {"text_input": PROMPT, "stream": True} | ENDLESS
    with triton.http.stream("POST", "/v2/models/long/generate_stream", json=body):
        triton.wait_for_running("long", 1)
    triton.wait_for_running("long", 0)
