"""Splits a model's turn into reasoning, content and tool calls, while it is being written."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.tools.cursor import Cursor, Mismatch, Reading, any_of, compiled
from cfgdecode.frontends.tools.formats import ANSWER, CALL, END, REASONING, START, Gap
from cfgdecode.frontends.tools.layout import BLANKS, NAME, layout_regex, leading_blanks, trigger_of
from cfgdecode.frontends.tools.turns import Turn, padding_after
from cfgdecode.frontends.tools.values import InputDecoder, read_arguments

Kind = Literal["reasoning", "content", "name", "arguments", "input"]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    # With numbers as the model wrote them: one may not survive being parsed and printed.
    arguments_json: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Reply:
    """The free text of a reply, the calls that follow it, and the reasoning that came before."""

    content: str
    tool_calls: list[ToolCall]
    reasoning: str = ""


class Delta(NamedTuple):
    """A new piece of a reply. A "name" opens a call, and a custom tool's call has "input"."""

    kind: Kind
    text: str


def read_reply(turn: Turn, text: str) -> Reply:
    reader = ReplyReader(turn)
    reader.finish(text)
    if reader.is_broken:
        raise GrammarError("the text has a tool call that is cut off or not in the format")
    return reader.reply


class ReplyReader:
    """Reads one turn. What it has returned is never taken back."""

    def __init__(self, turn: Turn) -> None:
        self.is_broken = False  # Whether a call was cut off, or left the format.
        self.content_start = 0  # The place of the content in the turn's text, once it has begun.
        self._turn, self._gaps, self._cursor = turn, turn.gaps(), Cursor()
        self._deltas: list[Delta] = []
        self._texts: dict[Kind, list[str]] = {"reasoning": [], "content": []}
        self._calls: list[ToolCall] = []
        self._reading = self._read()

    @property
    def reply(self) -> Reply:
        """The reply so far, with the calls that are finished."""
        content, reasoning = ("".join(self._texts[kind]) for kind in ("content", "reasoning"))
        return Reply(content, list(self._calls), reasoning)

    def feed(self, text: str) -> list[Delta]:
        """What `text` adds to the reply. A special token is given as its name."""
        self._cursor.add(text)
        try:
            next(self._reading, None)
        except (Mismatch, RecursionError):
            self.is_broken = True
        deltas, self._deltas = self._deltas, []
        return deltas

    def finish(self, text: str = "") -> list[Delta]:
        """Ends the turn, even one that was cut off, and gives what had been held back."""
        self._cursor.is_whole = True
        return self.feed(text)

    def _emit(self, kind: Kind, text: str) -> None:
        if not text:
            return
        self._texts.get(kind, []).append(text)
        if self._deltas and self._deltas[-1].kind == kind != "name":
            text = self._deltas.pop().text + text
        self._deltas.append(Delta(kind, text))

    def _read(self) -> Reading[None]:
        place, name = (yield from self._cross(START)) or (ANSWER, None)
        while place != END:
            if place != CALL:
                place, name = yield from self._read_text(place)
                continue
            yield from self._read_call(name)
            if not (crossed := (yield from self._cross(CALL))):
                raise Mismatch
            place, name = crossed

    def _cross(self, source: int) -> Reading[tuple[int, str | None] | None]:
        """Takes a gap from `source`, if one comes. Gives its target, and the name of a call."""
        gaps = [gap for gap in self._gaps if gap.source == source]
        found = yield from self._cursor.longest([compiled(self._regex(gap)) for gap in gaps])
        return found and (gaps[found[0]].target, found[1].groupdict().get("name"))

    def _regex(self, gap: Gap) -> str:
        text, lead = gap.text, ""
        if gap.source not in (START, CALL):
            text, lead = text.lstrip(BLANKS), self._lead(gap)
        if gap.target == END:
            return rf"{lead}{layout_regex(text)}\Z"
        if gap.target == CALL:
            heads = (layout_regex(head, self._name_regex()) for head in self._turn.format.heads)
            return f"{lead}{layout_regex(text)}(?:{'|'.join(heads)})"
        blanks, most = padding_after(gap)
        padding = f"[{blanks}]{{0,{most}}}" if blanks else ""
        return lead + layout_regex(text.rstrip(BLANKS)) + padding

    def _lead(self, gap: Gap) -> str:
        """The blanks between free text and a gap that are not part of the text."""
        blanks = leading_blanks(gap.text)
        if self._turn.has_answer and gap.source == ANSWER:
            return layout_regex(blanks)
        return r"\n{0,4}" if "\n" in blanks or gap.source == REASONING else layout_regex(blanks)

    def _name_regex(self) -> str:
        return f"(?P<name>{any_of(self._turn.tools)})"

    def _read_text(self, place: int) -> Reading[tuple[int, str | None]]:
        kind: Kind = "reasoning" if place == REASONING else "content"
        if kind == "content":
            self.content_start = self._cursor.dropped + self._cursor.place
        gaps = [gap for gap in self._gaps if gap.source == place and trigger_of(gap.text)]
        stop = "|".join(self._lead(gap) + any_of([trigger_of(gap.text)]) for gap in gaps) or "(?!)"
        is_content = place == ANSWER and self._turn.has_answer
        blanks: str | None = None if is_content else ""  # They are no text if nothing follows them.

        def emit(text: str) -> None:
            nonlocal blanks
            if blanks is not None:
                blanks += text
                if not blanks.strip(BLANKS):
                    return
                text, blanks = blanks.lstrip("\n") if place == REASONING else blanks, None
            self._emit(kind, text)

        while (yield from self._cursor.until(stop, emit)):
            if crossed := (yield from self._cross(place)):
                return crossed
            emit(self._cursor.skip(1))
        emit(self._cursor.skip(len(self._cursor.text) - self._cursor.place))
        if blanks and kind == "content":
            self._emit(kind, blanks)
        return END, None

    def _read_call(self, name: str | None) -> Reading[None]:
        """Without a `name`, it follows the arguments, which are then JSON and are held back."""
        turn, pieces = self._turn, list[str]()
        decoder = InputDecoder(lambda text: self._emit("input", text))

        def send(name: str, text: str) -> None:
            if turn.tools[name].is_custom:
                decoder.add(text)
            else:
                self._emit("arguments", text)

        def emit(text: str) -> None:
            pieces.append(text)
            if name:
                send(name, text)

        self._emit("name", name or "")
        arguments = turn.tools[name or next(iter(turn.tools))]
        yield from read_arguments(self._cursor, turn.format.spelling, arguments.matcher, emit)
        text = "".join(pieces)
        if NAME in turn.format.tail:
            tail = compiled(layout_regex(turn.format.tail, self._name_regex()))
            if not (found := (yield from self._cursor.longest([tail]))):
                raise Mismatch
            if not name:
                self._emit("name", name := found[1]["name"])
                send(name, text)
        assert name
        try:
            self._calls.append(ToolCall(name, json.loads(text), text))
        except ValueError:
            raise Mismatch from None
