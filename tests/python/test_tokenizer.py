import sys

import pytest
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from api_client import HELLO
from harness import ROOT, TINY_LLAMA
from tokenmill import LLM
from tokenmill.tokenizer import Tokenizer

TEXT = "größer 🦩 owls<|im_end|>"


def test_it_is_that_of_transformers_where_that_is_installed(llm):
    tokenizer = llm.get_tokenizer()
    assert isinstance(tokenizer, PreTrainedTokenizerBase)
    assert tokenizer.encode(TEXT) == llm.generate(TEXT)[0].prompt_token_ids


def test_otherwise_the_engines_own_gives_the_same_answers(monkeypatch):
    theirs = AutoTokenizer.from_pretrained(TINY_LLAMA)
    with monkeypatch.context() as patch, LLM(TINY_LLAMA) as llm:
        patch.setitem(sys.modules, "transformers", None)
        ours = llm.get_tokenizer()
    assert isinstance(ours, Tokenizer)
    tokens = theirs.encode(TEXT)
    for ask in (
        len,
        lambda it: (it.eos_token, it.eos_token_id),
        lambda it: it.encode(TEXT),
        lambda it: it.encode(TEXT, add_special_tokens=False),
        lambda it: it.decode(tokens),
        lambda it: it.batch_decode([tokens, tokens[:1]], skip_special_tokens=True),
        lambda it: it.convert_ids_to_tokens(tokens),
        lambda it: it.convert_tokens_to_ids(["a", "<|im_end|>"]),
        lambda it: it.apply_chat_template(HELLO, tokenize=False),
        lambda it: it.apply_chat_template(HELLO, tokenize=False, add_generation_prompt=True),
    ):
        assert ask(ours) == ask(theirs)
    with pytest.raises(TypeError, match="text must be a string"):
        ours.encode(["Owls"])


def test_a_gguf_file_has_the_engines_own():
    with LLM(ROOT / "tests/fixtures/gguf/llama3/model.gguf") as llm:
        tokenizer = llm.get_tokenizer()
        assert isinstance(tokenizer, Tokenizer)
        assert tokenizer.encode("Owls") == llm.generate("Owls")[0].prompt_token_ids
