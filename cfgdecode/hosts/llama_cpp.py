"""Grammars for llama-cpp-python, which prints a processor's exceptions and carries on."""

from __future__ import annotations

import ctypes
import logging
import weakref
from collections.abc import Mapping
from contextlib import closing
from typing import Any, Self

import llama_cpp
import numpy as np
import torch
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from numpy.typing import NDArray

from cfgdecode.cache import cached_constraint, cached_grammar
from cfgdecode.errors import Error, LimitExceeded, VocabularyError
from cfgdecode.hosts.masker import MIN_CANDIDATES, Masker, Search
from cfgdecode.hosts.outputs import ON_LIMIT, OnLimit, check_budget, cut_off, read_output
from cfgdecode.hosts.prompts import split_prompts
from cfgdecode.output import Output
from cfgdecode.vocabulary import Vocabulary

_NEVER_TEXT = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL
    | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    | llama_cpp.LLAMA_TOKEN_ATTR_UNUSED
)
_NAMED = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED

_logger = logging.getLogger(__name__)
_vocabularies: weakref.WeakKeyDictionary[Any, Vocabulary] = weakref.WeakKeyDictionary()


def vocabulary_of(llama: llama_cpp.Llama) -> Vocabulary:
    """The tokens of a loaded model. They are read once, and kept for as long as it lives."""
    if not isinstance(llama, llama_cpp.Llama):
        raise TypeError(f"the model must be a llama_cpp.Llama, not {type(llama).__name__}")
    if llama not in _vocabularies:
        _vocabularies[llama] = _read_vocabulary(llama)
    return _vocabularies[llama]


def generate(
    llama: llama_cpp.Llama,
    prompt: Any,
    grammar: Any,
    max_new_tokens: int = 256,
    on_limit: OnLimit = "raise",
    *,
    chat: bool | None = None,
    template_options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    temperature: float = 0.8,
    **sampling: Any,
) -> Output:
    """`cfgdecode.generate` for one prompt. `sampling` goes to `Llama.generate`, as `top_k` does."""
    check_budget(max_new_tokens, on_limit, ON_LIMIT)
    vocabulary, grammar = vocabulary_of(llama), cached_grammar(grammar)
    prompt_ids = _encode(llama, prompt, chat, template_options or {})
    budget = min(max_new_tokens, llama.n_ctx() - len(prompt_ids))
    if budget < 1:
        raise LimitExceeded(
            f"the prompt has {len(prompt_ids)} tokens, and n_ctx is {llama.n_ctx()}"
        )
    search = Search(temperature != 0, candidates=max(MIN_CANDIDATES, sampling.get("top_k", 0)))
    constraints = [cached_constraint(grammar, vocabulary)]
    masker = Masker(
        constraints, vocabulary, search, budget if on_limit == "close" else None, "close"
    )
    step = _Step(llama, masker)
    processors = [*(sampling.pop("logits_processor", None) or ()), step]
    if seed is not None:
        llama.set_seed(seed)
    row = []
    tokens = llama.generate(prompt_ids, temp=temperature, logits_processor=processors, **sampling)
    with closing(tokens):
        for token in tokens:
            step.raise_failure()
            row.append(token)
            if token in vocabulary.eos_token_ids or len(row) == budget:
                break
    step.raise_failure()
    output = read_output(row, grammar, masker, 0, len(prompt_ids))
    if not output.is_complete and on_limit != "truncate":
        raise cut_off(output, budget)
    return output


class LogitsProcessor(llama_cpp.LogitsProcessorList):
    """The `logits_processor` of `create_completion` or `create_chat_completion`, one at a time.

    A failure ends the text at once, and is raised on leaving a `with` block around the call.
    """

    def __init__(self, grammar: Any, llama: llama_cpp.Llama) -> None:
        vocabulary = vocabulary_of(llama)
        constraint = cached_constraint(cached_grammar(grammar), vocabulary)
        self._step = _Step(llama, Masker([constraint], vocabulary, Search()))
        super().__init__([self._step])

    def extend(self, processors: Any) -> None:
        """For `logit_bias` the host calls this, and then uses its result in our place."""
        raise ValueError(
            "with logit_bias, llama-cpp-python drops all logits processors and so the grammar; "
            "to add a processor of your own, use insert(0, processor)"
        )

    def __enter__(self) -> Self:
        self._step.reset()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self._step.raise_failure()
            if self._step.seen is None:
                raise Error(
                    "the processor was never called, so the text is not constrained; pass it as "
                    "logits_processor, without logit_bias, and read any stream inside the block"
                )


class _Step:
    """What the host calls for each token. It lets no exception out."""

    def __init__(self, llama: llama_cpp.Llama, masker: Masker) -> None:
        if llama.draft_model is not None:
            raise ValueError(
                "a draft_model cannot be constrained: llama-cpp-python shows a processor its "
                "unverified drafts as if they were text"
            )
        self._masker = masker
        self._prompt_length = 0
        self.reset()

    def reset(self) -> None:
        self.seen: NDArray[np.int64] | None = None
        self._failure: BaseException | None = None

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def __call__(self, input_ids: NDArray[Any], scores: NDArray[np.float32]) -> NDArray[np.float32]:
        try:
            return self._mask(np.array(input_ids, dtype=np.int64), scores)
        except BaseException as error:  # Ctrl-C would be swallowed too.
            _logger.error("cfgdecode ends this text unfinished: %r", error)
            self._failure = self._failure or error
            only_end = np.full(len(scores), -np.inf, dtype=np.float32)
            only_end[self._masker.vocabulary.eos_token_ids[0]] = 0
            return only_end

    def _mask(self, ids: NDArray[np.int64], scores: NDArray[np.float32]) -> NDArray[np.float32]:
        is_next_step = self.seen is not None and np.array_equal(ids[:-1], self.seen)
        if not is_next_step or ids[-1] in self._masker.vocabulary.eos_token_ids:
            self._prompt_length = len(ids)
        self.seen = ids
        packed = torch.from_numpy(np.array(scores[None]))  # The host's scores are 12 bytes apart.
        return self._masker(ids[None, self._prompt_length :], packed)[0].numpy()


def _read_vocabulary(llama: llama_cpp.Llama) -> Vocabulary:
    vocab = llama_cpp.llama_model_get_vocab(llama.model)
    tokens: list[bytes | None] = []
    names, ends = {}, []
    for token in range(llama.n_vocab()):
        piece, attributes = _piece(vocab, token), llama_cpp.llama_vocab_get_attr(vocab, token)
        tokens.append(None if attributes & _NEVER_TEXT else piece)
        if attributes & _NAMED:
            names[piece.decode(errors="replace")] = token
        if llama_cpp.llama_vocab_is_eog(vocab, token):
            ends.append(token)
    if not ends:
        raise VocabularyError("the model file names no token that ends a text")
    return Vocabulary(tokens, ends, special_tokens=names)


def _piece(vocab: Any, token: int) -> bytes:
    """`Llama.detokenize` would lose a token of more than 32 bytes."""
    size = -llama_cpp.llama_token_to_piece(vocab, token, None, 0, 0, True)
    buffer = ctypes.create_string_buffer(size)
    llama_cpp.llama_token_to_piece(vocab, token, buffer, size, 0, True)
    return buffer.raw


def _encode(
    llama: llama_cpp.Llama, prompt: Any, chat: bool | None, template_options: Mapping[str, Any]
) -> list[int]:
    if split_prompts(prompt)[1]:
        raise ValueError("llama-cpp-python takes one prompt at a time")
    template = llama.metadata.get("tokenizer.chat_template")
    if isinstance(prompt, str):
        is_templated = prompt.startswith(tuple(vocabulary_of(llama).special_tokens))
        if not (template and not is_templated if chat is None else chat):
            return llama.tokenize(prompt.encode(), not is_templated, True) or [llama.token_bos()]
        prompt = [{"role": "user", "content": prompt}]
    if not isinstance(prompt[0], Mapping):
        if not all(0 <= token < llama.n_vocab() for token in prompt):
            raise VocabularyError(f"the prompt has a token outside the model's {llama.n_vocab()}")
        return list(prompt)
    if not template:
        raise ValueError("this model has no chat template, so give the prompt as plain text")
    names = vocabulary_of(llama).token_names
    end, start = names.get(llama.token_eos(), ""), names.get(llama.token_bos(), "")
    text = Jinja2ChatFormatter(template, end, start)(messages=prompt, **template_options).prompt
    return list(llama.tokenize(text.encode(), add_bos=False, special=True))
