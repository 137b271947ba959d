"""Masks the scores of one generation, from its first token to its last.

Scores are a NumPy array or a torch tensor on any device, with one row for each sequence.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfgdecode._core import fill_masks
from cfgdecode.decoding.rows import Rows, TokenRows
from cfgdecode.decoding.sequence import Sequence
from cfgdecode.decoding.steps import StepLog
from cfgdecode.engine.masks import allocate_mask, allow_only, best_tokens, forbid, masked_copy
from cfgdecode.errors import DeadEnd, IncompleteOutput, VocabularyError
from cfgdecode.tokenizers.vocabulary import Vocabulary, check_width

# How many of the best tokens are checked against a budget. transformers samples from the best 50.
MIN_CANDIDATES = 64


@dataclass(frozen=True)
class Search:
    """What masking needs to know of how the host chooses its tokens."""

    samples: bool = False
    explores: bool = False  # Beams and drafts may hold tokens that were masked.
    width: int = 0  # How many of the best tokens it chooses from, if it has such a bound.
    pad_token_id: int | None = None


class Masker:
    """`on_limit` says what happens to a text that outruns its budget.

    "close" steers it to an end, "warn" and "raise" report it, and "cut" just ends the row. If
    the prompts are a part of a larger batch, errors name them by their `numbers` in it. A `log` is
    shown all scores. If the search explores, the host must `settle` it after each pass.
    """

    def __init__(
        self,
        starts: list[Sequence],
        vocabulary: Vocabulary,
        search: Search,
        on_limit: str,
        numbers: list[int] | None = None,
        log: StepLog | None = None,
    ) -> None:
        self.rows, self.vocabulary, self.log = Rows(starts), vocabulary, log
        self._search, self._on_limit, self._numbers = search, on_limit, numbers
        self._mask = allocate_mask(0, vocabulary)
        self._width: int | None = None
        self._steered: list[set[tuple[int, ...]]] = [set() for _ in starts]

    def __call__(self, ids: TokenRows, scores: Any) -> Any:
        """A masked copy of `scores`, for the token after `ids`, which include the prompts."""
        if not self.rows.follow(ids):
            self.rows.replay(ids)
        return self.mask(scores)

    def mask(self, scores: Any) -> Any:
        """A masked copy of `scores`, for the rows as they stand."""
        sequences = self.rows.sequences
        self._check_width(scores.shape[1])
        if len(sequences) != len(self._mask):
            self._mask = allocate_mask(len(sequences), self.vocabulary)
        fill_masks([sequence.matcher for sequence in sequences], self._mask)
        for row, sequence in enumerate(sequences):
            if self._must_end(row):
                allow_only(self._mask[row], self.vocabulary.eos_token_ids)
            elif sequence.seam is not None and sequence.length == 0:
                forbid(self._mask[row], sequence.seam.shorter_tokens)
        masked, emptied = masked_copy(scores, self._mask)
        for row in emptied:
            self._revive(row, masked)
        if self._on_limit != "cut":
            self._keep_to_budgets(masked)
        if self.log is not None:
            self._record(self.log, scores, masked)
        return masked

    def was_steered(self, prompt: int, token_ids: list[int]) -> bool:
        """Whether the budget overruled the model's best token on the way to `token_ids`."""
        return any(tuple(token_ids[: len(start)]) == start for start in self._steered[prompt])

    def _record(self, log: StepLog, scores: Any, masked: Any) -> None:
        rows = self.rows.with_prompts(self.rows.generated)
        if not self._search.explores:
            log.settle(rows)
        for row, (prompt, before) in enumerate(rows):
            log.open(prompt, before, scores[row], masked[row], self.rows.sequences[row].seam)

    def _check_width(self, width: int) -> None:
        if self._width is None:
            check_width(width, self.vocabulary.text_size, self.vocabulary.eos_token_ids)
            self._width = width
        elif width != self._width:
            raise VocabularyError(
                f"the logits were {self._width} wide and are now {width}; an assistant model with "
                "another vocabulary cannot be constrained"
            )

    def _must_end(self, row: int) -> bool:
        """Whether the row's text is over, though the host still wants a token for it."""
        sequence = self.rows.sequences[row]
        token = sequence.stray_token
        if token is None:
            return sequence.left == 0 and self._on_limit in ("cut", "close")
        # A row that a stopping criterion ended is filled with padding or an end token.
        is_padding = token == self._search.pad_token_id or token in self.vocabulary.eos_token_ids
        if not self._search.explores and (len(self._mask) == 1 or not is_padding):
            raise DeadEnd(
                f"{self._name(row)} was given token {token}, which its grammar forbids, at the end "
                f"of {self._text(row)[-60:]!r}; put cfgdecode's processor after any other that "
                "forces or bans tokens"
            )
        return True

    def _revive(self, row: int, masked: Any) -> None:
        """Deal with a row whose allowed tokens all came with a score of minus infinity."""
        matcher = self.rows.sequences[row].matcher
        if self._must_end(row) or (matcher is not None and matcher.is_finished):
            masked[row, self.vocabulary.eos_token_ids[0]] = 0.0
        elif matcher is not None:
            raise self._no_score_left(row, "that the grammar allows")

    def _keep_to_budgets(self, masked: Any) -> None:
        """Check each row's best tokens: at every step if closing, and otherwise at the last."""
        closes = self._on_limit == "close"
        rows = [
            row
            for row, sequence in enumerate(self.rows.sequences)
            if (left := sequence.left) is not None
            and (left == 1 or (closes and left > 0))
            and sequence.matcher is not None
            and not sequence.matcher.is_finished
        ]
        if rows:
            best = best_tokens(masked, max(MIN_CANDIDATES, self._search.width))
            for row in rows:
                self._keep_to_budget(row, best[row], masked)

    def _keep_to_budget(self, row: int, candidates: list[int], masked: Any) -> None:
        sequence = self.rows.sequences[row]
        fitting = sequence.tokens_that_fit(candidates)
        is_overruled = fitting[:1] != candidates[:1]
        if self._on_limit == "close":
            self._note_steering(row, is_overruled)
            fitting += sequence.plan[:1].tolist() or self.vocabulary.eos_token_ids
        elif self._on_limit == "warn":
            if is_overruled or (self._search.samples and fitting != candidates):
                warnings.warn(self._cut_off_message(row), RuntimeWarning, stacklevel=2)
            return
        elif is_overruled:
            raise IncompleteOutput(self._cut_off_message(row), self._text(row))
        kept = masked[row, fitting]
        if not (kept > -np.inf).any():
            raise self._no_score_left(row, "known to fit the budget")
        masked[row] = -np.inf
        masked[row, fitting] = kept

    def _note_steering(self, row: int, is_overruled: bool) -> None:
        """Remember where a text was first steered. Hosts return their rows in any order."""
        prompt = self.rows.prompt_of(row)
        if is_overruled or self._steered[prompt]:
            tokens = self.rows.generated[row].tolist()
            # A draft's verdict gives way to that of the model that verifies it.
            self._steered[prompt].discard(tuple(tokens))
            if is_overruled and not self.was_steered(prompt, tokens):
                self._steered[prompt].add(tuple(tokens))

    def _name(self, row: int) -> str:
        numbers = self._numbers
        return f"prompt {numbers[self.rows.prompt_of(row)]}" if numbers else f"row {row}"

    def _text(self, row: int) -> str:
        return self.vocabulary.decode(self.rows.generated[row].tolist())

    def _no_score_left(self, row: int, which: str) -> DeadEnd:
        return DeadEnd(
            f"every token {which} in {self._name(row)} after {self._text(row)[-60:]!r} has no "
            "score left; look for another logits processor, or an option such as min_new_tokens, "
            "no_repeat_ngram_size, bad_words_ids or forced_eos_token_id"
        )

    def _cut_off_message(self, row: int) -> str:
        return (
            f"{self._name(row)} is at the last of its {self.rows.sequences[row].budget} tokens "
            'with its text unfinished; raise max_new_tokens, or pass on_limit="close"'
        )
