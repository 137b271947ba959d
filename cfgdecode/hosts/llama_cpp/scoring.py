"""Scores given tokens in llama.cpp, by making `Llama.generate` write them.

That keeps whatever its cache shares with a new prompt, so the stem is read once.
"""

from contextlib import closing
from itertools import islice
from typing import Any

import llama_cpp
import numpy as np

from cfgdecode.decoding.ranking import Path
from cfgdecode.decoding.steps import Scores, log_total
from cfgdecode.errors import Error, LimitExceeded


def score_paths(llama: llama_cpp.Llama, stem: list[int], paths: list[Path]) -> list[float]:
    """The log-probability of each path after `stem`."""
    if llama.draft_model is not None:
        raise ValueError(
            "with a draft_model, llama-cpp-python shows its drafts as if they were text"
        )
    if (length := len(stem) + max(map(len, paths))) > llama.n_ctx():
        raise LimitExceeded(
            f"the prompt and a choice have {length} tokens, and n_ctx is {llama.n_ctx()}"
        )
    followers: dict[Path, set[int]] = {}
    for path in paths:
        for end, token in enumerate(path):
            followers.setdefault(path[:end], set()).add(token)
    totals: dict[Path, float] = {(): 0.0}

    def force(input_ids: Any, scores: Scores) -> Scores:
        """It notes the chances of all that may follow, so no choice needs this pass again."""
        before, whole = tuple(input_ids[len(stem) :].tolist()), log_total(scores)
        for token in followers[before]:
            totals[*before, token] = totals[before] + float(scores[token]) - whole
        forced = np.full(len(scores), -np.inf, dtype=np.float32)
        forced[path[len(before)]] = 0
        return forced

    for path in paths:
        if path not in totals:
            known = max(end for end in range(len(path)) if path[:end] in totals)
            tokens = llama.generate([*stem, *path[:known]], temp=0, logits_processor=[force])
            with closing(tokens):
                list(islice(tokens, len(path) - known))
            if path not in totals:  # The host prints a processor's exception, and carries on.
                raise Error("scoring a choice was interrupted")
    return [totals[path] for path in paths]
