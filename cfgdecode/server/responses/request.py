"""The body of a request to /v1/responses."""

from typing import Annotated, Any, ClassVar, Literal

import pydantic
from pydantic import Field, JsonValue

from cfgdecode.server.errors import ApiError
from cfgdecode.server.protocol import (
    Budget,
    Effort,
    Fields,
    Message,
    PastCustom,
    PastCustomCall,
    PastFunction,
    PastFunctionCall,
    TurnRequest,
)

_Included = Literal["message.output_text.logprobs", "reasoning.encrypted_content"]


class _Text(pydantic.BaseModel):
    type: Literal["input_text", "output_text", "reasoning_text", "summary_text"]
    text: str


class _MessageItem(pydantic.BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: list[_Text] | str


class _ReasoningItem(pydantic.BaseModel):
    content: list[_Text] | None = None
    summary: list[_Text] = []


class _FunctionCallItem(PastFunction):
    call_id: str


class _CustomCallItem(PastCustom):
    call_id: str


class _ResultItem(pydantic.BaseModel):
    call_id: str
    output: list[_Text] | str


def _item_type(item: Any) -> str | None:
    return str(item.get("type") or "message") if isinstance(item, dict) else None


_Item = Annotated[
    Annotated[_MessageItem, pydantic.Tag("message")]
    | Annotated[_ReasoningItem, pydantic.Tag("reasoning")]
    | Annotated[_FunctionCallItem, pydantic.Tag("function_call")]
    | Annotated[_CustomCallItem, pydantic.Tag("custom_tool_call")]
    | Annotated[_ResultItem, pydantic.Tag("function_call_output")]
    | Annotated[_ResultItem, pydantic.Tag("custom_tool_call_output")],
    pydantic.Discriminator(
        _item_type,
        custom_error_type="item",
        custom_error_message="an item must be a message, reasoning, or a function or custom "
        "tool's call or output",
    ),
]


class _TextOptions(Fields):
    format: dict[str, JsonValue] = Field(default={"type": "text"})
    verbosity: Literal["medium"] = "medium"


class _ReasoningOptions(Fields):
    effort: Effort | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None


class ResponsesRequest(TurnRequest):
    format_field: ClassVar[str] = "text.format"
    messages_field: ClassVar[str] = "input"

    input: Annotated[list[_Item], Field(min_length=1)] | str
    instructions: str | None = None
    max_output_tokens: Budget | None = None
    text: _TextOptions = _TextOptions()
    reasoning: _ReasoningOptions = _ReasoningOptions()
    include: list[_Included] = Field([])
    metadata: dict[str, JsonValue] = Field({})

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_state(cls, data: dict[str, Any]) -> dict[str, Any]:
        for name in ("previous_response_id", "conversation", "store"):
            if data.get(name):
                advice = "this server stores no responses, so send the earlier items in input"
                raise ApiError(f"{name} is not supported: {advice}", name)
        return data

    @property
    def limit_field(self) -> str:
        return "max_output_tokens"

    @property
    def output_format(self) -> dict[str, Any]:
        return self.text.format

    @property
    def effort(self) -> Effort | None:
        return self.reasoning.effort

    @property
    def alternatives(self) -> int | None:
        is_included = "message.output_text.logprobs" in self.include
        return self.top_logprobs if self.top_logprobs or is_included else None

    def history(self) -> list[Message]:
        messages = [Message(role="system", content=self.instructions)] if self.instructions else []
        if isinstance(self.input, str):
            return [*messages, Message(role="user", content=self.input)]
        for message in map(_as_message, self.input):
            # A turn is several items, and many templates take only one system message.
            if messages and messages[-1].role == message.role in ("assistant", "system"):
                message = _joined(messages.pop(), message)
            messages.append(message)
        return messages


def _as_message(item: _Item) -> Message:
    match item:
        case _MessageItem():
            role = "system" if item.role == "developer" else item.role
            return Message(role=role, content=_text(item.content))
        case _ReasoningItem():
            return Message(role="assistant", reasoning=_text(item.content or item.summary))
        case _FunctionCallItem():
            function = PastFunctionCall(id=item.call_id, function=item)
            return Message(role="assistant", tool_calls=[function])
        case _CustomCallItem():
            custom = PastCustomCall(id=item.call_id, custom=item)
            return Message(role="assistant", tool_calls=[custom])
        case _ResultItem():
            return Message(role="tool", tool_call_id=item.call_id, content=_text(item.output))


def _joined(first: Message, second: Message) -> Message:
    return Message(
        role=first.role,
        content="\n\n".join(str(m.content) for m in (first, second) if m.content),
        reasoning="\n\n".join(m.reasoning for m in (first, second) if m.reasoning),
        tool_calls=[*(first.tool_calls or ()), *(second.tool_calls or ())],
    )


def _text(content: list[_Text] | str) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content)
