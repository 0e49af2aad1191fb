"""The calls that Qualcomm's and Huawei's manuals for vLLM make, through `import vllm`."""

import json

import pytest

from harness import ROOT, TINY_LLAMA

QUALCOMM = {"max_num_seqs": 8, "max_model_len": 2048, "async_scheduling": False}
TRITON = {"device": "qaic", "device_group": [0, 1, 2, 3, 4], "max_seq_len_to_capture": 128}
MODELARTS = {
    "tensor_parallel_size": 2,
    "block_size": 128,
    "max_num_seqs": 256,
    "max_model_len": 8192,
    "distributed_executor_backend": "mp",  # The manual has "ray", which has tests of its own.
    "additional_config": {
        "ascend_turbo_graph_config": {"enabled": True},
        "ascend_scheduler_config": {"enable": True, "chunked_prefill_enabled": False},
    },
}
VARIABLES = {
    "ASCEND_RT_VISIBLE_DEVICES": "0,1,2,3",
    "QAIC_VISIBLE_DEVICES": 0,
    "VLLM_PLUGINS": "ascend_vllm",
    "VLLM_USE_V1": 1,
    "VLLM_VERSION": "0.9.0",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
PROMPTS = ["Owls hunt at", "猫头鹰在黄昏捕猎。"]


def check_batch(installed, model, keywords, sampling, prompts=PROMPTS):
    source = f"""
        import json, vllm

        llm = vllm.LLM(model={str(model)!r}, **{keywords})
        for result in llm.generate({prompts}, vllm.SamplingParams(**{sampling})):
            first = result.outputs[0]
            print(json.dumps([result.prompt, first.finish_reason, len(first.token_ids)]))
    """
    rows = [json.loads(line) for line in installed.run(source, env=VARIABLES).splitlines()]
    assert [prompt for prompt, _, _ in rows] == prompts
    for _, reason, count in rows:
        assert reason == "stop" or (reason, count) == ("length", sampling.get("max_tokens", 16))


@pytest.mark.parametrize(
    ("keywords", "sampling"),
    [
        (QUALCOMM | {"quantization": "mxfp6", "kv_cache_dtype": "mxint8"}, {"max_tokens": 128}),
        (QUALCOMM | {"gpu_memory_utilization": 0.9, "enforce_eager": True}, {"max_tokens": 128}),
        (TRITON | {"quantization": "mxfp6", "kv_cache_dtype": "mxint8"}, {}),
        (MODELARTS, {}),
        ({"max_model_len": 4096, "dtype": "bfloat16"}, {"max_tokens": 512}),
        ({"pipeline_parallel_size": 2, "tensor_parallel_size": 4}, {}),
    ],
    ids=["qualcomm-aot", "qualcomm-eager", "qualcomm-triton", "modelarts", "ascend", "ascend-4x2"],
)
def test_an_offline_batch(installed, copy_model, keywords, sampling):
    model = copy_model(max_position_embeddings=8192)
    check_batch(installed, model, keywords, {"temperature": 0.8, "top_p": 0.95} | sampling)


def test_a_checkpoint_quantized_for_ascend(installed):
    keywords = {"quantization": "ascend", "max_model_len": 4096, "tokenizer": str(TINY_LLAMA)}
    model = ROOT / "tests/fixtures/ascend/w8a8-old"
    sums = ["3+4", "2*5-1"]  # The fixture knows only the tokenizer's first 32 tokens.
    check_batch(installed, model, keywords, {"temperature": 0.7, "max_tokens": 512}, sums)


def test_stepping_an_engine(installed):
    source = """
        import sys, vllm

        args = vllm.EngineArgs(model=sys.argv[1], max_model_len=4096)
        engine = vllm.LLMEngine.from_engine_args(args)
        engine.add_request("owl-1", "Owls", vllm.SamplingParams(max_tokens=50, min_tokens=50))
        while engine.has_unfinished_requests():
            for result in filter(lambda result: result.finished, engine.step()):
                print(result.request_id, len(result.outputs[0].token_ids))
    """
    assert installed.run(source, TINY_LLAMA, env=VARIABLES) == "owl-1 50\n"
