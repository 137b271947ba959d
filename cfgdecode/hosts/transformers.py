"""The logits processor for transformers' `generate`."""

from __future__ import annotations

import inspect
import sys
import warnings
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from cfgdecode.cache import cached_constraint, cached_grammar, cached_token_list, cached_vocabulary
from cfgdecode.errors import VocabularyError
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.masker import Masker, Search
from cfgdecode.hosts.outputs import check_budget
from cfgdecode.vocabulary import Vocabulary, as_token_ids

_GENERATE_CODE = inspect.unwrap(transformers.GenerationMixin.generate).__code__


def grammars_by_prompt(grammar: Any) -> list[Grammar | None]:
    """One grammar for all prompts, or a list with a grammar or None for each."""
    sources = grammar if isinstance(grammar, list | tuple) else [grammar]
    if not sources:
        raise ValueError("the list of grammars is empty; give one for each prompt")
    return [None if source is None else cached_grammar(source) for source in sources]


@dataclass
class _Call:
    masker: Masker
    prompts: NDArray[np.int64]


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
        self._calls: dict[int, _Call] = {}
        self._own_loop: _Call | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        arguments = _enclosing_generate()
        if arguments is None:
            return self._mask_in_own_loop(input_ids.numpy(force=True), scores)
        call = self._calls.get(id(arguments["generation_config"]))
        if call is None:
            call = self._begin(arguments, input_ids.numpy(force=True))
        return call.masker(input_ids[:, call.prompts.shape[1] :].numpy(force=True), scores)

    def reset(self) -> None:
        """In a decoding loop of your own: take the next `input_ids` as new prompts."""
        self._own_loop = None

    def _new_masker(self, vocabulary: Vocabulary, search: Search, budget: int | None) -> Masker:
        constraints = [cached_constraint(g, vocabulary) for g in self._grammars]
        return Masker(constraints, vocabulary, search, budget, self._on_limit)

    def _begin(self, arguments: dict[str, Any], prompts: NDArray[np.int64]) -> _Call:
        config = arguments["generation_config"]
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
        search = Search.from_config(config, arguments["assistant_model"])
        call = _Call(self._new_masker(vocabulary, search, budget), prompts)
        self._calls[id(config)] = call
        weakref.finalize(config, self._calls.pop, id(config))
        return call

    def _check_rows(self, rows: int, rows_a_prompt: int) -> None:
        count = len(self._grammars)
        if count > 1 and rows != count * rows_a_prompt:
            raise ValueError(
                f"there are {count} grammars for a batch of {rows} rows; give one a prompt"
            )

    def _mask_in_own_loop(self, ids: NDArray[np.int64], scores: torch.Tensor) -> torch.Tensor:
        """Here only the tokens can tell a new generation from the next step of the last one."""
        call = self._own_loop
        if call is not None:
            length = call.prompts.shape[1]
            generated = ids[:, length:]
            same_prompts = ids[:, :length].tobytes() == call.prompts.tobytes()
            if same_prompts and call.masker.rows.follow(generated):
                return call.masker.mask(generated, scores)
        if self._on_limit != "warn" and self._max_new_tokens is None:
            raise ValueError(
                f"outside model.generate, on_limit={self._on_limit!r} needs max_new_tokens"
            )
        self._check_rows(len(ids), len(ids) // len(self._grammars))
        search = Search(explores=len(ids) > 1)
        masker = self._new_masker(self._vocabulary, search, self._max_new_tokens)
        self._own_loop = _Call(masker, ids.copy())
        return masker(ids[:, :0], scores)


def _enclosing_generate() -> dict[str, Any] | None:
    """The arguments of the `model.generate` call that is running, if there is one.

    transformers tells a processor nothing about the call that it serves, and the tokens cannot: a
    new prompt that ends with part of the last output looks just like a draft being taken back. The
    call's private copy of `generation_config` identifies it, and holds its end tokens and budget.
    An assistant model's calls run inside the main model's, so the outermost call counts.
    """
    found = None
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        if frame.f_code is _GENERATE_CODE:
            arguments = frame.f_locals
            # A decoding method from the hub takes over before the configuration is copied.
            if not isinstance(arguments["custom_generate"], str):
                found = arguments
        frame = frame.f_back
    return found
