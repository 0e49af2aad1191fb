"""Requests from their arguments to their outputs."""

from __future__ import annotations

import abc
import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from tokenmill import _native
from tokenmill._boundary import python_terms, require_type, reword, to_json
from tokenmill._prompts import read_prompt
from tokenmill.lora import LoRARequest
from tokenmill.outputs import (
    CompletionOutput,
    Logprob,
    PoolingOutput,
    PoolingRequestOutput,
    RequestOutput,
)
from tokenmill.pooling_params import PoolingParams
from tokenmill.sampling_params import BeamSearchParams, RequestOutputKind, SamplingParams

Output = TypeVar("Output")

_keys = itertools.count()


class Request(abc.ABC, Generic[Output]):
    """One prompt. Once started, it runs until it ends, is aborted or is no longer referred to."""

    def __init__(self, request_id: str, arguments: dict[str, Any], names: Mapping[str, str]):
        require_type("request_id", request_id, str, "a string")
        self.id = request_id
        self.key = next(_keys)  # Unlike an id, it is never used again.
        self.streams = bool(arguments.get("stream"))  # If not, it has one output, at its end.
        self.lora_request: LoRARequest | None = None
        self.prompt_token_ids: list[int] = []
        self._prompt: str | None = None
        self._arguments = {"request_id": request_id, **arguments}
        self._names = names
        self._ticket: _native.Ticket | None = None
        self._is_aborted = False

    def start(self, model: _native.Model, inbox: _native.Inbox, /, **more: Any) -> None:
        arguments = to_json({**self._arguments, **more})
        self._arguments.clear()  # They may hold images.
        with python_terms(self._names):
            ticket = self._submit(model, arguments, inbox)
        self._prompt, self.prompt_token_ids = ticket.prompt, ticket.prompt_tokens
        self._ticket = ticket
        if self._is_aborted:  # By another thread, meanwhile.
            ticket.abort()

    def abort(self) -> None:
        self._is_aborted = True
        if self._ticket is not None:
            self._ticket.abort()

    def add(self, update: _native.Update) -> None:
        """Raises the request's error, if it has failed."""
        if update.error is not None:
            kind = ValueError if update.is_refusal else RuntimeError
            raise kind(f"Request {self.id} failed: {reword(update.error, self._names)}")
        self._add(update)

    @abc.abstractmethod
    def take_output(self) -> Output:
        """For the updates that have been added since the last call."""

    @abc.abstractmethod
    def _submit(self, model: _native.Model, arguments: str, inbox: _native.Inbox) -> _native.Ticket:
        pass

    @abc.abstractmethod
    def _add(self, update: _native.Update) -> None:
        pass


class Generation(Request[RequestOutput]):
    def __init__(
        self,
        request_id: str,
        prompt: Mapping[str, Any],
        params: SamplingParams | BeamSearchParams,
        kind: RequestOutputKind = RequestOutputKind.FINAL_ONLY,
    ):
        streams = kind != RequestOutputKind.FINAL_ONLY
        arguments = {**prompt, **params._arguments(), "stream": streams}
        super().__init__(request_id, arguments, params._names())
        self._gives_deltas = kind == RequestOutputKind.DELTA
        self._gives_text = getattr(params, "detokenize", True)
        self._gives_logprobs = arguments.get("logprobs") is not None
        self._choices: dict[int, CompletionOutput] = {}
        self._likelihoods: dict[int, float] = {}
        self._prompt_logprobs: list[dict[int, Logprob] | None] | None = None
        self._cached_tokens: int | None = None
        self._is_finished = False

    def take_output(self) -> RequestOutput:
        choices = [self._choices[index] for index in sorted(self._choices)]
        output = RequestOutput(
            request_id=self.id,
            prompt=self._prompt,
            prompt_token_ids=self.prompt_token_ids,
            prompt_logprobs=self._prompt_logprobs,
            outputs=choices,
            finished=self._is_finished,
            lora_request=self.lora_request,
            num_cached_tokens=self._cached_tokens,
        )
        if self._gives_deltas:
            self._choices, self._prompt_logprobs = {}, None
        elif not self._is_finished:
            output.outputs = [_snapshot(choice) for choice in choices]
        return output

    def _submit(self, model: _native.Model, arguments: str, inbox: _native.Inbox) -> _native.Ticket:
        return model.generate(arguments, inbox, self.key)

    def _add(self, update: _native.Update) -> None:
        self._is_finished = update.is_last
        for delta in update.deltas:
            if self._cached_tokens is None:  # Every choice's first delta says the same.
                self._cached_tokens = delta.cached_tokens
                if positions := delta.prompt_logprobs:
                    self._prompt_logprobs = [
                        None if tokens is None else self._logprobs(tokens) for tokens in positions
                    ]
            self._extend_choice(delta)

    def _extend_choice(self, delta: _native.Delta) -> None:
        index = delta.index
        if index not in self._choices:
            self._choices[index] = CompletionOutput(
                index, "", [], None, [] if self._gives_logprobs else None
            )
        choice = self._choices[index]
        choice.text += delta.text if self._gives_text else ""
        choice.token_ids += delta.tokens
        choice.finish_reason, choice.stop_reason = delta.finish_reason, delta.stop_reason
        choice.lora_request = self.lora_request
        if choice.logprobs is not None:
            likelihood = self._likelihoods.get(index, 0.0)
            for tokens in delta.logprobs:
                choice.logprobs.append(self._logprobs(tokens))
                likelihood += tokens[0][1]
            choice.cumulative_logprob = self._likelihoods[index] = likelihood

    def _logprobs(self, tokens: list[tuple[int, float, int, str]]) -> dict[int, Logprob]:
        return {
            token: Logprob(logprob, rank, text if self._gives_text else None)
            for token, logprob, rank, text in tokens
        }


class Pooling(Request[PoolingRequestOutput[PoolingOutput]]):
    def __init__(
        self,
        request_id: str,
        texts: Mapping[str, Any],
        params: PoolingParams,
        task: _native.PoolingTask,
        pools_each_token: bool = False,
    ):
        super().__init__(request_id, {**texts, **vars(params)}, {"input(?=')": "prompt"})
        self._task = task
        self._pools_each_token = pools_each_token
        self._data: list[Any] = []

    def take_output(self) -> PoolingRequestOutput[PoolingOutput]:
        return PoolingRequestOutput(self.id, PoolingOutput(self._data), self.prompt_token_ids)

    def _submit(self, model: _native.Model, arguments: str, inbox: _native.Inbox) -> _native.Ticket:
        return model.pool(arguments, self._task, inbox, self.key)

    def _add(self, update: _native.Update) -> None:
        self._data = values = update.pooled
        if self._pools_each_token:
            starts = range(0, len(values), update.width)
            self._data = [values[start : start + update.width] for start in starts]


def read_pooling_prompt(prompt: object) -> dict[str, Any]:
    fields = read_prompt(prompt)
    if fields.get("multi_modal_data"):
        raise ValueError("multi_modal_data is not supported for a pooling model.")
    return {"input": fields["prompt"], "cache_salt": fields.get("cache_salt")}


def _snapshot(choice: CompletionOutput) -> CompletionOutput:
    logprobs = None if choice.logprobs is None else choice.logprobs.copy()
    return dataclasses.replace(choice, token_ids=choice.token_ids.copy(), logprobs=logprobs)
