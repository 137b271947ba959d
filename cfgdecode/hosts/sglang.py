"""SGLang's grammar backend."""

import json
from collections.abc import Callable, Iterable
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
from sglang.srt.utils import is_pin_memory_available

from cfgdecode.cache import cached_token_list, cached_vocabulary
from cfgdecode.engine.masks import apply_mask, words_for
from cfgdecode.errors import Error
from cfgdecode.frontends.schema.terminals.spelling import at_most, punctuation
from cfgdecode.hosts.guarded import GuardedMatcher
from cfgdecode.hosts.specs import Spec, whitespace_for
from cfgdecode.tokenizers.token_list import TokenList

_ANY_JSON = "$$ANY$$"


def create_backend(
    server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int] | None
) -> Any:
    """SGLang wraps its own backends for reasoning models, but a plugin has to do that itself."""
    serving = get_serving()
    backend = Backend(tokenizer, vocab_size, eos_token_ids, _whitespace(serving))
    if not serving.reasoning_parser:
        return backend
    parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)


def _whitespace(serving: Any) -> str:
    pattern = serving.constrained_json_whitespace_pattern
    if pattern is None and serving.constrained_json_disable_any_whitespace:
        return "spaced"  # SGLang leaves XGrammar its separators, which are ", " and ": ".
    if pattern is None and serving.constrained_json_max_whitespace_cnt is not None:
        return at_most(serving.constrained_json_max_whitespace_cnt)
    return whitespace_for(False, pattern)


class _Masks:
    """SGLang calls these on a request's grammar, or on the backend while the model reasons."""

    @staticmethod
    def allocate_vocab_mask(vocab_size: int, batch_size: int, device: Any) -> torch.Tensor:
        """Speculation asks for a mask on the CPU, and still uploads it without blocking."""
        shape = batch_size, words_for(vocab_size)
        return torch.full(shape, -1, dtype=torch.int32, pin_memory=is_pin_memory_available())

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
    def __init__(self, spec: Spec, size: int, matcher: GuardedMatcher, stats: Any) -> None:
        super().__init__()
        self.spec, self._size, self._matcher, self.grammar_stats = spec, size, matcher, stats

    def accept_token(self, token: int) -> None:
        self.current_token = token
        if not self._matcher.advance(token):
            raise ValueError(self._matcher.failure or f"the grammar forbids token {token} here")

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self.is_terminated() or self._matcher.count_allowed(tokens) < len(tokens):
            return False
        for token in tokens:
            self.accept_token(token)
        return True

    def rollback(self, k: int) -> None:
        self._matcher.rollback(k)

    def is_terminated(self) -> bool:
        return self._matcher.is_finished

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self._matcher.fill_mask(vocab_mask, idx)

    def copy(self) -> Self:
        stats = replace(self.grammar_stats, is_cache_hit=True, tree_traversal_time=[])
        return type(self)(self.spec, self._size, self._matcher.fork(), stats)

    def memory_size_bytes(self) -> int:
        return self._size


class Backend(_Masks, BaseGrammarBackend):
    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(
        self,
        tokenizer: Any,
        vocab_size: int,
        eos_token_ids: Iterable[int] | None = None,
        whitespace: str = "flexible",
    ) -> None:
        super().__init__()
        self._tokens = self._framed_tokens = cached_token_list(tokenizer)
        self._size, self._whitespace = vocab_size, whitespace
        # SGLang stops at the tokenizer's end tokens as well as the model's.
        extra_ends = getattr(tokenizer, "additional_stop_token_ids", None) or ()
        ends = {*(eos_token_ids or ()), *self._tokens.eos_token_ids, *extra_ends}
        self._ends = tuple(sorted(ends))
        # A mismatched tokenizer or a bad whitespace pattern fails at startup.
        cached_vocabulary(self._tokens, self._ends, vocab_size)
        punctuation(whitespace)

    def dispatch_json(self, key_string: str) -> Any:
        schema = "{}" if key_string == _ANY_JSON else key_string
        return self._compile(Spec("json", schema, self._whitespace), self._tokens)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile(Spec("regex", key_string), self._tokens)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile(Spec("grammar", key_string), self._tokens)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile(Spec("structural_tag", key_string), self._tokens)

    def reserve_framing_tokens(self, token_ids: Iterable[int]) -> None:
        """In a framed grammar, these tokens match only where the frame names them."""
        reserved, texts = set(token_ids), self._tokens.tokens
        kept = tuple([None if token in reserved else text for token, text in enumerate(texts)])
        self._framed_tokens = self._tokens if kept == texts else replace(self._tokens, tokens=kept)

    def compile_framed_grammar(self, grammar: RequestGrammar, frame: Callable[[Any], Any]) -> Any:
        """`frame` makes a structural tag for the whole turn, given the format of the answer."""
        spec = grammar.spec
        match spec.kind:
            case "json":
                content = {"type": "json_schema", "json_schema": json.loads(spec.text)}
            case "regex":
                content = {"type": "regex", "pattern": spec.text}
            case "grammar":
                content = {"type": "grammar", "grammar": spec.text}
            case _:
                return None
        tag = Spec("structural_tag", json.dumps(frame(content)), spec.whitespace)
        return self._compile(tag, self._framed_tokens)

    def _compile(self, spec: Spec, tokens: TokenList) -> Any:
        spec = replace(spec, written_for="xgrammar")
        try:
            constraint = spec.compile(tokens, self._ends, self._size)
            size = constraint.memory_bytes + spec.grammar(constraint.vocabulary).memory_bytes
            matcher = GuardedMatcher(constraint.matcher())
        except Error as error:
            return InvalidGrammarObject(str(error))
        stats = GrammarStats(dispatch_type="ebnf" if spec.kind == "grammar" else spec.kind)
        return RequestGrammar(spec, size, matcher, stats)
