"""Questions about patterns that the engine answers while a schema is read."""

from functools import lru_cache

from cfgdecode import ir
from cfgdecode._core import Constraint, byte_vocabulary
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema.terminals.spelling import NULL, quote


class Probe:
    """Asks the engine about a set of JSON strings, so that no second matcher is needed."""

    def __init__(self, strings: ir.Node) -> None:
        # The other branch keeps an empty set from being a compile error.
        self._root = ir.Choice((ir.Terminal(strings), NULL))

    def is_empty(self) -> bool:
        return not _compiled(self._root).matcher().advance(ord('"'))

    def has(self, text: str) -> bool:
        if any("\ud800" <= char <= "\udfff" for char in ("" if text.isascii() else text)):
            raise GrammarError(f"{text!a} has half a surrogate pair, which no pattern can test")
        matcher = _compiled(self._root).matcher()
        return all(map(matcher.advance, quote(text).encode()))


@lru_cache(maxsize=16)  # Probes are cached for long, so they do not hold the engine's tables.
def _compiled(root: ir.Node) -> Constraint:
    return Constraint(root, byte_vocabulary())
