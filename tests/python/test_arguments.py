"""Keywords and their errors."""

import argparse
import copy
import dataclasses
import pickle

import numpy as np
import pytest

from api_client import HELLO
from harness import TINY_LLAMA
from tokenmill import (
    LLM,
    AsyncEngineArgs,
    BeamSearchParams,
    EngineArgs,
    GuidedDecodingParams,
    LoRARequest,
    SamplingParams,
)

GREEDY = SamplingParams(temperature=0, max_tokens=4)


def reply(llm):
    return llm.generate("Owls", GREEDY, use_tqdm=False)[0].outputs


def test_none_means_the_default_for_every_keyword(llm):
    keywords = {field.name: None for field in dataclasses.fields(EngineArgs)}
    assert {"quantization", "tensor_parallel_size", "additional_config"} < keywords.keys()
    with LLM(**keywords | {"model": TINY_LLAMA}) as unset:
        assert reply(unset) == reply(llm)
    fields = {field.name: None for field in dataclasses.fields(SamplingParams)}
    assert SamplingParams(**fields) == SamplingParams(max_tokens=None)


def test_vllms_own_defaults_may_be_spelled_out(llm):
    """As wrappers such as LangChain's do."""
    with LLM(
        str(TINY_LLAMA),
        runner="auto",
        convert="auto",
        tokenizer_mode="auto",
        skip_tokenizer_init=False,
        trust_remote_code=False,
        allowed_local_media_path="",
        tensor_parallel_size=1,
        pipeline_parallel_size=1,
        dtype="auto",
        seed=0,
        gpu_memory_utilization=0.9,
        swap_space=4,
        cpu_offload_gb=0,
        enforce_eager=False,
        max_seq_len_to_capture=8192,
        disable_custom_all_reduce=False,
        disable_async_output_proc=False,
        enable_sleep_mode=False,
        enable_chunked_prefill=True,
        hf_token=True,
        hf_overrides={},
        compilation_config=0,
        device="cpu",
        disable_log_stats=False,
        max_model_len=np.int64(64),
    ) as spelled:
        assert reply(spelled) == reply(llm)
        assert spelled.llm_engine.model_config.max_model_len == 64


def test_a_keyword_wins_over_the_config_file(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text(f"model: {TINY_LLAMA}\nmax-model-len: 32\nserved-model-name: owl\n")
    with LLM(config=file, max_model_len=48) as llm:
        assert (llm.model_config.max_model_len, llm.model_config.served_model_name) == (48, "owl")


def test_the_config_file_wins_over_the_defaults_of_python(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text(f"model: {TINY_LLAMA}\ntrust-request-chat-template: false\n")
    with LLM(config=file) as llm, pytest.raises(ValueError, match=r"trust.request.chat.template"):
        llm.chat([{"role": "user", "content": "Hi"}], chat_template="{{ messages[0].content }}")


def test_a_seed_repeats_a_script():
    def run(seed):
        with LLM(TINY_LLAMA, seed=seed) as llm:
            return [output.outputs[0].token_ids for output in llm.generate(["Owls"] * 2)]

    first = run(1)
    assert first == run(1) != run(2)
    assert first[0] != first[1]
    assert run(None) != run(None)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"max_model_length": 8}, TypeError, "'max_model_length'. Did you mean 'max_model_len'"),
        ({"port": 8000}, TypeError, "'port'"),
        ({"model": None}, TypeError, "^model must be"),
        ({"model": TINY_LLAMA / "absent"}, ValueError, "absent"),
        ({"max_model_len": "long"}, ValueError, "^max_model_len"),
        ({"max_model_len": 10**6}, ValueError, "max_model_len"),
        ({"max_num_seqs": 0}, ValueError, "^max_num_seqs"),
        ({"gpu_memory_utilization": 1.5}, ValueError, "^gpu_memory_utilization"),
        ({"gpu_memory_utilization": float("nan")}, ValueError, "^gpu_memory_utilization"),
        ({"dtype": "int3"}, ValueError, "^dtype.*bfloat16"),
        ({"hf_overrides": lambda config: config}, TypeError, "^hf_overrides"),
        ({"data_parallel_size": 2}, ValueError, "^data_parallel_size 2.*not supported"),
        ({"tensor_parallel_size": 5}, ValueError, "^tensor_parallel_size 5.*attention heads"),
        ({"enable_sleep_mode": True}, ValueError, "^enable_sleep_mode.*not supported"),
    ],
)
def test_a_bad_engine_keyword_is_named(keywords, error, message):
    with pytest.raises(error, match=message):
        LLM(**{"model": TINY_LLAMA} | keywords)


@pytest.mark.parametrize(
    ("field", "value", "error"),
    [
        ("temperature", -1, ValueError),
        ("temperature", float("nan"), ValueError),
        ("temperature", "hot", TypeError),
        ("top_p", 0, ValueError),
        ("top_k", -2, ValueError),
        ("top_k", 1.5, TypeError),
        ("min_p", 2, ValueError),
        ("n", 0, ValueError),
        ("n", 10**6, ValueError),
        ("max_tokens", 0, ValueError),
        ("min_tokens", 17, ValueError),
        ("seed", 10**25, ValueError),
        ("presence_penalty", 3, ValueError),
        ("repetition_penalty", 0, ValueError),
        ("logprobs", -2, ValueError),
        ("prompt_logprobs", -2, ValueError),
        ("stop", "", ValueError),
        ("stop", [3], TypeError),
        ("stop_token_ids", ["a"], TypeError),
        ("allowed_token_ids", [], ValueError),
        ("logit_bias", {"a": 1}, ValueError),
        ("logit_bias", [1], TypeError),
        ("ignore_eos", "yes", TypeError),
        ("output_kind", "delta", TypeError),
        ("guided_decoding", {"regex": "a"}, TypeError),
        ("logits_processors", [print], ValueError),
        ("use_beam_search", True, TypeError),
    ],
)
def test_a_bad_sampling_field_is_named_when_it_is_built(field, value, error):
    with pytest.raises(error, match=rf"\b{field}\b"):
        SamplingParams(**{field: value})


def changed(**fields):
    params = SamplingParams()
    vars(params).update(fields)
    return params


def guided(**constraint):
    return SamplingParams(guided_decoding=GuidedDecodingParams(**constraint))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda llm: llm.generate(None), TypeError, "^prompts must be"),
        (lambda llm: llm.generate(b"Owls"), TypeError, "^prompts must be"),
        (lambda llm: llm.generate(["ok", 1.5]), TypeError, "index 1: prompt must be"),
        (lambda llm: llm.generate(["ok", "\ud83e"]), ValueError, "index 1: prompt"),
        (lambda llm: llm.generate(["ok", []]), ValueError, "index 1: .*prompt"),
        (lambda llm: llm.generate({"text": "Owls"}), ValueError, "'text'"),
        (lambda llm: llm.generate({"prompt_embeds": [[0.5]]}), ValueError, "'prompt_embeds'"),
        (lambda llm: llm.generate([-7]), ValueError, "prompt"),
        (lambda llm: llm.generate([384]), ValueError, "prompt"),
        (lambda llm: llm.generate([2**70]), ValueError, "prompt"),
        (lambda llm: llm.generate([9] * 400), ValueError, "128 tokens.*400 input tokens"),
        (lambda llm: llm.generate("a", {"n": 1}), TypeError, "^sampling_params must be"),
        (lambda llm: llm.generate("a", [GREEDY] * 2), ValueError, "^sampling_params has 2"),
        (lambda llm: llm.generate("a", changed(top_p=7)), ValueError, "top_p"),
        (lambda llm: llm.generate("a", changed(logprobs=99)), ValueError, "logprobs"),
        (lambda llm: llm.generate("a", changed(logit_bias={384: 1})), ValueError, "logit_bias"),
        (lambda llm: llm.generate("a", changed(stop_token_ids=[-7])), ValueError, "stop_token_ids"),
        (lambda llm: llm.generate("a", guided(regex="([a-")), ValueError, "guided_decoding.regex"),
        (lambda llm: llm.generate("a", guided(json="{")), ValueError, "guided_decoding.json"),
        (lambda llm: guided(regex="a", choice=["b"]), ValueError, "regex and choice"),
        (lambda llm: llm.generate("a", lora_request="owl"), TypeError, "^lora_request must be"),
        (
            lambda llm: llm.generate("a", lora_request=LoRARequest("owl", 1, "folder")),
            ValueError,
            "enable_lora=True",
        ),
        (lambda llm: LoRARequest("owl", 0, "folder"), ValueError, "^lora_int_id"),
        (lambda llm: llm.chat("Hello"), TypeError, "^messages must be"),
        (lambda llm: llm.chat([]), ValueError, "messages"),
        (lambda llm: llm.chat([{}]), ValueError, r"messages\[0]"),
        (lambda llm: llm.chat(HELLO, chat_template="{% if"), ValueError, "template"),
        (lambda llm: llm.beam_search("a", GREEDY), TypeError, "^params must be"),
        (lambda llm: BeamSearchParams(0, 4), ValueError, "'beam_width'"),
    ],
)
def test_a_bad_call_is_named_and_leaves_the_model_usable(llm, call, error, message):
    before = reply(llm)
    with pytest.raises(error, match=message):
        call(llm)
    assert reply(llm) == before


def test_engine_args_come_from_a_scripts_command_line():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int)
    EngineArgs.add_cli_args(parser)
    assert "--max-model-len" in parser.format_help()
    words = f"--model {TINY_LLAMA} --max-model-len 1K --no-enable-prefix-caching -tp 1 --rounds 2"
    args = EngineArgs.from_cli_args(parser.parse_args(words.split()))
    assert args.enable_prefix_caching is False
    with LLM(**dataclasses.asdict(args)) as llm:
        assert llm.model_config.max_model_len == 1024


def test_arguments_and_outputs_can_be_copied_and_pickled(llm):
    args = AsyncEngineArgs("owl", hf_token="secret", max_num_seqs=3)
    assert "secret" not in repr(args)
    assert dataclasses.replace(args, max_num_seqs=4).max_num_seqs == 4
    output = llm.generate("Owls", SamplingParams(logprobs=1))
    for value in (args, guided(regex="a"), LoRARequest("owl", 1, "folder"), output):
        assert pickle.loads(pickle.dumps(value)) == copy.deepcopy(value) == value
