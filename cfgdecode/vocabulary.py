"""A model's tokens as bytes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from cfgdecode._core import TokenTable


class Vocabulary(TokenTable):
    """The bytes of each token id, and the caches that all grammars compiled for them share.

    An id that holds `None`, lies past the end of `tokens` or is an end token is never text.
    `size` is the width of the model's logits; by default it just covers every id given.
    `special_tokens` names ids, for grammars that call for them. `drops_leading_space` is for
    tokenizers whose decoder removes one space from the start of the text.
    """

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        eos_token_ids: Iterable[int] | int = (),
        size: int | None = None,
        *,
        special_tokens: Mapping[str, int] | None = None,
        drops_leading_space: bool = False,
    ) -> None:
        ends = eos_token_ids if isinstance(eos_token_ids, Iterable) else [eos_token_ids]
        end_ids = tuple(dict.fromkeys(map(operator.index, ends)))
        names = dict(special_tokens or {})
        if size is None:
            size = max(len(tokens) - 1, *end_ids, *names.values(), 0) + 1
        super().__init__(tokens, end_ids, size, names, drops_leading_space)


@cache
def byte_vocabulary() -> Vocabulary:
    """Token `n` is byte `n`, and 256 ends the text: for running a grammar without a model."""
    return Vocabulary([bytes([byte]) for byte in range(256)], eos_token_ids=[256])
