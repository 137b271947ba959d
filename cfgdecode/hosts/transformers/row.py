"""One text in our own loop. It chooses each token just as transformers' loop would."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cfgdecode.decoding.drafts import Drafter, Habits, Tree
from cfgdecode.decoding.request import Request
from cfgdecode.engine.masks import allocate_mask

Allowed = NDArray[np.bool_] | None  # For each token, whether its score can matter. None: all can.


class Row:
    """`request` has one prompt, and the last `logits_processor` in `options` is its mask.

    With `habits` it drafts. There is one draw per token, so drafts do not change the draws.
    `is_watched` says that the mask itself shows the scores to other code.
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
        self.tokens = list(request.prompt_ids[0])  # The prompt's, and then the text's.
        self.passes, self.is_over = 0, False
        self._ids = torch.tensor([self.tokens], device=model.device)
        self._transcript, self._streamer = request.transcript(0), options.get("streamer")
        self._mask = allocate_mask(1, request.vocabulary)
        # This settles the options and gives the streamer the prompt, but runs no pass.
        model.generate(
            self._ids,
            attention_mask=torch.ones_like(self._ids),
            **options,
            max_new_tokens=request.max_steps,
            custom_generate=self._take_rules,
        )
        # Unless something comes before the mask, nothing can see the scores of forbidden tokens.
        is_first = self._processors[0] is options["logits_processor"][-1]
        self._is_watched = is_watched or not is_first or request.masker.log is not None
        matcher = self._transcript.sequence.matcher
        self._drafter = Drafter(matcher, self.tokens, habits) if matcher and habits else None

    @property
    def written(self) -> list[int]:
        return self.tokens[len(self.request.prompt_ids[0]) :]

    def draft(self, token_cost: float) -> Tree:
        if self._drafter is None:
            return Tree(self.tokens[-1:])
        return self._drafter.draft(token_cost, (self._transcript.sequence.left or 0) - 1)

    def walk(self, tree: Tree, scores_at: Callable[[int, Allowed], torch.Tensor]) -> list[int]:
        """Choose tokens for as long as they are in the tree. Returns the nodes on the way."""
        self.passes += 1
        path: list[int] = []
        node: int | None = 0
        while node is not None and not self.is_over:
            path.append(node)
            scores = scores_at(node, self._allowed())
            node = tree.child(node, self._choose(scores))
        # If nothing but one end token may follow, no pass is needed to choose it.
        matcher = self._transcript.sequence.matcher
        if self._drafter and matcher and matcher.can_end and not self.is_over:
            allowed = self._allowed()
            if allowed is not None and np.count_nonzero(allowed) == 1:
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
        self._processors, self._criteria = logits_processor, stopping_criteria
        self._samples = generation_config.do_sample
        return input_ids

    def _allowed(self) -> Allowed:
        matcher = self._transcript.sequence.matcher
        if matcher is None or self._is_watched:
            return None
        matcher.fill_mask(self._mask)
        return np.unpackbits(self._mask.view(np.uint8), bitorder="little").view(np.bool_)

    def _choose(self, scores: torch.Tensor) -> int:
        scores = scores.to(self._ids.device)
        for processor in self._processors:  # The list's own call inspects each one, every time.
            scores = processor(self._ids, scores)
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
        stops = [bool(criterion(self._ids, None)) for criterion in self._criteria]
        self.is_over = any(stops) or self._transcript.is_over
        if self.is_over and self._streamer is not None:
            self._streamer.end()
        return token
