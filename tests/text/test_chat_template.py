"""Rendered prompts against Transformers', and where templates come from."""

import random

import pytest
from jinja2 import TemplateError
from transformers import AutoTokenizer

from harness import ROOT

TEMPLATES = ROOT / "tests/fixtures/tokenizers/templates"
TOOL = {
    "type": "function",
    "function": {
        "name": "dim_lamp",
        "description": "größer <5 & 'x'/y \"灯\" 🦩\n",
        "parameters": {"zeta": {"minimum": 0.5, "default": None}, "alpha": {}, "required": []},
    },
}
CALL = {"id": "call-123456789", "function": {"name": "dim_lamp", "arguments": {"b": 4, "a": True}}}


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


QUESTION = [say("user", "Hello")]
PLAIN_CHATS = [
    QUESTION,
    [say("system", " Be brief.\n"), say("user", "磨坊在哪里? 🦩\r\n")],
    [*QUESTION, say("assistant", "<think>\nhm\n</think>\n\n{{ Hi }} "), say("user", "")],
]
TOOL_CHAT = [
    *QUESTION,
    say("assistant", "", tool_calls=[CALL], reasoning="dim it"),
    say("tool", '{"ok": true}'),
    say("tool", "done", name=None),
]
VALUES = {
    "text": "\x1f größer <5 & 'x'/y \x7f\u00a0\u200b🦩\n",
    "quotes": ["it's", 'a "b"', "'\"\\\t"],
    "numbers": [0, -3, 2**63, 1.0, -0.0, 0.1, 1e-4, 1e-5, 1.5e-7, 1e15, 1e16, 1.25e100],
    "record": {"zeta": None, "alpha": [True, False, {}, []], "é": {"n": 1}},
}
EXPRESSIONS = [
    *VALUES,
    *(f"{name} | {action}" for name in VALUES for action in ("string", "tojson")),
    "[text]",
    "none, true, (1,), ()",
    "numbers[8]",
    "'x' ~ none ~ true ~ 1.0 ~ record",
    "text | tojson(ensure_ascii=True)",
    "text | tojson(true)",
    "record | tojson(ensure_ascii=False, indent=2)",
    "record | tojson(indent=0)",
    "record | tojson(indent=none)",
    "record | tojson(indent='\t', sort_keys=true)",
    "record | tojson(separators=(',', ':'))",
    "{1: 2, none: 3, false: 4} | tojson",
    "record | tojson | safe",
    "text | trim",
    "missing | trim ~ missing | length ~ missing",
    "[text.strip(), text.lstrip(), text.rstrip('\n🦩'), text[2:6], text[::-1], text | length]",
    "['a.b.c'.rsplit('.', 1), 'a.b.c'.rsplit('.'), 'a b  c'.split(), 'a.b.c'.split('.', 1)]",
    "['a.b.c'.partition('.'), 'a.b.c'.rpartition('.'), 'a'.partition('.'), 'a'.rpartition('.')]",
    "['abc'.removeprefix('a'), 'abc'.removesuffix('a'), 'ab'.replace('a', 'c').title()]",
    "[none is iterable, text is iterable, 3 is iterable, text is sequence, record is sequence]",
    "[record.get('zeta', 1), record.get('other'), record.keys() | list, record.items() | list]",
    "record | dictsort",
    "quotes | map('upper') | unique | join(', ')",
    "[7 / 2, 7 // 2, -7 % 3, 2 ** 10, 6 / 3]",
    "'%s of %d' | format('one', 2) ~ '{} {}'.format(1, 'a')",
    "'a\nb' | indent(2)",
    "strftime_now('%Y %%')",
    "[bos_token, eos_token, unk_token, pad_token is defined, tools, documents]",
]
STATEMENTS = [
    "{% for n in range(9) %}{% if n == 1 %}{% continue %}{% elif n == 4 %}{% break %}{% endif %}"
    "{{ n }}{{ loop.previtem }}{% endfor %}",
    "{% macro show(x, end='.') %}{{ show(x[1:]) if x }}{{ x[:1] }}{{ end }}{% endmacro %}"
    "{{ show('abc', end='!') }}",
    "{% set block %} a {% endset %}{% filter upper %}{{ block }}{% endfilter %}\n\n",
    "{% set x = 1 %}{%- generation -%} {% set x = 2 %}{{ x }} {%- endgeneration %}{{ x }}",
    "{{ '{% generation %}' }}{% raw %}{% generation %}{% endraw %}",
    "a\r\n  {% if true %}\r\nb{{ 'c\r\n' }}\r{% endif %}\r\n  {{ 1 }}  {%+ if 1 %}{% endif +%}\n.",
]


@pytest.fixture(scope="module")
def reference(llama2):
    return AutoTokenizer.from_pretrained(llama2)


@pytest.fixture
def render(ask, llama2):
    def render(template, messages=QUESTION, **inputs):
        return ask("chat", folder=llama2, template=template, messages=messages, **inputs)

    return render


@pytest.fixture
def compare(render, reference):
    def compare(template, messages=QUESTION, variables=None, **inputs):
        expected = reference.apply_chat_template(
            messages, chat_template=template, tokenize=False, **inputs, **(variables or {})
        )
        assert render(template, messages, variables=variables, **inputs) == expected

    return compare


@pytest.mark.parametrize("add_generation_prompt", [True, False])
def test_smollm(ask, smollm, add_generation_prompt):
    reference = AutoTokenizer.from_pretrained(smollm)
    ask("load", folder=smollm)
    for messages in PLAIN_CHATS:
        inputs = {"add_generation_prompt": add_generation_prompt}
        prompt = ask("chat", folder=smollm, messages=messages, **inputs)
        assert prompt == reference.apply_chat_template(messages, tokenize=False, **inputs)
        expected_ids = reference.apply_chat_template(messages, return_dict=False, **inputs)
        assert ask("encode", text=prompt, special=False) == expected_ids


@pytest.mark.parametrize("name", ["headers", "reasoning", "instructions", "lines"])
def test_whole_templates(compare, name):
    template = (TEMPLATES / f"{name}.jinja").read_text()
    for messages in [*PLAIN_CHATS, TOOL_CHAT]:
        compare(template, messages)
        compare(template, messages, tools=[TOOL, TOOL], add_generation_prompt=True)
        compare(
            template,
            messages,
            documents=[{"title": "Owls", "text": "They don't sleep."}],
            variables={"enable_thinking": False, "today": "1999", "eos_token": "<end>"},
            add_generation_prompt=True,
        )
    for start in ["The answer is", "The answer is \n", ""]:
        compare(template, [*QUESTION, say("assistant", start)], continue_final_message=True)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions(compare, expression):
    compare("{{ (" + expression + ") }}", variables=VALUES)


@pytest.mark.parametrize("template", STATEMENTS)
def test_statements(compare, template):
    compare(template)


@pytest.mark.parametrize("space", ["\u00a0", "\u3000"])
def test_a_template_copied_from_a_web_page_has_odd_spaces(compare, space):
    template = (
        "{%- for m in messages %}\n  {{ m.role ~ ' é ' }} a {%- if m -%} b {% endif %}\n"
        "  {% generation %} c {% endgeneration %}{# d #}{% endfor %} e"
    )
    compare(template.replace(" ", space))


def test_random_values_print_as_in_python(compare):
    draw = random.Random(3)

    def value(depth):
        kind = draw.randrange(6 if depth < 3 else 4)
        if kind == 4:
            return [value(depth + 1) for _ in range(draw.randrange(4))]
        if kind == 5:
            return {str(value(3)): value(depth + 1) for _ in range(draw.randrange(4))}
        return [
            draw.choice([None, True, False, draw.randrange(-(2**63), 2**63)]),
            round(draw.uniform(-9, 9), draw.randrange(17)) * 10.0 ** draw.randrange(-20, 20),
            "".join(chr(draw.randrange(0x250)) for _ in range(4)),
            "".join(draw.choices("'\"\\ 磨🦩\u2028", k=3)),
        ][kind]

    template = "{{ x }} {{ x | tojson }} {{ x | tojson(indent=1, ensure_ascii=1, sort_keys=1) }}"
    for _ in range(300):
        compare(template, variables={"x": value(0)})


def test_continuing_a_message_in_parts(compare):
    parts = [{"type": "text", "text": "tin"}, {"type": "text", "text": "cup "}, {"type": "image"}]
    template = (
        "{% for m in messages %}{% for p in m.content %}{{ p.text }}|{% endfor %}{% endfor %}"
    )
    compare(template, [say("assistant", parts)], continue_final_message=True)


@pytest.mark.parametrize(
    ("template", "inputs", "message"),
    [
        ("{{ messages[0].content }}", {"messages": []}, "no text to continue"),
        ("{{ messages[0].content }}", {"messages": [say("user", None)]}, "no text to continue"),
        ("{{ messages[0].role }}", {}, "leaves out the final message"),
        ("{{ messages[0].content }}", {"add_generation_prompt": True}, "cannot both be true"),
    ],
)
def test_a_message_that_cannot_be_continued(render, template, inputs, message):
    with pytest.raises(ValueError, match=message):
        render(template, continue_final_message=True, **inputs)


def test_a_template_may_refuse(render, reference):
    template = (TEMPLATES / "instructions.jinja").read_text()
    with pytest.raises(TemplateError, match="Roles must take turns"):
        reference.apply_chat_template(QUESTION * 2, chat_template=template)
    with pytest.raises(ValueError, match="chat template failed: Roles must take turns"):
        render(template, QUESTION * 2)


def test_variables_cannot_replace_the_messages(render):
    assert render("{{ messages[0].content }}", variables={"messages": []}) == "Hello"


def repeat(start, step, times):
    return (
        f"{{% set n = namespace(x={start}) %}}"
        f"{{% for i in range({times}) %}}{{% set n.x = {step} %}}{{% endfor %}}"
    )


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        repeat("'x'", "n.x + n.x", 60),
        repeat("[]", "[n.x, n.x]", 60) + "{{ n.x | tojson }}",
        repeat("[]", "[n.x, n.x]", 60) + "{{ n.x }}",
        repeat("[]", "[n.x]", 5000) + "{{ n.x }}",
        "{% set n = namespace() %}{% set n.x = n %}{{ n | tojson }}",
        "{% include 'tokenizer.json' %}",
        "{{ " + "(" * 100_000 + " }}",
        repeat("[]", "[n.x]", 99_999),
        repeat("[]", "{'a': n.x}", 99_999),
        repeat("[]", "[[[[[[[[n.x]]]]]]]] | reverse", 99_999),
        "{% set n = namespace() %}{% set n.x = n %}{{ n ~ '' }}",
        "{% set n = namespace() %}{%- set n.a, n.b = 1, [n] -%}{{ n == n.b[0].b[0] }}",
        "{{ a" + " + a" * 100_000 + " }}",
        "{{ a" + " | string" * 6000 + " }}",
        "{% if a %}" + "{% elif a %}" * 100_000 + "{% endif %}",
    ],
    ids=range(17),
)
def test_runaway_templates_fail_alone(render, template):
    with pytest.raises(ValueError, match="chat template"):
        render(template)
    assert render("{{ 1 }}") == "1"


@pytest.mark.parametrize(
    "template",
    [
        "{% set x = [] %}" + ("{% set x = " + "[" * 50 + "x" + "]" * 50 + " %}") * 1800,
        "{% if a %}" + "{% elif a %}" * 45_000 + "{% endif %}",
        "{{ ''" + " | string" * 4900 + " }}",
        repeat("[1]", "n.x[:]", 2000),
    ],
    ids=range(4),
)
def test_the_deepest_templates_that_are_allowed_fit_the_stack(render, template):
    assert render(template + "end") == "end"


def test_a_namespace_may_gather_a_long_conversation(compare):
    template = (
        "{% set n = namespace(all=[]) %}{% for m in messages %} a {%- set n.all = n.all + [m] -%} b"
        "{% set n.last %}{{ m.role }}{% endset %}\n{% endfor %}{{ n.all | length }}{{ n.last }}"
    )
    compare(template, [say("user", "Why?"), say("assistant", "So.")] * 500)


def test_a_long_conversation_is_within_bounds(compare):
    messages = [say("user", "Why? " * 40), say("assistant", "So.")] * 5000
    compare((TEMPLATES / "reasoning.jinja").read_text(), messages)


@pytest.mark.parametrize(
    ("template", "parts", "developer"),
    [
        ("{% for m in messages %}{{ m.content }}{% endfor %}", False, False),
        ("{% for m in messages %}{% for p in m.content %}{% endfor %}{% endfor %}", True, False),
        (
            "{% for m in x %}{%- for p in m['content'] | list %}{% endfor %}{% endfor %}",
            True,
            False,
        ),
        (
            "{% for m in messages %}{% for c in m.tool_calls %}{% endfor %}{% endfor %}",
            False,
            False,
        ),
        ("{{ messages[0].role in ['system', \"developer\"] }}", False, True),
        ("{# 'developer' #}You help a developer. {{ 'Ask the developer' }}", False, False),
    ],
)
def test_what_a_template_expects(ask, llama2, template, parts, developer):
    assert ask("chat", folder=llama2, template=template) == {"parts": parts, "developer": developer}


def test_where_the_template_comes_from(ask, llama2, edited):
    def prompt(folder, **inputs):
        return ask("chat", folder=folder, messages=QUESTION, **inputs)

    assert prompt(llama2) is None
    folder = edited(llama2, tokenizer_config={"chat_template": "config"})
    assert prompt(folder) == "config"
    folder = edited(folder, chat_template={"chat_template": "processor"})
    assert prompt(folder) == "processor"
    (folder / "chat_template.jinja").write_text("file {{ bos_token }}\n")
    assert prompt(folder) == "file <s>"
    assert prompt(folder, template="{{ 'inline' }}") == "inline"
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text("tools")
    assert (prompt(folder), prompt(folder, tools=[TOOL])) == ("file <s>", "tools")


def test_named_templates(ask, llama2, edited):
    listed = [{"name": name, "template": name.upper()} for name in ["rag", "default", "tool_use"]]
    folder = edited(llama2, tokenizer_config={"chat_template": listed})
    reference = AutoTokenizer.from_pretrained(folder)
    for tools in [None, [TOOL]]:
        expected = reference.apply_chat_template(QUESTION, tools=tools, tokenize=False)
        assert ask("chat", folder=folder, messages=QUESTION, tools=tools) == expected
    assert ask("chat", folder=folder, messages=QUESTION, template="rag") == "RAG"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_file_saved_on_windows(render, tmp_path, encoding):
    template = (TEMPLATES / "lines.jinja").read_text()
    path = tmp_path / "template.jinja"
    path.write_text(template, encoding=encoding, newline="\r\n")
    assert render(path) == render(template)


def test_unusable_templates(ask, render, llama2, edited):
    with pytest.raises(ValueError, match=r"'templates/typo\.jinja' is neither an existing file"):
        render("templates/typo.jinja")
    with pytest.raises(ValueError, match=r"does not compile: syntax error.*line 2"):
        ask("chat", folder=llama2, template="\n{% if %}")
    with pytest.raises(ValueError, match="chat_template must be text"):
        ask("chat", folder=edited(llama2, tokenizer_config={"chat_template": 7}))

    # The model's own template must not stop it from serving completions.
    folder = edited(llama2, tokenizer_config={"chat_template": "{% if %}"})
    assert ask("chat", folder=folder) is not None
    with pytest.raises(ValueError, match="does not compile"):
        ask("chat", folder=folder, messages=QUESTION)
