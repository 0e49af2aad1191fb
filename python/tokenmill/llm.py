"""Offline inference."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, Union

from tokenmill._batch import UseTqdm, one_each, run_batch
from tokenmill._boundary import require_type
from tokenmill._native import PoolingTask
from tokenmill._prompts import list_conversations, list_prompts, read_conversation, read_prompt
from tokenmill._requests import Generation, Pooling, read_pooling_prompt
from tokenmill.engine_args import EngineArgs
from tokenmill.inputs import Conversation, Message, PromptType
from tokenmill.llm_engine import LLMEngine
from tokenmill.lora import LoRARequest
from tokenmill.outputs import (
    BeamSearchOutput,
    BeamSearchSequence,
    ClassificationOutput,
    ClassificationRequestOutput,
    CompletionOutput,
    EmbeddingOutput,
    EmbeddingRequestOutput,
    PoolingOutput,
    PoolingRequestOutput,
    RequestOutput,
    ScoringOutput,
    ScoringRequestOutput,
)
from tokenmill.pooling_params import PoolingParams
from tokenmill.sampling_params import BeamSearchParams, SamplingParams

_Self = TypeVar("_Self", bound="LLM")

# Each is one value for all prompts, or a list with one for each.
_Prompts = Union[PromptType, Sequence[PromptType]]
_Sampling = Union[SamplingParams, Sequence[SamplingParams], None]
_Pooling = Union[PoolingParams, Sequence[PoolingParams], None]
_Adapters = Union[LoRARequest, Sequence[Union[LoRARequest, None]], None]


class LLM:
    """A model that answers lists of prompts. The keywords are those of EngineArgs.

    Outputs come in the order of the prompts. Several threads may call it at once, and their
    requests then run together. After Ctrl-C or an error it is ready for the next call.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, **engine_args: Any) -> None:
        if engine_args.get("disable_log_stats") is None:  # The progress bar says the same.
            engine_args["disable_log_stats"] = True
        self.llm_engine = LLMEngine(EngineArgs(model, **engine_args))
        self.model_config = self.llm_engine.model_config
        self._model = self.llm_engine._model
        self._request_ids = map(str, itertools.count())

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    def generate(
        self,
        prompts: _Prompts,
        sampling_params: _Sampling = None,
        *,
        use_tqdm: UseTqdm = True,
        lora_request: _Adapters = None,
        priority: Sequence[int] | None = None,
    ) -> list[RequestOutput]:
        """Continues each prompt. Without `sampling_params`, the model's own defaults apply."""
        items = list_prompts("prompts", prompts)
        return self._generate(items, read_prompt, sampling_params, use_tqdm, lora_request, priority)

    def chat(
        self,
        messages: Conversation | Sequence[Conversation],
        sampling_params: _Sampling = None,
        use_tqdm: UseTqdm = True,
        lora_request: _Adapters = None,
        chat_template: str | None = None,
        chat_template_content_format: Literal["auto", "string", "openai"] | None = "auto",
        add_generation_prompt: bool | None = None,
        continue_final_message: bool | None = False,
        tools: Sequence[Message] | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        mm_processor_kwargs: Mapping[str, Any] | None = None,
    ) -> list[RequestOutput]:
        """Answers one conversation, or each of a list. Tool calls and reasoning stay in the text.

        `add_generation_prompt` is on unless the final message is to be continued.
        """
        settings = {
            "chat_template": chat_template,
            "chat_template_content_format": chat_template_content_format,
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": continue_final_message,
            "tools": tools,
            "tool_choice": "none",  # The template shows them, and no parser looks for calls.
            "chat_template_kwargs": chat_template_kwargs,
            "mm_processor_kwargs": mm_processor_kwargs,
        }
        return self._generate(
            list_conversations(messages),
            lambda conversation: {"messages": read_conversation(conversation), **settings},
            sampling_params,
            use_tqdm,
            lora_request,
        )

    def beam_search(
        self,
        prompts: _Prompts,
        params: BeamSearchParams,
        lora_request: _Adapters = None,
        use_tqdm: UseTqdm = False,
        concurrency_limit: int | None = None,
    ) -> list[BeamSearchOutput]:
        """`concurrency_limit` has no effect: searches wait for room in the cache by themselves."""
        require_type("params", params, BeamSearchParams, "a BeamSearchParams")
        items = list_prompts("prompts", prompts)
        outputs = run_batch(
            self._model,
            len(items),
            lambda i: Generation(next(self._request_ids), read_prompt(items[i]), params),
            use_tqdm=use_tqdm,
            lora_request=lora_request,
        )
        return [
            BeamSearchOutput([self._beam(output, choice) for choice in output.outputs])
            for output in outputs
        ]

    def encode(
        self,
        prompts: _Prompts,
        pooling_params: _Pooling = None,
        *,
        truncate_prompt_tokens: int | None = None,
        use_tqdm: UseTqdm = True,
        lora_request: _Adapters = None,
        pooling_task: str | None = None,
    ) -> list[PoolingRequestOutput[PoolingOutput]]:
        """Whatever a pooling model gives. `pooling_task` only checks that it is what you expect."""
        tasks = {None: "encode", "encode": "encode", "embed": "embed", "classify": "classify"}
        if self._model.description.pools_each_token:
            tasks.update(token_embed="encode", token_classify="encode")
        if pooling_task not in tasks:
            raise ValueError(
                f"pooling_task must be one of {', '.join(filter(None, tasks))} for this model, "
                f"got {pooling_task!r}."
            )
        items = [read_pooling_prompt(prompt) for prompt in list_prompts("prompts", prompts)]
        task = PoolingTask[tasks[pooling_task]]
        return self._pool(
            task, items, pooling_params, truncate_prompt_tokens, use_tqdm, lora_request
        )

    def embed(
        self,
        prompts: _Prompts,
        *,
        truncate_prompt_tokens: int | None = None,
        use_tqdm: UseTqdm = True,
        pooling_params: _Pooling = None,
        lora_request: _Adapters = None,
    ) -> list[EmbeddingRequestOutput]:
        outputs = self.encode(
            prompts,
            pooling_params,
            truncate_prompt_tokens=truncate_prompt_tokens,
            use_tqdm=use_tqdm,
            lora_request=lora_request,
            pooling_task="embed",
        )
        return [
            EmbeddingRequestOutput(
                one.request_id, EmbeddingOutput(one.outputs.data), one.prompt_token_ids
            )
            for one in outputs
        ]

    def classify(
        self,
        prompts: _Prompts,
        *,
        truncate_prompt_tokens: int | None = None,
        use_tqdm: UseTqdm = True,
        pooling_params: _Pooling = None,
        lora_request: _Adapters = None,
    ) -> list[ClassificationRequestOutput]:
        outputs = self.encode(
            prompts,
            pooling_params,
            truncate_prompt_tokens=truncate_prompt_tokens,
            use_tqdm=use_tqdm,
            lora_request=lora_request,
            pooling_task="classify",
        )
        return [
            ClassificationRequestOutput(
                one.request_id, ClassificationOutput(one.outputs.data), one.prompt_token_ids
            )
            for one in outputs
        ]

    def score(
        self,
        data_1: _Prompts,
        data_2: _Prompts,
        *,
        truncate_prompt_tokens: int | None = None,
        use_tqdm: UseTqdm = True,
        pooling_params: _Pooling = None,
        lora_request: _Adapters = None,
    ) -> list[ScoringRequestOutput]:
        """Scores one query against every document, or each against its own.

        A cross-encoder gives its score, and an embedding model the cosine.
        """
        queries, documents = self._texts("data_1", data_1), self._texts("data_2", data_2)
        if len(queries) == 1:
            queries *= len(documents)
        if len(queries) != len(documents):
            raise ValueError(
                f"data_1 and data_2 must pair up 1:1, 1:N or N:N, got {len(queries)}:"
                f"{len(documents)}."
            )
        pairs = [{"query": query, "document": text} for query, text in zip(queries, documents)]
        outputs = self._pool(
            PoolingTask.score, pairs, pooling_params, truncate_prompt_tokens, use_tqdm, lora_request
        )
        return [
            ScoringRequestOutput(
                one.request_id, ScoringOutput(one.outputs.data[0]), one.prompt_token_ids
            )
            for one in outputs
        ]

    def get_tokenizer(self) -> Any:
        """Transformers' tokenizer if that is installed, and else a tokenizer.Tokenizer."""
        return self._model.tokenizer()

    def get_default_sampling_params(self) -> SamplingParams:
        """From the model's generation_config.json."""
        return self._model.default_sampling_params()

    def reset_prefix_cache(self) -> bool:
        return self.llm_engine.reset_prefix_cache()

    def shutdown(self) -> None:
        """Frees the model now, whoever still refers to this object."""
        self.llm_engine.shutdown()

    def _generate(
        self,
        items: list[Any],
        read: Callable[[Any], Mapping[str, Any]],
        sampling_params: _Sampling,
        use_tqdm: UseTqdm,
        lora_request: _Adapters,
        priority: Sequence[int] | None = None,
    ) -> list[RequestOutput]:
        given = self.get_default_sampling_params() if sampling_params is None else sampling_params
        params = one_each("sampling_params", given, len(items))
        for one in params:
            require_type("sampling_params", one, SamplingParams, "a SamplingParams")
        return run_batch(
            self._model,
            len(items),
            lambda i: Generation(next(self._request_ids), read(items[i]), params[i]),
            use_tqdm=use_tqdm,
            lora_request=lora_request,
            priority=priority,
        )

    def _beam(self, output: RequestOutput, choice: CompletionOutput) -> BeamSearchSequence:
        tokens = output.prompt_token_ids + choice.token_ids
        return BeamSearchSequence(
            tokens=tokens,
            logprobs=choice.logprobs or [],
            cum_logprob=choice.cumulative_logprob or 0.0,
            text=self._model.native.decode(tokens),
            finish_reason=choice.finish_reason,
            stop_reason=choice.stop_reason,
            lora_request=choice.lora_request,
        )

    def _pool(
        self,
        task: PoolingTask,
        items: list[dict[str, Any]],
        pooling_params: _Pooling,
        truncate_prompt_tokens: int | None,
        use_tqdm: UseTqdm,
        lora_request: _Adapters,
    ) -> list[PoolingRequestOutput[PoolingOutput]]:
        given = PoolingParams() if pooling_params is None else pooling_params
        params = one_each("pooling_params", given, len(items))
        for one in params:
            require_type("pooling_params", one, PoolingParams, "a PoolingParams")
        if truncate_prompt_tokens is not None:
            params = [
                dataclasses.replace(one, truncate_prompt_tokens=truncate_prompt_tokens)
                for one in params
            ]
        each_token = self._model.description.pools_each_token
        return run_batch(
            self._model,
            len(items),
            lambda i: Pooling(next(self._request_ids), items[i], params[i], task, each_token),
            use_tqdm=use_tqdm,
            lora_request=lora_request,
        )

    def _texts(self, name: str, prompts: _Prompts) -> list[str]:
        contents = (read_pooling_prompt(one)["input"] for one in list_prompts(name, prompts))
        return [one if isinstance(one, str) else self._model.native.decode(one) for one in contents]
