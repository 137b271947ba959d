"""How large a tree should be, from the measured time of passes on this model and device.

A pass takes a fixed time plus a time for each token. A node costs the second, and by its chance
saves a part of the first. Rows share the fixed time, so a large batch drafts only what is certain.
"""

from __future__ import annotations

from statistics import linear_regression

from cfgdecode.decoding.drafts.tree import Tree

_MAX_TIMED_TOKENS = 1024  # Beyond this, attention bends the line.
# A right draft does not save a whole pass: the next tree would have held most such tokens anyway.
_SAVED = 0.25


class PassCosts:
    """`token_cost` is the time of one more token in a pass, over the fixed time of a pass."""

    def __init__(self, token_cost: float = 0.04) -> None:
        self.token_cost = token_cost
        self._timed: dict[int, list[tuple[float, int]]] = {}  # The last few of each rough size.

    def record(self, tokens: int, seconds: float) -> None:
        """Note that a pass over `tokens` tokens, in all its rows, took `seconds`."""
        if tokens > _MAX_TIMED_TOKENS:
            return
        size = tokens.bit_length()
        self._timed = self._timed | {size: [*self._timed.get(size, ())[-4:], (seconds, tokens)]}
        # Noise only ever adds time, so the quickest pass of each size is the truest.
        times, sizes = zip(*map(min, self._timed.values()), strict=True)
        if len(sizes) > 2 and max(sizes) >= 8 * min(sizes):
            slope, _ = linear_regression(sizes, times)
            fixed = min(
                time - slope * size
                for time, size in zip(times, sizes, strict=True)
                if size <= 4 * min(sizes)
            )
            self.token_cost = min(max(slope / fixed, 0.002), 1.0) if fixed > 0 else 1.0

    def min_chance(self, rows: int = 1) -> float:
        """The chance from which a node pays for itself."""
        cost = self.token_cost * rows
        return max(cost / (cost + _SAVED), 0.03)

    def trim(self, trees: list[Tree]) -> None:
        """The rows of a batch are padded to the largest tree, so cut it to what pays on average."""
        least = self.min_chance(len(trees)) * len(trees)
        size = 1
        while sum(tree.chances[size] for tree in trees if size < len(tree)) >= least:
            size += 1
        for tree in trees:
            tree.cut(size)
