"""The tokenizer and chat template inside a GGUF file, against those that it was made from."""

import json
import random

import gguf
import pytest
import sentencepiece
import tokenizers
from transformers import AutoTokenizer

from gguf_files import FIXTURES, finish, fixture, rewrite

SAMPLES = [
    "Hello there! It's 12345 o'clock, isn't it? WE'LL see.",
    "  two spaces,\ta tab\r\nand a line end \n",
    "Steps:\n\n1. grind  2. sift   3",
    "磨坊在河边,水车日夜不停地转动。",
    "🦩𠮷🪿 👩‍👩‍👧 🇨🇭 größer cafe\u0301 \x00 \ufffd \u00ad",
    "def main():\n        return [x  +  1 for x in range(10)]  # ====",
    "The mill stands by the river, and the water turns its wheel.",
]
MESSAGES = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]


def texts(*extra):
    draw = random.Random(1)
    parts = [*" ".join(SAMPLES).split(), *"".join(SAMPLES), *" \n" * 60, *extra * 20]
    return ["", " ", *SAMPLES] + ["".join(draw.choices(parts, k=k % 24)) for k in range(300)]


@pytest.fixture(scope="module")
def smollm_gguf(smollm, tmp_path_factory):
    """SmolLM2's vocabulary, padded, and a function that writes it with a rule for words."""
    original = tokenizers.Tokenizer.from_file(str(smollm / "tokenizer.json"))
    tokens = [original.id_to_token(index) for index in range(original.get_vocab_size())]
    added = original.get_added_tokens_decoder()
    kinds = [3 if index in added else 1 for index in range(len(tokens))]

    def write(rule, architecture="llama"):
        path = tmp_path_factory.mktemp("gguf") / "vocabulary.gguf"
        writer = gguf.GGUFWriter(path, architecture)
        writer.add_tokenizer_model("gpt2")
        if rule:
            writer.add_tokenizer_pre(rule)
        writer.add_token_list([*tokens, "[PAD]"])
        writer.add_token_types([*kinds, gguf.TokenType.UNUSED])
        gguf.SpecialVocab(smollm, load_merges=True).add_to_gguf(writer, quiet=True)
        finish(writer)
        return path

    return write


def test_smollm_gives_the_ids_text_and_prompt_of_its_own_files(ask, smollm, smollm_gguf):
    path = smollm_gguf("smollm")
    reference = tokenizers.Tokenizer.from_file(str(smollm / "tokenizer.json"))
    assert ask("load", folder=path) == {"size": 49152, "eos": 2}
    for text in texts("<|im_start|>", "<|im_end|>", "<file_sep>"):
        ids = reference.encode(text).ids
        assert ask("encode", text=text, special=True) == ids, text
        assert ask("decode", ids=[*ids, 49152], skip=True) == reference.decode(ids)
    prompt = AutoTokenizer.from_pretrained(smollm).apply_chat_template(MESSAGES, tokenize=False)
    assert ask("chat", folder=path, messages=MESSAGES) == prompt


@pytest.mark.parametrize(
    ("rule", "family"), [("gpt-2", "llama"), ("qwen2", "qwen2"), (None, "qwen2")]
)
def test_rules_for_words_are_those_of_transformers(ask, smollm, smollm_gguf, edited, rule, family):
    reference = AutoTokenizer.from_pretrained(edited(smollm, config={"model_type": family}))
    ask("load", folder=smollm_gguf(rule, family))
    for text in texts():
        assert ask("encode", text=text, special=True) == reference.encode(text), text


def test_an_unknown_rule_is_refused_with_a_way_out(ask, smollm_gguf):
    with pytest.raises(ValueError, match=r"pre owl is not supported; use --tokenizer"):
        ask("load", folder=smollm_gguf("owl"))


def test_pieces_are_those_of_sentencepiece(ask):
    pieces = sentencepiece.SentencePieceProcessor(str(FIXTURES / "tokenizer.model"))
    assert ask("load", folder=fixture("llama3")) == {"size": 340, "eos": 2}
    for text in map(str.lstrip, texts()):  # Transformers adds no space before one that is there.
        ids = pieces.encode(text, add_bos=True)
        assert ask("encode", text=text, special=True) == ids, text
        assert ask("decode", ids=ids, skip=True) == text


def test_gemma_adds_no_space_and_keeps_its_own_pieces_whole(ask, tmp_path):
    pieces = sentencepiece.SentencePieceProcessor(str(FIXTURES / "tokenizer.model"))
    ask("load", folder=fixture("gemma3"))
    for text in texts():
        # The space that SentencePiece adds goes to a character that merges with nothing.
        ids = [pieces.bos_id(), *pieces.encode("\x01" + text)[len(pieces.encode("\x01")) :]]
        assert ask("encode", text=text, special=True) == ids, text
        assert ask("decode", ids=ids, skip=True) == text

    fields = gguf.GGUFReader(fixture("gemma3")).fields
    changes = {key: fields[key].contents() for key in fields if key.endswith(("tokens", "n_type"))}
    changes["tokenizer.ggml.tokens"][340:343] = ["  ", "   ", "<table>"]
    changes["tokenizer.ggml.token_type"][340:343] = [int(gguf.TokenType.USER_DEFINED)] * 3
    ask("load", folder=rewrite(fixture("gemma3"), tmp_path / "a.gguf", changes))
    assert ask("encode", text="     <table>", special=False) == [341, 340, 342]
    assert ask("decode", ids=[341, 340, 342], skip=True) == "     <table>"


def test_a_file_made_from_tokenizer_json_has_no_scores(ask, llama2):
    reference = AutoTokenizer.from_pretrained(llama2)
    ask("load", folder=fixture("mistral"))
    for text in texts("</s>"):
        assert ask("encode", text=text, special=True) == reference.encode(text), text


def test_named_templates_and_special_tokens(ask, tmp_path):
    changes = {
        "tokenizer.chat_template": "{{ bos_token }}{{ messages | length }}{{ eos_token }}",
        "tokenizer.chat_template.tool_use": "{{ tools | tojson }}",
        "tokenizer.chat_templates": ["tool_use"],
    }
    path = rewrite(fixture("llama3"), tmp_path / "a.gguf", changes)
    assert ask("chat", folder=path, messages=MESSAGES) == "<s>2</s>"
    assert json.loads(ask("chat", folder=path, messages=MESSAGES, tools=[{"a": 1}])) == [{"a": 1}]
    assert ask("chat", folder=fixture("mistral")) is None
