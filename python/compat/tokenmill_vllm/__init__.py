"""Answers for the names `vllm` and `vllm_ascend`, unless a real vLLM is installed.

Python runs this at every start, so it imports nothing until it is asked.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from typing import Any

# The release whose interface tokenmill follows. Libraries choose what to import by it.
VLLM_VERSION = "0.10.2"


def _other_finders(method: str) -> list[Any]:
    return [
        getattr(finder, method)
        for finder in sys.meta_path
        if finder is not _Finder and hasattr(finder, method)
    ]


def find_real_vllm() -> Distribution | None:
    from importlib.metadata import DistributionFinder

    context = DistributionFinder.Context(name="vllm")
    found = (each for find in _other_finders("find_distributions") for each in find(context))
    return next(found, None)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ("vllm", "vllm_ascend") or find_real_vllm() is not None:
            return None
        # A bare folder of that name, as an uninstalled vLLM leaves behind, has no origin.
        specs = (find(name, None) for find in _other_finders("find_spec"))
        if any(spec is not None and spec.origin is not None for spec in specs):
            return None

        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [os.path.join(os.path.dirname(__file__), "names")])

    @staticmethod
    def find_distributions(context: DistributionFinder.Context) -> Iterator[Distribution]:
        # Only when asked by name: pip, which lists them all, must not think vLLM is installed.
        if (context.name or "").lower() == "vllm" and find_real_vllm() is None:
            from tokenmill_vllm.distribution import StandIn

            yield StandIn()


def offer_names() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
