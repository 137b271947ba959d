"""Finds the sequence of each row of a batch, given only the token ids that a host shows us.

Hosts reorder and duplicate rows (beams), and take tokens back (drafts), all without notice. So a
row is known by its tokens, never by its number. They do not say where the prompts end either: the
first ids that they show are the prompts.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfgdecode.decoding.sequence import Sequence

TokenRows = NDArray[np.integer[Any]]


class Rows:
    """`starts` has a new sequence for each prompt. Each prompt has equally many adjacent rows."""

    def __init__(self, starts: list[Sequence]) -> None:
        self.starts = starts
        self.sequences: list[Sequence] = []
        self.generated: TokenRows = np.empty((0, 0), dtype=np.int64)
        self._prompts: TokenRows | None = None

    def prompt_of(self, row: int) -> int:
        return row * len(self.starts) // len(self.generated)

    def with_prompts(self, generated: TokenRows) -> list[tuple[int, list[int]]]:
        """Each row's tokens, behind the number of its prompt."""
        rows = enumerate(generated.tolist())
        return [(row * len(self.starts) // len(generated), tokens) for row, tokens in rows]

    def after_prompts(self, ids: TokenRows) -> TokenRows:
        if self._prompts is None:
            self._prompts = ids.copy()
        return ids[:, self._prompts.shape[1] :]

    def has_same_prompts(self, ids: TokenRows) -> bool:
        prompts = self._prompts
        return prompts is not None and np.array_equal(ids[:, : prompts.shape[1]], prompts)

    def is_next_step(self, ids: TokenRows) -> bool:
        """For one row that is never rewound: whether `ids` go on with a text that has not ended."""
        if not self.sequences or not self.has_same_prompts(ids):
            return False
        generated, constraint = self.after_prompts(ids), self.sequences[0].constraint
        if not generated.size or not np.array_equal(generated[:, :-1], self.generated):
            return False
        return constraint is None or generated[0, -1] not in constraint.vocabulary.eos_token_ids

    def follow(self, ids: TokenRows) -> bool:
        """Move to `ids` if each row is one token past a known prefix; otherwise do nothing."""
        generated = self.after_prompts(ids)
        parents = self._parents(generated)
        if parents is None:
            return False
        self.sequences, self.generated = parents, generated.copy()  # Beams overwrite their buffer.
        for sequence, token in zip(parents, generated[:, -1].tolist(), strict=True):
            if sequence.length >= generated.shape[1]:
                sequence.truncate(generated.shape[1] - 1)
            sequence.advance(token)
        return True

    def replay(self, ids: TokenRows) -> None:
        """Move to `ids` from the start."""
        self.generated = self.after_prompts(ids).copy()
        self.sequences = [self.starts[self.prompt_of(row)].fork() for row in range(len(ids))]
        for sequence, tokens in zip(self.sequences, self.generated.tolist(), strict=True):
            for token in tokens:
                sequence.advance(token)

    def _parents(self, generated: TokenRows) -> list[Sequence] | None:
        rows, shared = len(generated), generated.shape[1] - 1
        known_rows, known_length = self.generated.shape
        if rows != known_rows or not 0 <= shared <= known_length:
            return None
        before, now = self.generated[:, :shared], generated[:, :shared]
        if before.tobytes() == now.tobytes():
            return self.sequences
        known = {(self.prompt_of(r), before[r].tobytes()): self.sequences[r] for r in range(rows)}
        keys = [(self.prompt_of(r), now[r].tobytes()) for r in range(rows)]
        return [known[key].fork() for key in keys] if all(key in known for key in keys) else None
