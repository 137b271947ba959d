"""Formats a job's results as a response, in one body or in a stream of events."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from itertools import count

from cfgdecode.server.errors import ApiError
from cfgdecode.server.parts import Ending, Events, Part, Piece
from cfgdecode.server.replies import TEXT_KEYS, Json, describe_steps
from cfgdecode.server.responses.request import ResponsesRequest
from cfgdecode.server.service import Job

# For each kind of part: the type of its item, the prefix of its id, and the type of its text.
_NAMES = {
    "reasoning": ("reasoning", "rs", "reasoning_text"),
    "content": ("message", "msg", "output_text"),
    "function": ("function_call", "fc", "function_call_arguments"),
    "custom": ("custom_tool_call", "ctc", "custom_tool_call_input"),
}
_ECHOED = {
    "instructions",
    "max_output_tokens",
    "metadata",
    "parallel_tool_calls",
    "reasoning",
    "temperature",
    "text",
    "tool_choice",
    "tools",
    "top_logprobs",
    "top_p",
}

Event = tuple[str, Json]


class ResponsesReply:
    def __init__(self, request: ResponsesRequest, job: Job) -> None:
        self._prompt_tokens, self._id = job.prompt_tokens, secrets.token_hex(12)
        self._head = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": job.model_name,
            "store": False,
            "truncation": "disabled",
            **request.model_dump(include=_ECHOED),
        }
        self._output: list[Json] = []  # The items that are done.

    async def whole(self, events: Events) -> Json:
        [ending] = [event async for event in events if isinstance(event, Ending)]
        for part in ending.parts:
            self._output.append(self._item(part, is_done=True))
        return self._ended(ending)

    async def chunks(self, events: Events) -> AsyncIterator[str]:
        numbers = count()
        async for name, fields in self._events(events):
            data = json.dumps({"type": name, "sequence_number": next(numbers), **fields})
            yield f"event: {name}\ndata: {data}\n\n"

    async def _events(self, events: Events) -> AsyncIterator[Event]:
        for name in ("response.created", "response.in_progress"):
            yield name, {"response": self._response("in_progress")}
        part = None
        try:
            async for event in events:
                for name, fields in self._step(part, event):
                    yield f"response.{name}", fields
                part = event.part if isinstance(event, Piece) else None
        except ApiError as error:
            # The `openai` client raises only for an event that has the key "error".
            yield "error", {"message": str(error), "code": None, "param": None, **error.body()}
            code = "server_error" if error.status == 500 else "invalid_prompt"
            failed = self._response("failed") | {"error": {"code": code, "message": str(error)}}
            yield "response.failed", {"response": failed}

    def _step(self, part: Part | None, event: Piece | Ending) -> Iterator[Event]:
        """What follows from `event`, while `part` is the open item."""
        if part is not None and (isinstance(event, Ending) or event.part is not part):
            yield from self._close(part)
        if isinstance(event, Ending):
            response = self._ended(event)
            yield response["status"], {"response": response}
            return
        if event.part is not part:
            yield from self._open(event.part)
        if event.text or event.steps:
            fields = self._place(event.part) | {"delta": event.text}
            if event.part.kind == "content":
                fields["logprobs"] = describe_steps(event.steps)
            yield f"{_NAMES[event.part.kind][2]}.delta", fields

    def _open(self, part: Part) -> Iterator[Event]:
        item = self._item(part, is_done=False)
        yield "output_item.added", {"output_index": len(self._output), "item": item}
        if not part.is_call:
            yield "content_part.added", self._place(part) | {"part": self._text(Part(part.kind))}

    def _close(self, part: Part) -> Iterator[Event]:
        place, done = self._place(part), f"{_NAMES[part.kind][2]}.done"
        if part.is_call:
            yield done, place | {"name": part.name, TEXT_KEYS[part.kind]: part.text}
        else:
            yield done, place | {"text": part.text, "logprobs": describe_steps(part.steps)}
            yield "content_part.done", place | {"part": self._text(part)}
        self._output.append(self._item(part, is_done=True))
        yield "output_item.done", {"output_index": place["output_index"], "item": self._output[-1]}

    def _place(self, part: Part) -> Json:
        place = {"item_id": self._item_id(part), "output_index": len(self._output)}
        return place if part.is_call else place | {"content_index": 0}

    def _item_id(self, part: Part) -> str:
        return f"{_NAMES[part.kind][1]}_{self._id}{len(self._output):02x}"

    def _item(self, part: Part, is_done: bool) -> Json:
        status = ("incomplete" if part.is_cut_off else "completed") if is_done else "in_progress"
        item = {"type": _NAMES[part.kind][0], "id": self._item_id(part), "status": status}
        if part.is_call:
            text = part.text if is_done else ""
            return {**item, "call_id": part.call_id, "name": part.name, TEXT_KEYS[part.kind]: text}
        own: Json = {"role": "assistant"} if part.kind == "content" else {"summary": []}
        return {**item, **own, "content": [self._text(part)] if is_done else []}

    def _text(self, part: Part) -> Json:
        text: Json = {"type": _NAMES[part.kind][2], "text": part.text}
        if part.kind == "content":
            text |= {"annotations": [], "logprobs": describe_steps(part.steps)}
        return text

    def _response(self, status: str) -> Json:
        unset = dict.fromkeys(("error", "incomplete_details", "usage"))
        return {**self._head, **unset, "status": status, "output": self._output}

    def _ended(self, ending: Ending) -> Json:
        usage = {
            "input_tokens": self._prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": ending.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": ending.reasoning_tokens},
            "total_tokens": self._prompt_tokens + ending.completion_tokens,
        }
        if ending.finish_reason != "length":
            return self._response("completed") | {"usage": usage}
        details = {"reason": "max_output_tokens"}
        return self._response("incomplete") | {"usage": usage, "incomplete_details": details}
