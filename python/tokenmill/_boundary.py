"""The way to the native module: arguments go in as JSON, and errors come out in Python's terms."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import json
import os
import re
import select
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from tokenmill import _native

_FLAG = re.compile(r"(?<![\w/.-])--([a-z][a-z0-9-]*)")
_SERVER_TERMS = {
    "Start the server with": "Load the model with",
    "start the server with": "load the model with",
    "runner pooling": 'runner="pooling"',
    "/v1/completions": "generate()",
    "/pooling serves": "encode() serves",
}


def to_json(arguments: Mapping[str, Any]) -> str:
    """Errors name the argument that JSON cannot hold."""
    members = []
    for name, value in arguments.items():
        if value is None:
            continue
        try:
            text = _encode(value)
            if not text.isascii():
                text.encode()  # Refuses a lone surrogate.
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{name}: {error}") from None
        members.append(f'"{name}": {text}')
    return "{" + ", ".join(members) + "}"


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (Sequence, Set)) and not isinstance(value, (bytes, bytearray)):
        return list(value)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {name: item for name, item in vars(value).items() if item is not None}
        if hasattr(value, "tolist"):  # NumPy's and PyTorch's arrays and scalars.
            return value.tolist()
        if hasattr(value, "model_dump"):  # Pydantic's models, such as the openai package's.
            return value.model_dump(exclude_none=True)
        if str(value).startswith("torch."):  # A dtype.
            return str(value).removeprefix("torch.")
    raise TypeError(f"a value of type {type(value).__name__} cannot be used here")


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode


def reword(message: str, names: Mapping[str, str]) -> str:
    """Flags become keywords. `names` maps the server's fields to what the caller calls them."""
    message = _FLAG.sub(lambda flag: flag[1].replace("-", "_"), message)
    for theirs, ours in _SERVER_TERMS.items():
        message = message.replace(theirs, ours)
    for theirs, ours in names.items():
        message = re.sub(rf"(?<![^\s']){theirs}(?![^\s'.])", ours, message)
    return message


@contextlib.contextmanager
def python_terms(names: Mapping[str, str] | None = None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(reword(str(error), names or {})) from None


def wait_for_updates(inbox: _native.Inbox) -> None:
    """Holds no GIL, and lets a signal's handler run and raise."""
    poller = select.poll()
    poller.register(inbox, select.POLLIN)
    # Python only notices a signal that went to another thread when this one wakes.
    while not poller.poll(200):
        pass


def require_type(name: str, value: object, kind: type | tuple[type, ...], words: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {words}, got {type(value).__name__}.")
