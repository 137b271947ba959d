"""Generates one choice of a reply, and reports its parts as they are written."""

from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

from cfgdecode.decoding.steps import Step
from cfgdecode.frontends.tools.replies import Delta
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.generation import Generation
from cfgdecode.server.parts import Ending, Part, Piece

Emit = Callable[[Piece | Ending], None]


class _Stopped(Exception):
    """Ends a generation early, because a stop string was written or the client has left."""


@dataclass(frozen=True)
class Reading:
    """How a request's texts are read. Without the grammar of a `turn`, all is content."""

    turn: Grammar | None
    custom_tools: Container[str]
    stops: Sequence[str]
    hidden: Container[str]  # The names of the special tokens to leave out.
    continues_prompt: bool


@dataclass(frozen=True)
class Choice:
    index: int
    generation: Generation
    reading: Reading

    def run(self, emit: Emit, client_left: Event) -> None:
        writer = _Writer(self.index, self.reading, emit)

        def add_token(characters: str) -> None:
            if client_left.is_set():
                raise _Stopped
            writer.add_token(characters)

        ran_out = False
        with suppress(_Stopped):
            [output] = self.generation.run(
                add_token, self.reading.continues_prompt, writer.add_step
            )
            writer.flush(output.is_complete)
            ran_out = output.finish_reason == "length"
        writer.end(ran_out)


class _Writer:
    """Gathers deltas into parts. Stop strings and log probabilities apply only to content."""

    def __init__(self, index: int, reading: Reading, emit: Emit) -> None:
        self._index, self._reading, self._emit = index, reading, emit
        self._reader = reading.turn.reader() if reading.turn else None
        self._parts: list[Part] = []
        self._tokens = self._reasoning_tokens = 0
        self._written = 0  # How many characters the model wrote, with its markers.
        self._held = ""  # Content that may yet become a stop string.
        self._held_from = 0  # Its place among them.
        self._step: Step | None = None
        self._unsent: deque[tuple[int, Step]] = deque()  # Each with its place, likewise.

    def add_step(self, step: Step) -> None:
        self._step = step

    def add_token(self, characters: str) -> None:
        self._tokens += 1
        # A special token also ends any unfinished character before it.
        if characters.lstrip("\ufffd") in self._reading.hidden:
            return
        if self._step is not None and self._step.token.bytes:  # An end token has none.
            self._unsent.append((self._written, self._step))
        self._written += len(characters)
        reader = self._reader
        self._add_deltas(reader.feed(characters) if reader else [Delta("content", characters)])

    def flush(self, is_complete: bool) -> None:
        """Add what the reader holds back, unless that is the start of a marker."""
        if self._reader and (is_complete or self._is_in("function", "custom")):
            self._add_deltas(self._reader.finish())

    def end(self, ran_out: bool) -> None:
        finished_calls = len(self._reader.reply.tool_calls) if self._reader else 0
        self._send_content(len(self._held))
        if not self._parts or (self._is_in("reasoning") and not ran_out):
            self._open(Part("content"))
        if self._is_in("content") and not self._parts[-1].text:
            self._send("")
        last, calls = self._parts[-1], sum(part.is_call for part in self._parts)
        last.is_cut_off = calls > finished_calls if last.is_call else ran_out
        reason = "length" if ran_out else "tool_calls" if finished_calls else "stop"
        self._emit(Ending(self._index, self._parts, reason, self._tokens, self._reasoning_tokens))

    def _add_deltas(self, deltas: Iterable[Delta]) -> None:
        for delta in deltas:
            if delta.kind == "name":
                is_custom = delta.text in self._reading.custom_tools
                self._open(Part("custom" if is_custom else "function", delta.text))
                self._send("")
            elif not delta.text:
                continue
            elif delta.kind == "content":
                self._add_content(delta.text)
            else:
                if delta.kind == "reasoning":
                    self._reasoning_tokens = self._tokens
                    if not self._is_in("reasoning"):
                        self._open(Part("reasoning"))
                self._send(delta.text)

    def _add_content(self, text: str) -> None:
        if not self._is_in("content"):
            self._open(Part("content"))
            self._held_from = self._reader.content_start if self._reader else 0
        self._held += text
        stops = self._reading.stops
        if found := [place for stop in stops if (place := self._held.find(stop)) >= 0]:
            self._held = self._held[: min(found)]
            raise _Stopped
        begun = (n for stop in stops for n in range(1, len(stop)) if self._held.endswith(stop[:n]))
        self._send_content(len(self._held) - max(begun, default=0))

    def _send_content(self, length: int) -> None:
        """Send the start of the held content, with the tokens that it has a character of."""
        if not length:
            return
        start, steps = self._held_from, []
        while self._unsent and self._unsent[0][0] < start + length:
            place, step = self._unsent.popleft()
            if place + max(len(step.text), 1) > start:
                steps.append(step)
        self._send(self._held[:length], steps)
        self._held, self._held_from = self._held[length:], start + length

    def _is_in(self, *kinds: str) -> bool:
        return bool(self._parts) and self._parts[-1].kind in kinds

    def _open(self, part: Part) -> None:
        self._send_content(len(self._held))
        self._parts.append(part)

    def _send(self, text: str, steps: Sequence[Step] = ()) -> None:
        part = self._parts[-1]
        part.text += text
        part.steps += steps
        self._emit(Piece(self._index, part, text, steps))
