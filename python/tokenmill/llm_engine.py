"""Requests that come and go while the model runs."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any, TypeVar

from tokenmill import _native
from tokenmill._boundary import wait_for_updates
from tokenmill._model import Model
from tokenmill._requests import Request
from tokenmill.engine_args import EngineArgs
from tokenmill.inputs import PromptType
from tokenmill.lora import LoRARequest
from tokenmill.pooling_params import PoolingParams
from tokenmill.sampling_params import SamplingParams

_Self = TypeVar("_Self", bound="LLMEngine")


class LLMEngine:
    """Takes requests at any time, and hands out their progress in `step`. For one thread.

    The model works in the background from `add_request` on, whether or not `step` is waiting.
    """

    def __init__(self, engine_args: EngineArgs) -> None:
        self._model = Model(engine_args)
        self.model_config = self._model.config
        self._inbox = _native.Inbox()
        self._requests: dict[int, Request[Any]] = {}
        self._keys: dict[str, int] = {}
        self._updates: collections.deque[_native.Update] = collections.deque()

    @classmethod
    def from_engine_args(cls: type[_Self], engine_args: EngineArgs) -> _Self:
        return cls(engine_args)

    def add_request(
        self,
        request_id: str,
        prompt: PromptType,
        params: SamplingParams | PoolingParams | None = None,
        arrival_time: float | None = None,
        lora_request: LoRARequest | None = None,
        *,
        priority: int = 0,
    ) -> None:
        """Raises if the request is invalid. `arrival_time` has no effect."""
        request = self._model.make_request(request_id, prompt, params)
        if request_id in self._keys:
            raise ValueError(f"request_id {request_id!r} is that of an unfinished request.")
        self._model.add_adapter(lora_request)
        self._model.start(request, self._inbox, lora_request, priority)
        self._keys[request_id] = request.key
        self._requests[request.key] = request

    def abort_request(self, request_ids: str | Iterable[str]) -> None:
        """The requests give no further output. Unknown ids are passed over."""
        for request_id in [request_ids] if isinstance(request_ids, str) else request_ids:
            if request_id in self._keys:
                self._forget(request_id).abort()

    def step(self) -> list[Any]:
        """Waits for progress, and gives an output for each request that has made some.

        That is a RequestOutput, or a PoolingRequestOutput for a pooling model. If a request has
        failed, a call of its own raises the error, and the other requests lose nothing.
        """
        advanced: dict[int, Request[Any]] = {}
        while self._requests and not advanced:
            if not self._updates:
                wait_for_updates(self._inbox)
                self._updates.extend(self._inbox.take())
            while self._updates and not (advanced and self._updates[0].error is not None):
                update = self._updates.popleft()
                if (request := self._requests.get(update.key)) is None:
                    continue
                if update.is_last:
                    self._forget(request.id)
                request.add(update)
                if update.is_last or request.streams:
                    advanced[request.key] = request
        return [request.take_output() for request in advanced.values()]

    def has_unfinished_requests(self) -> bool:
        return bool(self._requests)

    def get_num_unfinished_requests(self) -> int:
        return len(self._requests)

    def get_tokenizer(self) -> Any:
        return self._model.tokenizer()

    @property
    def tokenizer(self) -> Any:
        return self._model.tokenizer()

    def get_prometheus_metrics(self) -> str:
        """The text of the server's /metrics."""
        return self._model.native.render_metrics()

    def reset_prefix_cache(self) -> bool:
        self._model.native.reset_prefix_cache()
        return True

    def add_lora(self, lora_request: LoRARequest) -> bool:
        self._model.add_adapter(lora_request)
        return True

    def remove_lora(self, lora_id: int) -> bool:
        """Its memory is freed when its requests have ended. False if there is no such adapter."""
        return self._model.remove_adapter(lora_id)

    def list_loras(self) -> set[int]:
        return self._model.adapter_ids()

    def shutdown(self) -> None:
        """Aborts all requests and frees the model, as deleting the engine does."""
        self.abort_request(list(self._keys))
        self._model.close()

    def _forget(self, request_id: str) -> Request[Any]:
        return self._requests.pop(self._keys.pop(request_id))
