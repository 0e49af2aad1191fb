"""The inner modules from which programs import what `tokenmill` has at its top."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import tokenmill
from tokenmill.tokenizer import get_tokenizer
from tokenmill_vllm import VLLM_VERSION


def _names(*names: str) -> dict[str, object]:
    return {name: getattr(tokenmill, name) for name in names}


_RESULTS = ("Classification", "Embedding", "Pooling", "Scoring")
MODULES: dict[str, dict[str, object]] = {
    "beam_search": _names("BeamSearchOutput", "BeamSearchSequence"),
    "config": _names("ModelConfig"),
    "engine.arg_utils": _names("AsyncEngineArgs", "EngineArgs"),
    "engine.async_llm_engine": _names("AsyncLLMEngine"),
    "engine.llm_engine": _names("LLMEngine"),
    "entrypoints.llm": _names("LLM"),
    "inputs": _names("PromptType", "TextPrompt", "TokensPrompt"),
    "logprobs": _names("Logprob"),
    "lora.request": _names("LoRARequest"),
    "outputs": _names(
        "CompletionOutput",
        "RequestOutput",
        *(f"{kind}{end}" for kind in _RESULTS for end in ("Output", "RequestOutput")),
    ),
    "pooling_params": _names("PoolingParams"),
    "sampling_params": _names(
        "BeamSearchParams",
        "GuidedDecodingParams",
        "RequestOutputKind",
        "SamplingParams",
        "StructuredOutputsParams",
    ),
    "sequence": _names("Logprob"),
    "tokenizers": {"get_tokenizer": get_tokenizer},
    "transformers_utils.tokenizer": {"get_tokenizer": get_tokenizer},
    "v1.engine.async_llm": {"AsyncLLM": tokenmill.AsyncLLMEngine},
    "v1.engine.llm_engine": _names("LLMEngine"),
    "version": {"__version__": VLLM_VERSION},
}


def _module(name: str) -> ModuleType:
    """The module of that name: one with a file, or else a new and empty package."""
    if name in sys.modules:
        return sys.modules[name]
    parent_name, _, own_name = name.rpartition(".")
    parent = _module(parent_name)
    if importlib.util.find_spec(name) is not None:
        return importlib.import_module(name)
    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    sys.modules[name] = module
    setattr(parent, own_name, module)
    return module


def register() -> None:
    for name, contents in MODULES.items():
        vars(_module(f"vllm.{name}")).update(contents)
