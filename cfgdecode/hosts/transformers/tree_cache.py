"""Passes over trees of tokens, for a batch of rows that share one key-value cache.

Between passes, column `i` of a row holds its token at position `i`, and whatever lies past the
row's length is masked. A pass appends one block of columns: each row's unread tokens, and then its
tree, whose root is in the same column for all rows. Once the host has walked the trees, the columns
on their paths move down to their positions, and the rest are cut off.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from cfgdecode.decoding.drafts import Tree

MAX_MASKED_TOKENS = 1024  # A mask grows with the square of this, so longer prompts go without.


@dataclass(frozen=True)
class Calling:
    """How to call a model."""

    cache_name: str
    windows: dict[str, int | None]  # How far back each type of layer attends.
    body: Any = None  # All of the model but its output head, if the two may be run apart.


class TreeCache:
    def __init__(self, model: Any, calling: Calling) -> None:
        self._model, self._calling = model, calling
        # Without a configuration, even a sliding layer keeps every column, so it can be cut back.
        self._cache: Any = transformers.DynamicCache()
        self.lengths = [0]
        self._unread: list[int] = []  # Of the last pass, as is the column of its roots.
        self._root = 0

    @torch.inference_mode()
    def read(self, tokens: list[int]) -> None:
        """Add tokens to the only row. Attention needs no mask for that, however many they are."""
        positions = np.arange(len(tokens)) + self.lengths[0]
        self._call(np.array([tokens]), positions[None], None, 1)
        self.lengths = [self.lengths[0] + len(tokens)]

    @torch.inference_mode()
    def run(self, unread: list[list[int]], trees: list[Tree]) -> torch.Tensor:
        """The logits after each node, or the head's input if there is a `body`. `keep` must follow.

        `unread` has each row's tokens between those in the cache and its tree's root.
        """
        past, root, size = self._cache.get_seq_length(), max(map(len, unread)), max(map(len, trees))
        self._unread, self._root = [len(tokens) for tokens in unread], past + root
        ids = np.zeros((len(trees), root + size), np.int64)
        positions = np.zeros_like(ids)
        sees = np.zeros((len(trees), root + size, past + root + size), np.bool_)
        sees[:, :, past:] = np.eye(root + size, dtype=np.bool_)  # Padding must see something.
        for row, (tokens, tree, length) in enumerate(zip(unread, trees, self.lengths, strict=True)):
            start, end = root - len(tokens), root + len(tree)
            ids[row, start:end] = tokens + tree.tokens
            positions[row, start:end] = [*range(-len(tokens), 0), *tree.depths]
            positions[row, start:end] += length + len(tokens)
            sees[row, start:end, :length] = True
            sees[row, start:end, past + start : past + end] = np.tri(end - start, dtype=np.bool_)
            sees[row, root:end, past + root : past + end] = tree.attention_mask()
        masks = {
            kind: self._mask(sees, positions, window)
            for kind, window in self._calling.windows.items()
        }
        return self._call(ids, positions, masks if len(masks) > 1 else masks.popitem()[1], size)

    @torch.inference_mode()
    def keep(self, paths: dict[int, list[int]]) -> None:
        """Keep the rows in `paths`, and of each one's tree the nodes on its path."""
        moves = []
        for new_row, (row, path) in enumerate(paths.items()):
            for node in (*range(-self._unread[row], 0), *path):
                if self._root + node != self.lengths[row]:
                    moves.append((new_row, self._root + node, self.lengths[row]))
                self.lengths[row] += 1
        kept = torch.tensor([*paths], dtype=torch.long) if len(paths) < len(self.lengths) else None
        self.lengths = [self.lengths[row] for row in paths]
        longest, indices = max(self.lengths, default=0), {}

        def move(states: torch.Tensor) -> torch.Tensor:
            states = states.contiguous() if kept is None else states[kept].contiguous()
            _, heads, columns, width = states.shape
            if moves:  # One flat index serves all layers, and is far quicker than three.
                if (heads, states.device) not in indices:
                    rows, *ends = np.array(moves).T[:, :, None]
                    flat = (rows * heads + np.arange(heads)) * columns + np.array(ends)
                    indices[heads, states.device] = [
                        *torch.tensor(flat).flatten(1).to(states.device)
                    ]
                source, target = indices[heads, states.device]
                vectors = states.view(-1, width)
                vectors.index_copy_(0, target, vectors.index_select(0, source))
            return states.narrow(2, 0, longest)

        for layer in self._cache.layers:
            layer.keys, layer.values = move(layer.keys), move(layer.values)

    def repeated(self, rows: int) -> Self:
        """A cache with `rows` copies of the only row."""
        twin = copy(self)
        twin._cache, twin.lengths = copy(self._cache), self.lengths * rows
        twin._cache.layers = [copy(layer) for layer in self._cache.layers]
        for layer in twin._cache.layers:
            layer.keys = layer.keys.expand(rows, -1, -1, -1)
            layer.values = layer.values.expand(rows, -1, -1, -1)
        return twin

    @torch.inference_mode()
    def join(self, others: list[Self], columns: int = 0) -> None:
        """Take over the rows of `others`, with at least `columns` columns."""
        caches = [cache._cache for cache in (self, *others)]
        columns = max(columns, *(cache.get_seq_length() for cache in caches))
        self.lengths = [length for cache in (self, *others) for length in cache.lengths]
        pad = torch.nn.functional.pad
        for layers in zip(*(cache.layers for cache in caches), strict=True):
            for name in ("keys", "values"):
                parts = [vars(layer).pop(name) for layer in layers]
                padded = [pad(part, (0, 0, 0, columns - part.shape[2])) for part in parts]
                setattr(layers[0], name, torch.cat(padded))

    def _mask(
        self, sees: NDArray[np.bool_], positions: NDArray[np.int64], window: int | None
    ) -> torch.Tensor | None:
        # One new token per row, and no padding: the quickest kernels take no mask.
        if sees.all() and sees.shape[2] <= min(
            filter(None, self._calling.windows.values()), default=np.inf
        ):
            return None
        if window is not None and positions.max() >= window:
            past = np.arange(sees.shape[2] - sees.shape[1])
            columns = np.hstack([np.tile(past, (len(sees), 1)), positions])
            sees = sees & (columns[:, None, :] > positions[:, :, None] - window)
        # Eager attention adds the mask to its scores, and the others take that form too.
        model = self._model
        mask = torch.zeros(sees.shape, dtype=model.dtype, device=model.device)
        unseen = torch.from_numpy(~sees).to(model.device)
        return mask.masked_fill_(unseen, torch.finfo(model.dtype).min)[:, None]

    def _call(self, ids: Any, positions: Any, mask: Any, last: int) -> torch.Tensor:
        device, body = self._model.device, self._calling.body
        inputs = {
            "input_ids": torch.as_tensor(ids, device=device),
            "position_ids": torch.as_tensor(positions, device=device),
            "attention_mask": mask,
            "use_cache": True,
            self._calling.cache_name: self._cache,
        }
        if body is None:
            states = self._model(**inputs, logits_to_keep=last).logits
        else:
            states = body(**inputs).last_hidden_state
        return cast(torch.Tensor, states[:, -last:])
