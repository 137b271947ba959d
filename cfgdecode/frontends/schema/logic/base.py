"""The questions that can be asked about the values of a schema, and the state that they share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable

from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import ANY, ENUM, STRING, Part, Schema
from cfgdecode.frontends.schema.logic.algebra import Algebra
from cfgdecode.frontends.schema.logic.case import Case
from cfgdecode.frontends.schema.logic.values import Enums
from cfgdecode.frontends.schema.terminals.strings import read_strings

Tags = dict[Hashable, Collection[Hashable]]  # See `overlap.tags`.

_MAX_PEEK_DEPTH = 8


class Logic(ABC):
    """`combinators` implements the two abstract methods, with helpers that call back into these."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.algebra = Algebra(document)
        self.enums = Enums(document)
        self.known_tags: dict[tuple[int, frozenset[int]], Tags] = {}
        self._read: dict[int, tuple[Part, int, int]] = {}
        self._cases: dict[int, list[Case]] = {}
        self._unfinished: set[int] = set()  # Schemas whose cases are being worked out.
        self._applying: set[int] = set()  # Schemas being applied to the current value.

    @abstractmethod
    def include(self, cases: list[Case], schema: Schema) -> list[Case]:
        """The values of `cases` that fit `schema`."""

    @abstractmethod
    def exclude(self, cases: list[Case], schema: Schema) -> list[Case]:
        """The values of `cases` that do not fit `schema`."""

    def read(self, schema: Part) -> tuple[Part, int, int]:
        found = self._read.get(id(schema))
        if found is None:
            found = self._read[id(schema)] = self.document.read(schema)
        return found

    def cases(self, schema: Schema) -> list[Case]:
        found = self._cases.get(id(schema))
        if found is None:
            outer, self._applying = self._applying, set()
            self._unfinished.add(id(schema))
            found = self._cases[id(schema)] = self.include([Case()], schema)
            self._unfinished.discard(id(schema))
            self._applying = outer
        return found

    def peek(self, schema: Schema) -> list[Case]:
        """Like `cases`, but gives one unconstrained case if `schema` is recursive or too deep."""
        if id(schema) not in self._cases and (
            id(schema) in self._unfinished or len(self._unfinished) > _MAX_PEEK_DEPTH
        ):
            return [Case()]
        return self.cases(schema)

    def implies(self, schema: Schema, other: Schema) -> bool:
        """Whether every value that fits `schema` evidently fits `other`."""
        return not self.cases(self.algebra.all_of([schema, self.algebra.negate(other)]))

    def is_trivial(self, schema: Schema) -> bool:
        return schema if isinstance(schema, bool) else self.read(schema)[1:] == (ANY, 0)

    def has_string(self, schema: Schema, text: str, generous: bool = False) -> bool:
        """Whether `text` surely fits `schema`. See `read_strings` for `generous`."""
        return any(
            case.types & STRING
            and (not case.groups & ENUM or text in self.enums.common(case.parts))
            and read_strings(self.document, case.parts, generous).has(text)
            for case in (self.peek(schema) if generous else self.cases(schema))
        )
