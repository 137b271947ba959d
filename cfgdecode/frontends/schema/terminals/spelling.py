"""How JSON is written: characters, punctuation and whitespace.

The nodes here are shared by all schemas, because the engine keeps the masks of a terminal that it
has met before. A *canonical* string is spelled as `json.dumps(text, ensure_ascii=False)` spells it.
That gives each value one text, so that texts can be compared in place of values.
"""

from functools import lru_cache
from json.encoder import encode_basestring

import numpy as np

from cfgdecode import ir
from cfgdecode._core import byte_vocabulary, matches_nothing
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.regex.reader import read_regex

QUOTE = ir.Text('"')
BACKSLASH = ir.Text("\\")
_UNESCAPED = ((0x20, 0x21), (0x23, 0x5B), (0x5D, ir.MAX_CODE_POINT))
_ESCAPES = {code: encode_basestring(chr(code))[2:-1] for code in (*range(0x20), 0x22, 0x5C)}


@lru_cache(maxsize=256)
def regex(source: str) -> ir.Node:
    return read_regex(source, ecma=True)


def one_of(characters: str) -> ir.Chars:
    return ir.chars((ord(character), ord(character)) for character in characters)


def quote(text: str) -> str:
    """`text` as a canonical JSON string."""
    spelled = encode_basestring(text)
    # UTF-8 has no lone surrogates, and Python's escape for one is also JSON's.
    return spelled if spelled.isascii() else spelled.encode("utf-8", "backslashreplace").decode()


@lru_cache(maxsize=4096)
def key(name: str) -> ir.Text:
    return ir.Text(quote(name))


def quoted(body: ir.Node) -> ir.Node:
    return ir.sequence((QUOTE, body, QUOTE))


@lru_cache(maxsize=1024)
def canonical_chars(ranges: tuple[tuple[int, int], ...]) -> ir.Node:
    """One character of `ranges` inside a canonical string."""
    plain = [
        (max(low, first), min(high, last))
        for low, high in ranges
        for first, last in _UNESCAPED
        if low <= last and first <= high
    ]
    last_letters: dict[str, str] = {}
    for low, high in ranges:
        for code in range(low, min(high, 0x5C) + 1):
            if escape := _ESCAPES.get(code):
                last_letters[escape[:-1]] = last_letters.get(escape[:-1], "") + escape[-1]
    escapes = [
        ir.sequence((ir.Text(stem) if stem else ir.EMPTY, one_of(letters)))
        for stem, letters in last_letters.items()
    ]
    escaped = ir.sequence((BACKSLASH, ir.choice(escapes)))
    return ir.choice((ir.Chars(tuple(plain)) if plain else ir.NOTHING, escaped))


@lru_cache(maxsize=2)  # The fields of one model often quote the same source.
def canonical_excerpt(excerpt: ir.Excerpt) -> ir.Excerpt:
    """The same stretches inside a canonical string. No mark falls inside an escape."""
    widths = np.array([1 + len(_ESCAPES.get(byte, "")) for byte in range(256)])
    ends = np.cumsum(widths[np.frombuffer(excerpt.text, np.uint8)])
    marks = np.zeros(ends[-1] + 1, np.uint8)
    marks[np.append(0, ends)] = np.frombuffer(excerpt.marks, np.uint8)
    return ir.Excerpt(quote(excerpt.text.decode())[1:-1].encode(), marks.tobytes())


HEX = "[0-9A-Fa-f]"
_SINGLE = f"[0-9A-CEFa-cef]{HEX}{{3}}|[Dd][0-7]{HEX}{{2}}"
_SURROGATE_PAIR = rf"[Dd][89ABab]{HEX}{{2}}\\u[Dd][C-Fc-f]{HEX}{{2}}"
# One character in any spelling. A surrogate pair is one character, and half of a pair is invalid.
CHAR = ir.Choice(
    (ir.Chars(_UNESCAPED), regex(rf'\\(?:["\\/bfnrt]|u(?:{_SINGLE}|{_SURROGATE_PAIR}))'))
)
CANONICAL_CHAR = canonical_chars(ir.ANY_CHAR.ranges)
STRING = ir.Terminal(quoted(ir.Repeat(CHAR)), "string")
CANONICAL_STRING = ir.Terminal(quoted(ir.Repeat(CANONICAL_CHAR)), "string")
NULL = ir.Terminal(ir.Text("null"), "null")
BOOLEAN = ir.Terminal(ir.Choice((ir.Text("true"), ir.Text("false"))), "boolean")
# A few blanks, then at most one empty line and an indent, so that a model cannot stall in it.
_FLEXIBLE_SPACE = regex(r"[ \t]{0,16}(?:(?:\r?\n){1,2}[ \t]{0,80})?")
_ANY_SPACE = regex(r"[ \t\r\n]*")


def _mark(name: str, *pieces: ir.Node) -> ir.Terminal:
    return ir.Terminal(ir.sequence(pieces), repr(name))


class Brackets:
    def __init__(self, pair: str, space: ir.Node) -> None:
        left, right = map(ir.Text, pair)
        self._open = _mark(pair[0], left, space)
        self._close = _mark(pair[1], space, right)
        self._empty = _mark(pair, left, space, right)  # So that two runs of space never touch.

    def around(self, entries: ir.Node, may_be_empty: bool) -> ir.Node:
        """Puts brackets around `entries`, a node that matches one or more entries."""
        if entries is ir.NOTHING:
            return self._empty if may_be_empty else ir.NOTHING
        filled = ir.Sequence((self._open, entries, self._close))
        return ir.Choice((filled, self._empty)) if may_be_empty else filled

    def around_set(self, items: ir.Node, low: int) -> ir.Node:
        """The same for an array of at least `low` items, which the engine keeps from repeating."""
        opener = ir.SetOpener(self._open.pattern, self._open.name, low=low)
        return ir.choice(
            (ir.sequence((opener, items, self._close)), self.around(ir.NOTHING, not low))
        )


class Punctuation:
    """Each punctuation mark includes the whitespace around it, so values and keys have none."""

    def __init__(self, space: ir.Node, after_separator: str = "") -> None:
        self.space = space
        self.comma = _mark(",", space, ir.Text("," + after_separator), space)
        self.colon = _mark(":", space, ir.Text(":" + after_separator), space)
        self.array = Brackets("[]", space)
        self.object = Brackets("{}", space)

    def items(self, item: ir.Node, low: int, high: int | None) -> ir.Node:
        """`low` to `high` items, but at least one, with commas between."""
        if item is ir.NOTHING or high == 1:
            return item
        more = ir.Sequence((self.comma, item))
        return ir.Sequence((item, ir.Repeat(more, max(low - 1, 0), high and high - 1)))


@lru_cache(maxsize=16)
def punctuation(whitespace: str) -> Punctuation:
    if whitespace in ("flexible", "compact", "spaced"):
        space = _FLEXIBLE_SPACE if whitespace == "flexible" else ir.EMPTY
        return Punctuation(space, " " * (whitespace == "spaced"))
    if not (isinstance(whitespace, str) and whitespace[:1] == whitespace[1:][-1:] == "/"):
        raise GrammarError(
            f'whitespace must be "flexible", "compact", "spaced" or "/regex/", not {whitespace!r}'
        )
    space = ir.Intersection((ir.FullMatch(regex(whitespace[1:-1])), _ANY_SPACE))
    if matches_nothing(ir.Terminal(space), byte_vocabulary()):
        raise GrammarError(f"the whitespace pattern {whitespace} matches no whitespace of JSON")
    return Punctuation(space)


def at_most(count: int) -> str:
    """The `whitespace` for XGrammar's `max_whitespace_cnt`."""
    if count < 0:
        raise GrammarError(f"max_whitespace_cnt must not be negative, and is {count}")
    return rf"/\s{{0,{count}}}/"
