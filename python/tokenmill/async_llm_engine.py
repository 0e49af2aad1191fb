"""The engine for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any, TypeVar

from tokenmill import _native
from tokenmill._model import Model
from tokenmill._requests import Request
from tokenmill.engine_args import EngineArgs, ModelConfig
from tokenmill.inputs import PromptType
from tokenmill.lora import LoRARequest
from tokenmill.outputs import PoolingOutput, PoolingRequestOutput, RequestOutput
from tokenmill.pooling_params import PoolingParams
from tokenmill.sampling_params import SamplingParams

_Self = TypeVar("_Self", bound="AsyncLLMEngine")


class _Dispatcher:
    """Sorts the updates of all requests of one event loop, which watches a single descriptor."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.inbox = _native.Inbox()
        self.queues: dict[int, asyncio.Queue[_native.Update]] = {}
        loop.add_reader(self.inbox, self._dispatch)

    def _dispatch(self) -> None:
        for update in self.inbox.take():
            if (queue := self.queues.get(update.key)) is not None:
                queue.put_nowait(update)


class AsyncLLMEngine:
    """Serves any number of tasks, on any number of event loops, without holding them up."""

    def __init__(self, engine_args: EngineArgs) -> None:
        self._model = Model(engine_args)
        self.model_config = self._model.config
        self._lock = threading.RLock()  # A dropped generator may be closed at any moment.
        self._requests: dict[str, Request[Any]] = {}
        self._dispatchers: dict[asyncio.AbstractEventLoop, _Dispatcher] = {}

    @classmethod
    def from_engine_args(cls: type[_Self], engine_args: EngineArgs) -> _Self:
        return cls(engine_args)

    def generate(
        self,
        prompt: PromptType,
        sampling_params: SamplingParams | None,
        request_id: str,
        lora_request: LoRARequest | None = None,
        *,
        priority: int = 0,
    ) -> AsyncGenerator[RequestOutput, None]:
        """Cancelling the task or closing the generator aborts the request.

        A reader that falls behind gets all that it has missed in one output.
        """
        return self._run(request_id, prompt, sampling_params, lora_request, priority)

    def encode(
        self,
        prompt: PromptType,
        pooling_params: PoolingParams | None,
        request_id: str,
        lora_request: LoRARequest | None = None,
        *,
        priority: int = 0,
    ) -> AsyncGenerator[PoolingRequestOutput[PoolingOutput], None]:
        """Yields one output."""
        params = PoolingParams() if pooling_params is None else pooling_params
        return self._run(request_id, prompt, params, lora_request, priority)

    async def abort(self, request_id: str | Iterable[str]) -> None:
        """Each request's last output has the finish reason "abort"."""
        for one in [request_id] if isinstance(request_id, str) else request_id:
            if (request := self._requests.get(one)) is not None:
                request.abort()

    async def get_tokenizer(self) -> Any:
        return await asyncio.to_thread(self._model.tokenizer)

    @property
    def tokenizer(self) -> Any:
        return self._model.tokenizer()

    async def get_model_config(self) -> ModelConfig:
        return self.model_config

    def get_prometheus_metrics(self) -> str:
        """The text of the server's /metrics."""
        return self._model.native.render_metrics()

    async def reset_prefix_cache(self) -> bool:
        self._model.native.reset_prefix_cache()
        return True

    async def add_lora(self, lora_request: LoRARequest) -> bool:
        await asyncio.to_thread(self._model.add_adapter, lora_request)
        return True

    async def remove_lora(self, lora_id: int) -> bool:
        return await asyncio.to_thread(self._model.remove_adapter, lora_id)

    async def list_loras(self) -> set[int]:
        return self._model.adapter_ids()

    @property
    def is_running(self) -> bool:
        return self._model.native.is_running()

    @property
    def errored(self) -> bool:
        return not self.is_running

    async def check_health(self) -> None:
        if not self.is_running:
            raise RuntimeError("The engine has failed or been shut down.")

    def shutdown(self) -> None:
        """Aborts all requests and frees the model, as deleting the engine does."""
        self._model.close()

    async def _run(
        self,
        request_id: str,
        prompt: PromptType,
        params: SamplingParams | PoolingParams | None,
        lora_request: LoRARequest | None,
        priority: int,
    ) -> AsyncGenerator[Any, None]:
        request = self._model.make_request(request_id, prompt, params)
        with self._listening_to(request) as dispatcher:
            queue = dispatcher.queues[request.key]
            # A long prompt, a grammar or an adapter takes a while.
            await asyncio.to_thread(self._start, request, dispatcher.inbox, lora_request, priority)
            while True:
                update = await queue.get()
                request.add(update)
                if update.is_last:
                    break
                if request.streams and queue.empty():
                    yield request.take_output()
        yield request.take_output()  # Its id is free by now.

    def _start(
        self,
        request: Request[Any],
        inbox: _native.Inbox,
        lora_request: LoRARequest | None,
        priority: int,
    ) -> None:
        self._model.add_adapter(lora_request)
        self._model.start(request, inbox, lora_request, priority)

    @contextlib.contextmanager
    def _listening_to(self, request: Request[Any]) -> Iterator[_Dispatcher]:
        loop = asyncio.get_running_loop()
        with self._lock:
            if request.id in self._requests:
                raise ValueError(f"request_id {request.id!r} is that of an unfinished request.")
            if loop not in self._dispatchers:
                self._dispatchers[loop] = _Dispatcher(loop)
            dispatcher = self._dispatchers[loop]
            dispatcher.queues[request.key] = asyncio.Queue()
            self._requests[request.id] = request
        try:
            yield dispatcher
        finally:
            request.abort()
            with self._lock:
                del self._requests[request.id], dispatcher.queues[request.key]
                if not dispatcher.queues:
                    del self._dispatchers[loop]
                    loop.remove_reader(dispatcher.inbox)
