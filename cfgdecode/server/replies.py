"""A job's pieces and endings in OpenAI's shapes, as one body or as a stream of chunks."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

from cfgdecode.server.choices import Ending, Piece
from cfgdecode.server.errors import ApiError
from cfgdecode.server.service import Job

Json = dict[str, Any]
Events = AsyncIterator[Piece | Ending]


class CompletionReply:
    _id_prefix, _object, _chunk_object = "cmpl", "text_completion", "text_completion"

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
                content = self._content("".join(pieces), event)
                choices.append(_choice(event.index, content, event.finish_reason))
                pieces.clear()
        return {**self._head, "object": self._object, "choices": choices, "usage": self._usage()}

    async def chunks(self, events: Events, include_usage: bool) -> AsyncIterator[str]:
        """Server-sent events. The status has gone out already, so an error is one of them."""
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
        for index in range(len(self._job.choices)):
            if opening := self._opening():
                yield _choice(index, opening)
        async for event in events:
            if isinstance(event, Piece):
                yield _choice(event.index, self._delta(event.text))
            else:
                self._completion_tokens += event.completion_tokens
                yield _choice(event.index, self._last_delta(event), event.finish_reason)

    def _usage(self) -> Json:
        return {
            "prompt_tokens": self._job.prompt_tokens,
            "completion_tokens": self._completion_tokens,
            "total_tokens": self._job.prompt_tokens + self._completion_tokens,
        }

    def _content(self, text: str, ending: Ending) -> Json:
        return {"text": text}

    def _opening(self) -> Json | None:
        return None

    def _delta(self, text: str) -> Json:
        return {"text": text}

    def _last_delta(self, ending: Ending) -> Json:
        return {"text": ""}


class ChatReply(CompletionReply):
    _id_prefix, _object, _chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def _content(self, text: str, ending: Ending) -> Json:
        if not ending.tool_calls:
            return {"message": {"role": "assistant", "content": text}}
        return {
            "message": {"role": "assistant", "content": text or None, "tool_calls": _calls(ending)}
        }

    def _opening(self) -> Json:
        return {"delta": {"role": "assistant", "content": ""}}

    def _delta(self, text: str) -> Json:
        return {"delta": {"content": text}}

    def _last_delta(self, ending: Ending) -> Json:
        calls = [{"index": index, **call} for index, call in enumerate(_calls(ending))]
        return {"delta": {"tool_calls": calls} if calls else {}}


def _choice(index: int, content: Json, finish_reason: str | None = None) -> Json:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish_reason}


def _calls(ending: Ending) -> list[Json]:
    return [
        {
            # Mistral's templates take back only ids of this length.
            "id": secrets.token_hex(5)[:9],
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments_json},
        }
        for call in ending.tool_calls
    ]


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"
