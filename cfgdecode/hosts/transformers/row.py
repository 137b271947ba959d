"""One text in our own loop. It chooses each token just as transformers' loop would."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cfgdecode.decoding.drafts import Drafter, Habits, Tree
from cfgdecode.decoding.request import Request
from cfgdecode.engine.masks import next_tokens


class Row:
    """`request` has one prompt. The last of the `logits_processor` in `options` is its mask.

    With `habits` it drafts. `generator` gives one draw per token, so drafts do not change the draws.
    """

    def __init__(
        self,
        model: Any,
        request: Request,
        options: dict[str, Any],
        habits: Habits | None,
        generator: torch.Generator | None,
        is_watched: bool,
    ) -> None:
        self.request, self._generator = request, generator
        self._ends = request.vocabulary.eos_token_ids
        self.tokens = list(request.prompt_ids[0])  # The prompt's, and then the text's.
        self.passes, self.is_over = 0, False
        self._ids = torch.tensor([self.tokens], device=model.device)
        self._transcript = request.transcript(0)
        self._streamer = options.get("streamer")
        # This settles the options and gives the streamer the prompt, but runs no pass.
        model.generate(
            self._ids,
            attention_mask=torch.ones_like(self._ids),
            **options,
            max_new_tokens=request.max_steps,
            custom_generate=self._take_rules,
        )
        # Unless something comes before the mask, nothing can see the scores of forbidden tokens.
        self._is_watched = is_watched or self._processors[0] is not options["logits_processor"][-1]
        matcher = self._transcript.sequence.matcher
        self._drafter = habits and matcher and Drafter(matcher, self.tokens, habits)

    @property
    def written(self) -> list[int]:
        return self.tokens[len(self.request.prompt_ids[0]) :]

    def draft(self, token_cost: float) -> Tree:
        if self._drafter is None:
            return Tree(self.tokens[-1:])
        return self._drafter.draft(token_cost, (self._transcript.sequence.left or 0) - 1)

    def walk(
        self, tree: Tree, scores_at: Callable[[int, NDArray[np.intp] | None], torch.Tensor]
    ) -> list[int]:
        """Choose tokens for as long as they are in the tree. Returns the nodes on the way."""
        self.passes += 1
        path: list[int] = []
        node: int | None = 0
        while node is not None and not self.is_over:
            path.append(node)
            scores = scores_at(node, self._allowed())
            node = tree.child(node, self._choose(scores))
        # If nothing but the end token may follow, no pass is needed to choose it.
        if self._drafter is not None and not self.is_over:
            allowed = self._allowed()
            if allowed is not None and len(allowed) == 1 and allowed[0] in self._ends:
                self._choose(torch.zeros_like(scores))
        return path

    def _take_rules(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **_: Any,
    ) -> torch.Tensor:
        self._processors, self._samples = logits_processor, generation_config.do_sample
        self._criteria = stopping_criteria
        return input_ids

    def _allowed(self) -> NDArray[np.intp] | None:
        """The only tokens whose scores can matter; None if any may."""
        matcher = self._transcript.sequence.matcher
        return None if matcher is None or self._is_watched else next_tokens(matcher)

    def _choose(self, scores: torch.Tensor) -> int:
        scores = self._processors(self._ids, scores.to(self._ids.device))
        if self._samples:
            chosen = torch.multinomial(scores.softmax(dim=-1), 1, generator=self._generator)
        else:
            chosen = scores.argmax(dim=-1, keepdim=True)
        token = int(chosen)
        self._ids = torch.cat([self._ids, chosen], dim=-1)
        self.tokens.append(token)
        self._transcript.add(token)
        if self._transcript.sequence.matcher is None:  # The masker reports a stray token.
            self._drafter = None
        if self._drafter is not None:
            self._drafter.advance(token)
        if self._streamer is not None:
            self._streamer.put(torch.tensor([token]))
        is_stopped = bool(self._criteria(self._ids, None))
        self.is_over = is_stopped or self._transcript.is_over
        if self.is_over and self._streamer is not None:
            self._streamer.end()
        return token
