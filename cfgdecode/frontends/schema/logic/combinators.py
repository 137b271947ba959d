"""Turns combinators into a union of cases, exactly.

`include` and `exclude` narrow a case by a schema. Negation moves inwards one level at a time: it
becomes cases whose properties or items have negated schemas, which are expanded when reached.
Two things keep unions small. A case that is evidently empty is dropped at once, and a case is not
split by a schema that it evidently has nothing in common with. So the usual `oneOf`, whose
branches differ in a type or a tag, costs what an `anyOf` does.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import (
    ANY,
    COMPOUND,
    ENUM,
    LOGIC,
    NUMBER,
    OBJECT,
    Internal,
    Part,
    Schema,
)
from cfgdecode.frontends.schema.logic.applicators import conjuncts
from cfgdecode.frontends.schema.logic.base import Logic
from cfgdecode.frontends.schema.logic.case import Case, union
from cfgdecode.frontends.schema.logic.negation import Violations, violations
from cfgdecode.frontends.schema.logic.overlap import Rivals, has_other_tag, possible_types
from cfgdecode.frontends.schema.logic.values import type_of

_Step = tuple[int, frozenset[int], int]  # A case's types and part ids, and a schema's id.

_CASE_COST = 5
_ONLY_REQUIRED = {"required", "type", Internal.ANYWHERE}


class Combinators(Logic):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._conjuncts: dict[int, list[Schema]] = {}
        self._violations: dict[int, Violations] = {}
        self._inclusions: dict[_Step, list[Case]] = {}
        self._exclusions: dict[_Step, list[Case]] = {}
        self._sizes: dict[_Step, int] = {}
        self._bits: dict[int, int] = {}  # Each schema's place in `Case.implied`.

    def include(self, cases: list[Case], schema: Schema) -> list[Case]:
        if isinstance(schema, bool):
            return cases if schema else []
        return union([new for case in cases for new in self._include(case, schema)])

    def exclude(self, cases: list[Case], schema: Schema) -> list[Case]:
        if isinstance(schema, bool):
            return [] if schema else cases
        result = []
        for case in cases:
            key = case.types, case.ids, id(schema)
            if key not in self._exclusions:
                self._exclusions[key] = self._exclude(case, schema)
            result += self._exclusions[key]
        return union(result)

    def add(self, case: Case, part: Part, types: int, groups: int) -> list[Case]:
        """`case` with one more part, unless that evidently leaves nothing."""
        self.document.spend(_CASE_COST, part)
        types &= case.types
        is_tagged = case.types == OBJECT and len(case.parts) > 2 and "properties" in part
        if is_tagged and has_other_tag(self, case, part):  # Keeps a long chain of `if` affordable.
            return []
        if groups == OBJECT and part.keys() <= _ONLY_REQUIRED and _requires(case, part):
            groups = 0  # Then `union` sees that the other branches of an `anyOf` add nothing.
        groups &= ENUM | (types | NUMBER if types & NUMBER else types)
        if types and (groups or types != case.types):
            parts, ids = case.parts, case.ids
            self.document.spend(len(parts), part)
            if groups and id(part) not in ids:
                parts, ids = (*parts, part), ids | {id(part)}
            case = Case(types, parts, case.groups | groups, ids, case.implied)
            types = case.types = possible_types(self, case, groups)
        return [case] if types else []

    def unfold(self, schema: Part) -> tuple[list[tuple[Part, int, int]], list[Schema]]:
        """`schema` as parts that always hold, as `read` gives them, and conditions that branch."""
        plain: dict[int, tuple[Part, int, int]] = {}
        conditions: list[Schema] = []

        def visit(schema: Part) -> None:
            part, _, groups = plain[id(schema)] = self.read(schema)
            if groups & LOGIC:
                conjuncts = self._conjuncts_of(part)
                self.document.spend(len(conjuncts), part)
                for conjunct in conjuncts:
                    if isinstance(conjunct, bool):
                        conditions.append(conjunct)
                    elif id(conjunct) not in plain:
                        visit(conjunct)
                for keyword in ("anyOf", "oneOf", "not"):
                    if keyword in part:
                        conditions.append(self.document.derive(part, {keyword: part[keyword]}))

        visit(schema)
        return list(plain.values()), conditions

    def _include(self, case: Case, schema: Part) -> list[Case]:
        part, types, groups = self.read(schema)
        if not groups & LOGIC:
            return self.add(case, part, types, groups)
        bit = 1 << self._bits.setdefault(id(schema), len(self._bits))
        if case.implied & bit:
            return [case]
        step = case.types, case.ids, id(schema)
        if step not in self._inclusions:
            cases = self._apply(self.add(case, part, types, groups), part)
            self._inclusions[step] = [new.implying(bit) for new in cases]
        return self._inclusions[step]

    def _apply(self, cases: list[Case], part: Part) -> list[Case]:
        """Narrows `cases` by the combinators of `part`."""
        if not cases:
            return cases
        with self._applying_to_value(part):
            for conjunct in self._conjuncts_of(part):
                cases = self.include(cases, conjunct)
            if "anyOf" in part:
                branches = part["anyOf"]
                cases = union([new for branch in branches for new in self.include(cases, branch)])
            if "oneOf" in part:
                cases = union([new for old in cases for new in self._in_one(old, part["oneOf"])])
            return self.exclude(cases, part.get("not", False))

    def _exclude(self, case: Case, schema: Part) -> list[Case]:
        if id(schema) in self._bits and case.implied >> self._bits[id(schema)] & 1:
            return []
        shared = 0
        for common in self._include(case, schema):
            shared |= common.types
        result = [case.only(~shared)] if case.types & ~shared else []
        if not shared:
            return result
        part, _, groups = self.read(schema)
        case = case.only(shared | NUMBER if shared & NUMBER else shared)
        if id(part) not in case.ids:
            result += self._break_plain_keywords(case, part, groups)
        if groups & LOGIC:
            with self._applying_to_value(part):
                for conjunct in self._conjuncts_of(part):
                    result += self.exclude([case], conjunct)
                if "anyOf" in part:
                    result += self._in_none([case], part["anyOf"])
                if "oneOf" in part:
                    result += self._in_none([case], part["oneOf"]) + self._in_two(
                        case, part["oneOf"]
                    )
                result += self.include([case], part.get("not", False))
        return union(result)

    def _break_plain_keywords(self, case: Case, part: Part, groups: int) -> list[Case]:
        if id(part) not in self._violations:
            self._violations[id(part)] = violations(self, part)
        others, tag_broken, tag_holds = self._violations[id(part)]
        result = self.add(case, tag_broken, OBJECT, OBJECT) if tag_broken else []
        objects = [case]
        if result and others and tag_holds:
            objects = self.add(case, tag_holds, OBJECT, OBJECT)
        for kind, violation in others:
            for old in objects if kind == OBJECT else [case]:
                result += self.add(old, violation, kind, kind)
        if groups & ENUM:
            values = self.enums.listed(part)
            cases = self.add(case, self.enums.opposite(part), ANY, ANY & ~COMPOUND)
            for value in values.values():
                if type_of(value) & COMPOUND & case.types:
                    cases = self.exclude(cases, self.enums.shape(part, value))
            result += cases
        return result

    def _in_none(self, cases: list[Case], branches: Sequence[Schema]) -> list[Case]:
        for branch in branches:
            cases = self.exclude(cases, branch)
        return cases

    def _in_one(self, case: Case, branches: Sequence[Schema]) -> Iterator[Case]:
        for _, option, rivals in self._options(case, branches):
            cases = [option]
            for rival in sorted(rivals, key=lambda index: self._size(case, branches[index])):
                if not (cases := self.exclude(cases, branches[rival])):
                    break
            yield from cases

    def _size(self, case: Case, branch: Schema) -> int:
        """Small branches are excluded first: they split least, and often settle the others."""
        key = case.types, case.ids, id(branch)
        if key not in self._sizes:
            parts = (part for new in self.include([case], branch) for part in new.parts)
            self._sizes[key] = sum(1 + len(part.get("properties", ())) for part in parts)
        return self._sizes[key]

    def _in_two(self, case: Case, branches: Sequence[Schema]) -> list[Case]:
        return [
            both
            for index, option, rivals in self._options(case, branches)
            for rival in rivals
            if rival > index
            for both in self.include([option], branches[rival])
        ]

    def _options(
        self, case: Case, branches: Sequence[Schema]
    ) -> Iterator[tuple[int, Case, Iterator[int]]]:
        """Each case of each branch, with the other branches that it may overlap."""
        options = [
            (index, option.only(types))
            for index, branch in enumerate(branches)
            for option in self.include([case], branch)
            for types in (OBJECT, ANY & ~OBJECT)  # A tag tells only objects apart.
            if option.types & types
        ]
        rivals = Rivals(self, options)
        for position, (index, option) in enumerate(options):
            yield index, option, rivals.of(position)

    def _conjuncts_of(self, part: Part) -> list[Schema]:
        if id(part) not in self._conjuncts:
            self._conjuncts[id(part)] = conjuncts(self, part)
        return self._conjuncts[id(part)]

    @contextmanager
    def _applying_to_value(self, part: Part) -> Iterator[None]:
        if id(part) in self._applying:
            raise self.document.endless(part)
        self._applying.add(id(part))
        self.document.applying.append(part)
        yield
        self.document.applying.pop()
        self._applying.remove(id(part))


def _requires(case: Case, part: Part) -> bool:
    """Whether `case` already requires what `part` does, with as much say in the keys' order."""
    names = set(part["required"])
    for other in case.parts:
        if "required" in other and (Internal.ANYWHERE in part or Internal.ANYWHERE not in other):
            names.difference_update(other["required"])
    return not names
