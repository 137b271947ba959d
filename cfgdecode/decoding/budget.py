"""Ending a text within a number of tokens.

One token can make the rest of a text any amount longer, so no safety margin would do. Instead each
sequence holds a *plan*: tokens that are known to finish it within what is left. A token is offered
to the model only once a plan for after it has been found. The plan's own first token always has
one, so the choice is never empty, and a step may stop looking for plans whenever it must.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfgdecode._core import Matcher, limits
from cfgdecode.engine.masks import next_tokens
from cfgdecode.errors import IncompleteOutput, LimitExceeded

Plan = NDArray[np.int32]  # The rest of a plan is a view of it, so no step copies one.

_MAX_SEARCHED_TOKENS = 20_000  # Summed over all the plans that `first_plan` tries.
_MAX_CHECKED_TOKENS = 2_000_000  # The plan's length times the candidates, in one step.
_PLANNING = "the work of planning how to end the text"


def check_budget(max_new_tokens: Any, on_limit: str, modes: tuple[str, ...]) -> None:
    if on_limit not in modes:
        raise ValueError(f"on_limit must be one of {', '.join(map(repr, modes))}, not {on_limit!r}")
    if not isinstance(max_new_tokens, int | np.integer) or max_new_tokens < 1:
        raise ValueError(f"max_new_tokens must be a positive integer, not {max_new_tokens!r}")


def as_plan(tokens: Iterable[int]) -> Plan:
    return np.fromiter(tokens, np.int32)


def first_plan(matcher: Matcher, budget: int) -> Plan:
    """A plan for a whole text. If none is found, the budget is too small."""
    plan = matcher.shortest_completion()
    if len(plan) > budget >= matcher.fewest_tokens_left():
        with suppress(LimitExceeded), limits.shared("step_work", _PLANNING):
            plan = _search(matcher, budget) or plan
    if len(plan) > budget:
        raise IncompleteOutput(
            f"a budget of {budget} tokens is too small: the shortest text takes {len(plan)}"
        )
    return as_plan(plan)


def plan_after(matcher: Matcher, token: int, plan: Plan, left: int) -> Plan | None:
    """A plan of at most `left` tokens, for a matcher that has just taken `token` and had `plan`."""
    if len(plan) and token == plan[0]:
        return plan[1:]
    if matcher.can_end:
        return plan[:0]
    if left == 0 or matcher.fewest_tokens_left() > left:
        return None
    # Checking is cheaper than planning, and the token often fills the plan's first place (a digit
    # for another) or leaves the plan as it was (inside a string).
    end = matcher.constraint.vocabulary.eos_token_ids[0]
    for guess in (plan[1:], plan):
        if len(guess) <= left and matcher.count_allowed([*guess.tolist(), end]) > len(guess):
            return guess
    completion = matcher.shortest_completion()
    return as_plan(completion) if len(completion) <= left else None


def tokens_that_fit(matcher: Matcher, candidates: list[int], plan: Plan, left: int) -> list[int]:
    """Those of the allowed `candidates` after which `left` more tokens are known to be enough.

    All of them together get the work limit of one step, so the best should come first.
    """
    fitting = []
    with suppress(LimitExceeded), limits.shared("step_work", _PLANNING):
        for token in candidates[: 1 + _MAX_CHECKED_TOKENS // (len(plan) + 1)]:
            after = matcher.fork()
            after.advance(token)
            if plan_after(after, token, plan, left) is not None:
                fitting.append(token)
    return fitting


def _search(matcher: Matcher, budget: int) -> list[int] | None:
    """The fewest bytes need not be the fewest tokens, so try other openings, longest first."""
    vocabulary = matcher.constraint.vocabulary
    queue: deque[tuple[Matcher, list[int]]] = deque([(matcher, [])])
    searched = 0
    while queue:
        before, opening = queue.popleft()
        tokens = next_tokens(before).tolist()
        tokens.sort(key=lambda token: -len(vocabulary.token_bytes(token) or b""))
        for token in tokens:
            after = before.fork()
            after.advance(token)
            plan = [*opening, token, *after.shortest_completion()]
            if len(plan) <= budget:
                return plan
            searched += len(plan)
            if searched > _MAX_SEARCHED_TOKENS:
                return None
            if len(opening) + 1 < budget:
                queue.append((after, [*opening, token]))
    return None
