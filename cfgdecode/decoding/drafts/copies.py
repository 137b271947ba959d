"""Guesses that copy a word: the rest of one, the one after it, or any where a value opens."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator

from cfgdecode.decoding.drafts.place import NO_WORD, Guess, Place
from cfgdecode.decoding.drafts.spelling import Speller
from cfgdecode.decoding.drafts.words import Words

_MAX_OPENINGS = 48  # How many words of the last message may open a value.
_JOINERS = (b"", b"_", b"-", b".", b"/", b"@", b":", b"'")
_DISTANCES = {1: "next", 2: "second", 3: "near", 4: "near"}


class Copies:
    def __init__(self, words: Words, speller: Speller, spell: Callable[[bytes], list[int]]) -> None:
        self._words, self._speller, self._spell = words, speller, spell
        self._forms: dict[tuple[int, bool], list[tuple[list[int], tuple[str, ...]]]] = {}

    def state(self, place: Place) -> str:
        """Punctuation is likely after a whole word, and unlikely within one."""
        if place.gap or not place.word:
            return "in a gap"
        if place.copied == NO_WORD:
            return "in a word"
        is_whole = len(place.word) >= len(self._words.words[place.copied])
        return "after a copy" if is_whole else "in a copy"

    def continuations(self, place: Place) -> Iterator[Guess]:
        """Go on as the prompt or the text does, wherever it has the last word."""
        words, in_gap = self._words, bool(place.gap)
        for index, depth in words.matches(place.word.lower() + b" " * in_gap, place.before):
            region = "text" if index >= words.prompt_end else "prompt"
            region = "message" if index in words.message else region
            evidence = [f"copy from {region}", f"copy after {depth} words"]
            if place.copied in (index, index + in_gap):
                evidence.append("copy goes on")
            elif index in place.used and index != place.cursor:
                evidence.append("copy again")
            for text, features, copied in self._ways_on(place, index):
                for token in self._spell(text)[:1]:
                    yield Guess(token, (*features, *evidence), copied)

    def openings(self, place: Place, breadth: str, context: Hashable) -> Iterator[Guess]:
        """Any word of the last message, by how it stands to those that were copied before."""
        folded, message = self._words.folded, self._words.message
        first = max(min(place.cursor - 8, message.stop - _MAX_OPENINGS), message.start)
        key, may_space = {place.word.lower(), *place.before[-1:]}, _may_space(place)
        unused: Counter[Hashable] = Counter()
        for index in range(first, min(first + _MAX_OPENINGS, message.stop)):
            for tokens, features in self._forms_of(index, may_space):
                if not place.allows(tokens[0]):
                    continue
                # The byte after a word tells a year in a date from a number.
                lacking = len(tokens) - place.matcher.count_allowed(tokens)
                if lacking > 1:
                    continue
                shape = features[1]
                evidence = [f"{shape} {'stops' if lacking else 'fits'} {breadth}"]
                if index in place.used:
                    evidence.append("word used")
                else:
                    unused[kind := (*features[:3], lacking)] += 1
                    evidence.append(f"{shape} unused {min(unused[kind], 3)}")
                    if place.used:
                        side = "ahead" if index > place.cursor else "behind"
                        evidence.append(f"word {_DISTANCES.get(index - place.cursor, side)}")
                if not key.isdisjoint(folded[max(index - 3, 0) : index + 2]):
                    evidence.append(
                        "word is the key" if folded[index] in key else "word by the key"
                    )
                yield Guess(tokens[0], (*features, *evidence, (shape, context)), index)

    def _ways_on(self, place: Place, index: int) -> Iterator[tuple[bytes, tuple[str, ...], int]]:
        """Texts that may follow if the last word is word `index`, with features and their word."""
        words, gap = self._words.words, place.gap
        if rest := words[index][len(place.word) :]:
            name = "rest of one byte" if len(place.word) == 1 else "rest"
            yield rest.upper() if place.word[1:].isupper() else rest, (name,), index
        elif (index := index + 1) < len(words):
            between, word = self._words.gaps[index], words[index]
            if between == b" " and not gap:
                pair = f"{_shape(place.word)} then {_shape(word)}", f"then {self._rarity(word)}"
                yield between + word, ("next word", *pair), index
                if place.word.istitle() and word.islower():
                    yield between + word.title(), ("next in title case", *pair), index
            elif between.startswith(gap):
                name = "same gap" if gap else "next part" if between in _JOINERS else "next mark"
                yield between[len(gap) :] + word, (name,), index
            else:
                yield word, ("other gap",), index
                if _may_space(place):
                    yield b" " + word, ("other gap spaced",), index

    def _forms_of(self, index: int, may_space: bool) -> list[tuple[list[int], tuple[str, ...]]]:
        """The ways to open a value with a word: its tokens and the next byte's, and features."""
        if (index, may_space) not in self._forms:
            words, word = self._words, self._words.words[index]
            features = [f"word {_shape(word)}", f"word {self._role(index)}"]
            features.append(f"word {self._rarity(word)}")
            if words.is_in_earlier_messages(index):
                features.append("word in earlier messages")
            forms = {"word": word}
            if word.islower():
                forms["word in title case"] = word.title()
            if may_space and not word.isdigit():
                forms["word spaced"] = b" " + word
            following = self._spell(b"".join(words.gaps[index + 1 : index + 2])[:1])
            self._forms[index, may_space] = [
                (tokens + following, (name, *features))
                for name, text in forms.items()
                if (tokens := self._spell(text))
            ]
        return self._forms[index, may_space]

    def _role(self, index: int) -> str:
        words, gap = self._words.words, self._words.gaps[index]
        if index <= self._words.message.start + 1 or gap[:2] in (b". ", b"? ", b"! "):
            return "first"  # Of a sentence, so its capital means nothing.
        if gap == b" ":
            return "in a run" if _shape(words[index - 1]) == _shape(words[index]) != "a" else "free"
        return "joined" if gap in _JOINERS else "quoted" if gap[-1:] in b"\"'" else "free"

    def _rarity(self, word: bytes) -> str:
        """Low ids are the commonest tokens, and such words are seldom worth copying."""
        token = self._speller.ids.get(b" " + word.lower(), len(self._speller.texts))
        return "common" if token < 700 else "usual" if token < 5000 else "rare"


def _shape(word: bytes) -> str:
    return "0" if word.isdigit() else "A" if word.isupper() else "a" if word.islower() else "Aa"


def _may_space(place: Place) -> bool:
    return place.gap[-1:] in b" \t\n,:="
