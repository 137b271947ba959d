"""Reads arguments in any `Spelling`, and gives them on as JSON text that only ever grows.

Where tags do not tell a value's type, `42` may be a number or a string, and only the schema knows.
Every reading is then fed to a matcher of the schema's JSON, and those that it refuses are dropped.
A value that is not a string is preferred, so `null` is None wherever the schema allows that.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any

import regex

from cfgdecode._core import Matcher
from cfgdecode.frontends.schema.keywords import ARRAY, COMPOUND, OBJECT
from cfgdecode.frontends.schema.terminals.spelling import quote as quoted
from cfgdecode.frontends.tools.cursor import Cursor, Emit, Mismatch, Reading, any_of, compiled
from cfgdecode.frontends.tools.layout import BLANKS, layout_regex
from cfgdecode.frontends.tools.spellings import ESCAPING_QUOTES, WORDS, Spelling, Tag

_BLANKS = f"[{BLANKS}]*"
_JSON_WORDS = {python: word for word, python in WORDS.items()}
_ESCAPE = r"\\(?:[^u]|u[dD][89abAB]..\\u....|u(?![dD][89abAB])....)"
_MAX_READINGS = 256


def read_arguments(
    cursor: Cursor, spelling: Spelling, new_matcher: Callable[[], Matcher], emit: Emit
) -> Reading[None]:
    """`new_matcher` gives a matcher of the schema's JSON, with its keys in any order."""
    if not spelling.tags:
        return _read_inline(cursor, spelling, emit)
    return _Tagged(cursor, spelling, _Readings(new_matcher(), emit)).read_arguments()


def read_value(text: str, spelling: Spelling, matcher: Matcher) -> Any:
    """The value of a whole text that a schema has matched."""
    if spelling.tags and not matcher.count_allowed(b"{"):  # One value, without a tag.
        other = text.strip(BLANKS)
        is_json = not other.startswith('"') and all(map(matcher.advance, other.encode()))
        return json.loads(other) if is_json and matcher.can_end else text
    pieces: list[str] = []
    cursor = Cursor(text + "\0", is_whole=True)  # What follows shows that no entry is cut off.
    next(read_arguments(cursor, spelling, lambda: matcher, pieces.append), None)
    return json.loads("".join(pieces))


def _read_inline(cursor: Cursor, spelling: Spelling, emit: Emit) -> Reading[None]:
    quotes = any_of({*spelling.quotes, *spelling.key_quotes} - {""})
    bare_key = spelling.key_regex(is_tagged=False) if "" in spelling.key_quotes else "(?!)"
    brackets, is_key = "", False
    while True:
        if is_key and (key := (yield from cursor.take(bare_key, must_go_on=True))):
            emit(quoted(key))
            is_key = False
            continue
        token = yield from cursor.expect(rf"{quotes}|[\w.+-]+|[{BLANKS}]+|[][{{}},:]")
        if token in spelling.quotes or token in spelling.key_quotes:
            yield from _read_string(cursor, token, emit)
        else:
            if brackets and token not in "]}" and cursor.place == len(cursor.text):
                raise Mismatch  # A word may have been cut short.
            emit(_JSON_WORDS.get(token, token))
            brackets = brackets[:-1] if token in "]}" else brackets + token * (token in "[{")
        if not token.isspace():
            is_key = token in "{," and brackets.endswith("{")
            if not brackets:
                return


def _read_string(cursor: Cursor, quote: str, emit: Emit) -> Reading[None]:
    """The rest of a string after its opening quote. No piece ends inside an escape."""
    emit('"')
    if quote not in ESCAPING_QUOTES:
        stop, escapes = regex.escape(quote), "(?!)"
    else:
        stop, escapes = rf"[\\{quote}]", _ESCAPE
    while (yield from cursor.until(stop, lambda text: emit(quoted(text)[1:-1]))):
        if (escape := (yield from cursor.take(escapes))) is None:
            break
        emit("'" if escape == r"\'" else escape)
    if cursor.skip(len(quote)) != quote:
        raise Mismatch
    emit('"')


class _Readings:
    """The JSON texts that the arguments so far may stand for, the preferred one first.

    Nothing is emitted while there are several, and each keeps the text that it would emit.
    """

    def __init__(self, matcher: Matcher, emit: Emit) -> None:
        self._readings, self._emit = [(matcher, "")], emit

    def add(self, *options: str) -> None:
        kept = []
        for matcher, text in self._readings:
            for option in options:
                branch = matcher.fork() if len(options) > 1 else matcher
                if all(map(branch.advance, option.encode(errors="replace"))):
                    kept.append((branch, text + option))
        if not kept:
            raise Mismatch
        self._readings = kept[:_MAX_READINGS]
        if len(kept) == 1:
            self.settle()

    def settle(self) -> None:
        matcher, text = self._readings[0]
        self._emit(text)
        self._readings = [(matcher, "")]

    def allows(self, start: str) -> bool:
        data = start.encode(errors="replace")
        return any(matcher.count_allowed(data) == len(data) for matcher, _ in self._readings)


class _Tagged:
    def __init__(self, cursor: Cursor, spelling: Spelling, readings: _Readings) -> None:
        self._cursor, self._spelling, self._readings = cursor, spelling, readings
        self._befores = list({tag.before.rstrip(BLANKS): None for tag in spelling.tags})
        self._patterns = [compiled(_loose(before)) for before in self._befores]
        self._tag_ahead = f"(?:{'|'.join(pattern.pattern for pattern in self._patterns)})"

    def read_arguments(self) -> Reading[None]:
        yield from self._entries()
        self._readings.settle()

    def _entries(self) -> Reading[None]:
        spelling, cursor, add = self._spelling, self._cursor, self._readings.add
        add("{")
        separator = comma = ""
        while key := (yield from self._opening(separator, self._entry_regex())):
            add(f"{comma}{quoted(key)}: ")
            yield from cursor.expect(_loose(spelling.key_end))
            yield from self._value()
            if spelling.closer is not None:
                yield from cursor.expect(regex.escape(key) + _loose(spelling.closer))
            separator, comma = spelling.separator, ", "
        add("}")

    def _items(self) -> Reading[None]:
        spelling, add = self._spelling, self._readings.add
        add("[")
        separator = comma = ""
        while (yield from self._opening(separator, self._item_regex())):
            add(comma)
            yield from self._value()
            yield from self._cursor.expect(_loose(spelling.item_closer))
            separator, comma = spelling.separator, ", "
        add("]")

    def _entry_regex(self) -> str:
        spelling = self._spelling
        key = spelling.key_regex(is_tagged=True)
        return f"{_loose(spelling.opener)}({key}){_loose(spelling.key_end)}{self._tag_ahead}"

    def _item_regex(self) -> str:
        return f"({_loose(self._spelling.item or '')}){self._tag_ahead}"

    def _opening(self, separator: str, source: str, stays: bool = False) -> Reading[str | None]:
        """If the regex `source` comes next, takes the text up to the end of its group."""
        cursor = self._cursor
        pattern = compiled(f"{_loose(separator)}{_BLANKS}{source}")
        found = yield from cursor.longest([pattern], must_go_on=True)
        if found:
            cursor.place = found[1].start() if stays else found[1].end(1)
        return found and found[1][1]

    def _value(self) -> Reading[None]:
        spelling, cursor, readings = self._spelling, self._cursor, self._readings
        if not (found := (yield from cursor.longest(self._patterns, must_go_on=True))):
            raise Mismatch
        before = self._befores[found[0]]
        tags = [tag for tag in spelling.tags if tag.before.rstrip(BLANKS) == before]
        raw = next((tag for tag in tags if tag.is_raw), None)
        types = reduce(or_, (tag.types for tag in tags if not tag.is_raw), 0)
        nested = types & COMPOUND if spelling.item is not None else 0
        may_be_array = nested & ARRAY and readings.allows("[")
        if may_be_array and (yield from self._opening("", self._item_regex(), stays=True)):
            yield from self._items()
        elif nested & OBJECT and (yield from self._opening("", self._entry_regex(), stays=True)):
            yield from self._entries()
        elif raw:
            yield from self._raw(raw, types, nested)
        elif nested:
            readings.add(*_empty(nested))
        else:
            yield from cursor.take(_BLANKS)
            yield from _read_inline(cursor, spelling, readings.add)
        afters = [compiled(_BLANKS + _loose(tag.after.lstrip(BLANKS))) for tag in tags if tag.after]
        if afters and not (yield from cursor.longest(afters)):
            raise Mismatch

    def _raw(self, tag: Tag, other_types: int, nested: int) -> Reading[None]:
        """A text up to the tag's stop. It is passed on as soon as it can only be a string."""
        cursor, readings = self._cursor, self._readings
        left, right = map(regex.escape, tag.padding)
        held: list[str] | None = []

        def add(text: str) -> None:
            nonlocal held
            if held is None:
                return readings.add(quoted(text)[1:-1])
            held.append(text)
            first = "".join(held[:200]).lstrip(BLANKS)[:1].lower()
            if not other_types or (first and (first == '"' or not readings.allows(first))):
                readings.add(quoted("".join(held))[:-1])
                held = None

        yield from cursor.take(left)
        if not (yield from cursor.until(f"(?:{right})?{regex.escape(tag.stop)}", add)):
            raise Mismatch
        if held is None:
            return readings.add('"')
        text = "".join(held)
        others = self._as_inline(text) if text.strip(BLANKS) else _empty(nested)
        # An empty string is far more common than an empty array that is written like it.
        readings.add(*[*others, quoted(text)][:: 1 if text else -1])

    def _as_inline(self, text: str) -> list[str]:
        cursor, pieces = Cursor(text.strip(BLANKS), is_whole=True), list[str]()
        with suppress(Mismatch):
            next(_read_inline(cursor, self._spelling, pieces.append), None)
            if cursor.place == len(cursor.text) and pieces[0] != '"':
                return ["".join(pieces)]
        return []


def _loose(layout: str) -> str:
    return layout_regex(layout, blanks=_BLANKS)


def _empty(types: int) -> Iterable[str]:
    return [text for kind, text in ((ARRAY, "[]"), (OBJECT, "{}")) if types & kind]


class InputDecoder:
    """Picks the text of a custom tool's input out of the growing JSON of its arguments."""

    def __init__(self, emit: Emit) -> None:
        self._emit, self._quotes = emit, 0

    def add(self, text: str) -> None:
        for piece in compiled(r'"|(?:[^"\\]|\\.)+').findall(text):
            if piece == '"':
                self._quotes += 1
            elif self._quotes == 3:  # The key has the first two.
                self._emit(json.loads(f'"{piece}"'))
