"""Settles the options of a transformers `generate` call, so that none can undo the grammar."""

from __future__ import annotations

import copy
from typing import Any

import torch
import transformers
from transformers.utils.generic import ModelOutput

from cfgdecode.decoding.masker import Search

_REFUSED = {
    "assistant_tokenizer": "an assistant with another tokenizer drafts tokens of its own",
    "custom_generate": "a custom decoding method need not call logits processors",
    "trust_remote_code": "a decoding method from the hub need not call logits processors",
    "token_healing": "it rewrites the end of the prompt outside the grammar",
    "max_length": "give the budget as max_new_tokens",
    "return_dict_in_generate": "use cfgdecode.LogitsProcessor to get transformers' own output",
    "output_scores": "pass logprobs=True and top_logprobs, and read Output.steps",
    "output_logits": "pass logprobs=True and top_logprobs, and read Output.steps",
    "output_attentions": "use cfgdecode.LogitsProcessor to get transformers' own output",
    "output_hidden_states": "use cfgdecode.LogitsProcessor to get transformers' own output",
    "stop_strings": "it would cut a text short; end the grammar with Grammar.until instead",
}

# A model's own settings that could leave the grammar no token, or would trip a refusal above.
_IGNORED_IN_MODEL = (
    "min_length",
    "min_new_tokens",
    "no_repeat_ngram_size",
    "encoder_no_repeat_ngram_size",
    "forced_bos_token_id",
    "forced_eos_token_id",
    *_REFUSED,
)

_CALLBACKS = ("logits_processor", "stopping_criteria", "streamer", "prefix_allowed_tokens_fn")


def settle_options(model: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments for `model.generate`, with any `generation_config` spread among them."""
    options = _settle_sampling(options)
    config = options.pop("generation_config", None)
    if config is not None:
        given = {name: value for name, value in vars(config).items() if value is not None}
        for name in ("max_length", "max_new_tokens", "transformers_version"):
            given.pop(name, None)
        public = {name: value for name, value in given.items() if name[0] != "_"}
        options = _settle_sampling(public) | options
    for name, reason in _REFUSED.items():
        if options.get(name):
            raise ValueError(f"{name} cannot be used with cfgdecode.generate: {reason}")
    if effective_config(model, options).cache_implementation == "paged":
        raise ValueError(
            'cache_implementation="paged" cannot be used with cfgdecode.generate: continuous '
            "batching drops logits processors, and with them the grammar"
        )
    ignored = [name for name in _IGNORED_IN_MODEL if getattr(model.generation_config, name, None)]
    return dict.fromkeys(ignored) | options


def _settle_sampling(options: dict[str, Any]) -> dict[str, Any]:
    options = dict(options)
    for name in ("temperature", "repetition_penalty"):
        if isinstance(options.get(name), int):  # transformers would refuse 2 for 2.0.
            options[name] = float(options[name])
    if options.get("temperature") == 0:
        options |= {"do_sample": False, "temperature": None}
    elif any(options.get(name) is not None for name in ("temperature", "top_k", "top_p", "min_p")):
        options.setdefault("do_sample", True)  # transformers would ignore them instead.
    return options


def effective_config(model: Any, options: dict[str, Any]) -> Any:
    """The model's `GenerationConfig` as `options` change it."""
    config = copy.copy(model.generation_config)
    vars(config).update({name: value for name, value in options.items() if hasattr(config, name)})
    return config


def suits_own_loop(config: Any, options: dict[str, Any]) -> bool:
    """Whether the options only say how to choose tokens, and not how to run the model."""
    given = {name for name, value in options.items() if value is not None}
    return (
        all(hasattr(config, name) or name in _CALLBACKS for name in given)
        and config.cache_implementation in (None, "dynamic", "hybrid")
        and config.use_cache is not False
        and config.prefill_chunk_size is None
    )


def needs_one_batch(options: dict[str, Any]) -> bool:
    """Whether the batch must run as one: for the caller's code, tensors or time limit."""
    per_row = torch.Tensor | transformers.Cache | ModelOutput
    return bool(names_rows(options)) or any(
        isinstance(value, per_row) or (name in (*_CALLBACKS, "max_time") and value)
        for name, value in options.items()
    )


def names_rows(options: dict[str, Any]) -> str | None:
    """An option that refers to rows by their numbers, if there is one."""
    if isinstance(options.get("decoder_start_token_id"), list | tuple):
        return "decoder_start_token_id"
    return "prefix_allowed_tokens_fn" if options.get("prefix_allowed_tokens_fn") else None


def search_of(config: Any, assistant_model: Any) -> Search:
    """How a `GenerationConfig`, with its defaults filled in, chooses tokens."""
    samples = bool(config.do_sample)
    explores = config.get_generation_mode(assistant_model) not in ("greedy_search", "sample")
    width = max((config.top_k or 0) * samples, 4 * (config.num_beams or 1))
    return Search(samples, explores, width, config.pad_token_id)
