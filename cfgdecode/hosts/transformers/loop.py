"""Our own decoding loop: draft a tree for each row, run one pass, and walk the trees.

Rows that finish leave the batch. Prompts are read with hardly any padding: their shared beginning
once, and the rest in groups of like length, whose caches are then joined. The first trees ride on
those passes.
"""

from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import Any

import torch

from cfgdecode.decoding.batches import by_length, shared_length
from cfgdecode.decoding.drafts import PassCosts
from cfgdecode.decoding.drafts.costs import trim
from cfgdecode.hosts.transformers.head import Head
from cfgdecode.hosts.transformers.row import Row
from cfgdecode.hosts.transformers.tree_cache import MAX_MASKED_TOKENS, Calling, TreeCache


class Loop:
    """Without `times_passes`, `costs` stays as it is, and so do the trees from run to run."""

    def __init__(self, model: Any, calling: Calling, costs: PassCosts, times_passes: bool) -> None:
        self._model, self._calling, self._costs = model, calling, costs
        self._times_passes = times_passes
        self._linear = None if calling.body is None else model.get_output_embeddings()

    def run(self, rows: list[Row]) -> Iterator[Row]:
        """Gives each row as it finishes."""
        caches, going = [], []
        for cache, group in self._begin(rows):
            if unfinished := self._step(cache, group, len(rows)):
                caches.append(cache)
                going += unfinished
            yield from (row for row in group if row.is_over)
        if caches[1:]:
            caches[0].join(caches[1:])
        while going:
            rows, going = going, self._step(caches[0], going, len(going))
            yield from (row for row in rows if row.is_over)

    def _begin(self, rows: list[Row]) -> Iterator[tuple[TreeCache, list[Row]]]:
        start, pass_worth = TreeCache(self._model, self._calling), 1 / self._costs.token_cost
        shared = shared_length([row.tokens for row in rows])
        if shared * (len(rows) - 1) > pass_worth:
            self._read(start, rows, shared)

        def fits(lengths: list[int], length: int) -> bool:
            is_short = length - start.lengths[0] <= MAX_MASKED_TOKENS
            return is_short and len(lengths) * (length - lengths[-1]) <= pass_worth

        for group in by_length(rows, lambda row: len(row.tokens), fits):
            cache = start.repeated(len(group))
            if len(group[0].tokens) - start.lengths[0] > MAX_MASKED_TOKENS:
                self._read(cache, group, len(group[0].tokens) - 1)
            yield cache, group

    def _read(self, cache: TreeCache, rows: list[Row], end: int) -> None:
        cache.read(rows[0].tokens[cache.lengths[0] : end])
        for row in rows:
            row.passes += 1

    @torch.no_grad()
    def _step(self, cache: TreeCache, rows: list[Row], batch_size: int) -> list[Row]:
        """One pass for some or all rows of a batch. Returns those that go on."""
        token_cost = self._costs.token_cost * batch_size
        trees = [row.draft(token_cost) for row in rows]
        trim(trees, token_cost)
        unread = [row.tokens[length:-1] for row, length in zip(rows, cache.lengths, strict=True)]
        began = perf_counter()
        states = cache.run(unread, trees)
        if self._times_passes:
            states[0, 0, 0].item()  # A device runs ahead until it is asked for a value.
            width = max(map(len, unread)) + states.shape[1]
            self._costs.record(len(rows) * width, perf_counter() - began)
        head = Head(states, trees, self._linear)
        paths = [row.walk(trees[i], partial(head.scores, i)) for i, row in enumerate(rows)]
        going = {i: path for i, path in enumerate(paths) if not rows[i].is_over}
        if going:
            cache.keep(going)
        return [rows[i] for i in going]
