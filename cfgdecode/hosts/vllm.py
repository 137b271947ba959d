"""vLLM's structured-output backend. It replaces XGrammar's, and keeps that name in vLLM."""

import copy
from typing import Any

import torch
from vllm.exceptions import VLLMValidationError
from vllm.logger import init_logger
from vllm.sampling_params import SamplingParams
from vllm.v1 import structured_output
from vllm.v1.structured_output import backend_xgrammar
from vllm.v1.structured_output.backend_types import StructuredOutputBackend, StructuredOutputGrammar
from vllm.v1.structured_output.request import get_structured_output_key

from cfgdecode._core import Constraint
from cfgdecode.cache import cached_token_list
from cfgdecode.engine.masks import words_for
from cfgdecode.errors import Error, GrammarError
from cfgdecode.hosts.guarded import GuardedMatcher
from cfgdecode.hosts.specs import Spec, check_json_options

_validate_as_vllm_does = SamplingParams._validate_structured_outputs


def install() -> None:
    structured_output.XgrammarBackend = backend_xgrammar.XgrammarBackend = Backend
    # XGrammar's check would refuse syntaxes that only we read. `_validate` checks in its place.
    backend_xgrammar.validate_xgrammar_grammar = lambda sampling_params: None
    SamplingParams._validate_structured_outputs = _validate
    init_logger("vllm.cfgdecode").info("Structured outputs are served by cfgdecode.")


class RequestGrammar(StructuredOutputGrammar):
    def __init__(self, constraint: Constraint) -> None:
        self._matcher = GuardedMatcher(constraint.matcher())

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return all(map(self._matcher.advance, tokens))

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self._matcher.count_allowed(tokens)]

    def rollback(self, num_tokens: int) -> None:
        self._matcher.rollback(num_tokens)

    def fill_bitmask(self, bitmask: torch.Tensor, batch_index: int) -> None:
        self._matcher.fill_mask(bitmask, batch_index)

    def is_terminated(self) -> bool:
        return self._matcher.is_finished

    def reset(self) -> None:
        self._matcher.reset()


class Backend(StructuredOutputBackend):
    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        super().__init__(vllm_config, tokenizer, vocab_size)
        self._tokens = cached_token_list(tokenizer)

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> RequestGrammar:
        spec = _spec(request_type, grammar_spec, self.vllm_config.structured_outputs_config)
        # vLLM stops at any of these, so none may be text.
        ends = sorted(stop_token_ids or self._tokens.eos_token_ids)
        usable_ends = tuple(token for token in ends if 0 <= token < self.vocab_size)
        return RequestGrammar(spec.compile(self._tokens, usable_ends, self.vocab_size))

    def allocate_token_bitmask(self, max_num_seqs: int) -> torch.Tensor:
        return torch.full((max_num_seqs, words_for(self.vocab_size)), -1, dtype=torch.int32)

    def destroy(self) -> None:
        """There is nothing to free, since the cache is shared and bounded."""


def _spec(request_type: Any, text: str, config: Any) -> Spec:
    return Spec(request_type.name.lower(), text, config.disable_any_whitespace)


def _validate(params: Any, model_config: Any, config: Any, tokenizer: Any) -> None:
    """Compile in vLLM's API process too: an error is a 400 there, but a 500 in its engine."""
    options = params.structured_outputs
    if config is None or options is None:
        return
    if config.backend not in ("auto", "xgrammar"):
        raise VLLMValidationError(
            f"this server was started with both cfgdecode and the {config.backend} backend"
        )
    config = copy.copy(config)
    config.backend = "xgrammar"  # Under "auto", some requests would start another backend.
    _validate_as_vllm_does(params, model_config, config, tokenizer)
    try:
        check_json_options(options.whitespace_pattern, options.disable_additional_properties)
        if options.disable_any_whitespace and not config.disable_any_whitespace:
            raise GrammarError("in vLLM, disable_any_whitespace must be set for the whole server")
        tokens = cached_token_list(tokenizer)
        request_type, text = get_structured_output_key(options)
        spec = _spec(request_type, text, config)
        spec.compile(tokens, tokens.eos_token_ids, model_config.get_vocab_size())
    except Error as error:
        raise VLLMValidationError(str(error)) from None
