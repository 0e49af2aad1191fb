"""LLMEngine and AsyncLLMEngine."""

import asyncio
import re

import pytest

from api_client import ENDLESS
from harness import TINY_LLAMA, wait_until
from tokenmill import (
    AsyncEngineArgs,
    AsyncLLMEngine,
    EngineArgs,
    LLMEngine,
    PoolingParams,
    RequestOutputKind,
    SamplingParams,
)

FIELDS = {"seed": 3, "max_tokens": 60, "ignore_eos": True, "logprobs": 1, "prompt_logprobs": 1}


def wait_until_idle(engine):
    busy = re.compile(r"^vllm:num_requests_(?:running|waiting)\{.*} (\S+)$", re.MULTILINE)
    wait_until(lambda: busy.findall(engine.get_prometheus_metrics()) == ["0", "0"], "no request")


def drain(engine):
    outputs = []
    while engine.has_unfinished_requests():
        outputs += engine.step()
    return outputs


def check_outputs(outputs, kind, whole):
    """That the outputs of one request, of that kind, come to `whole`."""
    assert [output.finished for output in outputs] == [False] * (len(outputs) - 1) + [True]
    assert outputs[0].prompt_logprobs == whole.prompt_logprobs
    if kind == RequestOutputKind.FINAL_ONLY:
        assert len(outputs) == 1
    for expected in whole.outputs:
        parts = [x for output in outputs for x in output.outputs if x.index == expected.index]
        if kind == RequestOutputKind.DELTA:
            assert "".join(part.text for part in parts) == expected.text
            assert [token for part in parts for token in part.token_ids] == expected.token_ids
            assert [entry for part in parts for entry in part.logprobs] == expected.logprobs
        else:
            assert all(expected.text.startswith(part.text) for part in parts)
            assert parts[-1] == expected


@pytest.fixture
def engine(endless):
    engine = LLMEngine.from_engine_args(EngineArgs(**endless))
    yield engine
    engine.shutdown()


@pytest.fixture
def async_engine(endless):
    engine = AsyncLLMEngine.from_engine_args(AsyncEngineArgs(**endless))
    yield engine
    engine.shutdown()


@pytest.mark.parametrize("kind", RequestOutputKind)
def test_steps_come_to_what_generate_gives(engine, llm, kind):
    prompts = {"first": "Owls", "second": "Bees make"}
    params = SamplingParams(n=2, output_kind=kind, **FIELDS)
    for request_id, prompt in prompts.items():
        engine.add_request(request_id, prompt, params)
    assert engine.get_num_unfinished_requests() == 2
    outputs = drain(engine)
    assert engine.step() == []
    for request_id, prompt in prompts.items():
        own = [output for output in outputs if output.request_id == request_id]
        check_outputs(own, kind, llm.generate(prompt, params)[0])


def test_an_output_does_not_change_once_it_is_given(engine):
    engine.add_request("endless", "Owls", SamplingParams(**ENDLESS))
    (first,) = engine.step()
    tokens = list(first.outputs[0].token_ids)
    (second,) = engine.step()
    assert first.outputs[0].token_ids == tokens
    assert len(second.outputs[0].token_ids) > len(tokens)


def test_an_aborted_request_stops_and_frees_its_id(engine):
    engine.add_request("owl", "Owls", SamplingParams(**ENDLESS))
    engine.step()
    with pytest.raises(ValueError, match="request_id 'owl'"):
        engine.add_request("owl", "Owls", SamplingParams())
    engine.abort_request(["owl", "unknown"])
    assert not engine.has_unfinished_requests()
    wait_until_idle(engine)
    engine.add_request("owl", "Bees", SamplingParams(max_tokens=2))
    assert {output.prompt for output in drain(engine)} == {"Bees"}


def test_a_bad_request_is_refused_when_it_is_added(engine):
    with pytest.raises(TypeError, match="request_id"):
        engine.add_request(1, "Owls", SamplingParams())
    with pytest.raises(ValueError, match="prompt"):
        engine.add_request("1", [384], SamplingParams())
    assert not engine.has_unfinished_requests()


@pytest.mark.parametrize("kind", RequestOutputKind)
def test_streams_come_to_what_generate_gives(async_engine, llm, kind):
    prompts = [f"Owl number {i}" for i in range(5)]
    params = SamplingParams(n=2, output_kind=kind, **FIELDS)

    async def read(prompt):
        return [output async for output in async_engine.generate(prompt, params, prompt)]

    async def read_all():
        return await asyncio.gather(*map(read, prompts))

    for _loop in range(2):
        for outputs, whole in zip(asyncio.run(read_all()), llm.generate(prompts, params)):
            check_outputs(outputs, kind, whole)


@pytest.mark.parametrize("end", ["abort", "shutdown"])
def test_an_aborted_stream_ends_with_that_reason(async_engine, end):
    async def run():
        stream = async_engine.generate("Owls", SamplingParams(**ENDLESS), "owl")
        assert not (await stream.__anext__()).finished
        await async_engine.check_health()
        if end == "abort":
            await async_engine.abort("owl")
        else:
            async_engine.shutdown()
        return [output async for output in stream][-1]

    last = asyncio.run(run())
    assert (last.finished, last.outputs[0].finish_reason) == (True, "abort")
    assert async_engine.is_running == (end == "abort")


@pytest.mark.parametrize("end", ["cancel", "close"])
def test_a_reader_that_leaves_aborts_its_request(async_engine, end):
    async def run():
        # Nothing comes of the second, so its task waits, while the event loop goes on.
        quiet = SamplingParams(output_kind=RequestOutputKind.FINAL_ONLY, **ENDLESS)
        stream = async_engine.generate("Owls", SamplingParams(**ENDLESS), "owl")
        await stream.__anext__()
        if end == "cancel":
            task = asyncio.ensure_future(async_engine.generate("Bees", quiet, "bee").__anext__())
            while not re.search(r"requests_running\{.*} 2", async_engine.get_prometheus_metrics()):
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
        await stream.aclose()
        wait_until_idle(async_engine)
        return [x async for x in async_engine.generate("Owls", SamplingParams(), "owl")][-1]

    assert asyncio.run(run()).finished


def test_both_engines_pool():
    args = EngineArgs(TINY_LLAMA, task="embed")
    engine = LLMEngine.from_engine_args(args)
    engine.add_request("owl", "Owls", PoolingParams())
    outputs = drain(engine)
    assert len(outputs[0].outputs.data) == 64

    async def run():
        return [x async for x in AsyncLLMEngine(args).encode("Owls", PoolingParams(), "owl")]

    assert asyncio.run(run()) == outputs
