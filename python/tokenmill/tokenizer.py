"""A model's tokenizer: Transformers' if that is installed, and else the engine's own."""

from __future__ import annotations

import importlib.util
import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any

from tokenmill import _native
from tokenmill._boundary import python_terms, require_type, to_json
from tokenmill._prompts import read_conversation
from tokenmill.inputs import Conversation, Message


def get_tokenizer(
    tokenizer_name: str | os.PathLike[str],
    *,
    tokenizer_mode: str | None = "auto",
    trust_remote_code: bool | None = False,
    revision: str | None = None,
    **options: Any,
) -> Any:
    """`options` are those of AutoTokenizer.from_pretrained, and need Transformers."""
    name = os.fspath(tokenizer_name)
    if tokenizer_mode not in (None, "auto", "hf", "slow"):
        raise ValueError(f"tokenizer_mode must be auto, hf or slow, got {tokenizer_mode!r}.")
    # Transformers needs PyTorch to read a GGUF file.
    if name.endswith(".gguf") or importlib.util.find_spec("transformers") is None:
        if options:
            raise ValueError(f"{', '.join(options)}: only Transformers' tokenizers take that.")
        return Tokenizer(name, revision)

    from transformers import AutoTokenizer

    options.setdefault("truncation_side", "left")
    if tokenizer_mode == "slow":
        options["use_fast"] = False
    return AutoTokenizer.from_pretrained(
        name, trust_remote_code=bool(trust_remote_code), revision=revision, **options
    )


class Tokenizer:
    """The engine's tokenizer, with the most used methods of Transformers'."""

    def __init__(self, name: str | os.PathLike[str], revision: str | None = None) -> None:
        self.name_or_path = os.fspath(name)
        with python_terms():
            self._native = _native.Tokenizer(self.name_or_path, revision or "")

    def __len__(self) -> int:
        return self._native.size()

    @property
    def eos_token_id(self) -> int | None:
        return self._native.eos_token()

    @property
    def eos_token(self) -> str | None:
        token = self.eos_token_id
        return None if token is None else self._native.token_string(token)

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        require_type("text", text, str, "a string")
        text.encode()  # Refuses a lone surrogate.
        return self._native.encode(text, bool(add_special_tokens))

    def decode(self, token_ids: int | Iterable[int], skip_special_tokens: bool = False) -> str:
        tokens = token_ids if isinstance(token_ids, Iterable) else [token_ids]
        return self._native.decode(list(map(operator.index, tokens)), bool(skip_special_tokens))

    def batch_decode(
        self, sequences: Iterable[Iterable[int]], skip_special_tokens: bool = False
    ) -> list[str]:
        return [self.decode(tokens, skip_special_tokens) for tokens in sequences]

    def convert_ids_to_tokens(self, ids: int | Iterable[int]) -> str | list[str]:
        if isinstance(ids, Iterable):
            return [self._native.token_string(operator.index(token)) for token in ids]
        return self._native.token_string(operator.index(ids))

    def convert_tokens_to_ids(self, tokens: str | Iterable[str]) -> int | list[int | None] | None:
        if isinstance(tokens, str):
            return self._native.find_token(tokens)
        return [self._native.find_token(token) for token in tokens]

    def apply_chat_template(
        self,
        conversation: Conversation,
        tools: Sequence[Message] | None = None,
        documents: Sequence[Message] | None = None,
        chat_template: str | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        tokenize: bool = True,
        **variables: Any,
    ) -> str | list[int]:
        arguments = to_json(
            {
                "messages": read_conversation(conversation),
                "tools": tools,
                "documents": documents,
                "chat_template": chat_template,
                "add_generation_prompt": bool(add_generation_prompt),
                "continue_final_message": bool(continue_final_message),
                "chat_template_kwargs": variables,
            }
        )
        with python_terms():
            text = self._native.render_chat(arguments)
        return self.encode(text, add_special_tokens=False) if tokenize else text
