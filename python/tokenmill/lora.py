"""Naming a LoRA adapter."""

from __future__ import annotations

import dataclasses
import numbers
import os

from tokenmill._boundary import require_type


@dataclasses.dataclass(frozen=True)
class LoRARequest:
    """A PEFT adapter in a folder or on the Hub. It loads on first use, and stays under its id.

    It is read again if the id comes with another path, and on every call with `load_inplace`.
    """

    lora_name: str
    lora_int_id: int
    lora_path: str | os.PathLike[str] = ""
    base_model_name: str | None = None  # No effect.
    load_inplace: bool = False

    def __post_init__(self) -> None:
        require_type("lora_name", self.lora_name, str, "a string")
        require_type("lora_int_id", self.lora_int_id, numbers.Integral, "an integer")
        require_type("lora_path", self.lora_path, (str, os.PathLike), "a path")
        if self.lora_int_id < 1:
            raise ValueError(f"lora_int_id must be at least 1, got {self.lora_int_id}.")
        if not self.lora_path:
            raise ValueError("lora_path must not be empty.")

    @property
    def name(self) -> str:
        return self.lora_name

    @property
    def adapter_id(self) -> int:
        return self.lora_int_id

    @property
    def path(self) -> str:
        return os.fspath(self.lora_path)
