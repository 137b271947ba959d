"""Faults in a grammar's text, and one `GrammarError` that points at all of them."""

import difflib
import heapq
import unicodedata
import warnings
from collections.abc import Iterable
from itertools import islice
from typing import Self

from cfgdecode.errors import GrammarError, GrammarWarning

MAX_SHOWN = 40
_EXCERPT_REACH = 60  # Characters shown on each side of the caret, as lines can be very long.
_MAX_CANDIDATES = 2000  # Comparing two names takes about 10 µs.
_MAX_ALIGNED = 10  # Aligning two long, repetitive names takes milliseconds.


class Problem(Exception):
    """A fault in the `width` characters at `offset`, which is None if the fault has no place."""

    def __init__(self, message: str, offset: int | None = None, width: int = 1) -> None:
        self.message, self.offset, self.width = message, offset, width

    def shifted(self, distance: int) -> Self:
        """This problem's place in the whole text, given that of the part where it was found."""
        return type(self)(self.message, distance + (self.offset or 0), self.width)


def offset_of(text: str, line: int, column: int) -> int:
    """The offset of a line and a column, both counted from 1."""
    above = text.split("\n", line - 1)[:-1]
    return min(sum(map(len, above)) + len(above) + column - 1, len(text))


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def grammar_error(text: str, problems: Iterable[Problem]) -> GrammarError:
    """One error that lists `problems` in the order of `text`, each with its line and a caret."""
    ordered = sorted(problems, key=lambda problem: -1 if problem.offset is None else problem.offset)
    parts = [_describe(text, problem) for problem in ordered[:MAX_SHOWN]]
    if len(ordered) > MAX_SHOWN:
        parts.append(f"... and {len(ordered) - MAX_SHOWN} more")
    if len(ordered) > 1:
        parts.insert(0, f"the grammar has {len(ordered)} problems:")
    return GrammarError("\n".join(parts))


def warn(text: str, problem: Problem) -> None:
    warnings.warn(_describe(text, problem), GrammarWarning, stacklevel=2)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """`"; did you mean 'x'?"` for the known name nearest to `name`, or `""` if none is near."""
    alike = (other for other in known if other != name and abs(len(other) - len(name)) <= 8)
    by_lowercase = {other.lower()[:80]: other for other in islice(alike, _MAX_CANDIDATES)}
    name = name.lower()[:80]
    matcher = difflib.SequenceMatcher(None, "", name)

    def shared_letters(other: str) -> float:
        matcher.set_seq1(other)
        return matcher.quick_ratio()

    likeliest = heapq.nlargest(_MAX_ALIGNED, by_lowercase, key=shared_letters)
    nearest = difflib.get_close_matches(name, likeliest, n=1, cutoff=0.7)
    return f"; did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""


def _describe(text: str, problem: Problem) -> str:
    if problem.offset is None:
        return problem.message
    offset = min(problem.offset, len(text))
    start = text.rfind("\n", 0, offset) + 1
    end = found if (found := text.find("\n", offset)) >= 0 else len(text)
    before, after = text[start:offset].lstrip(), text[offset:end].rstrip()
    if len(before) > _EXCERPT_REACH:
        before = "..." + before[-_EXCERPT_REACH:]
    if len(after) > _EXCERPT_REACH:
        after = after[:_EXCERPT_REACH] + "..."
    excerpt = "".join(char if char.isprintable() else " " for char in before + after)
    caret = " " * _columns(before) + "^" * max(_columns(after[: problem.width]), 1)
    place = f"line {line_of(text, offset)}, column {offset - start + 1}"
    return f"{place}: {problem.message}\n    {excerpt}\n    {caret}"


def _columns(text: str) -> int:
    """How many columns `text` takes on the screen."""
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)
