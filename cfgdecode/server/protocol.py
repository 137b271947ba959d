"""The bodies of requests. A field that is not listed here is refused, not silently ignored."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, JsonValue, StrictInt

from cfgdecode.server.errors import ApiError

MAX_CHOICES = 32

# These fields are not implemented. Many clients always send their defaults, so those are accepted.
_NEUTRAL_VALUES = {
    "best_of": 1,
    "echo": False,
    "ignore_eos": False,
    "logprobs": False,
    "min_tokens": 0,
    "modalities": ["text"],
    "store": False,
    "suffix": "",
    "top_logprobs": 0,
}
# Fields that have no bearing on the reply.
_IGNORED = {
    "guided_decoding_backend",
    "metadata",
    "prompt_cache_key",
    "safety_identifier",
    "service_tier",
    "user",
}

_JSON_OBJECT = pydantic.TypeAdapter(dict[str, Any])

Schema = dict[str, JsonValue] | pydantic.StrictBool | str
Stop = Annotated[str, Field(min_length=1, max_length=256)]


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class _Fields(pydantic.BaseModel, extra="forbid", allow_inf_nan=False):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return without_nulls(data) if isinstance(data, dict) else data


class StructuredOutputs(_Fields):
    json_schema: Schema | None = Field(default=None, alias="json")
    json_object: Literal[True] | None = None
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    structural_tag: dict[str, JsonValue] | str | None = None
    disable_any_whitespace: bool = False
    disable_additional_properties: bool = False
    whitespace_pattern: str | None = None


class StreamOptions(_Fields):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class Request(_Fields):
    """What chat and plain completions have in common."""

    model: str | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    on_limit: Literal["truncate", "close"] = "truncate"
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] = []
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
    response_format: dict[str, JsonValue] | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        data: dict[str, Any] = {}
        try:
            data = _JSON_OBJECT.validate_json(body)
            return cls.model_validate({k: v for k, v in data.items() if not _is_no_op(k, v)})
        except pydantic.ValidationError as error:
            raise _explain(error, data) from None

    @property
    def limit_field(self) -> str:
        is_given = "max_completion_tokens" in self.model_fields_set
        return "max_completion_tokens" if is_given else "max_tokens"

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop


class CompletionRequest(Request):
    prompt: str | list[str] | list[StrictInt] | list[list[StrictInt]]


class TextPart(pydantic.BaseModel):
    type: Literal["text"]
    text: str


class PastFunction(pydantic.BaseModel):
    name: str
    arguments: pydantic.Json[dict[str, Any]] | dict[str, Any]


class PastCall(pydantic.BaseModel, extra="allow"):
    function: PastFunction


class Message(pydantic.BaseModel, extra="allow"):
    """Other fields, such as `name`, are passed to the chat template."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[TextPart] | str | None = None
    tool_calls: list[PastCall] | None = None


class ChatRequest(Request):
    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    tools: list[dict[str, JsonValue]] = []
    tool_choice: str | dict[str, JsonValue] = "auto"
    parallel_tool_calls: bool = True
    chat_template_kwargs: dict[str, JsonValue] = {}


def _is_no_op(name: str, value: Any) -> bool:
    neutral = _NEUTRAL_VALUES.get(name)
    # `logprobs: 0` equals false in Python, yet asks for the chosen token's log probability.
    return name in _IGNORED or (type(value) is type(neutral) and value == neutral)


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
