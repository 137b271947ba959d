"""Loads transformers models and tokenizers by name, keeping the last of each."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
import transformers


@lru_cache(maxsize=1)
def load_model(name: str) -> Any:
    """A hub name or a folder, on the accelerator if there is one."""
    config = transformers.AutoConfig.from_pretrained(name)
    loader: Any = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder:
        loader = transformers.AutoModelForSeq2SeqLM
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        device = "cuda" if torch.cuda.is_available() else "mps"
        return loader.from_pretrained(name, dtype="auto").to(device)
    return loader.from_pretrained(name, dtype=torch.float32)  # Most CPUs only emulate 16 bits.


@lru_cache(maxsize=1)
def load_tokenizer(name: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(name)
