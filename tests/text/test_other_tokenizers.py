"""SentencePiece models against that library, and encoders' tokenizers against Transformers."""

import io
import json
import random
import shutil

import pytest
import sentencepiece
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, XLMRobertaTokenizer

CORPUS = [
    "The mill stands by the river, and the water turns its wheel from morning until night.",
    "People like philosophy. What is the weather like today? It's 12 or 345 degrees.",
    "def main():        return [x  +  1 for x in     range(10)]  # ======== aaaaaaa",
    "磨坊在河边。你好世界。 Das Café ist größer.",
]
LIKE_LLAMA = {
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
    "split_digits": True,
}
RECIPES = {
    "llama": LIKE_LLAMA,
    "no prefix": LIKE_LLAMA | {"add_dummy_prefix": False},
    "user-defined": LIKE_LLAMA | {"user_defined_symbols": ["<b>", "<b>.", "(*)", "\n"]},
    "nfkc, no bytes": {"vocab_size": 150},
}


def texts():
    draw = random.Random(1)
    words = " ".join(CORPUS).split()
    parts = [*words, *"".join(CORPUS), *" \n\t=a" * 30, "🦩", "①", "ﬁ", "<b>", "<b>.", "(*)"]
    return ["", " ", *CORPUS] + ["".join(draw.choices(parts, k=k % 20)) for k in range(200)]


def train(folder, config=None, **recipe):
    file = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 420, "minloglevel": 2, "num_threads": 1} | recipe
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=file, **options
    )
    (folder / "tokenizer.model").write_bytes(file.getvalue())
    (folder / "tokenizer_config.json").write_text(json.dumps(config or {}))
    return sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())


@pytest.mark.parametrize("recipe", RECIPES)
def test_sentencepiece_ids_and_text(ask, tmp_path, recipe):
    reference = train(tmp_path, **RECIPES[recipe])
    assert ask("load", folder=tmp_path) == {"size": len(reference), "eos": reference.eos_id()}
    for text in texts():
        ids = reference.encode(text, add_bos=True)
        assert ask("encode", text=text, special=True) == ids, text
        if reference.unk_id() not in ids:
            assert ask("decode", ids=ids, skip=True) == reference.decode(ids)
            assert "".join(ask("stream", prompt=[], ids=ids, skip=True)) == reference.decode(ids)


def test_a_llama_folder_with_only_tokenizer_model(ask, tmp_path):
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False, "add_eos_token": True}
    reference = train(tmp_path, config, **LIKE_LLAMA)
    (tmp_path / "added_tokens.json").write_text('{"<b>": 421, "<a>": 420}')
    ask("load", folder=tmp_path)
    expected = [*reference.encode(CORPUS[2]), 420, 421, reference.eos_id()]
    assert ask("encode", text=CORPUS[2] + "<a><b>", special=True) == expected


def test_chatglm3_numbers_its_tokens_after_the_pieces(ask, tmp_path):
    listed = {"423": {"content": "sop", "special": False}, "426": {"content": "<|user|>"}}
    config = {"tokenizer_class": "ChatGLMTokenizer", "added_tokens_decoder": listed}
    reference = train(tmp_path, config, **LIKE_LLAMA)
    assert ask("load", folder=tmp_path) == {"size": 429, "eos": reference.eos_id()}
    gmask, sop, user, assistant = 421, 423, 426, 427

    text = CORPUS[1]  # With "eop" and "sop" inside words.
    assert ask("encode", text=text, special=True) == [gmask, sop, *reference.encode(text)]
    # Its own code encodes a message's header and its text apart, and its template spells that so.
    chat = [gmask, sop, user, *reference.encode("\n"), *reference.encode(text), assistant]
    assert ask("encode", text=f"[gMASK]sop<|user|>\n {text}<|assistant|>", special=False) == chat
    assert ask("decode", ids=[*reference.encode(text), user], skip=True) == text


def test_models_that_cannot_be_converted_are_refused(ask, tmp_path):
    train(tmp_path, model_type="unigram", vocab_size=70)
    with pytest.raises(ValueError, match=r"tokenizer\.model: .*only BPE"):
        ask("load", folder=tmp_path)
    file = tmp_path / "tokenizer.model"
    for content in [file.read_bytes()[:1000], b""]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=r"tokenizer\.model"):
            ask("load", folder=tmp_path)
    file.write_bytes(b"IQ== 0\nIg== 1\n")
    with pytest.raises(ValueError, match="tiktoken's, use --tokenizer"):
        ask("load", folder=tmp_path)


def download(name, folder):
    for file in ["config.json", "tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(hf_hub_download(name, file), folder)


def write_xlm_roberta(folder):
    model = train(folder, model_type="unigram", vocab_size=70)
    pieces = [(model.id_to_piece(i), model.get_score(i)) for i in range(3, len(model))]
    specials = [(text, 0.0) for text in ["<s>", "<pad>", "</s>", "<unk>"]]
    XLMRobertaTokenizer(vocab=[*specials, *pieces, ("<mask>", 0.0)]).save_pretrained(folder)
    # Published files split by Metaspace alone, which Transformers overrules.
    definition = json.loads((folder / "tokenizer.json").read_text())
    definition["pre_tokenizer"] = definition["pre_tokenizer"]["pretokenizers"][1]
    (folder / "tokenizer.json").write_text(json.dumps(definition))


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "sentence-transformers/all-MiniLM-L6-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "xlm-roberta",
    ],
)
def test_texts_and_pairs_are_encoded_and_cut_as_transformers_does(ask, tmp_path, name):
    if name == "xlm-roberta":
        write_xlm_roberta(tmp_path)
    else:
        download(name, tmp_path)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    assert ask("load", folder=tmp_path)["size"] == len(reference)
    draw = random.Random(2)
    candidates = [text for text in texts() if text]
    for text in texts():
        assert ask("encode", text=text, special=True) == reference.encode(text), text
        pair, limit = draw.choices(candidates, k=draw.choice([1, 2])), draw.randrange(6, 40)
        expected = reference(*pair, truncation=True, max_length=limit, return_token_type_ids=True)
        expected.pop("attention_mask")
        assert ask("pair", texts=pair, limit=limit) == dict(expected), (pair, limit)
    with pytest.raises(ValueError, match="no room"):
        ask("pair", texts=["a", "b"], limit=0)
