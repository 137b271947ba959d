"""The logits at the nodes of a pass, computed only as far as they are needed.

The output head is a fifth of a small model. Most nodes of a tree are never walked, and at most of
the others the grammar allows so few tokens that their rows of the head are quicker to pick out.
"""

from typing import Any

import numpy as np
import torch

from cfgdecode.decoding.drafts import Tree
from cfgdecode.hosts.transformers.row import Allowed

_MAX_PICKED_SHARE = 0.15  # Picking out a row costs about what reading it does, and more in a batch.


class Head:
    """`states` is what `TreeCache.run` gave for `trees`. Without `linear`, it is the logits."""

    def __init__(self, states: torch.Tensor, trees: list[Tree], linear: Any) -> None:
        self._states, self._trees, self._linear = states, trees, linear
        self._logits: dict[tuple[int, int], torch.Tensor] = {}

    def scores(self, row: int, node: int, allowed: Allowed) -> torch.Tensor:
        """A new float32 tensor of one row, in which only the `allowed` scores need be right."""
        linear, state = self._linear, self._states[row, node, None]
        if linear is None:
            return state.to(torch.float32, copy=True)
        if (row, node) not in self._logits:
            most = _MAX_PICKED_SHARE * linear.out_features / min(len(self._trees), 8)
            if allowed is not None and np.count_nonzero(allowed) <= most:
                tokens = torch.from_numpy(np.flatnonzero(allowed[: linear.out_features]))
                weight = linear.weight.index_select(0, tokens)
                bias = None if linear.bias is None else linear.bias[tokens]
                picked = torch.nn.functional.linear(state, weight, bias).float()
                return picked.new_zeros(1, linear.out_features).index_copy_(1, tokens, picked)
            self._compute_from(row, node)
        return self._logits[row, node].to(torch.float32, copy=True)

    def _compute_from(self, row: int, node: int) -> None:
        """Reading the head is the cost, so serve every node that may still be walked."""
        below = np.flatnonzero(self._trees[row].attention_mask()[:, node]).tolist()
        places = [(row, other) for other in below]
        for later, tree in list(enumerate(self._trees))[row + 1 :]:
            places += [(later, other) for other in range(len(tree))]
        rows, nodes = zip(*places, strict=True)
        logits = self._linear(self._states[list(rows), list(nodes)])
        self._logits = dict(zip(places, logits.split(1), strict=True))
