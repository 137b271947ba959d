"""What the modules for arrays and objects need from the walker."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import Schema
from cfgdecode.frontends.schema.logic.combinators import Combinators
from cfgdecode.frontends.schema.terminals.spelling import punctuation


class Options(NamedTuple):
    whitespace: str
    key_order: str
    extra_keys: bool = True
    only_objects: bool = False  # Whether the root must be an object, whatever the schema allows.
    as_xgrammar: bool = False  # Whether to add what `implied` says.


class Lowering(ABC):
    def __init__(self, document: Document, options: Options) -> None:
        self.document, self.options = document, options
        self.logic = Combinators(document)
        self.punctuation = punctuation(options.whitespace)
        self.when_done: list[Callable[[], None]] = []  # Called once every rule has its body.

    @abstractmethod
    def lower(self, schema: Schema) -> ir.Node:
        """The node for a subschema, or `ir.NOTHING` if it evidently has no instance."""

    def members(
        self,
        listed: Sequence[tuple[ir.Node, bool]],
        unlisted: Sequence[tuple[ir.Node, ir.Node]],
        low: int,
        high: int | None,
        order: str,
        passable: Container[int] = (),
        needed: Sequence[tuple[int, ir.Node]] = (),
    ) -> ir.Node:
        """An `ir.Members` of one or more entries, without the optional ones that match nothing."""
        kept = [entry for entry in listed if entry[0] is not ir.NOTHING]
        if len(kept) < len(listed):
            if (ir.NOTHING, True) in listed:
                return ir.NOTHING
            places = [index for index, entry in enumerate(listed) if entry[0] is not ir.NOTHING]
            passable = {new for new, old in enumerate(places) if old in passable}
        classes = tuple([entry for entry in unlisted if ir.NOTHING not in entry])
        if needed:
            if any(ir.NOTHING in (*unlisted[index], rest) for index, rest in needed):
                return ir.NOTHING
            needed = [(classes.index(unlisted[index]), rest) for index, rest in needed]
        low = low if low > 0 else 1
        if (not classes and low > len(kept)) or (high is not None and low > high):
            return ir.NOTHING
        comma = self.punctuation.comma
        return ir.Members(tuple(kept), classes, comma, low, high, order, passable, tuple(needed))
