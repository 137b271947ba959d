"""Ending a text within a number of tokens.

One token can make the rest of a text any amount longer, so no safety margin would do. Instead each
sequence holds a *plan*: tokens that are known to finish it within what is left. A token is offered
to the model only once a plan for after it has been found. The plan's own first token always has
one, so the choice is never empty.
"""

from __future__ import annotations

from collections import deque

from cfgdecode._core import Matcher
from cfgdecode.errors import IncompleteOutput
from cfgdecode.masks import next_tokens

Plan = list[int]

_MAX_SEARCHED_TOKENS = 20_000  # Summed over all the plans that one search tries.


def first_plan(matcher: Matcher, budget: int) -> Plan:
    """A plan for a whole text. If none is found, the budget is too small."""
    plan = matcher.shortest_completion()
    if len(plan) > budget:
        plan = _search(matcher, budget) or plan
    if len(plan) > budget:
        raise IncompleteOutput(
            f"a budget of {budget} tokens is too small: the shortest text takes {len(plan)}"
        )
    return plan


def plan_after(matcher: Matcher, token: int, plan: Plan, left: int) -> Plan | None:
    """A plan of at most `left` tokens, for a matcher that has just taken `token` and had `plan`."""
    if matcher.is_finished:
        return []
    if plan and token == plan[0]:
        return plan[1:]
    # Checking is cheaper than planning, and the token often fills the plan's first place (a digit
    # for another) or leaves the plan as it was (inside a string).
    end = matcher.constraint.vocabulary.eos_token_ids[0]
    for guess in (plan[1:], plan):
        if len(guess) <= left and matcher.count_allowed([*guess, end]) > len(guess):
            return guess
    if left == 0:
        return [] if matcher.can_end else None
    plan = matcher.shortest_completion()
    return plan if len(plan) <= left else None


def tokens_that_fit(matcher: Matcher, candidates: list[int], plan: Plan, left: int) -> list[int]:
    """Those of the allowed `candidates` after which `left` more tokens can finish the text."""
    fitting = []
    for token in candidates:
        after = matcher.fork()
        after.advance(token)
        if plan_after(after, token, plan, left) is not None:
            fitting.append(token)
    return fitting


def _search(matcher: Matcher, budget: int) -> Plan | None:
    """The fewest bytes need not be the fewest tokens, so try other openings, longest first."""
    vocabulary = matcher.constraint.vocabulary
    queue: deque[tuple[Matcher, Plan]] = deque([(matcher, [])])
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
