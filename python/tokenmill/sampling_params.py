"""How tokens are picked, and when a reply ends."""

from __future__ import annotations

import copy
import dataclasses
import enum
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tokenmill import _native
from tokenmill._boundary import python_terms, require_type, to_json

_MOST_TOKENS = 2**31 - 1
_LARGEST_BIAS = 100

_INTEGERS = ("n", "best_of", "top_k", "seed", "max_tokens", "min_tokens", "logprobs")
_PROMPT_INTEGERS = ("prompt_logprobs", "truncate_prompt_tokens")
_NUMBERS = ("temperature", "top_p", "min_p")
_PENALTIES = ("presence_penalty", "frequency_penalty", "repetition_penalty")
_SWITCHES = ("ignore_eos", "include_stop_str_in_output", "skip_special_tokens")


class RequestOutputKind(enum.Enum):
    """What each output of a running request holds."""

    CUMULATIVE = 0
    DELTA = 1
    FINAL_ONLY = 2


@dataclasses.dataclass
class StructuredOutputsParams:
    """One constraint on the output. `json` is a schema: a dict, its text or a Pydantic model."""

    json: str | Mapping[str, Any] | type | None = None
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    json_object: bool | None = None
    backend: str | None = None  # No effect: there is only one.
    disable_fallback: bool = False  # No effect either.
    disable_any_whitespace: bool = False
    disable_additional_properties: bool = False
    whitespace_pattern: str | None = None
    structural_tag: str | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        kinds = ("json", "regex", "choice", "grammar", "json_object", "structural_tag")
        given = [kind for kind in kinds if kind in self._arguments()]
        if len(given) > 1:
            raise ValueError(f"Only one of {' and '.join(given)} may constrain the output.")

    def _arguments(self) -> dict[str, Any]:
        # A switch that is off leaves the matter to the engine's options.
        given = {
            name: value
            for name, value in vars(self).items()
            if value is not None and value is not False
        }
        if schema_of := getattr(self.json, "model_json_schema", None):
            given["json"] = schema_of()
        return given


class GuidedDecodingParams(StructuredOutputsParams):
    """The older name of StructuredOutputsParams."""


@dataclasses.dataclass
class SamplingParams:
    """The fields of a completion request. None means the default, but see `max_tokens`.

    All that can be checked without a model is checked here, and again when it is used.
    """

    n: int = 1
    best_of: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    seed: int | None = None
    stop: str | list[str] | None = None
    stop_token_ids: list[int] | None = None
    ignore_eos: bool = False
    max_tokens: int | None = 16  # None, like any number too large, is the room left in the context.
    min_tokens: int = 0
    logprobs: int | None = None
    prompt_logprobs: int | None = None
    detokenize: bool = True
    skip_special_tokens: bool = True
    spaces_between_special_tokens: bool = True  # No effect.
    logits_processors: list[Callable[..., Any]] | None = None  # Refused.
    include_stop_str_in_output: bool = False
    truncate_prompt_tokens: int | None = None
    output_kind: RequestOutputKind = RequestOutputKind.CUMULATIVE
    guided_decoding: StructuredOutputsParams | None = None
    structured_outputs: StructuredOutputsParams | None = None
    logit_bias: dict[int, float] | None = None
    allowed_token_ids: list[int] | None = None
    extra_args: dict[str, Any] | None = None  # No effect.
    bad_words: list[str] | None = None

    def __post_init__(self) -> None:
        _fill_in_defaults(self)
        self.stop = _list_of_texts("stop", self.stop)
        self.bad_words = _list_of_texts("bad_words", self.bad_words)
        self.stop_token_ids = _list_of_tokens("stop_token_ids", self.stop_token_ids) or []
        _check(self._arguments(), {})

    @classmethod
    def from_optional(cls, **fields: Any) -> SamplingParams:
        return cls(**fields)

    def clone(self) -> SamplingParams:
        return copy.deepcopy(self)

    def _arguments(self) -> dict[str, Any]:
        """As the server's request fields."""
        require_type("output_kind", self.output_kind, RequestOutputKind, "a RequestOutputKind")
        if self.logits_processors:
            raise ValueError(
                "logits_processors is not supported: use logit_bias, allowed_token_ids, bad_words "
                "or structured_outputs."
            )
        if self.stop and not self.detokenize:
            raise ValueError("stop strings need detokenize=True.")
        return {
            **_scalars(self, _INTEGERS + _PROMPT_INTEGERS, _NUMBERS + _PENALTIES, _SWITCHES),
            "stop": _list_of_texts("stop", self.stop),
            "bad_words": _list_of_texts("bad_words", self.bad_words),
            "stop_token_ids": _list_of_tokens("stop_token_ids", self.stop_token_ids),
            "allowed_token_ids": _list_of_tokens("allowed_token_ids", self.allowed_token_ids),
            "logit_bias": _biases(self.logit_bias),
            "structured_outputs": self._constraint(),
        }

    def _names(self) -> dict[str, str]:
        """What the caller calls the server's fields."""
        return {"structured_outputs": "guided_decoding"} if self.guided_decoding else {}

    def _constraint(self) -> dict[str, Any] | None:
        older, newer = self.guided_decoding, self.structured_outputs
        if older is not None and newer is not None and older is not newer:
            raise ValueError("Only one of guided_decoding and structured_outputs may be given.")
        name, given = ("structured_outputs", newer) if older is None else ("guided_decoding", older)
        if given is None:
            return None
        require_type(name, given, StructuredOutputsParams, "a StructuredOutputsParams")
        return given._arguments()


@dataclasses.dataclass
class BeamSearchParams:
    beam_width: int
    max_tokens: int
    ignore_eos: bool = False
    temperature: float = 0.0  # No effect: beams are ranked by the model's own logprobs.
    length_penalty: float = 1.0
    include_stop_str_in_output: bool = False  # No effect: the text shows every token.

    def __post_init__(self) -> None:
        _fill_in_defaults(self)
        _check(self._arguments(), self._names())

    def _arguments(self) -> dict[str, Any]:
        require_type("beam_width", self.beam_width, numbers.Integral, "an integer")
        return {
            **_scalars(self, ("max_tokens",), ("length_penalty",), ("ignore_eos",)),
            "use_beam_search": True,
            "n": self.beam_width,
            "logprobs": 0,
            "repetition_penalty": 1,  # Not the model's default.
        }

    def _names(self) -> dict[str, str]:
        return {"n": "beam_width"}


def _fill_in_defaults(params: SamplingParams | BeamSearchParams) -> None:
    for field in dataclasses.fields(params):
        has_default = field.name != "max_tokens" and field.default is not dataclasses.MISSING
        if has_default and getattr(params, field.name) is None:
            setattr(params, field.name, field.default)


def _check(arguments: Mapping[str, Any], names: Mapping[str, str]) -> None:
    body = to_json(arguments)
    with python_terms(names):
        _native.check_generation(body)


def _scalars(
    params: object, integers: Iterable[str], reals: Iterable[str], switches: Iterable[str]
) -> dict[str, Any]:
    values = {}
    for names, kind, words in (
        (integers, numbers.Integral, "an integer"),
        (reals, numbers.Real, "a number"),
        (switches, numbers.Integral, "True or False"),
    ):
        for name in names:
            value = getattr(params, name)
            if hasattr(value, "item"):  # NumPy's scalars.
                value = value.item()
            if value is not None:
                require_type(name, value, kind, words)
                values[name] = value
    if "max_tokens" in values:
        if values["max_tokens"] < 1:
            raise ValueError(f"max_tokens must be at least 1, got {values['max_tokens']}.")
        values["max_tokens"] = min(values["max_tokens"], _MOST_TOKENS)
    return values


def _list_of_texts(name: str, texts: str | Iterable[str] | None) -> list[str]:
    if texts is None:
        return []
    require_type(name, texts, Iterable, "a string or a list of strings")
    items = [texts] if isinstance(texts, str) else list(texts)
    for item in items:
        require_type(f"Each item of {name}", item, str, "a string")
    return items


def _list_of_tokens(name: str, tokens: Iterable[int] | None) -> list[int] | None:
    try:
        return None if tokens is None else [operator.index(token) for token in tokens]
    except TypeError:
        raise TypeError(f"{name} must be a list of token ids.") from None


def _biases(biases: Mapping[int, float] | None) -> dict[str, float] | None:
    if biases is None:
        return None
    require_type("logit_bias", biases, Mapping, "a dict")
    for bias in biases.values():
        require_type("Each value of logit_bias", bias, numbers.Real, "a number")
    # The engine would do the same, but JSON cannot hold the infinity that bans a token.
    return {
        str(token): min(max(bias, -_LARGEST_BIAS), _LARGEST_BIAS) for token, bias in biases.items()
    }
