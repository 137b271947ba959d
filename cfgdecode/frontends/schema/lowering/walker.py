"""Walks a schema and gives each subschema one node, however often it is referred to."""

from functools import lru_cache

from cfgdecode import ir
from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import (
    ANY,
    ANY_OF,
    ARRAY,
    COMPOUND,
    ENUM,
    KEYWORDS,
    LOGIC,
    OBJECT,
    REF,
    TYPES,
    Internal,
    Part,
    Schema,
)
from cfgdecode.frontends.schema.logic.case import Case
from cfgdecode.frontends.schema.logic.combinators import Combinators
from cfgdecode.frontends.schema.logic.groups import split_conditions
from cfgdecode.frontends.schema.logic.overlap import finite_values
from cfgdecode.frontends.schema.lowering.arrays import lower_array
from cfgdecode.frontends.schema.lowering.base import Lowering, Options
from cfgdecode.frontends.schema.lowering.diagnosis import no_instance
from cfgdecode.frontends.schema.lowering.implied import implied_keywords
from cfgdecode.frontends.schema.lowering.key_order import OrderedKeys, always_required
from cfgdecode.frontends.schema.lowering.objects import lower_groups, lower_object
from cfgdecode.frontends.schema.lowering.scalars import either, lower_scalars
from cfgdecode.frontends.schema.references import MayShareSubschemas, copy_for_each_resource
from cfgdecode.frontends.schema.terminals.spelling import CANONICAL_STRING, punctuation

_ARRAY_KEYWORDS = [name for name, keyword in KEYWORDS.items() if keyword.group == ARRAY]
_BESIDE_ITEMS = {*_ARRAY_KEYWORDS, Internal.SOME_ITEM, Internal.NOT_UNIQUE} - {"items"}
_SUBSCHEMA_COST = 8
_MAX_DEPTH = 20  # Deeper subschemas wait in a queue, so that nesting does not use up the stack.


def lower_schema(root: Schema, may_share: bool, options: Options) -> ir.Node:
    """`may_share` says that one Python object may occur in several places in `root`."""
    try:
        walker = _Walker(Document(root, may_share), options)
        top = root
        if options.only_objects and isinstance(root, dict) and walker.logic.read(root)[1] != OBJECT:
            top = walker.document.derive(root, {"type": "object", "allOf": [root]})
        node = walker.lower_root(top)
        if node is ir.NOTHING:
            raise no_instance(walker.logic, top, lambda s: walker.lower_root(s) is ir.NOTHING)
        return node
    except MayShareSubschemas:
        return lower_schema(copy_for_each_resource(root), False, options)


class _Walker(Lowering):
    def __init__(self, document: Document, options: Options) -> None:
        super().__init__(document, options)
        self._bare = _bare_types(options.whitespace)
        self._nodes: dict[int, ir.Node] = {id(True): self._bare[ANY], id(False): ir.NOTHING}
        self._case_nodes: dict[tuple[int, frozenset[int], OrderedKeys], ir.Node] = {}
        self._lists: dict[ir.Node, ir.Node] = {}
        self._waiting: list[tuple[ir.Rule, Part, int, int]] = []
        self._depth = 0

    def lower_root(self, schema: Schema) -> ir.Node:
        node = self.lower(schema)
        while self._waiting:
            rule, part, types, groups = self._waiting.pop()
            rule.body = self._body(part, types, groups)
        for finish in self.when_done:
            finish()
        self.when_done.clear()
        return node

    def lower(self, schema: Schema) -> ir.Node:
        node = self._nodes.get(id(schema))
        if node is not None:
            return node
        assert isinstance(schema, dict)
        part, types, groups = self.document.read(schema)
        if not groups and types in self._bare:
            return self._bare[types]
        if groups == REF and types == ANY:
            return self._follow(schema, part)
        if groups & LOGIC and (twin := self.logic.algebra.twin(schema)) is not schema:
            return self.lower(twin)
        if self.options.as_xgrammar and (implied := implied_keywords(part, types, groups)):
            part, types, groups = self.document.read(self.document.derive(part, part | implied))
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
        if types & OBJECT and (split := split_conditions(self.logic, part)):
            others = self.logic.include([Case(ANY & ~OBJECT)], part)
            return either(
                [lower_groups(self, part, *split), *(self._case(c, None) for c in others)]
            )
        cases = self.logic.cases(part)
        ordered = always_required(cases) if self.options.key_order == "required" else None
        return either([self._case(case, ordered) for case in cases])

    def _case(self, case: Case, ordered: OrderedKeys) -> ir.Node:
        key = case.types, case.ids, ordered
        node = self._case_nodes.get(key)
        if node is None:
            node = self._plain(case.parts, case.types, case.groups, ordered)
            if case.types & COMPOUND and not isinstance(node, (ir.Terminal, ir.Rule)):
                node = node if node is ir.NOTHING else ir.Rule("value", node)
            self._case_nodes[key] = node
        return node

    def _plain(
        self, parts: tuple[Part, ...], types: int, groups: int, ordered: OrderedKeys = None
    ) -> ir.Node:
        if types == OBJECT == groups:
            return lower_object(self, parts, ordered)
        if types == ARRAY == groups:
            if len(parts) == 1 and _BESIDE_ITEMS.isdisjoint(parts[0]):
                return self._list_of(self.lower(parts[0].get("items", True)))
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
                nodes.append(self._bare[OBJECT] if is_bare else lower_object(self, parts, ordered))
        return ir.choice(nodes)

    def _list_of(self, item: ir.Node) -> ir.Node:
        """Most arrays constrain only their items, and many have the same ones."""
        if item not in self._lists:
            items = self.punctuation.items(item, 0, None)
            self._lists[item] = ir.Rule("value", self.punctuation.array.around(items, True))
        return self._lists[item]


@lru_cache(maxsize=16)
def _bare_types(whitespace: str) -> dict[int, ir.Node]:
    """The nodes for the schemas that have only a `type`, and for the empty schema."""
    marks = punctuation(whitespace)
    value = ir.Rule("value")
    entry = CANONICAL_STRING, ir.Sequence((marks.colon, value))
    nodes: dict[int, ir.Node] = {
        ARRAY: ir.Rule("array", marks.array.around(marks.items(value, 0, None), True)),
        OBJECT: ir.Rule(
            "object", marks.object.around(ir.Members((), (entry,), marks.comma, 1), True)
        ),
    }
    logic = Combinators(Document(True))
    scalars = lower_scalars(logic, (), ANY, 0)
    value.body = ir.choice([*scalars, nodes[ARRAY], nodes[OBJECT]])
    for types in TYPES.values():
        if not types & COMPOUND:
            (nodes[types],) = lower_scalars(logic, (), types, 0)
    return nodes | {ANY: value}
