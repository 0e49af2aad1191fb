"""What `importlib.metadata` says of `vllm`."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path
from typing import Any

from tokenmill_vllm import VLLM_VERSION

_METADATA = f"""\
Metadata-Version: 2.1
Name: vllm
Version: {VLLM_VERSION}
Summary: Not vLLM itself, but its names as tokenmill-vllm supplies them
"""


class StandIn(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return _METADATA if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parent.joinpath("names", path)
