"""Checks what a host has generated against its grammar and its budget."""

from __future__ import annotations

from typing import Any, Literal, get_args

import numpy as np

from cfgdecode._core import Matcher
from cfgdecode.errors import IncompleteOutput
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.masker import Masker
from cfgdecode.masks import next_tokens
from cfgdecode.output import FinishReason, Output

OnLimit = Literal["raise", "close", "truncate"]
ON_LIMIT = get_args(OnLimit)


def check_budget(max_new_tokens: Any, on_limit: str, modes: tuple[str, ...]) -> None:
    if on_limit not in modes:
        raise ValueError(f"on_limit must be one of {', '.join(map(repr, modes))}, not {on_limit!r}")
    if not isinstance(max_new_tokens, int | np.integer) or max_new_tokens < 1:
        raise ValueError(f"max_new_tokens must be a positive integer, not {max_new_tokens!r}")


def read_output(
    row: list[int], grammar: Grammar | None, masker: Masker, group: int, prompt_tokens: int
) -> Output:
    """`row` was generated under constraint `group` of `masker`, and may be padded."""
    vocabulary, constraint = masker.vocabulary, masker.constraints[group]
    ends = vocabulary.eos_token_ids
    length = next((place for place, token in enumerate(row) if token in ends), len(row))
    tokens, has_ended = row[: length + 1], length < len(row)
    reason: FinishReason = "stop" if has_ended else "length"
    is_complete = True
    if constraint is not None:
        matcher = constraint.matcher()
        # The end token is taken too, since a grammar may call for it by name.
        is_complete = all(map(matcher.advance, tokens)) and (matcher.is_finished or matcher.can_end)
        if not is_complete:
            reason = "length"
        elif masker.was_steered(group, tokens):
            reason = "closed"
        elif has_ended or _can_only_end(matcher):
            reason = "stop"
        elif length == masker.close_within:
            reason = "closed"
    to_value = str if grammar is None else grammar.value_of
    return Output(vocabulary.decode(tokens), reason, is_complete, tokens, prompt_tokens, to_value)


def cut_off(output: Output, budget: int, which: str = "the text") -> IncompleteOutput:
    if len(output.token_ids) < budget:
        message = f"{which} was stopped unfinished, after {len(output.token_ids)} tokens"
    else:
        message = (
            f"{which} is unfinished after its budget of {budget} tokens; raise max_new_tokens, "
            'or pass on_limit="close"'
        )
    return IncompleteOutput(message, output.text)


def _can_only_end(matcher: Matcher) -> bool:
    return len(next_tokens(matcher)) == len(matcher.constraint.vocabulary.eos_token_ids)
