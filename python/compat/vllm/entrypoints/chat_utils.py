"""What lm_eval asks vLLM about chat templates."""

from __future__ import annotations

from typing import Any


def resolve_hf_chat_template(
    tokenizer: Any, chat_template: str | None, tools: list[Any] | None, **_model: Any
) -> str | None:
    """The given template, or else that of a Transformers tokenizer, if it has one."""
    if chat_template is not None or not getattr(tokenizer, "chat_template", None):
        return chat_template
    return str(tokenizer.get_chat_template(tools=tools))
