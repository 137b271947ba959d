"""A tree of drafted tokens, laid out for one pass of a model."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass
class Tree:
    """Node 0 is the last token of the text. The others are drafts, the likeliest first.

    A node comes after its parent, so the first few nodes are a tree too. Its position in the text
    is that of node 0 plus its depth. `chances` are those of the model's walking as far as a node.
    """

    tokens: list[int]
    parents: list[int] = field(default_factory=lambda: [-1])
    depths: list[int] = field(default_factory=lambda: [0])
    chances: list[float] = field(default_factory=lambda: [1.0])

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, token: int, parent: int, chance: float) -> None:
        self.tokens.append(token)
        self.parents.append(parent)
        self.depths.append(self.depths[parent] + 1)
        self.chances.append(chance)

    def cut(self, size: int) -> None:
        """Keep the first `size` nodes."""
        del self.tokens[size:], self.parents[size:], self.depths[size:], self.chances[size:]

    def pruned(self, gains: list[float]) -> Tree:
        """The tree whose nodes have the greatest sum of `gains`."""
        totals = list(gains)
        for node in range(len(self) - 1, 0, -1):
            totals[self.parents[node]] += max(totals[node], 0.0)
        tree, kept = Tree(self.tokens[:1]), {0: 0}
        for node in range(1, len(self)):
            if totals[node] > 0 and self.parents[node] in kept:
                kept[node] = len(tree)
                tree.add(self.tokens[node], kept[self.parents[node]], self.chances[node])
        return tree

    def child(self, node: int, token: int) -> int | None:
        """The node that drafts `token` after `node`, if there is one."""
        later = range(node + 1, len(self))
        return next((i for i in later if self.parents[i] == node and self.tokens[i] == token), None)

    def attention_mask(self) -> NDArray[np.bool_]:
        """Row `i` is true at node `i` and its ancestors."""
        sees = np.eye(len(self), dtype=np.bool_)
        for node in range(1, len(self)):
            sees[node] |= sees[self.parents[node]]
        return sees
