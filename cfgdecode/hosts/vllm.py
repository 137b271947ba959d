"""vLLM's structured-output backend. It replaces XGrammar's, and keeps that name in vLLM."""

import copy
import inspect
import json
import sys
from contextlib import suppress
from typing import Any

import torch
from vllm.exceptions import VLLMValidationError
from vllm.logger import init_logger
from vllm.sampling_params import SamplingParams
from vllm.v1 import structured_output
from vllm.v1.structured_output import backend_xgrammar, request
from vllm.v1.structured_output.backend_types import StructuredOutputBackend, StructuredOutputGrammar
from vllm.v1.structured_output.backend_xgrammar import has_xgrammar_unsupported_json_features

from cfgdecode._core import Constraint
from cfgdecode.cache import cached_token_list
from cfgdecode.engine.masks import words_for
from cfgdecode.errors import Error
from cfgdecode.hosts.guarded import GuardedMatcher
from cfgdecode.hosts.specs import Spec, whitespace_for

_BEAM_SEARCH = "vllm.entrypoints.generate.beam_search.offline"
_validate_as_vllm_does = SamplingParams._validate_structured_outputs
_key_as_vllm_makes_it = request.get_structured_output_key


def install() -> None:
    """Replaces five names in vLLM. If any no longer fits, it raises and changes none."""
    patches: list[tuple[Any, str, Any]] = [
        (structured_output, "XgrammarBackend", Backend),
        (backend_xgrammar, "XgrammarBackend", Backend),
        (backend_xgrammar, "validate_xgrammar_grammar", _check_can_merge),
        (SamplingParams, "_validate_structured_outputs", _validate),
        (request, "get_structured_output_key", _key_with_options),
    ]
    if _BEAM_SEARCH in sys.modules:  # It has imported the function by name already.
        patches.append((sys.modules[_BEAM_SEARCH], "get_structured_output_key", _key_with_options))
    for owner, name, ours in patches:
        _check_fits(owner, name, ours)
    for base, own in (StructuredOutputBackend, Backend), (StructuredOutputGrammar, RequestGrammar):
        for name in base.__abstractmethods__:
            _check_fits(base, name, vars(own).get(name))
    for patch in patches:
        setattr(*patch)
    init_logger("vllm.cfgdecode").info("Structured outputs are served by cfgdecode.")


def _check_fits(owner: Any, name: str, ours: Any) -> None:
    parameters = inspect.signature(getattr(owner, name)).parameters
    if ours is None or len(parameters) > len(inspect.signature(ours).parameters):
        raise TypeError(f"{owner.__name__}.{name}({', '.join(parameters)}) is new to the plugin")


class RequestGrammar(StructuredOutputGrammar):
    def __init__(self, constraint: Constraint) -> None:
        self._matcher = GuardedMatcher(constraint.matcher())

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return self._matcher.advance_all(tokens)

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
        config = self.vllm_config.structured_outputs_config
        spec = _spec(request_type, grammar_spec, config, self.tokenizer)
        # vLLM stops at any of these, so none may be text.
        ends = sorted(stop_token_ids or self._tokens.eos_token_ids)
        usable_ends = tuple(token for token in ends if 0 <= token < self.vocab_size)
        return RequestGrammar(spec.compile(self._tokens, usable_ends, self.vocab_size))

    def allocate_token_bitmask(self, max_num_seqs: int) -> torch.Tensor:
        """From 0.36 on, vLLM allocates the mask itself."""
        return torch.full((max_num_seqs, words_for(self.vocab_size)), -1, dtype=torch.int32)

    def destroy(self) -> None:
        """There is nothing to free, since the cache is shared and bounded."""


class _Text(str):
    """vLLM shows a backend only a constraint's text, so the request's options ride on that."""

    options: Any


def _key_with_options(options: Any) -> tuple[Any, str]:
    request_type, plain = _key_as_vllm_makes_it(options)
    text = _Text(plain)
    text.options = options
    return request_type, text


def _spec(request_type: Any, text: Any, config: Any, tokenizer: Any) -> Spec:
    """`text` is a `_Text`."""
    kind, options = request_type.name.lower(), text.options
    is_compact = options.disable_any_whitespace or (
        config.disable_any_whitespace and kind.startswith("json")
    )
    is_guidance_server = config.disable_additional_properties  # No other backend takes the option.
    is_llguidances = is_guidance_server or _is_passed_to_llguidance(kind, text, tokenizer)
    return Spec(
        kind,
        str(text),
        whitespace_for(is_compact, options.whitespace_pattern),
        extra_keys=not (is_guidance_server or options.disable_additional_properties),
        written_for="llguidance" if is_llguidances else "xgrammar",
    )


def _is_passed_to_llguidance(kind: str, text: str, tokenizer: Any) -> bool:
    """Whether vLLM's default, the backend "auto", would choose llguidance over XGrammar."""
    if kind == "json":
        with suppress(ValueError, TypeError, RecursionError):  # Compiling reports a bad schema.
            return bool(has_xgrammar_unsupported_json_features(json.loads(text)))
    return kind == "grammar" and getattr(tokenizer, "is_tekken", False)


def _check_can_merge(params: Any) -> None:
    """XGrammar's check would refuse what only we read, so `_validate` checks in its place.

    Before that, vLLM asks here whether it may merge the constraint with automatic tool calls. Up to
    0.33 it has XGrammar convert any grammar that is not GBNF for that, which can fail.
    """
    parsers, options = sys.modules.get("vllm.parser.abstract_parser"), params.structured_outputs
    if parsers is not None and options._backend is None and options.grammar is not None:
        parsers.structured_outputs_to_format(options)


def _validate(params: Any, model_config: Any, config: Any, tokenizer: Any) -> None:
    """Compile in vLLM's API process too: an error is a 400 there, but a 500 in its engine."""
    options = params.structured_outputs
    if config is None or options is None:
        return
    # A server can only have `disable_additional_properties` with the guidance backend.
    if config.backend not in ("auto", "xgrammar") and not config.disable_additional_properties:
        raise VLLMValidationError(
            f"this server was started with both cfgdecode and the {config.backend} backend"
        )
    config = copy.copy(config)
    config.backend = "xgrammar"  # Under "auto", some requests would start another backend.
    _validate_as_vllm_does(params, model_config, config, tokenizer)
    try:
        tokens = cached_token_list(tokenizer)
        spec = _spec(*_key_with_options(options), config, tokenizer)
        spec.compile(tokens, tokens.eos_token_ids, model_config.get_vocab_size())
    except Error as error:
        raise VLLMValidationError(str(error)) from None
