"""Merges the string keywords of several parts, and makes a terminal for the strings allowed."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import Internal, Part, count_bounds
from cfgdecode.frontends.schema.terminals import probes, spelling
from cfgdecode.frontends.schema.terminals.formats import FORMATS, format_pattern
from cfgdecode.frontends.schema.terminals.patterns import Pattern, ReadyPattern, search_pattern

_NO_TEXTS: frozenset[str] = frozenset()


class Strings(NamedTuple):
    low: int
    high: int | None
    patterns: tuple[Pattern, ...]
    avoided: tuple[Pattern, ...]
    excluded: frozenset[str]

    def has(self, text: str) -> bool:
        return (
            self.low <= len(text)
            and (self.high is None or len(text) <= self.high)
            and text not in self.excluded
            and all(pattern.matches(text) for pattern in self.patterns)
            and not any(pattern.matches(text) for pattern in self.avoided)
        )

    def is_empty(self) -> bool:
        """Whether there is evidently no such string."""
        if self.high is not None and self.low > self.high:
            return True
        for pattern in self.patterns:
            if pattern.high is not None and pattern.high < self.low:
                return True
            if self.high is not None and pattern.low > self.high:
                return True
        # Pairs only: each further pattern, or a counter, would multiply the states to search.
        patterns = [pattern for pattern in self.patterns if not pattern.has_excerpt]
        return (
            any(pattern.whole is ir.ANY_TEXT for pattern in self.avoided)
            or any(_has_none(pair, ()) for pair in combinations(patterns, 2))
            or any(_has_none((kept,), (other,)) for kept, other in product(patterns, self.avoided))
        )


def read_strings(document: Document, parts: Sequence[Part], generous: bool = False) -> Strings:
    """The strings that fit `parts`. `generous` adds those on which format validators disagree."""
    low, high = count_bounds(parts, "minLength", "maxLength")
    patterns, avoided = [], []
    excluded = _NO_TEXTS
    for part in parts:
        if "pattern" in part:
            pattern = read_pattern(document, part, "pattern", part["pattern"])
            if pattern.whole is not ir.ANY_TEXT:
                patterns.append(pattern)
        if (name := part.get("format")) in FORMATS:
            patterns.append(format_pattern(name, wide=generous))
            if (limit := FORMATS[name].max_length) and not generous:
                high = limit if high is None else min(high, limit)
        if Internal.NOT_PATTERN in part:
            avoided.append(read_pattern(document, part, "pattern", part[Internal.NOT_PATTERN]))
        if Internal.NOT_FORMAT in part and not (
            generous and FORMATS[part[Internal.NOT_FORMAT]].wide
        ):
            avoided.append(format_pattern(part[Internal.NOT_FORMAT], wide=True))
        if Internal.NOT_ENUM in part:
            excluded |= {key for key in part[Internal.NOT_ENUM] if isinstance(key, str)}
    return Strings(low, high, tuple(dict.fromkeys(patterns)), tuple(avoided), excluded)


def read_pattern(document: Document, part: Part, keyword: str, source: str) -> Pattern:
    document.spend_once(source, 100 + 5 * len(source), part, keyword)
    if isinstance(source, ReadyPattern):
        return source.pattern
    try:
        return search_pattern(source)
    except RecursionError:
        problem = "its groups are nested too deeply for Python's recursion limit"
        raise LimitExceeded(f"{document.place(part, keyword)}: {problem}") from None
    except (GrammarError, LimitExceeded) as error:
        raise type(error)(f"{document.place(part, keyword)}: {error}") from None


@lru_cache(maxsize=1024)
def _has_none(patterns: tuple[Pattern, ...], avoided: tuple[Pattern, ...]) -> bool:
    terminal = string_terminal(Strings(0, None, patterns, avoided, _NO_TEXTS), canonical=True)
    return not isinstance(terminal, ir.Terminal) or probes.is_empty(terminal.pattern)


def string_terminal(strings: Strings, canonical: bool) -> ir.Node:
    """Every JSON escape is allowed only if `canonical` is false and just the length is bounded."""
    if any(pattern.has_excerpt for pattern in (*strings.patterns, *strings.avoided)):
        return _terminal.__wrapped__(strings, canonical)  # The cache would keep its source alive.
    return _terminal(strings, canonical)


@lru_cache(maxsize=1024)
def _terminal(strings: Strings, canonical: bool) -> ir.Node:
    low, high, patterns, avoided, excluded = strings
    low = max([low, *(pattern.low for pattern in patterns)])
    if high is not None and low > high:
        return ir.NOTHING
    canonical = canonical or bool(patterns or avoided or excluded)
    if not (low or patterns or avoided or excluded) and high is None:
        return spelling.CANONICAL_STRING if canonical else spelling.STRING

    bodies = [pattern.body for pattern in patterns]
    for index, pattern in enumerate(patterns):
        if (cut := pattern.within(low, high)) is not None:
            bodies[index] = cut
            break
    else:
        bodies.append(ir.Repeat(spelling.CANONICAL_CHAR if canonical else spelling.CHAR, low, high))
    if ir.NOTHING in bodies:
        return ir.NOTHING
    # Inside the quotes, the engine can tell a length bound from the patterns beside it.
    body = ir.Intersection(tuple(bodies)) if len(bodies) > 1 else bodies[0]
    body = ir.Difference(body, ir.choice(pattern.body for pattern in avoided)) if avoided else body
    texts = ir.choice(ir.Text(spelling.quote(text)) for text in sorted(excluded))
    node = spelling.quoted(body)
    return ir.Terminal(ir.Difference(node, texts) if excluded else node, "string")
