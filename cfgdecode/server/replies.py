"""Formats a job's results for the completion and chat routes, in one body or in a stream."""

import json
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import Any, ClassVar

from cfgdecode.decoding.steps import Step, Token
from cfgdecode.server.errors import ApiError
from cfgdecode.server.parts import Ending, Events, Part, Piece
from cfgdecode.server.protocol import Request
from cfgdecode.server.service import Job

Json = dict[str, Any]

TEXT_KEYS = {
    "reasoning": "reasoning_content",
    "content": "content",
    "function": "arguments",
    "custom": "input",
}


class CompletionReply:
    _id_prefix, _object, _chunk_object = "cmpl", "text_completion", "text_completion"
    _opening: ClassVar[Json | None] = None  # The first chunk of each choice.

    def __init__(self, request: Request, job: Job) -> None:
        self._request, self._job = request, job
        reply_id = f"{self._id_prefix}-{secrets.token_hex(12)}"
        self._head = {"id": reply_id, "created": int(time.time()), "model": job.model_name}
        self._endings: list[Ending] = []
        self._offsets: dict[int, int] = defaultdict(int)  # Of each choice's next token.
        self._calls: dict[Part, int] = {}  # The place of each call in the current choice.

    async def whole(self, events: Events) -> Json:
        self._endings = [event async for event in events if isinstance(event, Ending)]
        choices = []
        for ending in self._endings:
            steps = [step for part in ending.parts for step in part.steps]
            message = self._message(ending.parts)
            choices.append(self._choice(ending.index, message, steps, ending.finish_reason))
        return {**self._head, "object": self._object, "choices": choices, "usage": self._usage()}

    async def chunks(self, events: Events) -> AsyncIterator[str]:
        """Server-sent events. The status was sent already, so an error is sent as an event."""
        head = {**self._head, "object": self._chunk_object}
        try:
            async for choice in self._deltas(events):
                yield _event({**head, "choices": [choice]})
            if self._request.stream_options.include_usage:
                yield _event({**head, "choices": [], "usage": self._usage()})
        except ApiError as error:
            yield _event(error.body())
        yield "data: [DONE]\n\n"

    async def _deltas(self, events: Events) -> AsyncIterator[Json]:
        if self._opening:
            for index in range(len(self._job.choices)):
                yield self._choice(index, self._opening)
        async for event in events:
            if isinstance(event, Piece):
                yield self._choice(event.index, self._delta(event), event.steps)
            else:
                self._endings.append(event)
                self._calls.clear()
                yield self._choice(event.index, self._delta(None), (), event.finish_reason)

    def _choice(
        self, index: int, fields: Json, steps: Sequence[Step] = (), reason: str | None = None
    ) -> Json:
        logprobs = None if self._request.alternatives is None else self._logprobs(index, steps)
        return {"index": index, **fields, "logprobs": logprobs, "finish_reason": reason}

    def _usage(self) -> Json:
        written = sum(ending.completion_tokens for ending in self._endings)
        reasoning = sum(ending.reasoning_tokens for ending in self._endings)
        return {
            "prompt_tokens": self._job.prompt_tokens,
            "completion_tokens": written,
            "total_tokens": self._job.prompt_tokens + written,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }

    def _message(self, parts: list[Part]) -> Json:
        return {"text": "".join(part.text for part in parts)}

    def _delta(self, piece: Piece | None) -> Json:
        return {"text": piece.text if piece else ""}

    def _logprobs(self, index: int, steps: Sequence[Step]) -> Json:
        offsets = []
        for step in steps:
            offsets.append(self._offsets[index])
            self._offsets[index] += len(step.text)
        listed = [(*step.alternatives, step.token) for step in steps]
        return {
            "tokens": [step.token.text for step in steps],
            "token_logprobs": [step.token.constrained_logprob for step in steps],
            "top_logprobs": [{t.text: t.constrained_logprob for t in tokens} for tokens in listed],
            "text_offset": offsets,
        }


class ChatReply(CompletionReply):
    _id_prefix, _object, _chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"
    _opening: ClassVar[Json | None] = {"delta": {"role": "assistant", "content": ""}}

    def _message(self, parts: list[Part]) -> Json:
        message: Json = {"role": "assistant", "content": ""}
        for part in parts:
            if not part.is_call:
                key = TEXT_KEYS[part.kind]
                message[key] = message.get(key, "") + part.text
        if calls := [_call(p, p.text) for p in parts if p.is_call and not p.is_cut_off]:
            message |= {"content": message["content"] or None, "tool_calls": calls}
        return {"message": message}

    def _delta(self, piece: Piece | None) -> Json:
        if piece is None:
            return {"delta": {}}
        part = piece.part
        fields: Json = {TEXT_KEYS[part.kind]: piece.text}
        if part.is_call:
            call = {part.kind: fields} if part in self._calls else _call(part, piece.text)
            index = self._calls.setdefault(part, len(self._calls))
            fields = {"tool_calls": [{"index": index, **call}]}
        return {"delta": fields}

    def _logprobs(self, index: int, steps: Sequence[Step]) -> Json:
        return {"content": describe_steps(steps), "refusal": None}


def describe_steps(steps: Sequence[Step]) -> list[Json]:
    def describe(token: Token) -> Json:
        return {"token": token.text, "logprob": token.constrained_logprob, "bytes": [*token.bytes]}

    return [{**describe(s.token), "top_logprobs": [*map(describe, s.alternatives)]} for s in steps]


def _call(part: Part, text: str) -> Json:
    fields = {"name": part.name, TEXT_KEYS[part.kind]: text}
    return {"id": part.call_id, "type": part.kind, part.kind: fields}


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"
