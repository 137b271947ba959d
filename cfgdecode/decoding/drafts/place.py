"""A place in a text, real or drafted: its matcher, and what the sources need of the way there."""

from __future__ import annotations

from collections.abc import Hashable
from copy import copy
from typing import NamedTuple

from cfgdecode._core import Matcher
from cfgdecode.decoding.drafts.words import WORD

NO_WORD = -1


class Guess(NamedTuple):
    token: int
    features: tuple[Hashable, ...]  # Their weights add up to its score.
    word: int = NO_WORD  # The word that it copies.


class Contexts(NamedTuple):
    """The keys under which layout is remembered. They outlive a request, so they hold no words."""

    grammar: Hashable  # The last token, and the layout that the grammar allows after it.
    style: Hashable  # The last token and the last line break, whatever the grammar.
    close: Hashable  # All of that, and the last few layout tokens.


class Place:
    def __init__(self, matcher: Matcher, cursor: int) -> None:
        self.matcher = matcher
        self.word = b""  # The last word, which is still open if `gap` is empty.
        self.gap = b""  # The whitespace and punctuation since.
        self.gap_before = b""
        self.before: tuple[bytes, ...] = ()  # The few words before it, without case.
        self.ended: list[tuple[bytes, bytes]] = []  # Words that the last token ended, with gaps.
        self.last: Hashable = None  # The last token if it is layout, or else "0" or "a".
        self.marks: tuple[int, ...] = ()  # The last few layout tokens.
        self.line_break = b""  # The last token with one, which tells the style and the indent.
        self.copied = NO_WORD  # The word that the last token copied.
        self.cursor = cursor  # The last word that was copied from the last message.
        self.used: frozenset[int] = frozenset()  # All such words.
        self.completion: bytes | None = None  # The shortest way to the end, if it is known.
        # The rest is set once the sources have been asked.
        self.mask = b""
        self.contexts: Contexts | None = None
        self.guesses: list[Guess] = []
        self.chances: list[float] = []

    def allows(self, token: int) -> int:
        return self.mask[token >> 3] >> (token & 7) & 1

    def after(self, token: int, text: bytes, is_layout: bool, message: range) -> Place | None:
        """None if the grammar forbids the token."""
        matcher = self.matcher.fork()
        if not matcher.advance(token):
            return None
        place = copy(self)
        place.matcher, place.guesses, place.chances, place.contexts = matcher, [], [], None
        place._write(text)
        place.last = token if is_layout else "0" if text[-1:].isdigit() else "a"
        if is_layout:
            place.marks = (*self.marks[-2:], token)
            place.line_break = text if b"\n" in text else self.line_break
        if self.completion and self.completion.startswith(text.lstrip()):
            place.completion = self.completion.removeprefix(text.lstrip())
        elif is_layout or self.matcher.forced_bytes():
            place.completion = None
        copies = [
            (chance, guess.word)
            for guess, chance in zip(self.guesses, self.chances, strict=True)
            if guess.token == token and guess.word != NO_WORD
        ]
        place.copied = max(copies)[1] if copies else NO_WORD
        if place.copied in message and not is_layout:
            place.cursor, place.used = place.copied, self.used | {place.copied}
        return place

    def _write(self, text: bytes) -> None:
        self.ended = []
        for index, part in enumerate(WORD.split(text)):
            if index % 2 == 0:
                self.gap = (self.gap + part)[-32:]
            elif not self.gap and self.word.isdigit() == part.isdigit() and len(self.word) < 24:
                self.word += part
            else:
                if self.word:
                    self.ended.append((self.gap_before, self.word))
                    self.before = (*self.before[-2:], self.word.lower())
                self.gap_before, self.word, self.gap = self.gap, part, b""
