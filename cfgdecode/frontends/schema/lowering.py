"""Walks a schema and gives each subschema one node, however often it is referred to."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cache

from cfgdecode import ir
from cfgdecode.frontends.schema.arrays import lower_array
from cfgdecode.frontends.schema.case import Case
from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.key_order import always_required
from cfgdecode.frontends.schema.keywords import (
    ANY,
    ANY_OF,
    ARRAY,
    COMPOUND,
    ENUM,
    LOGIC,
    OBJECT,
    REF,
    TYPES,
    Part,
    Schema,
)
from cfgdecode.frontends.schema.logic import Logic
from cfgdecode.frontends.schema.objects import lower_object
from cfgdecode.frontends.schema.overlap import finite_values
from cfgdecode.frontends.schema.scalars import either, lower_scalars
from cfgdecode.frontends.schema.spelling import CANONICAL_STRING, punctuation

Firm = frozenset[str] | None  # The required keys that keep their order, if not all do.

_SUBSCHEMA_COST = 8
_MAX_DEPTH = 20  # Deeper subschemas wait in a queue, so that nesting does not use up the stack.


class Lowering:
    def __init__(
        self, document: Document, whitespace: str, key_order: str, extra_keys: bool
    ) -> None:
        self.document = document
        self.logic = Logic(document)
        self.punctuation = punctuation(whitespace)
        self.key_order, self.extra_keys = key_order, extra_keys
        self._bare = _bare_types(whitespace)
        self._nodes: dict[int, ir.Node] = {id(True): self._bare[ANY], id(False): ir.NOTHING}
        self._case_nodes: dict[tuple[int, frozenset[int], Firm], ir.Node] = {}
        self._waiting: list[tuple[ir.Rule, Part, int, int]] = []
        self._depth = 0

    def lower_root(self, schema: Schema) -> ir.Node:
        node = self.lower(schema)
        while self._waiting:
            rule, part, types, groups = self._waiting.pop()
            rule.body = self._body(part, types, groups)
        return node

    def lower(self, schema: Schema) -> ir.Node:
        """`ir.NOTHING` if the schema evidently has no instance."""
        node = self._nodes.get(id(schema))
        if node is not None:
            return node
        assert isinstance(schema, dict)
        part, types, groups = self.document.read(schema)
        if not groups and types in self._bare:
            return self._bare[types]
        if groups == REF and types == ANY:
            return self._follow(schema, part)
        self.document.spend(_SUBSCHEMA_COST, schema)
        if not (groups & LOGIC or types & COMPOUND):
            scalars = lower_scalars(self.logic, (part,), types, groups)
            node = scalars[0] if len(scalars) == 1 else ir.choice(scalars)
        else:
            node = self._nodes[id(schema)] = rule = ir.Rule("value")
            if self._depth >= _MAX_DEPTH:
                self._waiting.append((rule, part, types, groups))
                return rule
            self._depth += 1
            rule.body = self._body(part, types, groups)
            self._depth -= 1
            if rule.body is ir.NOTHING or isinstance(rule.body, (ir.Terminal, ir.Rule)):
                node = rule.body
        self._nodes[id(schema)] = node
        return node

    def members(
        self,
        listed: Sequence[tuple[ir.Node, bool]],
        unlisted: Sequence[tuple[ir.Node, ir.Node]],
        low: int,
        high: int | None,
        order: str,
        passable: Container[int] = (),
    ) -> ir.Node:
        """At least one entry. Those that are `ir.NOTHING` are left out, if they may be."""
        kept = [entry for entry in listed if entry[0] is not ir.NOTHING]
        if len(kept) < len(listed):
            if (ir.NOTHING, True) in listed:
                return ir.NOTHING
            places = [index for index, entry in enumerate(listed) if entry[0] is not ir.NOTHING]
            passable = {new for new, old in enumerate(places) if old in passable}
        classes = tuple([entry for entry in unlisted if ir.NOTHING not in entry])
        low = low if low > 0 else 1
        if (not classes and low > len(kept)) or (high is not None and low > high):
            return ir.NOTHING
        comma = self.punctuation.comma
        return ir.Members(tuple(kept), classes, comma, low, high, order, passable)

    def _follow(self, schema: Part, part: Part) -> ir.Node:
        """Goes along a chain of bare references without recursion."""
        chain = {id(schema)}
        target = self.document.target(part, "$ref")
        while isinstance(target, dict) and "$ref" in target and id(target) not in self._nodes:
            part, types, groups = self.document.read(target)
            if (types, groups) != (ANY, REF):
                break
            if id(target) in chain:
                raise self.document.endless(part)
            chain.add(id(target))
            target = self.document.target(part, "$ref")
        node = self.lower(target)
        for link in chain:
            self._nodes[link] = node
        return node

    def _body(self, part: Part, types: int, groups: int) -> ir.Node:
        if not groups & LOGIC:
            return self._plain((part,), types, groups)
        if groups == ANY_OF and types == ANY:
            return either([self.lower(branch) for branch in part["anyOf"]])
        cases = self.logic.cases(part)
        firm = always_required(cases) if self.key_order == "required" else None
        return either([self._case(case, firm) for case in cases])

    def _case(self, case: Case, firm: Firm) -> ir.Node:
        key = case.types, case.ids, firm
        node = self._case_nodes.get(key)
        if node is None:
            node = self._plain(case.parts, case.types, case.groups, firm)
            if case.types & COMPOUND and not isinstance(node, (ir.Terminal, ir.Rule)):
                node = node if node is ir.NOTHING else ir.Rule("value", node)
            self._case_nodes[key] = node
        return node

    def _plain(
        self, parts: tuple[Part, ...], types: int, groups: int, firm: Firm = None
    ) -> ir.Node:
        if types == OBJECT == groups:
            return lower_object(self, parts, firm)
        if types == ARRAY == groups:
            return lower_array(self, parts)
        nodes = lower_scalars(self.logic, parts, types, groups) if types & ~COMPOUND else []
        if groups & ENUM:
            for value in finite_values(self.logic, parts, types & COMPOUND, groups):
                literal = (self.logic.enums.shape(parts[0], value), *parts)
                if isinstance(value, dict):
                    nodes.append(lower_object(self, literal))
                else:
                    nodes.append(lower_array(self, literal, is_literal=True))
        else:
            if types & ARRAY:
                nodes.append(lower_array(self, parts) if groups & ARRAY else self._bare[ARRAY])
            if types & OBJECT:
                is_bare = not groups & OBJECT
                nodes.append(self._bare[OBJECT] if is_bare else lower_object(self, parts, firm))
        return ir.choice(nodes)


@cache
def _bare_types(whitespace: str) -> dict[int, ir.Node]:
    """The node of each schema that says no more than one type, and of the one that says nothing."""
    marks = punctuation(whitespace)
    value = ir.Rule("value")
    entry = CANONICAL_STRING, ir.Sequence((marks.colon, value))
    nodes: dict[int, ir.Node] = {
        ARRAY: ir.Rule("array", marks.array.around(marks.items(value, 0, None), True)),
        OBJECT: ir.Rule(
            "object", marks.object.around(ir.Members((), (entry,), marks.comma, 1), True)
        ),
    }
    logic = Logic(Document(True))
    scalars = lower_scalars(logic, (), ANY, 0)
    value.body = ir.choice([*scalars, nodes[ARRAY], nodes[OBJECT]])
    for types in TYPES.values():
        if not types & COMPOUND:
            (nodes[types],) = lower_scalars(logic, (), types, 0)
    return nodes | {ANY: value}
