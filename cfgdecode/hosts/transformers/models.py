"""Loads transformers models and tokenizers by name, keeping the last of each."""

from __future__ import annotations

import os
from functools import lru_cache
from threading import Lock
from typing import Any

import torch
import transformers

# While it loads, transformers changes globals. Two loads at once give models with random weights.
_loading = Lock()


def load_both(model: Any, tokenizer: Any) -> tuple[Any, Any]:
    """Each may be a name or loaded already. The tokenizer is by default the model's."""
    if isinstance(model, str | os.PathLike):
        with _loading:
            model = load_model(os.fspath(model))
    if not hasattr(model, "generate"):
        raise TypeError(
            f"model must be a name or a generative transformers model, not {type(model).__name__}"
        )
    if tokenizer is None:
        tokenizer = model.name_or_path
        if not tokenizer:
            raise ValueError("this model was not loaded by name, so pass its tokenizer")
    if isinstance(tokenizer, str | os.PathLike):
        with _loading:
            tokenizer = load_tokenizer(os.fspath(tokenizer))
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise TypeError(
            f"this needs a transformers tokenizer or its name, not {type(tokenizer).__name__}"
        )
    return model, tokenizer


@lru_cache(maxsize=1)
def load_model(name: str) -> Any:
    """A hub name or a folder, on the accelerator if there is one, in 16 bits where they do well."""
    config = transformers.AutoConfig.from_pretrained(name)
    loader: Any = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder:
        loader = transformers.AutoModelForSeq2SeqLM
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        device = "cuda" if torch.cuda.is_available() else "mps"
        return loader.from_pretrained(name, dtype="auto").to(device)
    # A model saved in 32 bits may need them: in bfloat16, GPT-2's logits come in steps of 0.5.
    is_halved = config.dtype in (torch.bfloat16, torch.float16) and _cpu_has_bfloat16()
    return loader.from_pretrained(name, dtype=torch.bfloat16 if is_halved else torch.float32)


@lru_cache(maxsize=1)
def load_tokenizer(name: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(name)


def _cpu_has_bfloat16() -> bool:
    """Other CPUs emulate it, more slowly than they run float32. An older torch cannot tell."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
