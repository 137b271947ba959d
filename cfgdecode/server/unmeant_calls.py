"""Keeps the grammar from making calls for a model that was not trained on tools.

Such a model wants to write prose where there may be none: after a call, or where the answer must be
JSON. It is left with tokens that it finds unlikely, and if the start of a call is the best of them,
the client gets a call that the model never meant. So the chance of the prose goes to the other
choice, which is the end or the answer. The chance of a call stays the model's own.
"""

import torch

from cfgdecode.cache import cached_constraint
from cfgdecode.decoding.rows import TokenRows
from cfgdecode.decoding.steps import tokens_beginning_with
from cfgdecode.engine.masks import next_tokens
from cfgdecode.grammar import Grammar
from cfgdecode.tokenizers.vocabulary import Vocabulary

_OPENER, _CLOSER = "<tool_call>", "</tool_call>"  # The format that such a model is told to use.
_TAIL = 2 * len(_CLOSER)  # This many tokens hold the closer and any blanks after it.


class ProseIsNoCall:
    """A logits processor. `answer` is the grammar that may stand at the start in place of calls."""

    def __init__(self, vocabulary: Vocabulary, answer: Grammar | None) -> None:
        self._vocabulary = vocabulary
        # A line break may lead to a call too.
        self._openers = [
            int(t) for c in (b"<", b"\n") for t in tokens_beginning_with(c, vocabulary)
        ]
        self._openers += [t for name, t in vocabulary.special_tokens.items() if name == _OPENER]
        constraint = cached_constraint(answer, vocabulary)
        starts: set[int] = {*next_tokens(constraint.matcher())} if constraint else set()
        self._answers = sorted(starts.difference(self._openers))

    def __call__(self, generated: TokenRows, scores: torch.Tensor) -> torch.Tensor:
        if not (others := self._other_choice(generated[0])):
            return scores
        prose, scores = scores[0].clone(), scores.clone()
        prose[self._openers] = -torch.inf
        gain = prose.logsumexp(0) - prose[others].logsumexp(0)
        scores[0, others] += gain.nan_to_num(posinf=0)  # Banned tokens stay so.
        return scores

    def _other_choice(self, tokens: TokenRows) -> list[int]:
        if not len(tokens):
            return self._answers
        decode = self._vocabulary.decode
        is_closed = decode(tokens[-_TAIL:].tolist()).rstrip().endswith(_CLOSER)
        follows_call = is_closed and _OPENER in decode(tokens.tolist())
        return [*self._vocabulary.eos_token_ids] if follows_call else []
