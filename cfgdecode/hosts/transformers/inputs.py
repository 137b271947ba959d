"""Prompts as a transformers tokenizer encodes them, and as a model takes them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any

import torch

from cfgdecode.errors import LimitExceeded, VocabularyError


class Encoder:
    """A `PromptEncoder` for a transformers tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = self.template = tokenizer
        is_mistrals = hasattr(tokenizer, "tokenizer")  # It formats chats in code.
        self.has_template = bool(getattr(tokenizer, "chat_template", None)) or is_mistrals

    @property
    def special_tokens(self) -> tuple[str, ...]:
        return tuple(self._tokenizer.all_special_tokens)

    def encode_text(self, text: str) -> list[int]:
        tokenizer = self._tokenizer
        has_start = bool(tokenizer.bos_token) and text.startswith(tokenizer.bos_token)
        ids: list[int] = tokenizer.encode(text, add_special_tokens=not has_start)
        if not ids and tokenizer.bos_token_id is None:
            raise ValueError(
                "the prompt is empty, and the tokenizer has no start token to stand for it"
            )
        return ids or [tokenizer.bos_token_id]

    def encode_chat(self, messages: list[Any], options: Mapping[str, Any]) -> list[int]:
        as_ids = {"tokenize": True, "return_dict": False, "return_tensors": None}
        return list(self._tokenizer.apply_chat_template(messages, **{**options, **as_ids}))

    def encode_begun(self, messages: list[Any], options: Mapping[str, Any], text: str) -> list[int]:
        chat = self._tokenizer.apply_chat_template(messages, **{**options, "tokenize": False})
        return list(self._tokenizer.encode(chat + text, add_special_tokens=False))


def check_tokens(model: Any, prompts: list[list[int]]) -> None:
    known = model.get_input_embeddings().num_embeddings
    for token in chain.from_iterable(prompts):
        if not 0 <= token < known:
            raise VocabularyError(f"a prompt has token {token}, and the model has {known} ids")


def fit_context(model: Any, budget: int, prompt_length: int) -> int:
    """A model with a table of positions crashes past its end; rotary ones only get worse."""
    config = model.config.get_text_config(decoder=True)
    positions: int | None = getattr(config, "max_position_embeddings", None)
    if positions is None or getattr(config, "rope_parameters", None):
        return budget
    room = positions - (2 if model.config.is_encoder_decoder else prompt_length)
    if prompt_length > positions or room < 1:
        raise LimitExceeded(f"a prompt has {prompt_length} tokens, and the model holds {positions}")
    return min(budget, room)


def decoder_start(model: Any) -> list[int]:
    """The tokens that come before the text in the decoder of an encoder-decoder."""
    config = model.generation_config
    start = config.decoder_start_token_id
    tokens = [config.bos_token_id if start is None else start, config.forced_bos_token_id]
    return [token for token in tokens if token is not None]


def model_inputs(model: Any, prompts: list[list[int]], pad: int) -> dict[str, torch.Tensor]:
    """Pads by hand, as the tokenizer may have no pad token and may be in use on another thread."""
    has_encoder, config = model.config.is_encoder_decoder, model.generation_config
    input_ids = torch.full((len(prompts), max(map(len, prompts))), pad)
    inputs = {"input_ids": input_ids, "attention_mask": torch.zeros_like(input_ids)}
    for row, ids in enumerate(prompts):
        place = slice(len(ids)) if has_encoder else slice(-len(ids), None)
        input_ids[row, place] = torch.tensor(ids)
        inputs["attention_mask"][row, place] = 1
    if has_encoder and config.forced_bos_token_id is not None:  # It is not part of the text.
        inputs["decoder_input_ids"] = torch.tensor([decoder_start(model)] * len(prompts))
    return {name: tensor.to(model.device) for name, tensor in inputs.items()}
