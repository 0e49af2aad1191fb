"""gRPC, through Triton's own client and its generated messages."""

import asyncio
import random
import struct

import grpc
import pytest
import tritonclient.grpc as grpcclient
import tritonclient.grpc.aio as aioclient
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from api_client import ENDLESS, complete
from harness import wait_until
from triton_harness import tensors, text_of

PROMPT = "Bees make"
SERVICE = "inference.GRPCInferenceService"


@pytest.fixture
def client(triton):
    with triton.grpc() as client:
        yield client


@pytest.fixture
def channel(triton):
    with grpc.insecure_channel(triton.grpc_address) as channel:
        yield channel


def exchange(channel, messages):
    """Sends bytes on one stream and closes its own half. The stream must end without an error."""
    method = channel.stream_stream(f"/{SERVICE}/ModelStreamInfer")
    replies = method(iter(messages), timeout=60)
    return [service_pb2.ModelStreamInferResponse.FromString(reply) for reply in replies]


def request(request_id, raw=b"\2\0\0\0Hi", **tensor):
    message = service_pb2.ModelInferRequest(model_name="tiny", id=request_id)
    message.inputs.add(**{"name": "text_input", "datatype": "BYTES", "shape": [1]} | tensor)
    message.raw_input_contents.extend([raw] if isinstance(raw, bytes) else raw)
    message.parameters["max_tokens"].int64_param = 1
    return message.SerializeToString()


def test_the_calls_beside_inference_agree_with_http(triton, client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("tiny")
    assert not client.is_model_ready("tiny", "2")
    assert client.get_server_metadata(as_json=True) == triton.http.get("/v2").json()
    metadata = client.get_model_metadata("tiny")
    assert (metadata.platform, metadata.inputs[1].name, metadata.inputs[1].shape) == (
        "vllm",
        "image",
        [-1],
    )
    config = client.get_model_config("tiny").config
    assert config.model_transaction_policy.decoupled
    assert config.instance_group[0].kind == config.instance_group[0].KIND_MODEL
    assert [each.name for each in config.output] == [each.name for each in metadata.outputs]
    index = client.get_model_repository_index(as_json=True)["models"]
    assert index == triton.http.post("/v2/repository/index").json()
    with pytest.raises(InferenceServerException, match=r"NOT_FOUND.*'owl'"):
        client.get_model_metadata("owl")
    with pytest.raises(InferenceServerException, match=r"UNIMPLEMENTED.*TraceSetting"):
        client.get_trace_settings()


@pytest.mark.parametrize("name", ["", SERVICE])
def test_the_standard_health_service(channel, name):
    message = bytes([0x0A, len(name)]) + name.encode()
    assert channel.unary_unary("/grpc.health.v1.Health/Check")(message) == b"\x08\x01"  # SERVING


def test_a_request_gives_one_text_through_every_interface(triton, client):
    rng = random.Random(1)
    for seed in range(8):
        prompt = "".join(rng.choices("abc é\n🦉", k=rng.randrange(1, 20)))
        sampling = {
            "temperature": rng.choice([0, 0.8]),
            "top_p": rng.choice([1, 0.9]),
            "repetition_penalty": rng.choice([1, 1.2]),
            "max_tokens": rng.randrange(1, 30),
            "seed": seed,
        }
        text = prompt + complete(triton.openai, prompt, model="tiny", **sampling)["text"]
        assert triton.generate("tiny", prompt, **sampling)["text_output"] == text
        assert triton.over_grpc("tiny", prompt, **sampling) == text
        assert (
            text_of(client.infer("tiny", tensors(text_input=prompt), parameters=sampling)) == text
        )


@pytest.mark.parametrize("streaming", [False, True])
def test_many_requests_share_an_asyncio_stream(triton, streaming):
    """As in Triton's sample client: strings for numbers, both as a tensor and as parameters."""
    sampling = {"temperature": "0.1", "top_p": "0.95", "max_tokens": "20", "seed": "3"}
    prompts = {str(number): f"{number} bees" for number in range(40)}
    switches = {"stream": streaming, "exclude_input_in_output": streaming}

    async def requests():
        for request_id, prompt in prompts.items():
            yield {
                "model_name": "tiny",
                "inputs": tensors(text_input=prompt, sampling_parameters=sampling, **switches),
                "outputs": [grpcclient.InferRequestedOutput("text_output")],
                "request_id": request_id,
                "parameters": sampling,
            }

    async def collect():
        texts = {key: prompt if streaming else "" for key, prompt in prompts.items()}
        async with aioclient.InferenceServerClient(triton.grpc_address) as client:
            async for result, error in client.stream_infer(requests()):
                assert error is None
                texts[result.get_response().id] += text_of(result)
        return texts

    for request_id, text in asyncio.run(collect()).items():
        assert text == triton.generate("tiny", prompts[request_id], **sampling)["text_output"]


def test_only_the_last_response_is_final(triton):
    switches = {"stream": True, "return_finish_reason": True, "return_num_input_tokens": True}
    with triton.stream() as stream:
        sampling = {"max_tokens": 5, "ignore_eos": True}
        stream.send("tiny", text_input=PROMPT, sampling_parameters=sampling, **switches)
        results = stream.receive_to_end()
    reasons = [result.as_numpy("finish_reason")[0] for result in results]
    assert reasons == [b"None"] * (len(results) - 1) + [b"length"]
    assert int(results[0].as_numpy("num_input_tokens")) > 1


def test_a_short_request_overtakes_a_long_one_and_a_cancel_ends_that(triton):
    labels = {"model": "long", "reason": "CANCELED"}
    before = triton.metric("nv_inference_request_failure", **labels)
    with triton.stream() as stream:
        stream.send("long", "first", text_input=PROMPT, sampling_parameters=ENDLESS)
        stream.send("long", "second", text_input=PROMPT)
        stream.send("tiny", "third", text_input=PROMPT)
        assert {stream.receive().get_response().id for _ in range(2)} == {"second", "third"}
        triton.wait_for_running("long", 1)
    triton.wait_for_running("long", 0)
    wait_until(lambda: triton.metric("nv_inference_request_failure", **labels) > before, "a count")


def test_a_deadline_cancels_a_unary_call(triton, client):
    with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
        client.infer("long", tensors(text_input=PROMPT), parameters=ENDLESS, client_timeout=0.2)
    triton.wait_for_running("long", 0)


def test_a_malformed_tensor_fails_its_own_request_and_leaves_the_stream_open(channel):
    faults = {
        "cut short": {"raw": struct.pack("<I", 2**32 - 1) + b"Hi"},
        "4-byte": {"raw": b"\2"},
        "holds 0 elements": {"raw": b""},
        "holds 2 elements": {"raw": bytes(8)},
        "not UTF-8": {"raw": b"\1\0\0\0\xff"},
        "2 raw_input_contents": {"raw": [b"", b""]},
        "datatype BYTES": {"datatype": "FP32"},
        "shape [1]": {"shape": [2**62, 2**62]},
        "impossible shape": {"shape": [-1]},
        "no input 'prompt'": {"name": "prompt"},
        "holds 6 elements": {"name": "stream", "datatype": "BOOL"},
    }
    messages = [request(message, **fault) for message, fault in faults.items()]
    typed = request("typed", raw=[], contents={"bytes_contents": [b"Hi"]})
    replies = exchange(channel, [*messages, b"\xff", request("raw"), typed])
    errors = {reply.infer_response.id: reply.error_message for reply in replies}
    assert len(errors) == len(replies) == len(faults) + 3
    for message in faults:
        assert message in errors[message]
    assert "no ModelInferRequest" in errors[""]
    assert errors["raw"] == errors["typed"] == ""


def test_a_message_of_countless_fields_is_refused_unparsed(channel):
    many = service_pb2.ModelInferRequest.FromString(request("many"))
    many.inputs[0].contents.bytes_contents.extend([b""] * 200_000)
    empty_inputs = b"\x2a\0" * 200_000
    group = b"\x7b" + b"\x08\0" * 200_000 + b"\x7c"
    messages = [empty_inputs, many.SerializeToString(), group, request("sound")]
    *refused, last = exchange(channel, messages)
    assert ["too many fields" in reply.error_message for reply in refused] == [True] * 3
    assert last.error_message == ""


def test_every_damaged_message_gets_one_answer(channel):
    rng = random.Random(1)
    messages = []
    # More than a stream may have open at once.
    for number in range(1500):
        message = bytearray(request(str(number)))
        message[rng.randrange(len(message))] = rng.randrange(256)
        messages.append(bytes(message))
    replies = exchange(channel, messages)
    assert len(replies) == len(messages)
    assert {bool(reply.error_message) for reply in replies} == {True, False}


def test_a_client_may_ask_for_errors_as_the_streams_status(triton):
    with triton.stream(headers={"triton_grpc_error": "true"}) as stream:
        stream.send("owl", text_input=PROMPT)
        assert stream.receive().status() == "StatusCode.NOT_FOUND"


def test_a_unary_call_fails_with_a_status(client):
    with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*top_p"):
        client.infer("tiny", tensors(text_input=PROMPT), parameters={"top_p": 7})
