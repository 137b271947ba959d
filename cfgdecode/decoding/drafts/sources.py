"""The sources of drafts, for one text. Each guesses the next token, and says on what evidence.

The grammar knows forced bytes, the choices of an enum and the next required key. Habits know the
whitespace and punctuation that this model wrote at such a place before. `copies` has the words.
No source judges its own guesses: their features get weights in `habits`.
"""

import re
from collections.abc import Hashable, Iterator
from functools import cache

import numpy as np

from cfgdecode._core import limits
from cfgdecode.decoding.drafts.copies import Copies
from cfgdecode.decoding.drafts.habits import NOTHING, Habits, Recall
from cfgdecode.decoding.drafts.place import Contexts, Guess, Place
from cfgdecode.decoding.drafts.spelling import PIECE, speller_of
from cfgdecode.decoding.drafts.words import WORD, Words
from cfgdecode.engine.masks import allocate_mask, allowed_ids
from cfgdecode.errors import DeadEnd, LimitExceeded
from cfgdecode.tokenizers.vocabulary import Vocabulary

_MAX_CHOICES = 48  # A mask with no more words than this is *narrow*, and each one is tried.
_MAX_MASKS = 256
_MAX_COMPLETION_WORK = 200_000
_SEPARATOR, _CLOSER = re.compile(rb"[,:]"), re.compile(rb"[]}]")
_EMPTY_VALUE = re.compile(rb'(?<=")(?=")|(?<=\[)(?=])|(?<={)(?=})')  # Short, but seldom meant.


class Sources:
    def __init__(self, vocabulary: Vocabulary, prompt_ids: list[int], habits: Habits) -> None:
        self.speller = speller = speller_of(vocabulary)
        self.words = Words([speller.texts[t] if t < vocabulary.size else b"" for t in prompt_ids])
        self.recent = Recall()  # The layout of this text alone.
        self._habits, self._end = habits, vocabulary.eos_token_ids[:1]
        self._mask = allocate_mask(1, vocabulary)[0]
        self._masks: dict[bytes, tuple[int, str, list[int]]] = {}
        self._failed_completions = 0
        spell_piece = cache(speller.spell)  # It holds words, so it must go with this text.

        def spell(text: bytes) -> list[int]:
            """The tokens of the first piece of `text`."""
            return spell_piece(found[0]) if (found := PIECE.match(text)) else []

        self._spell, self._copies = spell, Copies(self.words, speller, spell)

    def ask(self, place: Place) -> None:
        """Give `place` its guesses, all of which the grammar allows, and their chances."""
        forced = place.matcher.forced_bytes()[:64]
        tokens = self._spell(forced)
        if tokens and forced[:-1].startswith(self.speller.texts[tokens[0]]):
            # A model that is forced to a word which it did not expect spells it oddly.
            word = WORD.match(place.word * (not place.gap) + forced)
            kind = "mark" if word is None else "known" if self.words.has(word[0]) else "new"
            place.mask = b""
            guesses = [Guess(NOTHING, ()), Guess(tokens[0], ("forced", f"forced {kind}"))]
        else:  # The last forced byte may merge with what follows.
            guesses = self._open_guesses(place, forced)
        place.guesses, place.chances = guesses, self._habits.chances(guesses)

    def _open_guesses(self, place: Place, forced: bytes) -> list[Guess]:
        place.matcher.fill_mask(self._mask)
        mask = self._mask.tobytes()
        if mask != place.mask and not place.gap:
            place.completion = None
        place.mask = mask
        layout, breadth, choices = self._masks.get(mask) or self._survey(mask)
        here, style = (
            (layout, breadth, place.last),
            (place.last, place.line_break, breadth == "wide"),
        )
        place.contexts = Contexts(here, style, (here, place.line_break, place.marks))
        state = self._copies.state(place)
        guesses = [
            *self._completions(place, forced, breadth, state),
            *self._choices(place, choices),
            *self._layout(place, place.contexts, state),
            *self._copies.continuations(place),
        ]
        if (place.gap or not place.word) and not forced:
            guesses += self._copies.openings(place, breadth, here)
        # Each source also has a weight for this context alone.
        return [Guess(NOTHING, (f"nothing {breadth}", f"nothing {state}", here))] + [
            Guess(token, (*features, (features[0], here)), word)
            for token, features, word in guesses
            if place.allows(token)
        ]

    def _survey(self, mask: bytes) -> tuple[int, str, list[int]]:
        """A hash of the layout in a mask, which other grammars share; its breadth; its choices."""
        if len(self._masks) == _MAX_MASKS:
            self._masks.clear()
        speller = self.speller
        layout = hash((self._mask[speller.layout_words] & speller.layout_bits).tobytes())
        count = np.count_nonzero(np.unpackbits(self._mask.view(np.uint8)))
        breadth, choices = "wide" if 4 * count > len(speller.texts) else "medium", []
        if count <= 16 * _MAX_CHOICES:
            words = [t for t in allowed_ids(self._mask).tolist() if t not in speller.layout]
            if len(words) <= _MAX_CHOICES:
                breadth = "narrow"
                choices = [t for t in words if not (speller.texts[t].strip() or b"0").isdigit()]
        return self._masks.setdefault(mask, (layout, breadth, choices))

    def _completions(
        self, place: Place, forced: bytes, breadth: str, state: str
    ) -> Iterator[Guess]:
        """The shortest way to the end, as it is and as people would space it."""
        if place.completion is None:
            place.completion = self._shortest_completion(place) or forced
        tight = _EMPTY_VALUE.split(place.completion[:40])[0]
        spaced = b" " * place.gap.endswith((b",", b":", b" ")) + _SEPARATOR.sub(rb"\g<0> ", tight)
        if place.line_break and b"\n" not in place.gap:  # A closing bracket gets its own line.
            spaced = _CLOSER.sub(rb"\n\g<0>", spaced)
        kind = "forced" if forced else "word" if tight[:2].isalpha() else "other"
        for name, text in (("completion tight", tight), ("completion spaced", spaced)):
            for token in self._spell(text)[:1]:
                yield Guess(token, (name, f"{name} {state}", f"completion {kind} {breadth}"))
        if place.matcher.can_end:
            yield from (Guess(token, ("end",)) for token in self._end)

    def _shortest_completion(self, place: Place) -> bytes:
        """Empty where the search would take longer than a draft is worth."""
        if self._failed_completions < 3:
            try:
                with limits.shared("step_work", "the work of drafting"):
                    limits.spend(max(limits.step_work - _MAX_COMPLETION_WORK, 0))
                    tokens = place.matcher.shortest_completion()
                return b"".join(self.speller.texts[token] for token in tokens)
            except (LimitExceeded, DeadEnd):
                self._failed_completions += 1
        return b""

    def _choices(self, place: Place, choices: list[int]) -> Iterator[Guess]:
        """Each way on from a narrow mask, as far as it is forced."""
        options = []
        for token in choices:
            after = place.matcher.fork()
            after.advance(token)
            options.append(self.speller.texts[token] + after.forced_bytes()[:24])
        options.sort()
        for option, following in zip(options, [*options[1:], b""], strict=False):
            if not following.startswith(option):
                name = "choice spaced" if option.startswith(b" ") else "choice"
                yield from (Guess(token, (name,)) for token in self._spell(option)[:1])

    def _layout(self, place: Place, contexts: Contexts, state: str) -> Iterator[Guess]:
        layout, ids = self._habits.layout, self.speller.ids
        recalled = {
            name: [t for t in recall.get(context, ()) if t == NOTHING or place.allows(t)]
            for name, recall, context in (
                ("habit", layout, contexts.grammar),
                ("style", layout, contexts.style),
                ("close habit", layout, contexts.close),
                ("own style", self.recent, contexts.style),
            )
        }
        for token in sorted({t for tokens in recalled.values() for t in tokens} - {NOTHING}):
            features: list[Hashable] = ["habit", f"habit {state}"]
            for name, tokens in recalled.items():
                if tokens:
                    hits = tokens.count(token)
                    share = (hits > 0) + (3 * hits > len(tokens)) + (hits == len(tokens))
                    features.append(f"{name} {('never', 'seldom', 'often', 'always')[share]}")
            yield Guess(token, tuple(features))
        if place.line_break and place.gap.endswith((b",", b";")):
            yield Guess(ids[place.line_break], ("same line break",))
        if not place.gap and place.word.isdigit() and b"0" in ids:
            yield Guess(ids[b"0"], ("more zeros" if place.word.endswith(b"00") else "zero",))
