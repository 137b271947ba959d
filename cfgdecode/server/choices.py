"""Generates one choice of a reply, and splits its text into content and tool calls."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

from cfgdecode.frontends.tools.replies import ReplyReader, ToolCall
from cfgdecode.hosts.transformers.generation import Generation


@dataclass(frozen=True)
class Piece:
    index: int
    text: str


@dataclass(frozen=True)
class Ending:
    index: int
    finish_reason: str
    completion_tokens: int
    tool_calls: list[ToolCall]


class _Stopped(Exception):
    """Ends a generation early, because a stop string was written or the client has left."""


@dataclass
class Choice:
    """`reader` is set if the model may call tools."""

    index: int
    generation: Generation
    stops: Sequence[str]
    reader: ReplyReader | None
    continues_prompt: bool

    def run(self, emit: Callable[[Piece | Ending], None], client_left: Event) -> None:
        text, sent, tokens = "", 0, 0

        def send_up_to(end: int) -> None:
            nonlocal sent
            if end > sent:
                emit(Piece(self.index, text[sent:end]))
                sent = end

        def add_token(characters: str) -> None:
            nonlocal text, tokens
            text, tokens = text + characters, tokens + 1
            found = [place for stop in self.stops if (place := text.find(stop, sent)) >= 0]
            if found or client_left.is_set():
                text = text[: min(found, default=None)]
                raise _Stopped
            send_up_to(self._known_content(text, characters))

        reason, calls = "stop", []
        with suppress(_Stopped):
            [output] = self.generation.run(add_token, keeps_space=self.continues_prompt)
            if self.reader is not None and output.is_complete and output.value.tool_calls:
                reason, calls = "tool_calls", output.value.tool_calls
            reason = "length" if output.finish_reason == "length" else reason
        if not calls:  # A call that was cut off is sent as plain content.
            send_up_to(len(text))
        emit(Ending(self.index, reason, tokens, calls))

    def _known_content(self, text: str, added: str) -> int:
        """How much of `text` can no longer become part of a stop string or a tool call."""
        if self.reader is None:
            return _before_any_start(text, self.stops)
        self.reader.feed(added)
        return len(self.reader.reply.content)


def _before_any_start(text: str, markers: Sequence[str]) -> int:
    """The length of `text` without its longest suffix that begins one of `markers`."""
    starts = (n for marker in markers for n in range(1, len(marker)) if text.endswith(marker[:n]))
    return len(text) - max(starts, default=0)
