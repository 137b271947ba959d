"""The logits processor for transformers' `generate`."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterable
from typing import Any, Literal

import torch
import transformers

from cfgdecode.cache import cached_constraint, cached_grammar, cached_token_list, cached_vocabulary
from cfgdecode.decoding.budget import check_budget
from cfgdecode.decoding.masker import Masker, Search
from cfgdecode.decoding.rows import TokenRows
from cfgdecode.decoding.sequence import Sequence
from cfgdecode.errors import VocabularyError
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.options import search_of
from cfgdecode.hosts.transformers.running_call import RunningCall, running_call
from cfgdecode.tokenizers.vocabulary import Vocabulary, as_token_ids


def grammars_by_prompt(grammar: Any) -> list[Grammar | None]:
    """One grammar for all prompts, or a list with a grammar or None for each."""
    sources = grammar if isinstance(grammar, list | tuple) else [grammar]
    if not sources:
        raise ValueError("the list of grammars is empty; give one for each prompt")
    return [None if source is None else cached_grammar(source) for source in sources]


class LogitsProcessor(transformers.LogitsProcessor):
    """Keeps `model.generate(..., logits_processor=[this])` inside a grammar, in any decoding mode.

    `grammar` is one for all prompts, or a list with a grammar or None for each. `tokenizer` may be
    a `Vocabulary`. The end tokens and `max_new_tokens` default to those of the `generate` call.
    `on_limit` says what to do about a text that would be cut off: "warn", "raise" or "close".
    """

    def __init__(
        self,
        grammar: Any,
        tokenizer: Any,
        eos_token_ids: Iterable[int] | int | None = None,
        *,
        max_new_tokens: int | None = None,
        on_limit: Literal["warn", "raise", "close"] = "warn",
    ) -> None:
        modes = ("warn", "raise", "close")
        check_budget(1 if max_new_tokens is None else max_new_tokens, on_limit, modes)
        self._grammars = grammars_by_prompt(grammar)
        self._max_new_tokens, self._on_limit = max_new_tokens, on_limit
        self._tokens = None
        if isinstance(tokenizer, Vocabulary):
            if eos_token_ids is not None or not tokenizer.eos_token_ids:
                raise VocabularyError("give the end tokens to the Vocabulary, not to the processor")
            self._vocabulary = tokenizer
        elif eos_token_ids is None:
            self._tokens = cached_token_list(tokenizer)
            self._vocabulary = cached_vocabulary(self._tokens, self._tokens.eos_token_ids)
        else:
            ends = as_token_ids(eos_token_ids)
            self._vocabulary = cached_vocabulary(cached_token_list(tokenizer), ends)
        # A grammar that cannot be spelled, or does not fit its budget, fails before the model runs.
        self._new_masker(self._vocabulary, Search(), max_new_tokens)
        self._maskers: dict[int, Masker] = {}  # By the id of each running call's configuration.
        self._own_loop: Masker | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        ids, call = input_ids.numpy(force=True), running_call()
        if call is None:
            return self._mask_in_own_loop(ids, scores)
        masker = self._maskers.get(id(call.config)) or self._begin(call, ids)
        return masker(ids, scores)

    def __repr__(self) -> str:
        shown = f"{len(self._grammars)} grammars" if self._grammars[1:] else self._grammars[0]
        return f"<LogitsProcessor for {shown}, on_limit={self._on_limit!r}>"

    def reset(self) -> None:
        """In a decoding loop of your own: take the next `input_ids` as new prompts."""
        self._own_loop = None

    def _new_masker(self, vocabulary: Vocabulary, search: Search, budget: int | None) -> Masker:
        starts = {
            grammar: Sequence(
                cached_constraint(grammar, vocabulary), budget, self._on_limit == "close"
            )
            for grammar in set(self._grammars)
        }
        return Masker([starts[g] for g in self._grammars], vocabulary, search, self._on_limit)

    def _begin(self, call: RunningCall, prompts: TokenRows) -> Masker:
        config = call.config
        self._check_rows(len(prompts), max(config.num_beams, config.num_return_sequences))
        if config.num_beams > 1 and config.num_return_sequences > 1 and config.length_penalty <= 0:
            warnings.warn(
                "with length_penalty <= 0, transformers returns unfinished beams when too few have "
                "finished; cfgdecode.generate leaves those out",
                RuntimeWarning,
                stacklevel=2,
            )
        vocabulary = self._vocabulary
        if self._tokens is not None and config.eos_token_id is not None:
            vocabulary = cached_vocabulary(self._tokens, as_token_ids(config.eos_token_id))
        budget = config.max_length - prompts.shape[1]
        budget = min(budget, self._max_new_tokens or budget)
        masker = self._new_masker(vocabulary, search_of(config, call.assistant_model), budget)
        self._maskers[id(config)] = masker
        weakref.finalize(config, self._maskers.pop, id(config))
        return masker

    def _check_rows(self, rows: int, rows_per_prompt: int) -> None:
        count = len(self._grammars)
        if count > 1 and rows != count * rows_per_prompt:
            raise ValueError(
                f"there are {count} grammars for a batch of {rows} rows; give one grammar for each "
                "prompt"
            )

    def _mask_in_own_loop(self, ids: TokenRows, scores: torch.Tensor) -> Any:
        """Here only the tokens can tell a new generation from the next step of the last one."""
        masker = self._own_loop
        if masker is not None and masker.rows.has_same_prompts(ids) and masker.rows.follow(ids):
            return masker.mask(scores)
        if self._on_limit != "warn" and self._max_new_tokens is None:
            raise ValueError(
                f"outside model.generate, on_limit={self._on_limit!r} needs max_new_tokens"
            )
        self._check_rows(len(ids), len(ids) // len(self._grammars))
        search = Search(explores=len(ids) > 1)
        self._own_loop = self._new_masker(self._vocabulary, search, self._max_new_tokens)
        return self._own_loop(ids, scores)
