"""The bytes that a `tokenizers` decoder makes of one token.

`decode([id])` cannot tell us: it mangles a token that holds part of a character. So the decoder's
description is interpreted, and refused where a token's text would depend on its neighbours.
"""

import re
from collections.abc import Callable
from typing import Any

from cfgdecode.errors import VocabularyError

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]  # GPT-2 writes these bytes from U+0100 on.
# For `str.translate`: GPT-2's characters become bytes; any other will fail to encode.
_BYTE_LEVEL = dict.fromkeys(_INVISIBLE, 0xFFFF) | dict(enumerate(_INVISIBLE, start=0x100))


def piece_bytes(piece: str) -> bytes:
    """One byte for SentencePiece's `<0xNN>`; UTF-8 for any other piece."""
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.encode()


def _byte_level_bytes(piece: str) -> bytes:
    try:
        return piece.translate(_BYTE_LEVEL).encode("latin-1")
    except UnicodeEncodeError:  # An added token, written in ordinary characters.
        return piece.encode()


class DecoderChain:
    """A decoder, from its description in `tokenizer.json`."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.drops_leading_space = False
        self._replacements: list[tuple[str, str]] = []
        self._to_bytes: Callable[[str], bytes] = str.encode
        self._erased_from_first_token: str | None = None
        joined = False
        for step in _steps(description):
            per_token = not joined and self._to_bytes is str.encode
            match step:
                case {"type": "Replace", "pattern": {"String": old}, "content": new} if per_token:
                    self._replacements.append((old, new))
                case {"type": "Metaspace", "replacement": mark} if per_token:
                    self._replacements.append((mark, " "))
                    if step["prepend_scheme"] != "never":
                        self.drops_leading_space = True
                        self._erased_from_first_token = mark
                case {"type": "ByteFallback"} if per_token:
                    self._to_bytes = piece_bytes
                case {"type": "ByteLevel"} if per_token:
                    self._to_bytes, joined = _byte_level_bytes, True
                case {"type": "Fuse"}:
                    joined = True
                case {"type": "Strip", "start": 0, "stop": 0}:
                    pass
                case {"type": "Strip", "content": " ", "start": 1, "stop": 0} if (
                    joined and not self.drops_leading_space
                ):
                    self.drops_leading_space = True
                case _:
                    raise VocabularyError(
                        f"the tokenizer's {step['type']} decoder makes a token's text depend on "
                        "its neighbours, so its output cannot be constrained"
                    )

    def token_bytes(self, piece: str) -> bytes | None:
        """None for a token whose text depends on its position."""
        # Metaspace erases every mark from the first token, not only a leading one.
        if self._erased_from_first_token and self._erased_from_first_token in piece[1:]:
            return None
        for old, new in self._replacements:
            piece = piece.replace(old, new)
        return self._to_bytes(piece) or None


def _steps(description: dict[str, Any]) -> list[dict[str, Any]]:
    if description["type"] != "Sequence":
        return [description]
    return [step for part in description["decoders"] for step in _steps(part)]
