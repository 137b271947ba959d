"""What a drafted token costs, from the measured time of passes on this model and device.

A pass takes a fixed time, plus a time for each token. The ratio of the two is the *token cost*:
some 0.04 on one core, and far less on a GPU. The rows of a batch share the fixed time, so for each
of them the cost is that many times higher.
"""

from __future__ import annotations

from statistics import linear_regression

from cfgdecode.decoding.drafts.tree import Tree

TOKEN_COST = 0.04  # Until it has been measured.
MAX_TOKEN_COST = 0.5  # Beyond this, drafts save less than guessing and padding cost.
_MIN_TOKEN_COST = 0.005  # Guessing a token takes time too.
_MAX_TIMED_TOKENS = 1024  # Beyond this, attention bends the line.
_SAVED = 0.4  # About how much of a pass a right draft saves.


def least_chance(token_cost: float) -> float:
    """The chance from which a typical node pays for itself."""
    return max(token_cost / (token_cost + _SAVED), 0.02)


def trim(trees: list[Tree], token_cost: float) -> None:
    """The rows of a batch are padded to the largest tree, so cut them to what pays on average."""
    least, size = least_chance(token_cost) * len(trees), 1
    while sum(tree.chances[size] for tree in trees if size < len(tree)) >= least:
        size += 1
    for tree in trees:
        tree.cut(size)


class PassCosts:
    """Keep one for each model. `token_cost` follows the passes that it is told of."""

    def __init__(self) -> None:
        self.token_cost = TOKEN_COST
        self._timed: dict[int, list[tuple[float, int]]] = {}  # The last few of each rough size.

    def record(self, tokens: int, seconds: float) -> None:
        """Note that a pass over `tokens` tokens, in all its rows, took `seconds`."""
        if tokens > _MAX_TIMED_TOKENS:
            return
        size = tokens.bit_length()
        recent = [*self._timed.get(size, ())[-4:], (seconds, tokens)]
        timed = self._timed = self._timed | {size: recent}  # A new dict, since threads share it.
        # Noise only ever adds time, so the quickest pass of each size is the truest.
        times, sizes = zip(*map(min, timed.values()), strict=True)
        if len(sizes) > 2 and max(sizes) >= 8 * min(sizes):
            slope = max(linear_regression(sizes, times).slope, 0.0)
            fixed = min(times) - slope * min(sizes)
            self.token_cost = max(slope / fixed, _MIN_TOKEN_COST) if fixed > slope else 1.0
