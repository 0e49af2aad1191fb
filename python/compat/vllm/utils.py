"""The helpers that scripts written for vLLM most often take from it."""

from __future__ import annotations

import argparse
import re
import sys
import uuid
from collections.abc import Iterable
from typing import Any


def random_uuid() -> str:
    return uuid.uuid4().hex


class FlexibleArgumentParser(argparse.ArgumentParser):
    """Takes `_` for `-` in a flag's name."""

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        def with_dashes(flag: re.Match[str]) -> str:
            is_declared = flag[0] in self._option_string_actions
            return flag[0] if is_declared else flag[0].replace("_", "-")

        words = sys.argv[1:] if args is None else args
        return super().parse_known_args(
            [re.sub(r"^--[\w-]+", with_dashes, word) for word in words], namespace
        )
