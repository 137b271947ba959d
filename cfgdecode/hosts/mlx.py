"""Grammars for mlx-lm. Its scores are in shared memory, so they are masked as NumPy arrays."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from itertools import groupby
from time import perf_counter
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_lm.models.cache import KVCache, make_prompt_cache, trim_prompt_cache
from mlx_lm.sample_utils import make_sampler
from mlx_lm.tokenizer_utils import TokenizerWrapper

from cfgdecode.cache import cached_constraint, cached_grammar, cached_token_list, cached_vocabulary
from cfgdecode.decoding.budget import check_budget
from cfgdecode.decoding.drafts import Drafter, Habits, PassCosts
from cfgdecode.decoding.masker import Masker, Search
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.prompts import Prompt, encode_prompt, split_prompts
from cfgdecode.decoding.ranking import Path, check_choices, rank_spellings, spell_choices
from cfgdecode.decoding.request import (
    ON_LIMIT,
    OnLimit,
    OnToken,
    Request,
)
from cfgdecode.decoding.sequence import Sequence
from cfgdecode.decoding.steps import alternatives_asked_for
from cfgdecode.decoding.streams import Call, Stream
from cfgdecode.errors import VocabularyError
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.inputs import Encoder
from cfgdecode.tokenizers.vocabulary import Vocabulary

Processor = Callable[[mx.array, mx.array], mx.array]

_PREFILL_TOKENS = 2048  # As in mlx-lm, a longer prompt is read in parts, to bound the memory.
_MAX_OPEN_TEXTS = 4096
_learned: dict[int, tuple[Habits, PassCosts]] = {}  # By id, since a model is an unhashable dict.


def vocabulary_of(tokenizer: TokenizerWrapper) -> Vocabulary:
    """The tokens of the tokenizer that `mlx_lm.load` returns, with all of the model's ends."""
    if not isinstance(tokenizer, TokenizerWrapper):
        raise TypeError(f"the tokenizer must come from mlx_lm.load, unlike {tokenizer!r:.60}")
    ends = tuple(sorted(tokenizer.eos_token_ids))
    return cached_vocabulary(cached_token_list(tokenizer._tokenizer), ends)


def generate(
    model: Any,
    tokenizer: TokenizerWrapper,
    prompt: Any,
    grammar: Any,
    max_new_tokens: int = 256,
    on_limit: OnLimit = "raise",
    *,
    chat: bool | None = None,
    template_options: Mapping[str, Any] | None = None,
    reasoning: bool | None = None,
    seed: int | None = None,
    temperature: float = 0.0,
    drafts: bool = True,
    logprobs: bool = False,
    top_logprobs: int = 0,
    logits_processors: Iterable[Processor] = (),
    on_token: OnToken | None = None,
    **sampling: Any,
) -> Output:
    """`cfgdecode.generate` for one prompt. `sampling` goes to `make_sampler`, as `top_k` does."""
    check_budget(max_new_tokens, on_limit, ON_LIMIT)
    vocabulary, grammar = vocabulary_of(tokenizer), cached_grammar(grammar)
    encoded = _encode(tokenizer, prompt, chat, template_options, grammar, reasoning)
    if temperature < 0:
        raise ValueError(f"temperature must be at least 0, not {temperature!r}")
    sampler = make_sampler(temperature, **sampling)
    search = Search(samples=temperature != 0, width=sampling.get("top_k", 0))
    top = alternatives_asked_for(logprobs, top_logprobs)
    request = Request([encoded], [grammar], vocabulary, max_new_tokens, on_limit, search, 0, top)
    if seed is not None:
        mx.random.seed(seed)
    # The shape of a pass changes the rounding. A seed must not depend on earlier calls.
    loop = _Loop(model, request, list(logits_processors), sampler, learns=seed is None)
    row, transcript = [], request.transcript(0)
    for token in loop.tokens(drafts):
        row.append(token)
        if (text := transcript.add(token)) is not None and on_token is not None:
            on_token(text, transcript)
        if transcript.is_over:
            break
    output = request.output(0, row, loop.passes)
    request.check_complete([output])
    return output


def stream(
    model: Any, tokenizer: TokenizerWrapper, prompt: Any, grammar: Any, *more: Any, **options: Any
) -> Stream:
    """`cfgdecode.stream`, with the arguments of `generate`."""
    mx.eval(model.state)  # A lazy array can be evaluated only on the thread that made it.
    return Stream(lambda: Call(partial(generate, model, tokenizer, prompt), grammar, more, options))


def rank(
    model: Any,
    tokenizer: TokenizerWrapper,
    prompt: Any,
    choices: Iterable[str],
    *,
    chat: bool | None = None,
    template_options: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """`cfgdecode.rank` for one prompt."""
    decode, texts = vocabulary_of(tokenizer).decode, check_choices(choices)
    encoded = _encode(tokenizer, prompt, chat, template_options, Grammar.from_choices(texts), False)
    encode = partial(tokenizer.encode, add_special_tokens=False)
    return rank_spellings(spell_choices(encoded, texts, encode, decode), partial(_score, model))


class LogitsProcessor:
    """For the `logits_processors` of mlx-lm's own functions. It must come last in that list.

    mlx-lm does not say which text a call is for, and may give one processor the rows of a batch in
    turn. So each text is filed under its tokens, and tokens that extend none are a new prompt.
    """

    def __init__(self, grammar: Any, tokenizer: TokenizerWrapper) -> None:
        self._vocabulary = vocabulary_of(tokenizer)
        self._start = Sequence(cached_constraint(cached_grammar(grammar), self._vocabulary))
        self._open: OrderedDict[int, list[Sequence]] = OrderedDict()  # Rows may be equal so far.

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        ids = np.array(tokens, dtype=np.int64)
        sequence = self._sequence_for(ids)
        key = hash(ids.tobytes())
        self._open.setdefault(key, []).append(sequence)
        self._open.move_to_end(key)
        if len(self._open) > _MAX_OPEN_TEXTS:
            self._open.popitem(last=False)
        return _masked(Masker([sequence], self._vocabulary, Search(), "cut"), ids, logits)

    def _sequence_for(self, ids: Any) -> Sequence:
        """With a draft model, mlx-lm shows only the prompt's last token, and goes back unannounced.

        So the steps after a prompt of one token stay filed. Any other is used up by its next step.
        """
        parents = self._open.get(hash(ids[:-1].tobytes()))
        if not parents:
            again = self._open.get(hash(ids.tobytes())) if len(ids) == 2 else None
            return again[-1] if again else self._start
        sequence = parents[-1].fork()
        if len(parents) > 1 or not 0 < sequence.length == len(ids) - 2:
            parents.pop()
        sequence.advance(int(ids[-1]))
        return sequence


class _Loop:
    """Decodes, and verifies drafts as chains. Unless it `learns`, it keeps nothing of the model."""

    def __init__(
        self, model: Any, request: Request, processors: list[Processor], sampler: Any, learns: bool
    ) -> None:
        self._model, self._request, self._learns = model, request, learns
        self._processors, self._sampler = processors, sampler
        if id(model) not in _learned:
            _learned[id(model)] = Habits(), PassCosts()
            weakref.finalize(model, _learned.pop, id(model))
        self._habits, self._costs = _learned[id(model)] if learns else (Habits(), PassCosts())
        self.passes = 0

    def tokens(self, drafts: bool) -> Iterator[int]:
        """The reader stops at the end of the text."""
        request = self._request
        ids = list(request.prompt_ids[0])
        cache = _cache_after(self._model, ids[:-1])
        matcher, end = request.transcript(0).sequence.matcher, len(ids) + request.max_steps
        # A sliding window or a recurrent state cannot always forget a wrong draft.
        drafts = drafts and all(type(layer) is KVCache for layer in cache)
        drafter = Drafter(matcher, ids, self._habits) if drafts and matcher is not None else None
        while True:
            chain = ids[-1:]
            if drafter is not None:
                chain = drafter.draft(self._costs.token_cost, end - len(ids) - 1, chain=True).tokens
            logits = self._run(chain, cache)
            for index, read in enumerate(chain):
                if read != ids[-1]:
                    trim_prompt_cache(cache, len(chain) - index)
                    break
                ids.append(self._choose(ids, logits[:, index]))
                yield ids[-1]
                if drafter is not None:
                    drafter.advance(ids[-1])

    def _run(self, chain: list[int], cache: list[Any]) -> mx.array:
        began = perf_counter()
        logits: mx.array = self._model(mx.array([chain]), cache=cache)
        mx.eval(logits)
        if self._learns:
            self._costs.record(len(chain), perf_counter() - began)
        self.passes += 1
        return logits

    def _choose(self, ids: list[int], logits: mx.array) -> int:
        for processor in self._processors:
            logits = processor(mx.array(ids), logits)
        masked = _masked(self._request.masker, np.array(ids), logits)
        return int(self._sampler(masked - mx.logsumexp(masked, keepdims=True)).item())


class _Encoder(Encoder):
    """mlx-lm has chat templates of its own for some models."""

    def __init__(self, tokenizer: TokenizerWrapper) -> None:
        super().__init__(tokenizer)
        self.has_template = tokenizer.has_chat_template

    def encode_chat(self, messages: list[Any], options: Mapping[str, Any]) -> list[int]:
        return list(self._tokenizer.apply_chat_template(messages, **options))


def _encode(
    tokenizer: TokenizerWrapper,
    prompt: Any,
    chat: bool | None,
    options: Mapping[str, Any] | None,
    grammar: Grammar,
    reasoning: bool | None,
) -> Prompt:
    if split_prompts(prompt)[1]:
        raise ValueError("this takes one prompt; give mlx_lm.batch_generate a LogitsProcessor")
    encoded = encode_prompt(prompt, _Encoder(tokenizer), chat, options or {}, grammar, reasoning)
    size = vocabulary_of(tokenizer).size
    if not all(0 <= token < size for token in encoded.ids):
        raise VocabularyError(f"the prompt has a token outside the tokenizer's {size}")
    return encoded


def _cache_after(model: Any, ids: list[int]) -> list[Any]:
    cache: list[Any] = make_prompt_cache(model)
    for start in range(0, len(ids), _PREFILL_TOKENS):
        model(mx.array([ids[start : start + _PREFILL_TOKENS]]), cache=cache)
        mx.eval([layer.state for layer in cache])
    return cache


def _score(model: Any, stem: list[int], paths: list[Path]) -> list[float]:
    """The log-probability of each path. Those that differ only in the last token share a pass."""
    cache = _cache_after(model, stem[:-1])
    totals: dict[Path, float] = {}
    for head, group in groupby(sorted(paths, key=lambda path: path[:-1]), lambda path: path[:-1]):
        logits = model(mx.array([[stem[-1], *head]]), cache=deepcopy(cache))[0].astype(mx.float32)
        logprobs = np.asarray(logits - mx.logsumexp(logits, axis=1, keepdims=True))
        totals |= {path: float(logprobs[range(len(path)), path].sum()) for path in group}
    return [totals[path] for path in paths]


def _masked(masker: Masker, ids: Any, logits: mx.array) -> mx.array:
    scores = np.asarray(logits.astype(mx.float32))  # NumPy has no bfloat16.
    return mx.array(masker(ids[None], scores)).astype(logits.dtype)
