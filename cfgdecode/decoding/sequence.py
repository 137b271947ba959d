"""One text while it is generated: its place in the grammar, and what is left of its budget."""

from __future__ import annotations

from copy import copy
from typing import NamedTuple

from cfgdecode._core import Constraint, Matcher
from cfgdecode.decoding.budget import Plan, as_plan, first_plan, plan_after, tokens_that_fit
from cfgdecode.decoding.prompts import Seam

_NO_PLAN = as_plan([])


class _Step(NamedTuple):
    """The state after a token. Steps link backwards, so forks share them."""

    before: _Step | None
    matched: int  # How many tokens the matcher has taken. It takes no padding.
    spent: int  # How many count against the budget.
    plan: Plan | None  # Only where the text is to be closed within the budget.
    stray_token: int | None = None


class Sequence:
    """Without a constraint it is free text. With `closes`, it always has a plan to end in time.

    A host may give it any token: padding after its end, or a forbidden one in a beam that will be
    dropped. The first that it cannot take becomes its `stray_token`.
    """

    def __init__(
        self,
        constraint: Constraint | None,
        budget: int | None = None,
        closes: bool = False,
        seam: Seam | None = None,
    ) -> None:
        self.constraint, self.budget, self.seam = constraint, budget, seam
        self.length = 0
        self._matcher = constraint and constraint.matcher(seam.text if seam else b"")
        plan = None
        if closes and self._matcher is not None and budget is not None:
            opening, after_seam = [seam.token] if seam else [], self._matcher.fork()
            all(map(after_seam.advance, opening))
            plan = as_plan([*opening, *first_plan(after_seam, budget)])
        self._step = _Step(None, 0, 0, plan)

    @property
    def matcher(self) -> Matcher | None:
        """None if the text is free, or has left its grammar."""
        return self._matcher if self._step.stray_token is None else None

    @property
    def stray_token(self) -> int | None:
        return self._step.stray_token

    @property
    def plan(self) -> Plan:
        return _NO_PLAN if self._step.plan is None else self._step.plan

    @property
    def left(self) -> int | None:
        """How many more tokens the budget allows."""
        return None if self.budget is None else self.budget - self._step.spent

    def repeats_prompt(self, token: int) -> bool:
        """Whether `token` would only put back the one that was taken from the prompt."""
        return self.seam is not None and self.length == 0 and token == self.seam.token

    def advance(self, token: int) -> None:
        _, matched, spent, plan, stray_token = self._step
        spent += not self.repeats_prompt(token)
        matcher = self.matcher
        if matcher is not None and not matcher.is_finished:
            if token < matcher.constraint.vocabulary.size and matcher.advance(token):
                matched += 1
                if plan is not None and self.budget is not None:
                    plan = plan_after(matcher, token, plan, self.budget - spent)
                    stray_token = token if plan is None else None
            else:
                stray_token = token
        self._step = _Step(self._step, matched, spent, plan, stray_token)
        self.length += 1

    def truncate(self, length: int) -> None:
        """Take back all but the first `length` tokens."""
        matched = self._step.matched
        while self.length > length and self._step.before is not None:
            self._step, self.length = self._step.before, self.length - 1
        if self._matcher is not None:
            self._matcher.rollback(matched - self._step.matched)

    def fork(self) -> Sequence:
        twin = copy(self)
        twin._matcher = self._matcher and self._matcher.fork()
        return twin

    def tokens_that_fit(self, candidates: list[int]) -> list[int]:
        """Those of the allowed `candidates` after which the text can still end in time."""
        matcher, left = self.matcher, self.left
        if matcher is None or left is None:
            return candidates
        return tokens_that_fit(matcher, candidates, self.plan, left - 1)
