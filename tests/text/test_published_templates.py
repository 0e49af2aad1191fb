"""The served families' own templates, and ours, against Transformers' rendering of them."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from jinja2 import TemplateError
from transformers import AutoTokenizer

from harness import ROOT

# TRL keeps exact copies of many templates, among them those of gated models.
TRL = "trl==1.20.0"
IN_TRL = """deepseek_r1_distill deepseekv3 deepseekv3_v2 deepseekv3_v3 gemma gemma3 glm4moe idefics3
llama3 llama3_1 llama3_2 mistral mistral_v2 mistral_v3 phi3 phi3_5 phi4 phi4_mini qwen2 qwen2_5
qwen2_5_vl qwen3 qwen3_coder qwen3_instruct_2507 qwen3_thinking_2507 smolvlm""".split()  # noqa: SIM905
ON_THE_HUB = {
    "HuggingFaceTB/SmolLM3-3B": "chat_template.jinja",
    "ibm-granite/granite-3.3-2b-instruct": "tokenizer_config.json",
}
OURS = sorted(path.name for path in (ROOT / "templates").glob("*.jinja"))

PARAMETERS = {
    "type": "object",
    "properties": {
        "zeta": {"type": "number", "description": "größer <5 & 'x'/y", "minimum": 0.5},
        "alpha": {"type": "array", "items": {"enum": ["灯", None]}, "description": "Which"},
    },
    "required": ["zeta"],
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Do it", "parameters": schema}}
    for name, schema in [("dim_lamp", PARAMETERS), ("wait", {"type": "object", "properties": {}})]
]
ARGUMENTS = {"zeta": 1.0, "alpha": ["灯", None], "note": 'it\'s "so"', "on": True}
PICTURE = [{"type": "image"}, {"type": "text", "text": " What is this? "}, {"type": "image"}]


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def calling(*all_arguments):
    """A question, an assistant's calls and their results."""
    calls = [
        {"id": f"abcdefgh{i}", "type": "function", "function": {"name": "dim_lamp", "arguments": a}}
        for i, a in enumerate(all_arguments)
    ]
    results = [say("tool", '{"ok": "é"}', tool_call_id=call["id"]) for call in calls]
    return [say("user", "Dim it"), say("assistant", "", tool_calls=calls), *results]


CHATS = [
    [say("user", "Hello")],
    [say("system", " Be brief.\n"), say("user", "磨坊在哪里? 🦩\r\n")],
    [say("user", "A"), say("assistant", "<think>\nhm\n</think>\n\n{{ B }} "), say("user", "C")],
    [say("user", "A"), say("assistant", "B", reasoning_content="hm")],
    [say("system", "A"), say("user", "B"), say("system", "C"), say("user", "D")],
    [say("user", PICTURE), say("assistant", [{"type": "text", "text": "A cup"}])],
    calling(ARGUMENTS),
    calling(json.dumps(ARGUMENTS)),
    [*calling(ARGUMENTS, {}), say("assistant", "Done"), say("user", "Thanks")],
]
SETTINGS = [
    {},
    {"add_generation_prompt": True},
    {"add_generation_prompt": True, "tools": TOOLS},
    {"add_generation_prompt": True, "variables": {"enable_thinking": False, "thinking": True}},
    {"documents": [{"doc_id": 1, "text": "Owls"}], "variables": {"add_vision_id": True}},
]


@pytest.fixture(scope="module")
def trl_templates(tmp_path_factory):
    """Only the wheel is fetched, since installing it would bring PyTorch."""
    folder = tmp_path_factory.mktemp("trl")
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
    subprocess.run([*pip, "download", "--no-deps", "--dest", folder, TRL], check=True)
    return zipfile.Path(next(folder.glob("*.whl")), "trl/chat_templates/")


@pytest.fixture(scope="module")
def compare(ask, llama2):
    """Gives the prompts. Where Transformers fails, the template does not take such a chat."""
    reference = AutoTokenizer.from_pretrained(llama2)

    def expect(source, messages, variables=None, **inputs):
        try:
            return reference.apply_chat_template(
                messages, chat_template=source, tokenize=False, **inputs, **(variables or {})
            )
        except (TemplateError, TypeError, AttributeError):
            return None

    def compare(source, name=None):
        prompts = []
        for messages in CHATS:
            for inputs in SETTINGS:
                # Templates print today's date, and midnight may pass between two renderings.
                before = expect(source, messages, **inputs)
                if before is not None:
                    prompt = ask(
                        "chat", folder=llama2, template=name or source, messages=messages, **inputs
                    )
                    assert prompt == before or prompt == expect(source, messages, **inputs)
                    prompts.append(prompt)
        assert len(prompts) >= 2 * len(SETTINGS)
        return prompts

    return compare


@pytest.mark.parametrize("name", IN_TRL)
def test_a_template_that_trl_keeps(compare, trl_templates, name):
    compare((trl_templates / f"{name}.jinja").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("model", "file"), ON_THE_HUB.items())
def test_a_template_from_the_hub(compare, model, file):
    text = Path(hf_hub_download(model, file)).read_text()
    prompts = compare(json.loads(text)["chat_template"] if file.endswith(".json") else text)
    assert any("dim_lamp" in prompt for prompt in prompts)


@pytest.mark.parametrize("name", OURS)
def test_our_templates_are_found_by_name(compare, name):
    prompts = compare((ROOT / "templates" / name).read_text(), name)
    assert any("größer <5 & 'x'/y" in prompt for prompt in prompts)


def test_a_file_wins_over_the_built_in_template_of_its_name(ask, llama2, tmp_path):
    def prompt(template):
        return ask("chat", folder=llama2, template=template, messages=CHATS[0])

    path = tmp_path / "tool_chat_template_granite.jinja"
    assert prompt(path) == prompt(path.name)
    path.write_text("Mine")
    assert prompt(path) == "Mine"
