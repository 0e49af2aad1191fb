"""How a model is loaded and run."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import difflib
import os
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from tokenmill import _native

_KEYWORDS = {keyword.name: keyword for keyword in _native.list_keywords()}
_Self = TypeVar("_Self", bound="EngineArgs")

if TYPE_CHECKING:

    @dataclasses.dataclass(init=False)
    class _Fields:
        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

else:
    _Fields = dataclasses.make_dataclass(
        "_Fields", [(name, Any, None) for name in _KEYWORDS], init=False, repr=False
    )


class EngineArgs(_Fields):
    """A dataclass of the options of `tokenmill serve`, in snake case. None means the default.

    Names are checked here, and values when the model loads.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, **options: Any) -> None:
        for name, value in {"model": model, **options}.items():
            if name not in _KEYWORDS:
                close = difflib.get_close_matches(name, _KEYWORDS, n=1, cutoff=0.75)
                hint = f" Did you mean '{close[0]}'?" if close else ""
                raise TypeError(f"Got an unexpected keyword argument '{name}'.{hint}")
            setattr(self, name, value)

    def __repr__(self) -> str:
        shown = (
            f"{name}={'...' if _KEYWORDS[name].is_secret else repr(value)}"
            for name, value in self.given().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def given(self) -> dict[str, Any]:
        """The options that are not None."""
        return {name: value for name in _KEYWORDS if (value := getattr(self, name)) is not None}

    @staticmethod
    def add_cli_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
        """Adds a flag for each option, unless `parser` has one of that name."""
        group = parser.add_argument_group("engine options")
        for keyword in _KEYWORDS.values():
            settings: dict[str, Any] = {"help": keyword.help.replace("%", "%%")}
            if keyword.is_switch:
                settings["action"] = argparse.BooleanOptionalAction
            elif keyword.takes_many:
                settings["nargs"] = "+"
            with contextlib.suppress(argparse.ArgumentError):
                group.add_argument(*keyword.flags, **settings)
        return parser

    @classmethod
    def from_cli_args(cls: type[_Self], args: argparse.Namespace) -> _Self:
        return cls(**{name: value for name, value in vars(args).items() if name in _KEYWORDS})


class AsyncEngineArgs(EngineArgs):
    """The same options, under the name that goes with AsyncLLMEngine."""


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """What the options came to for a loaded model."""

    model: str
    served_model_name: str
    tokenizer: str
    trust_remote_code: bool
    max_model_len: int
    vocab_size: int
    runner_type: Literal["generate", "pooling"]

    def get_vocab_size(self) -> int:
        return self.vocab_size
