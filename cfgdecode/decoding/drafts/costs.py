"""What a drafted token costs, from the measured time of passes on this model and device.

A pass takes a fixed time, plus a time for each token. The ratio of the two is the *token cost*:
some 0.04 on one core, and far less on a GPU. The rows of a batch share the fixed time, so for each
of them the cost is that many times higher.
"""

from collections import deque
from statistics import linear_regression

from cfgdecode.decoding.drafts.tree import Tree

TOKEN_COST = 0.04  # Until it has been measured.
MAX_TOKEN_COST = 0.5  # Beyond this, drafts save less than guessing and padding cost.
_MIN_TOKEN_COST = 0.005  # Guessing a token takes time too.
_MAX_TIMED_TOKENS = 1024  # Beyond this, attention bends the line.
_KEPT_PASSES = 256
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
        self._timed: deque[tuple[float, int]] = deque(maxlen=_KEPT_PASSES)

    def record(self, tokens: int, seconds: float) -> None:
        """Note that a pass over `tokens` tokens, in all its rows, took `seconds`."""
        if tokens > _MAX_TIMED_TOKENS:
            return
        self._timed.append((seconds, tokens))
        # Noise only ever adds time, so the quickest pass of each rough size is the truest.
        best = {size.bit_length(): (time, size) for time, size in sorted(self._timed)[::-1]}
        times, sizes = zip(*best.values(), strict=True)
        if len(sizes) > 2 and max(sizes) >= 8 * min(sizes):
            slope = max(linear_regression(sizes, times).slope, 0.0)
            fixed = min(times) - slope * min(sizes)
            self.token_cost = max(slope / fixed, _MIN_TOKEN_COST) if fixed > slope else 1.0
        elif self.token_cost > MAX_TOKEN_COST:  # Without drafts, nothing would ever correct it.
            self.token_cost = 2 * TOKEN_COST
