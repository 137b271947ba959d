"""A model's tokens as bytes."""

from __future__ import annotations

import codecs
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

from cfgdecode._core import TokenTable
from cfgdecode.errors import VocabularyError
from cfgdecode.tokenizers.token_list import TokenList, read_tokenizer


class Vocabulary(TokenTable):
    """The bytes of each token id, and the caches that all grammars compiled for them share.

    An id that holds `None`, lies past the end of `tokens` or is an end token is never text.
    `size` is the width of the model's logits; by default it just covers every id given.
    `special_tokens` names ids, for grammars that refer to them. `drops_leading_space` is for
    tokenizers whose decoder removes one space from the start of the text.

    `tokens` may be another vocabulary. The two then share their trie and their caches, unless one
    of the new end tokens is text in the other.
    """

    def __init__(
        self,
        tokens: Sequence[bytes | None] | Vocabulary,
        eos_token_ids: Iterable[int] | int = (),
        size: int | None = None,
        *,
        special_tokens: Mapping[str, int] | None = None,
        drops_leading_space: bool = False,
    ) -> None:
        end_ids = as_token_ids(eos_token_ids)
        names = dict(special_tokens or {})
        if size is None:
            count = tokens.size if isinstance(tokens, Vocabulary) else len(tokens)
            size = max(count - 1, *end_ids, *names.values(), 0) + 1
        super().__init__(tokens, end_ids, size, names, drops_leading_space)
        self.token_names = {index: name for name, index in names.items()}
        self._tables_owner: object = object()  # It lets the cache count shared tables only once.
        if (
            isinstance(tokens, Vocabulary)
            and size == tokens.size
            and not any(map(tokens.token_bytes, end_ids))
        ):
            self._tables_owner = tokens._tables_owner

    @classmethod
    def from_tokenizer(
        cls,
        tokenizer: Any,
        eos_token_ids: Iterable[int] | int | None = None,
        size: int | None = None,
    ) -> Self:
        """The tokens of a transformers, tokenizers, tiktoken, SentencePiece or Mistral tokenizer.

        `eos_token_ids` replaces the tokenizer's own end token. `size` is the width of the logits.
        """
        found = tokenizer if isinstance(tokenizer, TokenList) else read_tokenizer(tokenizer)
        ends = found.eos_token_ids if eos_token_ids is None else as_token_ids(eos_token_ids)
        return cls._fit(found, ends, size, Vocabulary(found.tokens))

    @classmethod
    def _fit(
        cls, found: TokenList, ends: tuple[int, ...], size: int | None, base: Vocabulary
    ) -> Self:
        """Fit `found` to a model's end tokens and width. `base` lends its trie and caches."""
        if not ends:
            raise VocabularyError("no token is known to end a text; pass eos_token_ids=[...]")
        names = found.names
        if size is not None:
            check_width(size, base.text_size, ends)
            # Special tokens are often added to a tokenizer without resizing the model.
            names = {name: index for name, index in names.items() if index < size}
        return cls(
            base, ends, size, special_tokens=names, drops_leading_space=found.drops_leading_space
        )

    def __repr__(self) -> str:
        return f"<Vocabulary of {self.size} tokens, eos_token_ids={list(self.eos_token_ids)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = partial(
            type(self),
            special_tokens=self.special_tokens,
            drops_leading_space=self.drops_leading_space,
        )
        tokens = [self.token_bytes(token) for token in range(self.text_size)]
        return rebuild, (tokens, self.eos_token_ids, self.size)

    def decode(self, token_ids: Iterable[int]) -> str:
        """The text that a grammar sees in `token_ids`, without an incomplete last character."""
        return TextDecoder(self).feed(token_ids)


class TextDecoder:
    """Turns tokens into whole characters as they come. A special token becomes its name.

    The first token begins with `lead`, which is not part of the text. With `keeps_space`, a space
    that opens the text stays, whatever the tokenizer.
    """

    def __init__(
        self, vocabulary: Vocabulary, lead: bytes = b"", keeps_space: bool = False
    ) -> None:
        self._vocabulary, self._lead = vocabulary, lead
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        drops_space = vocabulary.drops_leading_space and not keeps_space
        self._drops_space = drops_space and not lead.endswith(b" ")

    def feed(self, token_ids: Iterable[int]) -> str:
        vocabulary = self._vocabulary
        pieces = []
        for token in map(operator.index, token_ids):
            if token in vocabulary.eos_token_ids or token >= vocabulary.size:
                continue
            piece = vocabulary.token_bytes(token) or vocabulary.token_names.get(token, "").encode()
            piece, self._lead = piece.removeprefix(self._lead), b""
            pieces.append(piece.removeprefix(b" ") if self._drops_space else piece)
            self._drops_space &= not piece
        return self._utf8.decode(b"".join(pieces))


def as_token_ids(ids: Iterable[int] | int) -> tuple[int, ...]:
    """One id or several, without repeats."""
    return tuple(dict.fromkeys(map(operator.index, ids if isinstance(ids, Iterable) else [ids])))


def check_width(width: int, text_size: int, eos_token_ids: Iterable[int]) -> None:
    """Refuse logits that lack a text token or an end token, since they come from another model."""
    needed = max([text_size, *(token + 1 for token in eos_token_ids)])
    if width < needed:
        raise VocabularyError(
            f"the logits are {width} wide, but the tokenizer's text and end tokens need {needed}; "
            "do the model and the tokenizer belong together?"
        )
