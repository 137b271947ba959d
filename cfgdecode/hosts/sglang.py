"""SGLang's grammar backend."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import torch
from sglang.srt.constrained.base_grammar_backend import (
    BaseGrammarBackend,
    BaseGrammarObject,
    GrammarStats,
    InvalidGrammarObject,
)
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from cfgdecode.cache import cached_token_list, cached_vocabulary
from cfgdecode.engine.masks import apply_mask, words_for
from cfgdecode.errors import Error
from cfgdecode.hosts.guarded import GuardedMatcher
from cfgdecode.hosts.specs import Kind, Spec, check_json_options

_ANY_JSON = "$$ANY$$"


def create_backend(
    server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int] | None
) -> Any:
    """SGLang wraps its own backends for reasoning models, but a plugin has to do that itself."""
    serving = get_serving()
    check_json_options(serving.constrained_json_whitespace_pattern, False)
    compact = (
        serving.constrained_json_disable_any_whitespace
        or serving.constrained_json_max_whitespace_cnt is not None
    )
    backend = Backend(tokenizer, vocab_size, eos_token_ids, compact)
    if not serving.reasoning_parser:
        return backend
    parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)


class _Masks:
    """SGLang calls these on a request's grammar, or on the backend while the model reasons."""

    @staticmethod
    def allocate_vocab_mask(vocab_size: int, batch_size: int, device: Any) -> torch.Tensor:
        shape, pin = (batch_size, words_for(vocab_size)), torch.device(device).type == "cuda"
        return torch.full(shape, -1, dtype=torch.int32, pin_memory=pin)

    @staticmethod
    def reset_vocab_mask(vocab_mask: torch.Tensor) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: torch.Tensor, device: Any) -> torch.Tensor:
        return vocab_mask.to(device, non_blocking=True)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        apply_mask(logits, vocab_mask)


class RequestGrammar(_Masks, BaseGrammarObject):
    def __init__(self, matcher: GuardedMatcher, stats: Any) -> None:
        super().__init__()
        self._matcher, self.grammar_stats = matcher, stats

    def accept_token(self, token: int) -> None:
        self.current_token = token
        if not self._matcher.advance(token):
            raise ValueError(self._matcher.failure or f"the grammar forbids token {token} here")

    def rollback(self, k: int) -> None:
        self._matcher.rollback(k)

    def is_terminated(self) -> bool:
        return self._matcher.is_finished

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self._matcher.fill_mask(vocab_mask, idx)

    def copy(self) -> Self:
        stats = replace(self.grammar_stats, is_cache_hit=True, tree_traversal_time=[])
        return type(self)(self._matcher.fork(), stats)


class Backend(_Masks, BaseGrammarBackend):
    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(
        self,
        tokenizer: Any,
        vocab_size: int,
        eos_token_ids: Iterable[int] | None = None,
        compact: bool = False,
    ) -> None:
        super().__init__()
        self._tokens, self._size, self._compact = cached_token_list(tokenizer), vocab_size, compact
        # SGLang stops at the tokenizer's end tokens as well as the model's.
        extra_ends = getattr(tokenizer, "additional_stop_token_ids", None) or ()
        ends = {*(eos_token_ids or ()), *self._tokens.eos_token_ids, *extra_ends}
        self._ends = tuple(sorted(ends))
        cached_vocabulary(self._tokens, self._ends, vocab_size)  # A mismatch fails at startup.

    def dispatch_json(self, key_string: str) -> Any:
        return self._compile("json", "{}" if key_string == _ANY_JSON else key_string)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile("regex", key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile("grammar", key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile("structural_tag", key_string)

    def _compile(self, kind: Kind, text: str) -> Any:
        spec = Spec(kind, text, self._compact)
        try:
            matcher = spec.compile(self._tokens, self._ends, self._size).matcher()
        except Error as error:
            return InvalidGrammarObject(str(error))
        stats = GrammarStats(dispatch_type="ebnf" if kind == "grammar" else kind)
        return RequestGrammar(GuardedMatcher(matcher), stats)
