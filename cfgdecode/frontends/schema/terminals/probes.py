"""Asks the engine about a pattern for JSON strings, so that no second matcher is needed."""

from functools import lru_cache

from cfgdecode import ir
from cfgdecode._core import Constraint, byte_vocabulary
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema.terminals.spelling import NULL, quote


def is_empty(strings: ir.Node) -> bool:
    return not _compiled(strings).matcher().advance(ord('"'))


def contains(strings: ir.Node, text: str) -> bool:
    if not text.isascii() and any("\ud800" <= char <= "\udfff" for char in text):
        raise GrammarError(f"{text!a} has half a surrogate pair, which no pattern can test")
    return all(map(_compiled(strings).matcher().advance, quote(text).encode()))


@lru_cache(maxsize=16)  # Only a few are kept, because each holds the engine's tables.
def _compiled(strings: ir.Node) -> Constraint:
    # The `null` branch keeps an empty set of strings from being a compile error.
    return Constraint(ir.Choice((ir.Terminal(strings), NULL)), byte_vocabulary())
