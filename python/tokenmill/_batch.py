"""Running a list of requests to their end."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Union

from tokenmill import _native
from tokenmill._boundary import wait_for_updates
from tokenmill._model import Model
from tokenmill._requests import Output, Request
from tokenmill.lora import LoRARequest
from tokenmill.outputs import RequestOutput

# Whether to show a progress bar, or something to call in place of tqdm.
UseTqdm = Union[bool, Callable[..., Any], None]


def one_each(name: str, given: Any, count: int) -> list[Any]:
    """A list with a value for each of `count` prompts, from such a list or a single value."""
    if not isinstance(given, (list, tuple)):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} items for {count} prompts.")
    return list(given)


def run_batch(
    model: Model,
    count: int,
    make_request: Callable[[int], Request[Output]],
    *,
    use_tqdm: UseTqdm,
    lora_request: LoRARequest | Sequence[LoRARequest | None] | None,
    priority: int | Sequence[int] | None = None,
) -> list[Output]:
    """The outputs in the order of the requests. Whatever is raised, none of them runs on."""
    adapters = one_each("lora_request", lora_request, count)
    priorities = one_each("priority", priority, count)
    inbox = _native.Inbox()
    requests: dict[int, Request[Output]] = {}
    added: dict[int, LoRARequest] = {}
    try:
        with contextlib.closing(_Progress(count, use_tqdm)) as progress:
            for index, adapter in enumerate(adapters):
                with _blaming_prompt(index, count):
                    lora_id = getattr(adapter, "lora_int_id", 0)
                    if added.get(lora_id) != adapter:
                        model.add_adapter(adapter)
                        added[lora_id] = adapter
                    request = make_request(index)
                    requests[request.key] = request
                    model.start(request, inbox, adapter, priorities[index])
            outputs = _collect(requests, inbox, progress)
        return [outputs[key] for key in requests]
    except BaseException:
        for request in requests.values():
            request.abort()
        raise


def _collect(
    requests: dict[int, Request[Output]], inbox: _native.Inbox, progress: _Progress
) -> dict[int, Output]:
    outputs: dict[int, Output] = {}
    while len(outputs) < len(requests):
        wait_for_updates(inbox)
        for update in inbox.take():
            request = requests[update.key]
            request.add(update)
            if update.is_last:
                outputs[update.key] = request.take_output()
                progress.count(len(request.prompt_token_ids), outputs[update.key])
    return outputs


@contextlib.contextmanager
def _blaming_prompt(index: int, count: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        if count == 1:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"The prompt at index {index}: {error}") from None


class _Progress:
    def __init__(self, total: int, use_tqdm: UseTqdm) -> None:
        self._bar: Any = None
        self._start = time.monotonic()
        self._prompt_tokens = self._output_tokens = 0
        if use_tqdm:
            from tqdm.auto import tqdm  # Late, as the `tokenmill` command imports this package.

            make_bar = use_tqdm if callable(use_tqdm) else tqdm
            self._bar = make_bar(total=total, desc="Processed prompts", dynamic_ncols=True)

    def count(self, prompt_tokens: int, output: object) -> None:
        if self._bar is None:
            return
        seconds = max(time.monotonic() - self._start, 1e-6)
        self._prompt_tokens += prompt_tokens
        speeds = f"input {self._prompt_tokens / seconds:.1f} tokens/s"
        if isinstance(output, RequestOutput):
            self._output_tokens += sum(len(choice.token_ids) for choice in output.outputs)
            speeds += f", output {self._output_tokens / seconds:.1f} tokens/s"
        self._bar.postfix = speeds
        self._bar.update(1)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
