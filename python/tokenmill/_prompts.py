"""Prompts, chats and images, as the server's request fields."""

from __future__ import annotations

import base64
import io
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenmill._boundary import require_type

# The last two only tell apart images, which are known by their content here.
_PROMPT_KEYS = {
    "prompt",
    "prompt_token_ids",
    "multi_modal_data",
    "mm_processor_kwargs",
    "cache_salt",
    "type",
    "multi_modal_uuids",
}


def list_prompts(name: str, prompts: object) -> list[Any]:
    """One prompt, or any collection of them."""
    if isinstance(prompts, (str, Mapping)):
        return [prompts]
    if isinstance(prompts, bytes) or not isinstance(prompts, Iterable):
        raise TypeError(f"{name} must be a prompt or a list of them, got {type(prompts).__name__}.")
    items = list(prompts)
    return [items] if items and isinstance(items[0], numbers.Integral) else items


def list_conversations(messages: object) -> list[Any]:
    """One list of messages, or a list of such lists."""
    if isinstance(messages, str) or not isinstance(messages, Sequence):
        raise TypeError(f"messages must be a list of dicts, got {type(messages).__name__}.")
    return list(messages) if messages and isinstance(messages[0], (list, tuple)) else [messages]


def read_prompt(prompt: object) -> dict[str, Any]:
    if isinstance(prompt, str):
        return {"prompt": prompt}
    if not isinstance(prompt, Mapping):
        return {"prompt": _read_tokens("prompt", prompt, "a string, a dict or token ids")}
    for key in prompt.keys() - _PROMPT_KEYS:
        if prompt[key] is not None:
            raise ValueError(f"The key {key!r} of a prompt is not supported.")
    if (tokens := prompt.get("prompt_token_ids")) is not None:
        content: object = _read_tokens("prompt_token_ids", tokens, "a list of token ids")
    else:
        content = prompt.get("prompt")
        require_type("A dict without prompt_token_ids needs a prompt, which", content, str, "text")
    return {
        "prompt": content,
        "multi_modal_data": _read_media(prompt.get("multi_modal_data")),
        "mm_processor_kwargs": prompt.get("mm_processor_kwargs"),
        "cache_salt": prompt.get("cache_salt"),
    }


def read_conversation(messages: object) -> list[Any]:
    """Parts that hold an image object become parts with a URL. The caller's are not changed."""
    if not isinstance(messages, (list, tuple)):
        raise TypeError(f"messages must be a list of dicts, got {type(messages).__name__}.")
    return [_read_message(message) for message in messages]


def _read_tokens(name: str, tokens: Any, words: str) -> list[Any]:
    items = tokens.tolist() if hasattr(tokens, "tolist") else tokens
    if isinstance(items, (str, bytes)) or not isinstance(items, Sequence):
        raise TypeError(f"{name} must be {words}, got {type(tokens).__name__}.")
    for kind in set(map(type, items)):
        if not issubclass(kind, numbers.Integral):
            raise TypeError(f"{name} must be {words}, got a list with a {kind.__name__} in it.")
    return list(items)


def _read_message(message: Any) -> Any:
    if not isinstance(message, Mapping) or not isinstance(message.get("content"), (list, tuple)):
        return message
    return {**message, "content": [_read_part(part) for part in message["content"]]}


def _read_part(part: Any) -> Any:
    if isinstance(part, Mapping) and "image_pil" in part:
        return {"type": "image_url", "image_url": _image_url("image_pil", part["image_pil"])}
    return part


def _read_media(media: Any) -> dict[str, list[str]] | None:
    if media is None:
        return None
    require_type("multi_modal_data", media, Mapping, "a dict")
    for kind in media.keys() - {"image"}:
        if media[kind] is not None:
            raise ValueError(f"multi_modal_data takes only 'image', got {kind!r}.")
    images = media.get("image")
    if images is None:
        return None
    images = images if isinstance(images, (list, tuple)) else [images]
    return {"image": [_image_url("multi_modal_data", image) for image in images]}


def _image_url(name: str, image: Any) -> str:
    if isinstance(image, str):
        return image
    if isinstance(image, os.PathLike):
        image = Path(image).read_bytes()
    if not isinstance(image, (bytes, bytearray)):
        image = _png(name, image)
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"


def _png(name: str, image: Any) -> bytes:
    if not hasattr(image, "__array_interface__"):
        raise TypeError(
            f"An image in {name} must be a PIL image, a NumPy array, a Path, a file's bytes or a "
            f"URL, got {type(image).__name__}."
        )
    from PIL import Image  # Not a dependency: whoever has such an object has it too.

    if not isinstance(image, Image.Image):
        try:
            image = Image.fromarray(image)
        except TypeError as error:
            raise TypeError(f"An array in {name} must be [height, width, 3] bytes.") from error
    is_clear = image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info
    pixels = image.convert("RGBA" if is_clear else "RGB")
    pixels.info = {}  # The pixels count as they are, whatever an EXIF tag says.
    file = io.BytesIO()
    pixels.save(file, "PNG", compress_level=1)
    return file.getvalue()
