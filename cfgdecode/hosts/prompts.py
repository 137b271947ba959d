"""Turns prompts into a batch of token ids for a transformers model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch


def split_prompts(prompt: Any) -> tuple[list[Any], bool]:
    """The prompts in `prompt`, and whether it was a list of them."""
    if _is_prompt(prompt):
        return [prompt], False
    if isinstance(prompt, list | tuple) and all(map(_is_prompt, prompt)):
        return list(prompt), True
    raise TypeError(
        "a prompt is a string, a list of chat messages such as {'role': 'user', 'content': '...'}, "
        "or a list of token ids; a batch is a list of prompts"
    )


def encode_prompt(
    prompt: Any, tokenizer: Any, chat: bool | None, template_options: Mapping[str, Any]
) -> list[int]:
    """`chat` says whether a string is a user's message; None lets the tokenizer decide."""
    if isinstance(prompt, str):
        if chat is None:
            # A string that opens with a special token has been through a template already.
            chat = _has_template(tokenizer) and not _opens_with_special(prompt, tokenizer)
        if not chat:
            return _encode_text(prompt, tokenizer)
        prompt = [{"role": "user", "content": prompt}]
    if not isinstance(prompt[0], Mapping):
        return list(prompt)
    if not _has_template(tokenizer) and "chat_template" not in template_options:
        raise ValueError("this tokenizer has no chat template, so give the prompt as plain text")
    opens_reply = not template_options.get("continue_final_message")
    options = {"add_generation_prompt": opens_reply, **template_options}
    return list(tokenizer.apply_chat_template(list(prompt), return_dict=False, **options))


def pad_batch(prompts: list[list[int]], pad_token_id: int, on_left: bool) -> dict[str, Any]:
    """Pads by hand, as the tokenizer may have no pad token and may be in use on another thread."""
    width = max(map(len, prompts))
    input_ids = torch.full((len(prompts), width), pad_token_id)
    attention_mask = torch.zeros_like(input_ids)
    for row, ids in enumerate(prompts):
        place = slice(width - len(ids), None) if on_left else slice(len(ids))
        input_ids[row, place] = torch.tensor(ids)
        attention_mask[row, place] = 1
    return {"input_ids": input_ids, "attention_mask": attention_mask}


def _is_prompt(value: Any) -> bool:
    if isinstance(value, str):
        return True
    if not isinstance(value, Sequence) or not value:
        return False
    return any(all(isinstance(item, kind) for item in value) for kind in (Mapping, int))


def _has_template(tokenizer: Any) -> bool:
    # Mistral's own tokenizer formats chats in code.
    return bool(getattr(tokenizer, "chat_template", None)) or hasattr(tokenizer, "tokenizer")


def _opens_with_special(text: str, tokenizer: Any) -> bool:
    return text.startswith(tuple(tokenizer.all_special_tokens))


def _encode_text(text: str, tokenizer: Any) -> list[int]:
    has_start = bool(tokenizer.bos_token) and text.startswith(tokenizer.bos_token)
    ids: list[int] = tokenizer.encode(text, add_special_tokens=not has_start)
    if not ids and tokenizer.bos_token_id is None:
        raise ValueError(
            "the prompt is empty, and the tokenizer has no start token to stand for it"
        )
    return ids or [tokenizer.bos_token_id]
