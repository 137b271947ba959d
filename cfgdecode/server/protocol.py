"""The bodies of requests. A field that is not listed here is refused, not silently ignored."""

from abc import abstractmethod
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
import pydantic_core
from pydantic import Field, JsonValue, StrictInt

from cfgdecode.server.errors import ApiError

MAX_CHOICES = 32

# Many clients always send these defaults, so they are accepted even where the field is not.
_NEUTRAL_VALUES = {
    "background": False,
    "best_of": 1,
    "echo": False,
    "ignore_eos": False,
    "logprobs": False,
    "min_tokens": 0,
    "modalities": ["text"],
    "store": False,
    "suffix": "",
    "top_logprobs": 0,
    "truncation": "disabled",
    "verbosity": "medium",
}
# Fields that have no bearing on the reply.
_IGNORED = {
    "guided_decoding_backend",
    "metadata",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "user",
}

_JSON_OBJECT = pydantic.TypeAdapter(dict[str, Any])

Schema = dict[str, JsonValue] | pydantic.StrictBool | str
Stop = Annotated[str, Field(min_length=1, max_length=256)]
Budget = Annotated[int, Field(ge=1)]
Alternatives = Annotated[StrictInt, Field(ge=0, le=20)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Fields(pydantic.BaseModel, extra="forbid", allow_inf_nan=False):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return without_nulls(data) if isinstance(data, dict) else data


class StructuredOutputs(Fields):
    json_schema: Schema | None = Field(default=None, alias="json")
    json_object: Literal[True] | None = None
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    structural_tag: dict[str, JsonValue] | str | None = None
    disable_any_whitespace: bool = False
    disable_additional_properties: bool = False
    whitespace_pattern: str | None = None


class StreamOptions(Fields):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class Request(Fields):
    """What all routes have in common. The properties hide the names that differ between them."""

    format_field: ClassVar[str] = "response_format"

    model: str | None = None
    on_limit: Literal["truncate", "close"] = "truncate"
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] = []
    skip_special_tokens: bool = True
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    temperature: float | None = Field(default=None, ge=0, le=100)
    top_p: float | None = Field(default=None, ge=0, le=1)
    top_k: int | None = Field(default=None, ge=-1)
    min_p: float | None = Field(default=None, ge=0, le=1)
    repetition_penalty: float | None = Field(default=None, ge=0.01, le=100)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    presence_penalty: float = Field(0, ge=-2, le=2)
    logit_bias: dict[int, Annotated[float, Field(ge=-100, le=100)]] = {}

    guided_grammar: str | None = None
    guided_json: Schema | None = None
    guided_regex: str | None = None
    guided_choice: list[str] | None = None
    grammar: str | None = None
    ebnf: str | None = None
    regex: str | None = None
    json_schema: Schema | None = None
    structured_outputs: StructuredOutputs | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        data: dict[str, Any] = {}
        try:
            data = _JSON_OBJECT.validate_json(body)
            ignored = _IGNORED - cls.model_fields.keys()
            kept = {k: v for k, v in data.items() if k not in ignored and not _is_neutral(k, v)}
            return cls.model_validate(kept)
        except pydantic.ValidationError as error:
            raise _explain(error, data) from None

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop

    @property
    def copies(self) -> int:
        """How many texts to write for each prompt."""
        return 1

    @property
    @abstractmethod
    def limit_field(self) -> str:
        """The name of the field that holds the token budget."""

    @property
    @abstractmethod
    def output_format(self) -> dict[str, Any] | None:
        """The value of `format_field`."""

    @property
    @abstractmethod
    def alternatives(self) -> int | None:
        """How many of the likeliest tokens to list at each step; None for no log probabilities."""


class _ChoicesRequest(Request):
    max_tokens: Budget | None = None
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    response_format: dict[str, JsonValue] | None = None

    @property
    def copies(self) -> int:
        return self.n

    @property
    def limit_field(self) -> str:
        is_given = "max_completion_tokens" in self.model_fields_set
        return "max_completion_tokens" if is_given else "max_tokens"

    @property
    def output_format(self) -> dict[str, Any] | None:
        return self.response_format


class CompletionRequest(_ChoicesRequest):
    prompt: str | list[str] | list[StrictInt] | list[list[StrictInt]]
    logprobs: Alternatives | None = None

    @property
    def alternatives(self) -> int | None:
        return self.logprobs


class TextPart(pydantic.BaseModel):
    type: Literal["text"]
    text: str


class PastFunction(pydantic.BaseModel):
    name: str
    arguments: dict[str, Any]

    @pydantic.field_validator("arguments", mode="before")
    @classmethod
    def _parse(cls, arguments: Any) -> Any:
        """A client may send back a call that the budget cut off."""
        if not isinstance(arguments, str):
            return arguments
        return pydantic_core.from_json(arguments or "{}", allow_partial="trailing-strings")


class PastCustom(pydantic.BaseModel):
    name: str
    input: str


class PastFunctionCall(pydantic.BaseModel):
    id: str | None = None
    function: PastFunction


class PastCustomCall(pydantic.BaseModel):
    id: str | None = None
    custom: PastCustom


class Message(pydantic.BaseModel, extra="allow"):
    """Other fields, such as `name`, are passed to the chat template."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[TextPart] | str | None = None
    reasoning: str | None = Field(
        default=None, validation_alias=pydantic.AliasChoices("reasoning_content", "reasoning")
    )
    tool_calls: list[PastFunctionCall | PastCustomCall] | None = None
    tool_call_id: str | None = None


class TurnRequest(Request):
    """Asks for the assistant's next turn in a chat."""

    messages_field: ClassVar[str] = "messages"

    tools: list[dict[str, JsonValue]] = []
    tool_choice: str | dict[str, JsonValue] = "auto"
    parallel_tool_calls: bool = True
    chat_template_kwargs: dict[str, JsonValue] = {}
    top_logprobs: Alternatives = 0

    @property
    def may_call_tools(self) -> bool:
        return self.tool_choice not in (["none"] if self.tools else ["none", "auto"])

    @abstractmethod
    def history(self) -> list[Message]: ...

    @property
    @abstractmethod
    def effort(self) -> Effort | None: ...


class ChatRequest(_ChoicesRequest, TurnRequest):
    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: Budget | None = None
    reasoning_effort: Effort | None = None
    logprobs: pydantic.StrictBool = False

    def history(self) -> list[Message]:
        return self.messages

    @property
    def effort(self) -> Effort | None:
        return self.reasoning_effort

    @property
    def alternatives(self) -> int | None:
        if self.top_logprobs and not self.logprobs:
            raise ApiError("top_logprobs needs logprobs to be true", "top_logprobs")
        return self.top_logprobs if self.logprobs else None


def _is_neutral(name: str, value: Any) -> bool:
    neutral = _NEUTRAL_VALUES.get(name)
    # `logprobs: 0` equals false in Python, yet asks for the chosen token's log probability.
    return type(value) is type(neutral) and value == neutral


def _explain(error: pydantic.ValidationError, data: Any) -> ApiError:
    # A union reports a problem for each of its members. The deepest one is the most helpful.
    problems = error.errors()
    first_field = problems[0]["loc"][:1]
    problem = max((p for p in problems if p["loc"][:1] == first_field), key=lambda p: len(p["loc"]))
    steps = []
    for step in problem["loc"]:  # Leave out the names of union members, which are not in the body.
        with suppress(LookupError, TypeError):
            data = data[step]
            steps.append(step)
    if problem["type"] == "missing":
        steps.append(problem["loc"][-1])
    place = ".".join(map(str, steps))
    if problem["type"] == "extra_forbidden":
        return ApiError(f"{place} is not supported by this server", place)
    return ApiError(f"{place or 'the body'}: {problem['msg']}", place or None)
