"""A place in a text that is still being written.

Readers are generators: they `yield` when the text so far cannot decide what comes next, and go on
when there is more. So they read like plain recursive descent, and see each character about once.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

import regex

Result = TypeVar("Result")
Reading = Generator[None, None, Result]
Pattern = regex.Pattern[str]
Match = regex.Match[str]
Emit = Callable[[str], None]


class Mismatch(Exception):
    """The text was cut off, or is not in the format."""


@lru_cache(maxsize=1024)
def compiled(source: str) -> Pattern:
    return regex.compile(source)


def any_of(texts: Iterable[str]) -> str:
    """A regex for these texts, which prefers the longest."""
    return f"(?:{'|'.join(map(regex.escape, sorted(texts, key=len, reverse=True))) or '(?!)'})"


class Cursor:
    def __init__(self, text: str = "", is_whole: bool = False) -> None:
        self.text, self.place, self.is_whole = text, 0, is_whole
        self.dropped = 0  # How many characters came before `text`.

    def add(self, text: str) -> None:
        self.dropped += self.place
        self.text, self.place = self.text[self.place :] + text, 0

    def longest(
        self, patterns: Sequence[Pattern], must_go_on: bool = False
    ) -> Reading[tuple[int, Match] | None]:
        """Takes the longest match of any of `patterns`, once no more text could change that.

        With `must_go_on`, a text that ends before then has been cut off.
        """
        while any(pattern.fullmatch(self.text, self.place, partial=True) for pattern in patterns):
            if not self.is_whole:
                yield
            elif must_go_on:
                raise Mismatch
            else:
                break
        matches = [pattern.match(self.text, self.place) for pattern in patterns]
        found = [(index, match) for index, match in enumerate(matches) if match]
        best = max(found, key=lambda pair: pair[1].end(), default=None)
        if best:
            self.place = best[1].end()
        return best

    def take(self, source: str, must_go_on: bool = False) -> Reading[str | None]:
        found = yield from self.longest([compiled(source)], must_go_on)
        return found and found[1][0]

    def expect(self, source: str) -> Reading[str]:
        if (text := (yield from self.take(source))) is None:
            raise Mismatch
        return text

    def until(self, stop: str, emit: Emit) -> Reading[bool]:
        """Emits the text before the regex `stop`, and says whether that has come.

        If not, what is left is where the text was cut off in what might have become `stop`.
        """
        pattern = compiled(stop)
        while True:
            found = pattern.search(self.text, self.place, partial=True)
            end = found.start() if found else len(self.text)
            emit(self.text[self.place : end])
            self.place = end
            if (has_come := bool(found and not found.partial)) or self.is_whole:
                return has_come
            yield

    def skip(self, count: int) -> str:
        self.place += count
        return self.text[self.place - count : self.place]
