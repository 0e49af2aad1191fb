"""The forms of a prompt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Union


class _Extras(TypedDict, total=False):
    multi_modal_data: Mapping[str, Any]  # {"image": one image or a list}
    cache_salt: str


class TextPrompt(_Extras):
    prompt: str


class TokensPrompt(_Extras):
    prompt_token_ids: list[int]


PromptType = Union[str, TextPrompt, TokensPrompt, list[int]]

# A message of OpenAI's chat API, and a list of them.
Message = Mapping[str, Any]
Conversation = Sequence[Message]
