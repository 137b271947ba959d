"""The sources of drafts, for one text. Each guesses the next token, and says on what evidence.

The grammar knows forced bytes, the choices of an enum and the next required key. Habits know the
whitespace and punctuation that this model wrote at such a place before. The prompt and the text so
far have words to copy: the rest of a word, the word after it, or, where a value opens, any word of
the last message. No source judges its own guesses: their features get weights in `habits`.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from contextlib import suppress

import numpy as np

from cfgdecode.decoding.drafts.habits import NOTHING, Habits, Recall
from cfgdecode.decoding.drafts.place import Guess, Place, shape
from cfgdecode.decoding.drafts.spelling import PIECE, speller_of
from cfgdecode.decoding.drafts.words import Words
from cfgdecode.engine.masks import allocate_mask, allowed_ids
from cfgdecode.errors import DeadEnd, LimitExceeded
from cfgdecode.tokenizers.vocabulary import Vocabulary

_MAX_CHOICES = 48  # A mask with no more tokens than this is searched for whole words.
_MAX_OPENINGS = 48  # How many words of the last message may open a value.
_SEPARATOR = re.compile(rb"[,:]")
_DISTANCES = {1: "next", 2: "second", 3: "near", 4: "near"}


class Sources:
    def __init__(self, vocabulary: Vocabulary, prompt_ids: list[int], habits: Habits) -> None:
        self.speller = speller = speller_of(vocabulary)
        self.words = Words([speller.texts[t] if t < vocabulary.size else b"" for t in prompt_ids])
        self.recent = Recall()  # The layout of this text alone.
        self._habits, self._end = habits, vocabulary.eos_token_ids[:1]
        self._mask = allocate_mask(1, vocabulary)[0]
        self._spelled: dict[bytes, list[int]] = {}
        self._masks: dict[bytes, tuple[int, str, list[int]]] = {}
        self._openings: dict[tuple[int, bool], list[tuple[list[int], Guess]]] = {}

    def ask(self, place: Place) -> None:
        """Give `place` its guesses, all of which the grammar allows, and their chances."""
        forced = place.matcher.forced_bytes()[:64]
        tokens = self._spell(forced)
        if tokens and len(self.speller.texts[tokens[0]]) < len(forced):
            place.mask, place.contexts = b"", (None,)
            guesses = [Guess(NOTHING, ()), Guess(tokens[0], ("forced",))]
        else:
            guesses = self._open_guesses(place, forced)
        place.guesses, place.chances = guesses, self._habits.chances(guesses)

    def _open_guesses(self, place: Place, forced: bytes) -> list[Guess]:
        place.matcher.fill_mask(self._mask)
        mask = self._mask.tobytes()
        if mask != place.mask and not place.gap:
            place.completion = None
        place.mask = mask
        layout, breadth, choices = self._masks.get(mask) or self._survey(mask)
        here = layout, breadth, place.last
        place.contexts = here, (here, place.line_break, place.marks)
        guesses = [
            *self._from_grammar(place, forced, breadth, choices),
            *self._from_habits(place),
            *self._copies(place, breadth),
        ]
        if (place.gap or not place.word) and not forced:
            guesses += self._opening_words(place, breadth)
        state = "in a gap" if place.gap else "in a copy" if place.copied >= 0 else "in a word"
        return [Guess(NOTHING, (f"nothing {breadth}", f"nothing {state}", here))] + [
            Guess(token, (*features, (features[0], here)), word)
            for token, features, word in guesses
            if mask[token >> 3] >> (token & 7) & 1
        ]

    def _survey(self, mask: bytes) -> tuple[int, str, list[int]]:
        """A hash of the layout that the mask allows, which other grammars share, and its size."""
        if len(self._masks) == 256:
            self._masks.clear()
        speller = self.speller
        layout = hash((self._mask[speller.layout_words] & speller.layout_bits).tobytes())
        count = np.count_nonzero(np.unpackbits(self._mask.view(np.uint8)))
        breadth = "wide" if 4 * count > len(speller.texts) else "medium"
        choices: list[int] = []
        if count <= 16 * _MAX_CHOICES:
            choices = [t for t in allowed_ids(self._mask).tolist() if t not in speller.layout]
            breadth, choices = (
                ("narrow", choices) if len(choices) <= _MAX_CHOICES else (breadth, [])
            )
        return self._masks.setdefault(mask, (layout, breadth, choices))

    def _spell(self, text: bytes) -> list[int]:
        """The tokens of the first piece of `text`."""
        found = PIECE.match(text)
        piece = found[0] if found else b""
        if piece not in self._spelled:
            self._spelled[piece] = self.speller.spell(piece)
        return self._spelled[piece]

    def _from_grammar(
        self, place: Place, forced: bytes, breadth: str, choices: list[int]
    ) -> Iterator[Guess]:
        matcher, texts = place.matcher, self.speller.texts
        if place.completion is None:
            place.completion = forced
            with suppress(LimitExceeded, DeadEnd):
                place.completion = b"".join(texts[t] for t in matcher.shortest_completion())
        tight = place.completion[:40]
        spaced = b" " * place.gap.endswith((b",", b":")) + _SEPARATOR.sub(rb"\g<0> ", tight)
        kind = "forced" if forced else "word" if tight[:2].isalpha() else "other"
        for style, text in (("tight", tight), ("spaced", spaced)):
            for token in self._spell(text)[:1]:
                yield Guess(token, (f"completion {style}", f"completion {kind} {breadth}"))
        if matcher.can_end:
            yield from (Guess(token, ("end",)) for token in self._end)
        options = []
        for token in choices:
            if texts[token] and not texts[token].strip().isdigit():
                after = matcher.fork()
                after.advance(token)
                options.append(texts[token] + after.forced_bytes()[:24])
        options.sort()
        for option, following in zip(options, [*options[1:], b""], strict=False):
            if not following.startswith(option):
                for token in self._spell(option)[:1]:
                    yield Guess(
                        token, ("choice", "choice spaced" if option[0] == 32 else "choice bare")
                    )

    def _from_habits(self, place: Place) -> Iterator[Guess]:
        coarse, fine = place.contexts
        recalled = {
            "habit": self._habits.layout.get(coarse, ()),
            "close habit": self._habits.layout.get(fine, ()),
            "own habit": self.recent.get(fine, ()),
        }
        for token in sorted({t for tokens in recalled.values() for t in tokens} - {NOTHING}):
            features: list[Hashable] = ["habit"]
            for name, tokens in recalled.items():
                if tokens:
                    hits = tokens.count(token)
                    share = ("never", "seldom", "often", "always")[
                        (hits > 0) + (3 * hits > len(tokens)) + (hits == len(tokens))
                    ]
                    features.append(f"{name} {share}")
            yield Guess(token, tuple(features))

    def _copies(self, place: Place, breadth: str) -> Iterator[Guess]:
        """Go on as the prompt or the text does, wherever it has the last word."""
        if not place.word:
            return
        words, gap = self.words, place.gap
        for index, depth in words.matches(place.word.lower() + b" " * bool(gap), place.before):
            region = (
                "message"
                if index in words.message
                else "text"
                if index >= words.prompt_end
                else "prompt"
            )
            evidence: tuple[Hashable, ...] = (f"copy from {region}", f"copy after {depth} words")
            if place.copied in (index, index + bool(gap)):
                evidence += ("copy goes on",)
            elif index in place.used and index != place.cursor:
                evidence += ("copy again",)
            if rest := words.words[index][len(place.word) :]:
                rest = rest.upper() if place.word[1:].isupper() else rest
                is_start = len(place.word) == 1
                features = ("rest", "rest of one byte" if is_start else "rest of more", *evidence)
                yield from (Guess(token, features, index) for token in self._spell(rest)[:1])
            elif index + 1 < len(words.words):
                between, word = words.gaps[index + 1], words.words[index + 1]
                if between.startswith(gap):
                    kind = "same gap" if gap else "next word" if between == b" " else "next mark"
                    if kind == "next word":
                        evidence += (f"{shape(place.word)} then {shape(word)}", self._rarity(word))
                    text = between[len(gap) :] + word
                    for token in self._spell(text)[:1]:
                        yield Guess(token, (kind, *evidence), index + 1)
                    if kind == "next word" and place.word.istitle() and word.islower():
                        for token in self._spell(b" " + word.title())[:1]:
                            yield Guess(token, ("next title", *evidence), index + 1)
                elif gap:
                    for text in (word, b" " + word)[: 1 + (gap[-1:] in b" \t\n,:=")]:
                        kind = "other gap spaced" if text != word else "other gap"
                        for token in self._spell(text)[:1]:
                            yield Guess(token, (kind, *evidence), index + 1)

    def _opening_words(self, place: Place, breadth: str) -> Iterator[Guess]:
        """Any word of the last message, by how it stands to those that were copied before."""
        words, mask, message = self.words, place.mask, self.words.message
        first = max(min(place.cursor - 8, message.stop - _MAX_OPENINGS), message.start)
        may_space = place.gap[-1:] in b" \t\n,:="
        named = {place.word.lower(), *place.before[-1:]}
        for index in range(first, min(first + _MAX_OPENINGS, message.stop)):
            for tokens, (token, features, _) in self._spellings(index, may_space):
                if mask[token >> 3] >> (token & 7) & 1:
                    fitting = place.matcher.count_allowed(tokens)
                    if fitting < len(tokens) - 1:
                        continue
                    distance = index - place.cursor
                    features += (
                        "word used"
                        if index in place.used
                        else f"word {_DISTANCES.get(distance, 'ahead' if distance > 0 else 'behind')}",
                        f"word {'fits' if fitting == len(tokens) else 'stops'} {breadth}",
                        (features[1], place.contexts[0]),
                    )
                    if words.folded[index] in named:
                        features += ("word is the key",)
                    elif not named.isdisjoint(words.folded[max(index - 3, 0) : index + 2]):
                        features += ("word by the key",)
                    yield Guess(token, features, index)

    def _spellings(self, index: int, may_space: bool) -> list[tuple[list[int], Guess]]:
        """The ways to open a value with a word, each with its tokens and the byte after it."""
        if (index, may_space) not in self._openings:
            words, word, gap = self.words, self.words.words[index], self.words.gaps[index]
            position = "first" if index <= words.message.start + 1 else "joined"
            if gap[-1:].isspace() and position != "first":
                is_alike = shape(words.words[index - 1]) == shape(word) != "a"
                position = "in a run" if is_alike and gap == b" " else "free"
            elif gap[-1:] in (b'"', b"'") and len(gap) > 1:
                position = "quoted"
            features = (f"word {shape(word)}", f"word {position}", self._rarity(word))
            forms = {"word": word}
            if word.islower():
                forms["word in title case"] = word.title()
            if may_space and not word.isdigit():
                forms["word spaced"] = b" " + word
            following = self._spell(b"".join(words.gaps[index + 1 : index + 2])[:1])[:1]
            self._openings[index, may_space] = [
                (tokens + following, Guess(tokens[0], (name, *features), index))
                for name, text in forms.items()
                if (tokens := self._spell(text))
            ]
        return self._openings[index, may_space]

    def _rarity(self, word: bytes) -> str:
        """Low ids are the commonest tokens, and such words are seldom worth copying."""
        token = self.speller.ids.get(b" " + word.lower(), len(self.speller.texts))
        return "common" if token < 700 else "usual" if token < 5000 else "rare"
