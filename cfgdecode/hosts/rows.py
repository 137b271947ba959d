"""Keeps a matcher for each row of a batch, given only the tokens generated so far.

Hosts reorder and duplicate rows (beams), and take tokens back (drafts), all without notice. So a
row is known by its tokens, never by its number. Each prefix is a `Prefix` that points to the one
before it; a step finds the row's parent by one array comparison and advances a fork of its matcher.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cfgdecode._core import Constraint, Matcher
from cfgdecode.budget import Plan, first_plan, plan_after


@dataclass(slots=True, eq=False)
class Prefix:
    """A row after `length` tokens. It has no matcher if it has no grammar, or has left it."""

    matcher: Matcher | None
    plan: Plan | None = None  # Only where the text is to be closed within a budget.
    parent: Prefix | None = None
    length: int = 0
    stray_token: int | None = None  # The token with which the row left its grammar.

    def extended(self, token: int, budget: int) -> Prefix:
        length = self.length + 1
        if self.matcher is None or self.matcher.is_finished:  # A finished row is sent padding.
            return Prefix(self.matcher, self.plan, self, length, self.stray_token)
        matcher, plan = self.matcher.fork(), self.plan
        if token >= matcher.constraint.vocabulary.size or not matcher.advance(token):
            return Prefix(None, None, self, length, token)
        if plan is not None:
            plan = plan_after(matcher, token, plan, budget - length)
            if plan is None:
                return Prefix(None, None, self, length, token)
        return Prefix(matcher, plan, self, length)

    def cut_to(self, length: int) -> Prefix:
        prefix = self
        while prefix.length > length and prefix.parent is not None:
            prefix = prefix.parent
        return prefix


class Rows:
    """The rows of one generation: equally many in a row for each of `constraints`.

    With `close_within`, every prefix holds a plan that ends its text within that many tokens.
    """

    def __init__(
        self, constraints: Sequence[Constraint | None], close_within: int | None = None
    ) -> None:
        self._budget = close_within or 0
        starts = {c: _start(c, close_within) for c in dict.fromkeys(constraints)}
        self._starts = [starts[constraint] for constraint in constraints]
        self._generated: NDArray[np.int64] = np.empty((0, 0), dtype=np.int64)
        self.prefixes: list[Prefix] = []

    def group_of(self, row: int, rows: int) -> int:
        """Which of the constraints `row` has."""
        return row * len(self._starts) // rows

    def follow(self, generated: NDArray[np.int64]) -> bool:
        """Move to `generated` if each row is one token past a known prefix; else do nothing."""
        parents = self._parents(generated)
        if parents is None:
            return False
        budget = self._budget
        last_tokens = generated[:, -1].tolist()
        self.prefixes = [p.extended(t, budget) for p, t in zip(parents, last_tokens, strict=True)]
        self._generated = generated.copy()  # Beam search overwrites its buffer.
        return True

    def replay(self, generated: NDArray[np.int64]) -> None:
        """Move to `generated` from the start."""
        self.prefixes = []
        for row, tokens in enumerate(generated.tolist()):
            prefix = self._starts[self.group_of(row, len(generated))]
            for token in tokens:
                prefix = prefix.extended(token, self._budget)
            self.prefixes.append(prefix)
        self._generated = generated.copy()

    def _parents(self, generated: NDArray[np.int64]) -> list[Prefix] | None:
        rows, shared = len(generated), generated.shape[1] - 1
        known_rows, known_length = self._generated.shape
        if rows != known_rows or not 0 <= shared <= known_length:
            return None
        before, now = self._generated[:, :shared], generated[:, :shared]
        parents = self.prefixes
        if shared < known_length:
            parents = [prefix.cut_to(shared) for prefix in parents]
        if before.tobytes() == now.tobytes():
            return parents
        known = {(self.group_of(r, rows), before[r].tobytes()): parents[r] for r in range(rows)}
        keys = [(self.group_of(r, rows), now[r].tobytes()) for r in range(rows)]
        return [known[key] for key in keys] if all(key in known for key in keys) else None


def _start(constraint: Constraint | None, close_within: int | None) -> Prefix:
    if constraint is None:
        return Prefix(None)
    matcher = constraint.matcher()
    return Prefix(matcher, None if close_within is None else first_plan(matcher, close_within))
