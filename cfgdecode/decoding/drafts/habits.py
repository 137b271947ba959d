"""What is learned of a model, and kept from one request to the next.

A guess's chance is the softmax of the summed weights of its features, beside one guess that stands
for any other token. Each real token moves the weights one step up their gradient, so a source
that misses on this model or task soon stops drafting.

Nothing here holds a word of any request: a server's clients must not learn of each other. Features
name kinds of evidence, and the only tokens kept are whitespace and punctuation.
"""

from collections.abc import Hashable
from itertools import repeat
from math import exp

from cfgdecode.decoding.drafts.place import Guess
from cfgdecode.decoding.drafts.priors import PRIORS

NOTHING = -1  # In place of a token: any that was not guessed, or that is not layout.
_MAX_ENTRIES = 50_000
_RECALLED = 8
_RATE, _CONTEXT_RATE = 0.1, 0.5  # A context's own weight starts at 0, so it must move faster.


class Recall(dict[Hashable, tuple[int, ...]]):
    """The last few tokens that followed each context."""

    def note(self, context: Hashable, token: int) -> None:
        if len(self) > _MAX_ENTRIES:
            self.clear()
        self[context] = (*self.get(context, ())[1 - _RECALLED :], token)


class Habits:
    """Keep one for each model and vocabulary. Threads may share it: a race only loses a lesson."""

    def __init__(self) -> None:
        self.layout = Recall()
        self.weights: dict[Hashable, float] = dict(PRIORS.items())

    def chances(self, guesses: list[Guess]) -> list[float]:
        weight, zeros = self.weights.get, repeat(0.0)
        scores = [sum(map(weight, guess.features, zeros)) for guess in guesses]
        best = max(scores)
        odds = [exp(score - best) for score in scores]
        total = sum(odds)
        return [share / total for share in odds]

    def learn(self, guesses: list[Guess], chances: list[float], token: int) -> None:
        if len(self.weights) > _MAX_ENTRIES:
            self.weights = {name: self.weights.get(name, 0.0) for name in PRIORS}
        pairs = list(zip(guesses, chances, strict=True))
        if all(guess.token != token for guess in guesses):
            token = NOTHING
        right = sum(chance for guess, chance in pairs if guess.token == token) + 1e-30
        for guess, chance in pairs:
            gradient = (guess.token == token) * chance / right - chance
            if abs(gradient) > 0.003:
                for feature in guess.features:
                    self.move(feature, gradient)

    def move(self, feature: Hashable, gradient: float) -> None:
        rate = _RATE if type(feature) is str else _CONTEXT_RATE
        self.weights[feature] = self.weights.get(feature, 0.0) + rate * gradient
