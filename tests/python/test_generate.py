"""LLM's generate, chat and beam_search, against the server and against Transformers."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pydantic
import pytest
from PIL import Image

from api_client import CHAT, COMPLETIONS, HELLO, post
from harness import ROOT, SMOLLM, TINY_LLAMA, Server
from tokenmill import (
    LLM,
    BeamSearchParams,
    GuidedDecodingParams,
    LoRARequest,
    SamplingParams,
    StructuredOutputsParams,
    TextPrompt,
    TokensPrompt,
)

FIXTURES = ROOT / "tests/fixtures"
GREEDY = SamplingParams(temperature=0, logprobs=0)
AS_IDS = {"return_token_ids": True, "return_tokens_as_token_ids": True}


def one(llm, prompt, params=GREEDY, **keywords):
    (output,) = llm.generate(prompt, params, use_tqdm=False, **keywords)
    return output


def chosen_logprobs(choice):
    return [choice.logprobs[i][token].logprob for i, token in enumerate(choice.token_ids)]


def assert_same_bits(ours, theirs):
    """JSON holds the shortest decimal that names each float32."""
    assert len(ours) > 0
    assert np.float32(ours).tobytes() == np.float32(theirs).tobytes()


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0},
        {"seed": 7, "temperature": 0.8, "top_p": 0.95, "max_tokens": 40},
        {"seed": 2**40, "top_k": 5, "min_p": 0.01, "n": 3},
        {"seed": 1, "top_k": -1, "n": 2, "best_of": 4},
        {"seed": 2, "presence_penalty": 1, "frequency_penalty": 0.5, "repetition_penalty": 1.3},
        {"seed": 3, "logit_bias": {2: 50}, "min_tokens": 5},
        {"seed": 4, "logit_bias": {2: 50}, "ignore_eos": True, "skip_special_tokens": False},
        {"seed": 5, "allowed_token_ids": [70, 71, 72], "stop_token_ids": [72]},
        {"seed": 6, "stop": ["e", "a"], "include_stop_str_in_output": True, "max_tokens": 60},
        {"seed": 8, "bad_words": ["a", "the"], "truncate_prompt_tokens": 3},
    ],
    ids=lambda fields: ",".join(fields),
)
def test_completions_have_the_servers_bits(llm, tiny_server, fields):
    prompts = ["Owls hunt at dusk", "größer 🦩"]
    outputs = llm.generate(prompts, SamplingParams(logprobs=2, **fields), use_tqdm=False)
    reply = post(tiny_server, COMPLETIONS, prompt=prompts, logprobs=2, **fields, **AS_IDS)
    pairs = [(output, choice) for output in outputs for choice in output.outputs]
    assert len(pairs) == len(reply["choices"])
    for (output, ours), theirs in zip(pairs, reply["choices"]):
        assert output.prompt_token_ids == theirs["prompt_token_ids"]
        for name in ("text", "token_ids", "finish_reason", "stop_reason"):
            assert getattr(ours, name) == theirs[name]
        assert_same_bits(chosen_logprobs(ours), theirs["logprobs"]["token_logprobs"])
        assert ours.cumulative_logprob == sum(chosen_logprobs(ours))
        for position, top in zip(ours.logprobs, theirs["logprobs"]["top_logprobs"]):
            assert {f"token_id:{token}" for token in position} == top.keys()


def test_chat_has_the_servers_bits(llm, tiny_server):
    fields = {"seed": 11, "max_tokens": 24}
    (output,) = llm.chat(HELLO, SamplingParams(logprobs=0, **fields))
    reply = post(tiny_server, CHAT, messages=HELLO, logprobs=True, **fields, **AS_IDS)
    (ours,), (theirs,) = output.outputs, reply["choices"]
    assert output.prompt == "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert output.prompt_token_ids == reply["prompt_token_ids"]
    assert (ours.text, ours.token_ids) == (theirs["message"]["content"], theirs["token_ids"])
    assert_same_bits(chosen_logprobs(ours), [x["logprob"] for x in theirs["logprobs"]["content"]])


def test_beams_are_the_servers_and_begin_with_the_prompt(llm, tiny_server):
    (output,) = llm.beam_search([{"prompt": "Owls"}], BeamSearchParams(beam_width=3, max_tokens=6))
    fields = {"use_beam_search": True, "n": 3, "max_tokens": 6, "logprobs": 0}
    choices = post(tiny_server, COMPLETIONS, prompt="Owls", **fields, **AS_IDS)["choices"]
    assert len(output.sequences) == 3
    for ours, theirs in zip(output.sequences, choices):
        assert ours.tokens == theirs["prompt_token_ids"] + theirs["token_ids"]
        assert ours.text.endswith("Owls" + theirs["text"])
        assert ours.cum_logprob == pytest.approx(sum(theirs["logprobs"]["token_logprobs"]))


def test_real_weights_agree_with_transformers_and_the_server():
    case = json.loads((FIXTURES / "smollm2_135m.json").read_text())["completions"][0]
    flags = {"max_model_len": 64, "quantization": "none", "kv_cache_dtype": "float16"}
    with LLM(SMOLLM, **flags) as llm:
        params = SamplingParams(temperature=0, max_tokens=4, logprobs=0, prompt_logprobs=0)
        output = one(llm, case["prompt"], params)
    assert output.prompt_token_ids == case["prompt_token_ids"]
    assert output.outputs[0].token_ids == case["token_ids"][:4]
    assert output.prompt_logprobs[0] is None
    scored = zip(output.prompt_logprobs[1:], output.prompt_token_ids[1:])
    logprobs = [position[token].logprob for position, token in scored]
    assert logprobs == pytest.approx(case["prompt_logprobs"][1:], abs=0.1)

    with Server(SMOLLM, *(f"--{name}={value}" for name, value in flags.items())) as server:
        fields = {"temperature": 0, "max_tokens": 4, "logprobs": 0, "echo": True}
        (theirs,) = post(server, COMPLETIONS, prompt=case["prompt"], **fields)["choices"]
    logprobs += chosen_logprobs(output.outputs[0])
    assert_same_bits(logprobs, theirs["logprobs"]["token_logprobs"][1:])


def test_every_form_of_a_prompt_gives_the_same_reply(llm):
    expected = one(llm, "Owls hunt")
    tokens = expected.prompt_token_ids
    assert (expected.prompt, expected.finished) == ("Owls hunt", True)
    for prompt in (
        ["Owls hunt"],
        iter(["Owls hunt"]),
        TextPrompt(prompt="Owls hunt"),
        TokensPrompt(prompt_token_ids=tokens),
        {"prompt_token_ids": np.array(tokens), "multi_modal_data": None},
        tokens,
        np.array([tokens]),
    ):
        assert one(llm, prompt).outputs == expected.outputs
    assert llm.generate([]) == []


def test_outputs_keep_the_order_of_the_prompts(llm):
    lengths = [30, 1, 12, 2]
    params = [SamplingParams(max_tokens=count, ignore_eos=True) for count in lengths]
    outputs = llm.generate(list("abcd"), params, priority=[0] * 4)
    assert [output.prompt for output in outputs] == list("abcd")
    assert [len(output.outputs[0].token_ids) for output in outputs] == lengths
    assert len({output.request_id for output in outputs}) == 4


def test_defaults(llm):
    choice = one(llm, "Owls", SamplingParams(ignore_eos=True)).outputs[0]
    assert (len(choice.token_ids), choice.logprobs, choice.cumulative_logprob) == (16, None, None)
    choice = one(llm, "Owls", SamplingParams(logprobs=1, detokenize=False)).outputs[0]
    assert choice.text == ""
    assert {entry.decoded_token for entry in choice.logprobs[0].values()} == {None}


def test_the_models_defaults_apply_only_without_params():
    overrides = {"temperature": 0, "max_new_tokens": 3}
    with LLM(TINY_LLAMA, override_generation_config=overrides) as llm:
        assert llm.get_default_sampling_params() == SamplingParams(temperature=0, max_tokens=3)
        longer = one(llm, "Owls").outputs[0].token_ids
        assert (len(longer), one(llm, "Owls", None).outputs[0].token_ids) == (16, longer[:3])


@pytest.mark.parametrize("max_tokens", [None, 119, 128, 512, 10**30])
def test_max_tokens_beyond_the_context_ends_with_length(llm, max_tokens):
    choice = one(llm, [9] * 10, SamplingParams(max_tokens=max_tokens, ignore_eos=True)).outputs[0]
    assert (len(choice.token_ids), choice.finish_reason) == (118, "length")


def test_truncation_does_not_give_up_the_prompt_for_an_endless_reply(llm):
    params = SamplingParams(max_tokens=512, truncate_prompt_tokens=-1)
    assert len(one(llm, [9] * 100, params).prompt_token_ids) == 100
    assert len(one(llm, [9] * 200, params).prompt_token_ids) == 127


def test_the_prefix_cache_is_counted_and_can_be_reset(llm):
    prompt = list(range(100, 140))
    assert [one(llm, prompt).num_cached_tokens for _ in range(2)] == [0, 32]
    assert llm.reset_prefix_cache()
    assert one(llm, prompt).num_cached_tokens == 0


def test_threads_share_a_model(llm):
    prompts = [f"Owl number {i}" for i in range(12)]
    expected = [output.outputs for output in llm.generate(prompts, GREEDY)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda prompt: one(llm, prompt).outputs, prompts)) == expected


def test_the_progress_bar_counts_prompts_and_can_be_turned_off(llm, capsys):
    llm.generate(["a", "b", "c"], GREEDY)
    assert re.search(r"Processed prompts: 100%.* 3/3 .*tokens/s", capsys.readouterr().err)
    llm.generate(["a", "b", "c"], GREEDY, use_tqdm=False)
    assert capsys.readouterr() == ("", "")


def test_chat_takes_a_batch_a_template_and_tools(llm):
    begun = [*HELLO, {"role": "assistant", "content": "Well"}]
    first, second = llm.chat([HELLO, begun], GREEDY, continue_final_message=True)
    assert (first.prompt[-5:], second.prompt[-14:]) == ("Hello", "assistant\nWell")

    template = "{{ mood }} {{ tools[0].function.name }} {{ messages[0].content }}"
    tools = [{"type": "function", "function": {"name": "dim_lamp"}}]
    settings = {"chat_template": template, "chat_template_kwargs": {"mood": "calm"}, "tools": tools}
    assert llm.chat(HELLO, GREEDY, **settings)[0].prompt == "calm dim_lamp Hello"


class Lamp(pydantic.BaseModel):
    lit: bool
    hue: Literal["red", "blue"]


def is_lamp(text):
    return Lamp.model_validate_json(text)


@pytest.mark.parametrize(
    ("constraint", "holds"),
    [
        ({"choice": ["🦩𠮷🪿"]}, lambda text: text == "🦩𠮷🪿"),
        ({"regex": r"\d{3}-[a-c]"}, lambda text: re.fullmatch(r"\d{3}-[a-c]", text)),
        ({"grammar": 'root ::= "up" | "down"'}, lambda text: text in ("up", "down")),
        ({"json": Lamp}, is_lamp),
        ({"json": Lamp.model_json_schema()}, is_lamp),
        ({"json": json.dumps(Lamp.model_json_schema())}, is_lamp),
        ({"json_object": True}, lambda text: text.lstrip().startswith("{")),
    ],
)
def test_guided_decoding_in_both_spellings(llm, constraint, holds):
    older, newer = (
        one(llm, "Owls", SamplingParams(seed=1, max_tokens=100, **field)).outputs[0].text
        for field in (
            {"guided_decoding": GuidedDecodingParams(**constraint)},
            {"structured_outputs": StructuredOutputsParams(**constraint)},
        )
    )
    assert holds(older)
    assert older == newer


def test_adapters_have_the_servers_bits():
    paths = [FIXTURES / "adapters" / name for name in ("llama-all", "llama-values")]
    adapters = [None, *(LoRARequest(path.name, i + 1, path) for i, path in enumerate(paths))]
    with LLM(TINY_LLAMA, enable_lora=True) as llm:
        outputs = llm.generate(["Owls"] * 3, GREEDY, lora_request=adapters)
        assert [output.lora_request for output in outputs] == adapters
        assert llm.llm_engine.list_loras() == {1, 2}

        # An id that comes with another path is another adapter, even within one batch.
        moved = [LoRARequest("one", 7, path) for path in paths]
        again = llm.generate(["Owls"] * 2, GREEDY, lora_request=moved)
        assert [llm.llm_engine.remove_lora(7) for _ in range(2)] == [True, False]
        with pytest.raises(ValueError, match="absent"):
            one(llm, "Owls", lora_request=LoRARequest("none", 9, FIXTURES / "absent"))

    logprobs = [chosen_logprobs(output.outputs[0]) for output in outputs]
    assert len({tuple(values) for values in logprobs}) == 3
    assert [chosen_logprobs(output.outputs[0]) for output in again] == logprobs[1:]
    modules = [f"{path.name}={path}" for path in paths]
    with Server(TINY_LLAMA, "--enable-lora", "--lora-modules", *modules) as server:
        for path, ours in zip(paths, logprobs[1:]):
            fields = {"model": path.name, "prompt": "Owls", "temperature": 0, "logprobs": 0}
            (theirs,) = post(server, COMPLETIONS, **fields)["choices"]
            assert_same_bits(ours, theirs["logprobs"]["token_logprobs"])


def test_every_form_of_an_image_gives_the_servers_reply():
    model, path = FIXTURES / "vision/tiny-idefics3", FIXTURES / "vision/small.png"
    picture = Image.open(path).convert("RGB")
    question = {"type": "text", "text": "What is this?"}
    by_url = [{"type": "image_url", "image_url": {"url": path.as_uri()}}, question]
    messages = [{"role": "user", "content": by_url}]
    with Server(model, "--allowed-local-media-path", path.parent) as server:
        reply = post(server, CHAT, messages=messages, temperature=0, max_tokens=16, logprobs=True)
    theirs = [entry["logprob"] for entry in reply["choices"][0]["logprobs"]["content"]]

    with LLM(model, allowed_local_media_path=path.parent) as llm:
        by_object = [{"type": "image_pil", "image_pil": picture}, question]
        outputs = llm.chat([messages, [{"role": "user", "content": by_object}]], GREEDY)
        for image in (picture, [picture], np.array(picture), path, path.read_bytes()):
            prompt = {"prompt": outputs[0].prompt, "multi_modal_data": {"image": image}}
            outputs.append(one(llm, prompt))
        with pytest.raises(ValueError, match="multi_modal_data"):
            one(llm, {"prompt": outputs[0].prompt, "multi_modal_data": {"image": b"no picture"}})
    for output in outputs:
        assert_same_bits(chosen_logprobs(output.outputs[0]), theirs)
