"""Masks the torch scores of one generation, from its first token to its last."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from cfgdecode._core import Constraint, fill_masks
from cfgdecode.budget import tokens_that_fit
from cfgdecode.errors import DeadEnd, IncompleteOutput, VocabularyError
from cfgdecode.hosts.rows import Rows
from cfgdecode.masks import allocate_mask, allow_only, masked_copy
from cfgdecode.vocabulary import Vocabulary, check_width

# How many of the best tokens are checked against a budget. transformers samples from the best 50.
MIN_CANDIDATES = 64


@dataclass(frozen=True)
class Search:
    """What masking needs to know of how the host chooses its tokens."""

    samples: bool = False
    explores: bool = False  # Beams and drafts may hold tokens that were masked.
    candidates: int = MIN_CANDIDATES
    pad_token_id: int | None = None

    @classmethod
    def from_config(cls, config: Any, assistant_model: Any) -> Search:
        """From a transformers `GenerationConfig` with its defaults filled in."""
        mode = config.get_generation_mode(assistant_model)
        samples = bool(config.do_sample)
        top_k = config.top_k if samples and config.top_k else 0
        candidates = max(MIN_CANDIDATES, top_k, 4 * (config.num_beams or 1))
        return cls(
            samples, mode not in ("greedy_search", "sample"), candidates, config.pad_token_id
        )


class Masker:
    """`constraints` are all for `vocabulary`, and each serves equally many rows in a row."""

    def __init__(
        self,
        constraints: Sequence[Constraint | None],
        vocabulary: Vocabulary,
        search: Search,
        budget: int | None = None,
        on_limit: Literal["warn", "raise", "close"] = "warn",
    ) -> None:
        self.constraints, self.vocabulary, self._search = constraints, vocabulary, search
        self._budget, self._on_limit = budget, on_limit
        self.close_within = budget if on_limit == "close" else None
        self.rows = Rows(constraints, self.close_within)
        self._mask = allocate_mask(0, vocabulary)
        self._width: int | None = None
        self._steered: set[tuple[int, tuple[int, ...]]] = set()

    def __call__(self, generated: NDArray[np.int64], scores: torch.Tensor) -> torch.Tensor:
        if not self.rows.follow(generated):
            self.rows.replay(generated)
        return self.mask(generated, scores)

    def mask(self, generated: NDArray[np.int64], scores: torch.Tensor) -> torch.Tensor:
        """A masked copy of `scores`, once `rows` has moved to `generated`."""
        rows, width = scores.shape
        if width != self._width:
            self._check_width(width)
        if rows != len(self._mask):
            self._mask = allocate_mask(rows, self.vocabulary)
        prefixes = self.rows.prefixes
        fill_masks([prefix.matcher for prefix in prefixes], self._mask)
        strays = [row for row, prefix in enumerate(prefixes) if prefix.stray_token is not None]
        if strays:
            self._end_strays(strays, generated)
        masked, emptied = masked_copy(scores, self._mask)
        for row in emptied:
            self._revive(row, generated, masked)
        if self._budget is not None:
            left = self._budget - generated.shape[1] - 1
            if left == 0 or (left > 0 and self._on_limit == "close"):
                self._keep_to_budget(generated, masked, left)
        return masked

    def was_steered(self, group: int, token_ids: list[int]) -> bool:
        """Whether the budget overruled the model's best token on the way to `token_ids`."""
        return any(
            steered_group == group and tuple(token_ids[: len(prefix)]) == prefix
            for steered_group, prefix in self._steered
        )

    def _check_width(self, width: int) -> None:
        if self._width is not None:
            raise VocabularyError(
                f"the logits were {self._width} wide and are now {width}; an assistant model with "
                "another vocabulary cannot be constrained"
            )
        check_width(width, self.vocabulary.text_size, self.vocabulary.eos_token_ids)
        self._width = width

    def _end_strays(self, strays: list[int], generated: NDArray[np.int64]) -> None:
        """Rows that the host will discard still need one finite score: let them only end."""
        ends = self.vocabulary.eos_token_ids
        for row in strays:
            token = self.rows.prefixes[row].stray_token
            # A row that a stopping criterion ended is filled with padding or an end token.
            is_padding = token == self._search.pad_token_id or token in ends
            is_lone = len(strays) == len(generated) == 1
            if not self._search.explores and (is_lone or not is_padding):
                raise DeadEnd(
                    f"row {row} was given token {token}, which its grammar forbids, at the end of "
                    f"{self._text(generated, row)[-60:]!r}; put cfgdecode's processor after any "
                    "other that forces or bans tokens"
                )
            allow_only(self._mask[row], ends)

    def _revive(self, row: int, generated: NDArray[np.int64], masked: torch.Tensor) -> None:
        """Deal with a row whose allowed tokens all came with a score of minus infinity."""
        prefix = self.rows.prefixes[row]
        if prefix.matcher is not None and not prefix.matcher.is_finished:
            raise self._emptied(row, generated, "that the grammar allows")
        if prefix.matcher is not None or prefix.stray_token is not None:
            masked[row, self.vocabulary.eos_token_ids[0]] = 0.0

    def _emptied(self, row: int, generated: NDArray[np.int64], which: str) -> DeadEnd:
        return DeadEnd(
            f"every token {which} in row {row} after {self._text(generated, row)[-60:]!r} has no "
            "score left; look for another logits processor, or an option such as min_new_tokens, "
            "no_repeat_ngram_size, bad_words_ids or forced_eos_token_id"
        )

    def _text(self, generated: NDArray[np.int64], row: int) -> str:
        return self.vocabulary.decode(generated[row].tolist())

    def _keep_to_budget(
        self, generated: NDArray[np.int64], masked: torch.Tensor, left: int
    ) -> None:
        """Check each row's best tokens, where `left` more may follow the one now being chosen."""
        best = masked.topk(min(self._search.candidates, masked.shape[1]))
        best_tokens, usable = best.indices.tolist(), (best.values > -np.inf).tolist()
        for row, prefix in enumerate(self.rows.prefixes):
            if prefix.matcher is None or prefix.matcher.is_finished:
                continue
            candidates = [t for t, ok in zip(best_tokens[row], usable[row], strict=True) if ok]
            fitting = tokens_that_fit(prefix.matcher, candidates, prefix.plan or [], left)
            overruled = fitting[:1] != candidates[:1]
            if self._on_limit == "close":
                self._note_steering(generated, row, overruled)
                fitting += prefix.plan[:1] if prefix.plan else self.vocabulary.eos_token_ids
            elif self._on_limit == "warn":
                if overruled or (self._search.samples and fitting != candidates):
                    warnings.warn(self._cut_off_message(row), RuntimeWarning, stacklevel=2)
                continue
            elif overruled:
                raise IncompleteOutput(self._cut_off_message(row), self._text(generated, row))
            kept = masked[row, fitting]
            if not (kept > -np.inf).any():
                raise self._emptied(row, generated, "known to fit the budget")
            masked[row] = -np.inf
            masked[row, fitting] = kept

    def _note_steering(self, generated: NDArray[np.int64], row: int, overruled: bool) -> None:
        if overruled or self._steered:
            key = self.rows.group_of(row, len(generated)), tuple(generated[row].tolist())
            # A draft's verdict gives way to that of the model that verifies it.
            (self._steered.add if overruled else self._steered.discard)(key)

    def _cut_off_message(self, row: int) -> str:
        return (
            f"row {row} is at the last of its {self._budget} tokens with its text unfinished; "
            'raise max_new_tokens, or pass on_limit="close"'
        )
