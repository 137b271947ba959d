"""Spells bytes as the tokenizer would, which is how a model writes them.

The fewest tokens are often not those. Byte-pair encoding merges the pair with the lowest rank
first, and tokenizers number their tokens in that order, so the vocabulary alone is enough. Where
that is not so, only a draft is lost.
"""

import re

import numpy as np

from cfgdecode.cache import cached
from cfgdecode.engine.masks import allocate_mask, allow_only
from cfgdecode.tokenizers.vocabulary import Vocabulary

LETTER = rb"A-Za-z\x80-\xff"
WORD_BYTE = re.compile(rb"[%s0-9]" % LETTER)
# Tokens seldom cross the ends of these pieces. The bounds keep merging cheap.
PIECE = re.compile(
    rb" ?[%s]{1,24}| ?[0-9]{1,3}| ?[^\s%s0-9]{1,8}\n{0,2}|\s{1,32}(?!\S)|\s" % (LETTER, LETTER)
)


class Speller:
    """A *layout* token is one of whitespace and ASCII punctuation alone."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.texts = [vocabulary.token_bytes(token) or b"" for token in range(vocabulary.size)]
        # Of two ids for one byte, the first is the fallback that a model seldom writes.
        self.ids = {text: token for token, text in enumerate(self.texts) if text}
        self.layout = {token for text, token in self.ids.items() if not WORD_BYTE.search(text)}
        layout_mask = allocate_mask(1, vocabulary)[0]
        allow_only(layout_mask, [*self.layout, *vocabulary.eos_token_ids])
        self.layout_words = np.flatnonzero(layout_mask)
        self.layout_bits = layout_mask[self.layout_words]

    @property
    def memory_bytes(self) -> int:
        return 120 * len(self.texts)  # An object and an entry for each token.

    def spell(self, piece: bytes) -> list[int]:
        """The tokens of one piece, less any bytes that the vocabulary lacks."""
        ids = self.ids
        if piece in ids:
            return [ids[piece]]
        parts = [
            part
            for character in re.findall(rb"(?s).[\x80-\xbf]*", piece)
            for part in ([character] if character in ids else re.findall(rb"(?s).", character))
        ]
        while pairs := [
            (ids[pair], i)
            for i in range(len(parts) - 1)
            if (pair := parts[i] + parts[i + 1]) in ids
        ]:
            i = min(pairs)[1]
            parts[i : i + 2] = [parts[i] + parts[i + 1]]
        return [ids[part] for part in parts if part in ids]


def speller_of(vocabulary: Vocabulary) -> Speller:
    return cached(("speller", vocabulary), lambda: Speller(vocabulary))
