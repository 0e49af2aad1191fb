"""A loaded model, as LLM and both engines use it."""

from __future__ import annotations

import atexit
import os
import re
import sys
import threading
import weakref
from typing import Any

from tokenmill import _native
from tokenmill._boundary import python_terms, require_type, to_json, wait_for_updates
from tokenmill._prompts import read_prompt
from tokenmill._requests import Generation, Pooling, Request, read_pooling_prompt
from tokenmill.engine_args import EngineArgs, ModelConfig
from tokenmill.lora import LoRARequest
from tokenmill.pooling_params import PoolingParams
from tokenmill.sampling_params import SamplingParams
from tokenmill.tokenizer import get_tokenizer

atexit.register(_native.prepare_for_exit)


class Model:
    """Any thread may call any method. The model is freed with the last reference to this."""

    def __init__(self, args: EngineArgs) -> None:
        require_type("engine_args", args, EngineArgs, "an EngineArgs")
        options = args.given()
        if "config" not in options:
            require_type("model", args.model, (str, os.PathLike), "a folder or a Hub name")
        if isinstance(args.hf_token, bool):  # True asks for the saved login, which is the default.
            del options["hf_token"]
        options.setdefault("ray_python", os.environ.get("TOKENMILL_RAY_PYTHON") or sys.executable)
        keywords = to_json(options)

        inbox = _native.Inbox()
        with python_terms():
            self.native = _native.Model(keywords, inbox)
            wait_for_updates(inbox)
            self.description = self.native.finish_loading()
        # It also runs when the interpreter exits, so that no thread of ours outlives that.
        self.close = weakref.finalize(self, self.native.close)

        name = os.fspath(args.model or self.description.served_model_name)
        self.config = ModelConfig(
            model=name,
            served_model_name=self.description.served_model_name,
            tokenizer=os.fspath(args.tokenizer or name),
            trust_remote_code=bool(args.trust_remote_code),
            max_model_len=self.description.max_model_len,
            vocab_size=self.description.vocab_size,
            runner_type="pooling" if self.description.pools else "generate",
        )
        self._tokenizer_revision = args.tokenizer_revision or (
            None if args.tokenizer else args.revision
        )
        self._tokenizer: Any = None
        self._adapters: dict[int, LoRARequest] = {}
        self._adapters_lock = threading.Lock()

    def tokenizer(self) -> Any:
        if self._tokenizer is None and self.config.trust_remote_code:
            # Our own download leaves out the code.
            self._tokenizer = get_tokenizer(
                self.config.tokenizer, revision=self._tokenizer_revision, trust_remote_code=True
            )
        elif self._tokenizer is None:
            self._tokenizer = get_tokenizer(self.description.tokenizer_folder)
        return self._tokenizer

    def default_sampling_params(self) -> SamplingParams:
        return SamplingParams(**self.description.default_sampling)

    def make_request(self, request_id: str, prompt: object, params: object) -> Request[Any]:
        """For the engines, which take both kinds of parameters."""
        if params is None:
            params = PoolingParams() if self.description.pools else self.default_sampling_params()
        if isinstance(params, SamplingParams):
            return Generation(request_id, read_prompt(prompt), params, params.output_kind)
        if isinstance(params, PoolingParams):
            texts, task = read_pooling_prompt(prompt), _native.PoolingTask.encode
            return Pooling(request_id, texts, params, task, self.description.pools_each_token)
        raise TypeError(
            f"params must be a SamplingParams or PoolingParams, got {type(params).__name__}."
        )

    def start(
        self,
        request: Request[Any],
        inbox: _native.Inbox,
        lora_request: LoRARequest | None,
        priority: int | None,
    ) -> None:
        """`lora_request` must have been given to add_adapter."""
        request.lora_request = lora_request
        adapter = None if lora_request is None else _registered_name(lora_request)
        request.start(self.native, inbox, model=adapter, priority=priority)

    def add_adapter(self, lora_request: LoRARequest | None) -> None:
        if lora_request is None:
            return
        require_type("lora_request", lora_request, LoRARequest, "a LoRARequest")
        if not self.description.takes_adapters:
            raise ValueError("lora_request needs a model that was loaded with enable_lora=True.")
        name = _registered_name(lora_request)
        with self._adapters_lock, python_terms():
            old = self._adapters.get(lora_request.lora_int_id)
            has_name = old is not None and _registered_name(old) == name
            if old and has_name and old.path == lora_request.path and not lora_request.load_inplace:
                return
            self.native.load_adapter(name, lora_request.path)
            if old and not has_name:
                self.native.unload_adapter(_registered_name(old))
            self._adapters[lora_request.lora_int_id] = lora_request

    def remove_adapter(self, lora_id: int) -> bool:
        with self._adapters_lock:
            old = self._adapters.pop(lora_id, None)
            if old is not None:
                self.native.unload_adapter(_registered_name(old))
            return old is not None

    def adapter_ids(self) -> set[int]:
        return set(self._adapters)


def _registered_name(lora_request: LoRARequest) -> str:
    """Only the id must be unique. The name is there for the log and the metrics."""
    name = re.sub(r"[^\w ./-]", "_", lora_request.lora_name[:50])
    return f"{name}#{lora_request.lora_int_id}"
