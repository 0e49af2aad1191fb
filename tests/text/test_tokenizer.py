"""Ids and text, whole and streamed, against Transformers."""

import json
import random

import pytest
from transformers import AutoTokenizer

from harness import TINY_LLAMA

TEXTS = [
    "",
    " ",
    "Hello there! It's 12345 o'clock, isn't it?",
    "  two spaces,\ta tab\r\nand a line end \n",
    "Steps:\n\n1. grind  2. sift",
    "磨坊在河边,水车日夜不停地转动。",
    "🦩𠮷🪿 👩‍👩‍👧 🇨🇭",
    "größer cafe\u0301 \x00 \ufffd \u2581 \u00ad",
    "<s>[INST] hi [/INST] yes</s>\n<s> more",
    "<|im_start|>user\nhi<|im_end|>\n<|endoftext|>",
    "a <extra> b<tool>c <PAD> 你好<über>",
]
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
AS_SAVED = {"tokenizer_class": "PreTrainedTokenizerFast"}
TRAINING_LEFTOVERS = {
    "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
    "padding": {
        "strategy": {"Fixed": 64},
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "<unk>",
    },
}


def added_tokens(first_id):
    flags = {"normalized": False, "single_word": False, "lstrip": False, "rstrip": False}
    tokens = {
        first_id + 2: flags | {"content": "<über>", "special": False},
        first_id + 1: flags | {"content": "<tool>", "special": False},
        first_id: flags | {"content": "<extra>", "special": True, "lstrip": True, "rstrip": True},
    }
    return {"added_tokens_decoder": tokens, "pad_token": "<PAD>"}


# Each is a fixture's name, and changes to its files.
VARIANTS = {
    "smollm": ("smollm", {}),
    "smollm as saved": ("smollm", {"tokenizer_config": AS_SAVED}),
    "smollm in qwen2": ("smollm", {"config": {"model_type": "qwen2"}}),
    "normalizer": ("llama2", {}),
    "normalizer as saved": ("llama2", {"tokenizer_config": AS_SAVED}),
    "normalizer in mistral": ("llama2", {"config": {"model_type": "mistral"}}),
    "legacy": ("llama2", {"tokenizer_config": {"legacy": True}}),
    "no prefix space": ("llama2", {"tokenizer_config": {"add_prefix_space": False}}),
    "metaspace": (
        "llama2",
        {
            "tokenizer": {"normalizer": None, "pre_tokenizer": METASPACE},
            "tokenizer_config": AS_SAVED,
        },
    ),
    "metaspace decoder": (
        "llama2",
        {"tokenizer": {"decoder": METASPACE}, "tokenizer_config": AS_SAVED},
    ),
    "bos and eos flags": (
        "llama2",
        {"tokenizer_config": {"add_bos_token": False, "add_eos_token": True}},
    ),
    "no post-processor": (
        "llama2",
        {"tokenizer": {"post_processor": None}, "tokenizer_config": {"add_bos_token": True}},
    ),
    "truncation and padding": ("llama2", {"tokenizer": TRAINING_LEFTOVERS}),
    "added tokens": ("llama2", {"tokenizer_config": added_tokens(480)}),
    "special tokens map": (
        "llama2",
        {
            "special_tokens_map": {
                "eos_token": {"content": "<extra>", "normalized": False},
                "additional_special_tokens": ["<tool>"],
            }
        },
    ),
}


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request, edited):
    name, changes = VARIANTS[request.param]
    folder = edited(request.getfixturevalue(name), **changes)
    return folder, AutoTokenizer.from_pretrained(folder)


@pytest.fixture
def reference(variant, ask):
    """Transformers' tokenizer, with ours loaded from the same folder."""
    folder, reference = variant
    assert ask("load", folder=folder) == {"size": len(reference), "eos": reference.eos_token_id}
    return reference


def texts():
    draw = random.Random(1)
    parts = [*"".join(TEXTS), *" ".join(TEXTS).split(" "), *[" ", "\n"] * 30]
    mixed = ["".join(draw.choices(parts, k=draw.randrange(20))) for _ in range(100)]
    any_characters = ["".join(chr(draw.randrange(0xD800)) for _ in range(8)) for _ in range(20)]
    return TEXTS + mixed + any_characters


def random_ids(reference):
    """Rich in single bytes and added tokens, and with ids past the vocabulary."""
    draw = random.Random(2)
    size = len(reference)
    ranges = [(0, 3), (0, 300), (0, 300), (0, size), (size - 4, size + 4)]
    return [[draw.randrange(*draw.choice(ranges)) for _ in range(10)] for _ in range(300)]


FAMILIES = [
    *["deepseek_v2", "deepseek_v3", "glm", "glm4", "gpt2", "granite", "idefics3", "llama"],
    *["mistral", "mixtral", "phi3", "qwen2", "qwen2_5_vl", "qwen2_moe", "qwen3", "qwen3_moe"],
    *["smollm3", "smolvlm"],
]
SPLIT_AT_VOWELS = {
    "type": "Sequence",
    "pretokenizers": [
        {"type": "Split", "pattern": {"Regex": "[aeiou]"}, "behavior": "Isolated", "invert": False},
        {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False},
    ],
}


@pytest.mark.parametrize("declared", ["GPT2Tokenizer", "Qwen2TokenizerFast", None])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_heeds_the_declared_class_as_transformers_does(ask, edited, family, declared):
    folder = edited(
        TINY_LLAMA,
        tokenizer={"pre_tokenizer": SPLIT_AT_VOWELS},
        tokenizer_config={"tokenizer_class": declared},
    )
    (folder / "config.json").write_text(json.dumps({"model_type": family}))
    reference = AutoTokenizer.from_pretrained(folder)
    ask("load", folder=folder)
    for text in TEXTS:
        assert ask("encode", text=text, special=True) == reference.encode(text), text


def test_ids(ask, reference):
    for text in texts():
        for special in (True, False):
            expected = reference.encode(text, add_special_tokens=special)
            assert ask("encode", text=text, special=special) == expected, text


@pytest.mark.parametrize("skip", [True, False])
def test_decoding_any_ids(ask, reference, skip):
    for ids in random_ids(reference):
        assert ask("decode", ids=ids, skip=skip) == reference.decode(ids, skip_special_tokens=skip)


@pytest.mark.parametrize("skip", [True, False])
def test_stream_continues_the_prompt_from_any_token(ask, reference, skip):
    for text in texts()[:60]:
        ids = reference.encode(text.replace("\ufffd", ""))
        whole = reference.decode(ids, skip_special_tokens=skip)
        from_start = ask("stream", prompt=[], ids=ids, skip=skip)
        assert "".join(from_start) == whole
        for cut in range(1, len(ids), 1 + len(ids) // 20):
            assert ask("stream", prompt=ids[:cut], ids=ids[cut:], skip=skip) == from_start[cut:]
            prompt = reference.decode(ids[:cut], skip_special_tokens=skip)
            if "\ufffd" not in prompt:
                assert prompt + "".join(from_start[cut:]) == whole


@pytest.mark.parametrize("skip", [True, False])
def test_stream_of_any_ids(ask, reference, skip):
    def decode(ids):
        return reference.decode(ids, skip_special_tokens=skip)

    compared = 0
    for ids in random_ids(reference):
        # Transformers takes back the good start of a run of byte tokens that goes bad later.
        starts = [decode(ids[:end]).rstrip("\ufffd") for end in range(len(ids))]
        whole = decode(ids)
        keeps_every_start = all(whole.startswith(start) for start in starts)
        # A space byte can be such a start and not show, because a text's first space is dropped.
        has_space_byte = "<0x20>" in map(reference.backend_tokenizer.id_to_token, ids)
        if keeps_every_start and not has_space_byte:
            assert "".join(ask("stream", prompt=[], ids=ids, skip=skip)) == whole, ids
            compared += 1
    assert compared > 150


def test_token_strings(ask, reference):
    ids = sorted({*range(300), *range(len(reference) - 200, len(reference))})
    tokens = ask("tokens", ids=ids)
    assert [token["string"] for token in tokens] == reference.convert_ids_to_tokens(ids)
    special = [index for index, token in reference.added_tokens_decoder.items() if token.special]
    assert [i for i, token in zip(ids, tokens, strict=True) if token["special"]] == sorted(special)


@pytest.mark.parametrize("name", ["smollm", "llama2"])
def test_token_bytes_join_to_the_text(ask, request, name):
    ask("load", folder=request.getfixturevalue(name))
    text = "the\t\r\n" + "".join(map(chr, range(32, 256))) + " 磨坊 🦩"
    tokens = ask("tokens", ids=ask("encode", text=text, special=False))
    joined = b"".join(bytes(token["bytes"]) for token in tokens)
    assert joined.decode() == (" " if name == "llama2" else "") + text
    for token in tokens:
        assert token["text"] == bytes(token["bytes"]).decode(errors="replace")


def test_ids_outside_the_vocabulary_stand_for_nothing(ask, llama2):
    ids = [-7, ask("load", folder=llama2)["size"], 2**31 - 1]
    nothing = {"string": "", "bytes": [], "text": "", "special": False}
    assert ask("tokens", ids=ids) == [nothing] * 3
    assert ask("decode", ids=ids, skip=False) == ""


def test_stream_shows_the_special_tokens_that_are_kept(ask, llama2):
    ask("load", folder=llama2)
    assert ask("stream", prompt=[], ids=[1, 2, 0], skip=True, kept=[2]) == ["", "</s>", "", ""]


def test_stream_keeps_whole_characters_when_cut_inside_the_next(ask, llama2):
    ask("load", folder=llama2)
    ids = [3 + byte for byte in "\n🦩🪿".encode()[:-2]]
    pieces = ask("stream", prompt=[1], ids=ids, skip=True)
    assert pieces == ["\n", "", "", "", "🦩", "", "", "\ufffd\ufffd"]


@pytest.mark.parametrize(
    "variant", ["smollm", "smollm in qwen2", "normalizer as saved"], indirect=True
)
def test_long_runs_of_one_character(ask, reference):
    for character in "q \n=7":
        text = character * 300_000
        assert ask("encode", text=text, special=True) == reference.encode(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(ask, llama2, tmp_path, encoding):
    for path in llama2.iterdir():
        text = json.dumps(json.loads(path.read_bytes()), indent=1, ensure_ascii=False)
        (tmp_path / path.name).write_text(text, encoding=encoding, newline="\r\n")
    ask("load", folder=tmp_path)
    expected = AutoTokenizer.from_pretrained(llama2).encode(TEXTS[5])
    assert ask("encode", text=TEXTS[5], special=True) == expected


def test_tokenizer_json_is_enough(ask, llama2, edited):
    folder = edited(llama2)
    (folder / "tokenizer_config.json").unlink()
    assert ask("load", folder=folder)["eos"] == -1
    assert ask("decode", ids=ask("encode", text="the mill", special=True), skip=True) == "the mill"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("tokenizer.json", None, "has no tokenizer.json.*--tokenizer"),
        ("tokenizer.json", '{"version": "1.0", "model": {', "cannot load .*tokenizer.json: EOF"),
        ("tokenizer.json", "{}", "cannot load .*tokenizer.json"),
        ("tokenizer_config.json", "{", "tokenizer_config.json: invalid JSON"),
        ("tokenizer_config.json", "[]", "tokenizer_config.json must hold a JSON object"),
        ("tokenizer_config.json", '{"legacy": "no"}', "tokenizer_config.json.* bad value"),
        (
            "tokenizer_config.json",
            '{"added_tokens_decoder": {"one": "<x>"}}',
            "tokenizer_config.json: 'one' in added_tokens_decoder is no token id",
        ),
        (
            "tokenizer_config.json",
            '{"added_tokens_decoder": {"1e308": "<x>"}}',
            "tokenizer_config.json: '1e308' in added_tokens_decoder is no token id",
        ),
    ],
)
def test_damaged_files_are_named(ask, llama2, edited, name, text, message):
    folder = edited(llama2)
    (folder / name).unlink()
    if text is not None:
        (folder / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        ask("load", folder=folder)


def test_a_panic_is_an_error_like_any_other(ask, llama2, edited):
    # The library looks the token up only when it encodes, and panics if it is not declared.
    processor = json.loads((llama2 / "tokenizer.json").read_bytes())["post_processor"]
    broken = {"post_processor": processor | {"special_tokens": {}}}
    ask("load", folder=edited(llama2, tokenizer=broken))
    with pytest.raises(ValueError, match=r"^panic: "):
        ask("encode", text="the", special=True)
    assert ask("encode", text="</s>", special=False) == [2]
