"""Questions about patterns that the engine answers while a schema is read."""

from __future__ import annotations

from cfgdecode import ir, texts
from cfgdecode._core import Constraint
from cfgdecode.errors import GrammarError
from cfgdecode.schema.spelling import NULL, quote
from cfgdecode.vocabulary import byte_vocabulary


class Probe:
    """Asks the engine about a set of JSON strings, so that no second matcher is needed.

    It keeps no constraint, which would keep the engine's tables alive for as long as it is cached.
    """

    def __init__(self, strings: ir.Node) -> None:
        # The other branch keeps an empty set from being a compile error.
        self._root = ir.Choice((ir.Terminal(strings), NULL))

    def is_empty(self) -> bool:
        return not Constraint(self._root, byte_vocabulary()).matcher().advance(ord('"'))

    def has(self, text: str) -> bool:
        if any("\ud800" <= char <= "\udfff" for char in ("" if text.isascii() else text)):
            raise GrammarError(f"{text!a} has half a surrogate pair, which no pattern can test")
        return texts.accepts(Constraint(self._root, byte_vocabulary()), quote(text))
