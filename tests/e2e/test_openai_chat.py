"""From messages to the prompt that the model sees."""

import json
import shutil

import pytest
import sentencepiece
from transformers import AutoTokenizer

from api_client import CHAT, HELLO, complete, error_of, post, text_of
from harness import TINY_LLAMA, Server

TOOL_TEMPLATE = """\
{% if tools %}{{ tools | tojson(ensure_ascii=False) }}{% endif %}{{ mood }}{{ season }}
{% for message in messages %}
{% if message.role not in ['system', 'user', 'assistant', 'tool'] %}
{{ raise_exception('no such role') }}
{% endif %}
{{ message.role }}: {{ message.content }}
{% if 'tool_calls' in message %}{{ message.tool_calls[0].function.arguments | tojson }}{% endif %}
{% endfor %}"""
PARTS = [{"type": "text", "text": "tin"}, {"type": "text", "text": "cup"}]


@pytest.fixture(scope="module")
def server():
    defaults = json.dumps({"mood": "calm", "season": "May"})
    with Server(
        TINY_LLAMA,
        "--chat-template",
        TOOL_TEMPLATE,
        "--default-chat-template-kwargs",
        defaults,
        "--trust-request-chat-template",
    ) as server:
        yield server


def prompt_for(server, messages, **fields):
    reply = post(server, CHAT, messages=messages, max_tokens=1, return_token_ids=True, **fields)
    assert (
        post(server, "/tokenize", messages=messages, **fields)["tokens"]
        == reply["prompt_token_ids"]
    )
    return post(server, "/detokenize", tokens=reply["prompt_token_ids"])["prompt"]


def rendered(messages, template=TOOL_TEMPLATE, **fields):
    fields = {"mood": "calm", "season": "May"} | fields
    return AutoTokenizer.from_pretrained(TINY_LLAMA).apply_chat_template(
        messages, chat_template=template, tokenize=False, **fields
    )


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_text_parts_are_joined_in_order(server, role):
    assert prompt_for(server, [{"role": role, "content": PARTS}]) == rendered(
        [{"role": role, "content": "tin\ncup"}]
    )


def test_a_developer_is_the_system_to_a_template_that_knows_none(server):
    assert "system: Mention otters" in prompt_for(
        server, [{"role": "developer", "content": "Mention otters"}]
    )


@pytest.mark.parametrize("content", [{"content": None}, {}])
def test_a_past_tool_call_has_parsed_arguments_and_no_content(server, content):
    def history(arguments, content):
        call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": arguments}}
        return [HELLO[0] | {"name": "Ann"}, {"role": "assistant", "tool_calls": [call]} | content]

    prompt = prompt_for(server, history('{"shelf":4}', content))
    assert '{"shelf": 4}' in prompt
    assert prompt == rendered(history({"shelf": 4}, {"content": ""}))
    error = error_of(server.http.post(CHAT, json={"messages": history("{", content)}))
    assert error["param"] == "messages[1].tool_calls[0].function.arguments"


def test_tools_reach_the_template_as_sent(server):
    function = {
        "name": "f",
        "description": "größer <5 & 'x'/y",
        "parameters": {"zeta": 1, "alpha": 2},
    }
    tools = [{"type": "function", "function": function}]
    assert prompt_for(server, HELLO, tools=tools, tool_choice="none") == rendered(
        HELLO, tools=tools
    )


def test_a_requests_variables_go_over_the_servers(server):
    assert prompt_for(server, HELLO, chat_template_kwargs={"mood": "wild"}).startswith("wildMay")


def test_a_templates_refusal_is_a_400(server):
    response = server.http.post(CHAT, json={"messages": [{"role": "owl", "content": "Hoo"}]})
    assert "no such role" in error_of(response)["message"]


def test_a_trusted_request_brings_a_template_that_may_want_parts(server):
    template = (
        "{% for m in messages %}{% for p in m.content %}<{{ p.text }}>{% endfor %}{% endfor %}"
    )
    messages = [*HELLO, {"role": "user", "content": PARTS}]
    assert prompt_for(server, messages, chat_template=template) == "<Hello><tin><cup>"


def said(*turns):
    return [{"role": role, "content": content} for role, content in turns]


@pytest.mark.parametrize("content", ["m.content", "m.content | map(attribute='text') | join"])
@pytest.mark.parametrize("reaction", ["raise_exception('System comes first')", "''"])
def test_later_system_messages_are_the_users_to_a_template_that_takes_none(
    server, content, reaction
):
    loop_over_parts = "{% for p in m.content %}{% endfor %}" if "map" in content else ""
    template = (
        f"{{% for m in messages %}}{loop_over_parts}{{{{ {reaction} if m.role == 'system' "
        f"and not loop.first else m.role ~ '=' ~ {content} ~ ';' }}}}{{% endfor %}}"
    )
    messages = said(("system", "a"), ("developer", "b"), ("user", "c"), ("system", "d"))
    messages += said(("assistant", "e"), ("system", "f"), ("user", "g"))
    assert (
        prompt_for(server, messages, chat_template=template)
        == "system=a\n\nb;user=c\n\nd;assistant=e;user=f\n\ng;"
    )
    assert prompt_for(server, messages[2:]) == rendered(messages[2:])


def test_a_template_that_adds_arguments_to_a_string_gets_them_as_text(server):
    template = (
        "{% for m in messages %}{% for call in m.tool_calls or [] %}"
        "{{ call.type + call.function.arguments }}{% endfor %}{% endfor %}."
    )
    call = {"function": {"name": "find", "arguments": '{"shelf":4}'}}
    messages = [*HELLO, {"role": "assistant", "tool_calls": [call]}]
    assert prompt_for(server, messages, chat_template=template) == 'function{"shelf":4}.'


def test_a_message_may_carry_tools_as_glm_and_phi_expect(server):
    messages = [{"role": "system", "content": "", "tools": [{"name": "find"}]}]
    template = "{{ messages[0].tools | tojson }}"
    assert prompt_for(server, messages, chat_template=template) == '[{"name": "find"}]'


def test_a_template_that_renders_nothing_is_blamed(server):
    response = server.http.post(CHAT, json={"messages": HELLO, "chat_template": "{# empty #}"})
    assert "chat template" in error_of(response)["message"]


def test_the_content_format_can_be_forced(start_server):
    server = start_server(
        TINY_LLAMA,
        "--chat-template",
        "{{ messages[0].content | tojson }}",
        "--chat-template-content-format",
        "openai",
    )
    assert json.loads(prompt_for(server, HELLO)) == [{"type": "text", "text": "Hello"}]


def test_a_final_message_can_be_continued_and_echoed(tiny_server):
    messages = [*HELLO, {"role": "assistant", "content": "Well,"}]
    fields = {"continue_final_message": True, "add_generation_prompt": False}
    prompt = prompt_for(tiny_server, messages, **fields)
    assert prompt == rendered(messages, template=None, **fields)
    reply = post(
        tiny_server, CHAT, messages=messages, echo=True, temperature=0, max_tokens=16, **fields
    )
    assert text_of(reply["choices"][0]) == "Well," + complete(tiny_server, prompt)["text"]


def test_a_template_file_wins_over_the_tokenizers_config(start_server, tmp_path):
    folder = shutil.copytree(TINY_LLAMA, tmp_path / "model")
    (folder / "chat_template.jinja").write_text("From the file: {{ messages[0].content }}")
    assert prompt_for(start_server(folder), HELLO) == "From the file: Hello"


def test_a_model_without_a_template_only_completes(start_server, tmp_path):
    folder = shutil.copytree(TINY_LLAMA, tmp_path / "model")
    config = json.loads((folder / "tokenizer_config.json").read_text())
    del config["chat_template"]
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    server = start_server(folder)
    assert (
        "--chat-template" in error_of(server.http.post(CHAT, json={"messages": HELLO}))["message"]
    )
    assert complete(server, "Hello", max_tokens=1)["finish_reason"] == "length"


def test_chatglm3_chats_until_it_opens_the_next_turn(start_server, tmp_path):
    """As in the published folder, there is only tokenizer.model, and EOS does not end a turn."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["Hello, a philosophy of people"]),
        model_prefix=tmp_path / "tokenizer",
        model_type="bpe",
        vocab_size=280,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    gmask, sop, user, assistant, observation = 281, 283, 286, 287, 288
    template = (
        "[gMASK]sop{% for m in messages %}<|{{ m.role }}|>\n {{ m.content }}{% endfor %}"
        "<|assistant|>"
    )
    settings = {"tokenizer_class": "ChatGLMTokenizer", "chat_template": template}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    config = json.loads((TINY_LLAMA.parent / "tiny-chatglm/config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"padded_vocab_size": 320}))

    server = start_server(tmp_path, "--load-format", "dummy")
    prompt = [gmask, sop, user, *pieces.encode("\n"), *pieces.encode("Hello"), assistant]
    for end in [user, observation]:
        fields = {"logit_bias": {end: 100}, "min_tokens": 2, "max_tokens": 9, "temperature": 0}
        reply = post(server, CHAT, messages=HELLO, return_token_ids=True, **fields)
        assert reply["prompt_token_ids"] == prompt
        assert reply["choices"][0]["token_ids"][2:] == [end]
        assert reply["choices"][0]["finish_reason"] == "stop"
