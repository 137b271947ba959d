"""Formats a job's results as OpenAI does, in one body or in a stream of chunks."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any, ClassVar

from cfgdecode.frontends.tools.replies import ToolCall
from cfgdecode.server.choices import Ending, Piece
from cfgdecode.server.errors import ApiError
from cfgdecode.server.service import Job

Json = dict[str, Any]
Events = AsyncIterator[Piece | Ending]


class CompletionReply:
    _id_prefix, _object, _chunk_object = "cmpl", "text_completion", "text_completion"
    _opening: ClassVar[Json | None] = None  # The first chunk of each choice.

    def __init__(self, model_name: str, job: Job) -> None:
        self._job = job
        reply_id = f"{self._id_prefix}-{secrets.token_hex(12)}"
        self._head = {"id": reply_id, "created": int(time.time()), "model": model_name}
        self._completion_tokens = 0

    async def whole(self, events: Events) -> Json:
        choices, pieces = [], []
        async for event in events:
            if isinstance(event, Piece):
                pieces.append(event.text)
            else:
                self._completion_tokens += event.completion_tokens
                content = self._content("".join(pieces), event.tool_calls)
                choices.append(_choice(event.index, content, event.finish_reason))
                pieces.clear()
        return {**self._head, "object": self._object, "choices": choices, "usage": self._usage()}

    async def chunks(self, events: Events, include_usage: bool) -> AsyncIterator[str]:
        """Server-sent events. The status was sent already, so an error is sent as an event."""
        head = {**self._head, "object": self._chunk_object}
        try:
            async for choice in self._deltas(events):
                yield _event({**head, "choices": [choice]})
            if include_usage:
                yield _event({**head, "choices": [], "usage": self._usage()})
        except ApiError as error:
            yield _event(error.body())
        yield "data: [DONE]\n\n"

    async def _deltas(self, events: Events) -> AsyncIterator[Json]:
        if self._opening:
            for index in range(len(self._job.choices)):
                yield _choice(index, self._opening)
        async for event in events:
            if isinstance(event, Piece):
                yield _choice(event.index, self._delta(event.text))
            else:
                self._completion_tokens += event.completion_tokens
                yield _choice(event.index, self._delta("", event.tool_calls), event.finish_reason)

    def _usage(self) -> Json:
        return {
            "prompt_tokens": self._job.prompt_tokens,
            "completion_tokens": self._completion_tokens,
            "total_tokens": self._job.prompt_tokens + self._completion_tokens,
        }

    def _content(self, text: str, calls: Sequence[ToolCall]) -> Json:
        return {"text": text}

    def _delta(self, text: str, calls: Sequence[ToolCall] = ()) -> Json:
        return {"text": text}


class ChatReply(CompletionReply):
    _id_prefix, _object, _chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"
    _opening: ClassVar[Json | None] = {"delta": {"role": "assistant", "content": ""}}

    def _content(self, text: str, calls: Sequence[ToolCall]) -> Json:
        called = {"content": text or None, "tool_calls": list(map(_call, calls))} if calls else {}
        return {"message": {"role": "assistant", "content": text, **called}}

    def _delta(self, text: str, calls: Sequence[ToolCall] = ()) -> Json:
        if calls:
            numbered = [{"index": index, **_call(call)} for index, call in enumerate(calls)]
            return {"delta": {"tool_calls": numbered}}
        return {"delta": {"content": text} if text else {}}


def _choice(index: int, content: Json, finish_reason: str | None = None) -> Json:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish_reason}


def _call(call: ToolCall) -> Json:
    call_id = secrets.token_hex(5)[:9]  # Mistral's templates accept only ids of this length.
    function = {"name": call.name, "arguments": call.arguments_json}
    return {"id": call_id, "type": "function", "function": function}


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"
