"""Grammars for llama-cpp-python, which prints a processor's exceptions and carries on."""

import ctypes
import logging
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from threading import RLock
from typing import Any, Self, cast, overload

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from cfgdecode.cache import cached, cached_constraint, cached_grammar
from cfgdecode.decoding.budget import check_budget
from cfgdecode.decoding.masker import Masker, Search
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.prompts import Prompt, encode_prompt, split_prompts
from cfgdecode.decoding.ranking import check_choices, rank_spellings, spell_choices
from cfgdecode.decoding.request import ON_LIMIT, OnLimit, OnToken, Request
from cfgdecode.decoding.sequence import Sequence
from cfgdecode.decoding.steps import alternatives_asked_for
from cfgdecode.decoding.streams import AsyncStream, Call, Stream, result_of
from cfgdecode.decoding.types import TypedGrammar
from cfgdecode.errors import Error, LimitExceeded, VocabularyError
from cfgdecode.grammar import Grammar, Value
from cfgdecode.hosts.llama_cpp.chains import Chains
from cfgdecode.hosts.llama_cpp.scoring import score_paths
from cfgdecode.tokenizers.vocabulary import Vocabulary

_NEVER_TEXT = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL
    | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    | llama_cpp.LLAMA_TOKEN_ATTR_UNUSED
)
_NAMED = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED

_logger = logging.getLogger(__name__)
_locks: weakref.WeakKeyDictionary[Any, RLock] = weakref.WeakKeyDictionary()


def vocabulary_of(llama: llama_cpp.Llama) -> Vocabulary:
    """The tokens of a loaded model. They are cached without keeping the model alive."""
    if not isinstance(llama, llama_cpp.Llama):
        raise TypeError(f"the model must be a llama_cpp.Llama, not {type(llama).__name__}")
    return cached(("vocabulary", weakref.ref(llama)), lambda: _read_vocabulary(llama))


# fmt: off
@overload
def generate(llama: Any, prompt: Any, grammar: TypedGrammar[Value], max_new_tokens: int = ...,
             on_limit: OnLimit = ..., **options: Any) -> Output[Value]: ...
@overload
def generate(llama: Any, prompt: Any, grammar: object, max_new_tokens: int = ...,
             on_limit: OnLimit = ..., **options: Any) -> Output: ...
# fmt: on
def generate(
    llama: llama_cpp.Llama,
    prompt: Any,
    grammar: Any,
    max_new_tokens: int = 256,
    on_limit: OnLimit = "raise",
    *,
    chat: bool | None = None,
    template_options: Mapping[str, Any] | None = None,
    reasoning: bool | None = None,
    seed: int | None = None,
    temperature: float = 0.8,
    drafts: bool = True,
    logprobs: bool = False,
    top_logprobs: int = 0,
    on_token: OnToken | None = None,
    **sampling: Any,
) -> Output:
    """`cfgdecode.generate` for one prompt. `sampling` goes to `Llama.generate`, as `top_k` does."""
    check_budget(max_new_tokens, on_limit, ON_LIMIT)
    vocabulary, grammar = vocabulary_of(llama), cached_grammar(grammar)
    encoded = _encode(llama, prompt, chat, template_options, grammar, reasoning)
    budget = min(max_new_tokens, llama.n_ctx() - len(encoded.ids))
    if budget < 1:
        raise LimitExceeded(
            f"the prompt has {len(encoded.ids)} tokens, and n_ctx is {llama.n_ctx()}"
        )
    search = Search(samples=temperature != 0, width=sampling.get("top_k", 0))
    top = alternatives_asked_for(logprobs, top_logprobs)
    request = Request(
        [encoded], [grammar], vocabulary, budget, on_limit, search, max_new_tokens, top
    )
    step = _Step(llama, lambda: request.masker)
    sampling["logits_processor"] = [*(sampling.get("logits_processor") or ()), step]
    row, transcript = [], request.transcript(0)
    tokens = llama.generate(request.prompt_ids[0], temp=temperature, **sampling)
    chains = None
    # Only `Llama.generate` calls a stopping criterion, and keeps every token's logits.
    if drafts and not sampling.get("stopping_criteria") and not llama._logits_all:
        # The shape of a pass changes the rounding. A seed must not depend on earlier calls.
        chains = Chains(llama, request, learns=seed is None)
    chosen = chains.after_first(tokens) if chains else tokens
    with _turn_of(llama), closing(tokens), closing(chosen):
        if seed is not None:
            llama.set_seed(seed)
        for token in chosen:
            step.raise_failure()
            row.append(token)
            if (text := transcript.add(token)) is not None and on_token is not None:
                on_token(text, transcript)
            if transcript.is_over:
                break
    step.raise_failure()
    output = request.output(0, row, chains.passes if chains else len(row))
    request.check_complete([output])
    return output


def stream(llama: Any, prompt: Any, grammar: Any, *more: Any, **options: Any) -> Stream:
    """`cfgdecode.stream`, with the arguments of `generate`."""
    return Stream(lambda: Call(partial(generate, llama, prompt), grammar, more, options))


def astream(llama: Any, prompt: Any, grammar: Any, *more: Any, **options: Any) -> AsyncStream:
    """`cfgdecode.astream`, with the arguments of `generate`."""
    return AsyncStream(lambda: Call(partial(generate, llama, prompt), grammar, more, options))


async def agenerate(llama: Any, prompt: Any, grammar: Any, *more: Any, **options: Any) -> Output:
    """`cfgdecode.agenerate`, with the arguments of `generate`."""
    call = partial(generate, llama, prompt)
    return cast(Output, await result_of(lambda: Call(call, grammar, more, options)))


def rank(
    llama: llama_cpp.Llama,
    prompt: Any,
    choices: Iterable[str],
    *,
    chat: bool | None = None,
    template_options: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """`cfgdecode.rank` for one prompt."""
    decode, texts = vocabulary_of(llama).decode, check_choices(choices)
    encoded = _encode(llama, prompt, chat, template_options, Grammar.from_choices(texts), False)
    spellings = spell_choices(
        encoded, texts, lambda t: llama.tokenize(t.encode(), False, True), decode
    )
    with _turn_of(llama):
        return rank_spellings(spellings, partial(score_paths, llama))


class LogitsProcessor(llama_cpp.LogitsProcessorList):
    """A `logits_processor` for one `create_completion` or `create_chat_completion` at a time.

    A failure ends the text at once, and is raised on leaving a `with` block around the call.
    """

    def __init__(self, grammar: Any, llama: llama_cpp.Llama) -> None:
        vocabulary = vocabulary_of(llama)
        constraint = cached_constraint(cached_grammar(grammar), vocabulary)
        start = Sequence(constraint)
        self._step = _Step(llama, lambda: Masker([start], vocabulary, Search(), "cut"))
        super().__init__([self._step])

    def extend(self, processors: Any) -> None:
        """With `logit_bias`, the host calls this and replaces the processors with its result."""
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
            if self._step.masker is None:
                raise Error(
                    "the processor was never called, so the text is not constrained; pass it as "
                    "logits_processor, without logit_bias, and read any stream inside the block"
                )


class _Step:
    """What the host calls for each token. It lets no exception out."""

    def __init__(self, llama: llama_cpp.Llama, new_masker: Callable[[], Masker]) -> None:
        if llama.draft_model is not None:
            raise ValueError(
                "a draft_model cannot be constrained: llama-cpp-python shows a processor its "
                "unverified drafts as if they were text"
            )
        self._new_masker, self._end = new_masker, vocabulary_of(llama).eos_token_ids[0]
        self.reset()

    def reset(self) -> None:
        self.masker: Masker | None = None
        self._failure: BaseException | None = None

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def __call__(self, input_ids: NDArray[Any], scores: NDArray[np.float32]) -> NDArray[np.float32]:
        try:
            ids = np.array([input_ids], dtype=np.int64)
            if self.masker is None or not self.masker.rows.is_next_step(ids):
                self.masker = self._new_masker()
            masked: NDArray[np.float32] = self.masker(ids, scores[None])[0]
            return masked
        except BaseException as error:  # Ctrl-C would be swallowed too.
            _logger.error("cfgdecode ends this text unfinished: %r", error)
            self._failure = self._failure or error
            only_end = np.full(len(scores), -np.inf, dtype=np.float32)
            only_end[self._end] = 0
            return only_end


class _Encoder:
    """A `PromptEncoder` for the tokenizer and the chat template in a model's file."""

    def __init__(self, llama: llama_cpp.Llama) -> None:
        self._llama, self._vocabulary = llama, vocabulary_of(llama)
        self.template = llama.metadata.get("tokenizer.chat_template")
        self.has_template = bool(self.template)
        self.special_tokens = tuple(self._vocabulary.special_tokens)

    def encode_text(self, text: str) -> list[int]:
        adds_start = not text.startswith(self.special_tokens)
        return self._llama.tokenize(text.encode(), adds_start, True) or [self._llama.token_bos()]

    def encode_chat(self, messages: list[Any], options: Mapping[str, Any]) -> list[int]:
        return self.encode_begun(messages, options, "")

    def encode_begun(self, messages: list[Any], options: Mapping[str, Any], text: str) -> list[int]:
        # This is what `apply_chat_template` runs, so a template means the same on both hosts.
        from transformers.utils.chat_template_utils import render_jinja_template

        llama, names = self._llama, self._vocabulary.token_names
        defaults = {
            "chat_template": self.template,
            "bos_token": names.get(llama.token_bos(), ""),
            "eos_token": names.get(llama.token_eos(), ""),
        }
        chat = render_jinja_template([messages], **(defaults | dict(options)))[0][0]
        return list(llama.tokenize(f"{chat}{text}".encode(), add_bos=False, special=True))


def _encode(
    llama: llama_cpp.Llama,
    prompt: Any,
    chat: bool | None,
    options: Mapping[str, Any] | None,
    grammar: Grammar,
    reasoning: bool | None,
) -> Prompt:
    if split_prompts(prompt)[1]:
        raise ValueError("llama-cpp-python takes one prompt at a time")
    encoded = encode_prompt(prompt, _Encoder(llama), chat, options or {}, grammar, reasoning)
    if not all(0 <= token < llama.n_vocab() for token in encoded.ids):
        raise VocabularyError(f"the prompt has a token outside the model's {llama.n_vocab()}")
    return encoded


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


def _turn_of(llama: Any) -> RLock:
    """A model has one cache, and a call that was cancelled may still be in its last pass."""
    return _locks.setdefault(llama, RLock())
