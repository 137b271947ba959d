"""Lowers objects to `ir.Members`: named properties are listed, and classes of keys are unlisted."""

from collections.abc import Container, Iterator, Sequence
from itertools import product

from cfgdecode import ir
from cfgdecode.frontends.schema.keywords import Internal, Part, Schema
from cfgdecode.frontends.schema.logic.shapes import ObjectShape
from cfgdecode.frontends.schema.lowering.base import Lowering
from cfgdecode.frontends.schema.lowering.key_order import OrderedKeys, has_one_order
from cfgdecode.frontends.schema.lowering.keys import ALL_KEYS, KeyClass, key_classes
from cfgdecode.frontends.schema.lowering.scalars import scalar_key
from cfgdecode.frontends.schema.terminals import spelling

Unlisted = tuple[ir.Node, ir.Node]

_VARIANT_COST = 30
_ABOUT_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "propertyNames")


def lower_object(lowering: Lowering, parts: Sequence[Part], ordered: OrderedKeys = None) -> ir.Node:
    shape = ObjectShape(lowering.logic, parts)
    if shape.is_miscounted():
        return ir.NOTHING
    return _Object(lowering, shape, ordered).lower()


class _Object:
    __slots__ = ("_keys", "_lowering", "_named", "_order", "_passable", "_shape")

    def __init__(self, lowering: Lowering, shape: ObjectShape, ordered: OrderedKeys) -> None:
        self._lowering, self._shape = lowering, shape
        self._named = shape.named()
        lowering.document.spend(2 * len(self._named), shape.parts[-1])
        self._order = (
            lowering.options.key_order if has_one_order(shape.parts, self._named) else "any"
        )
        self._passable: Container[int] = ()
        if ordered is not None:
            self._passable = {i for i, name in enumerate(self._named) if name not in ordered}
        self._keys = tuple(map(spelling.key, self._named))

    def lower(self) -> ir.Node:
        shape, lowering = self._shape, self._lowering
        classes = [] if shape.high == len(shape.required) else self._key_classes()
        unlisted = [self._unlisted(key_class) for key_class in classes]
        if shape.demands:
            entries = ir.choice(self._meeting_demands(classes, unlisted))
        else:
            listed = self._listed(self._named, shape.required)
            entries = self._ending_with(listed, unlisted, [], shape.low, shape.high)
        may_be_empty = not (shape.low or shape.required or shape.demands)
        return lowering.punctuation.object.around(entries, may_be_empty)

    def _key_classes(self) -> list[KeyClass]:
        logic, shape = self._lowering.logic, self._shape
        if self._lowering.options.extra_keys or not self._can_go_without_extra_keys():
            return key_classes(logic, shape)
        if not shape.has_patterns:
            return []
        patterns = {key: True for part in shape.parts for key in part.get("patternProperties", ())}
        closing = {"patternProperties": patterns, "additionalProperties": False}
        parts = (*shape.parts, logic.document.derive(shape.parts[-1], closing))
        return key_classes(logic, ObjectShape(logic, parts))

    def _can_go_without_extra_keys(self) -> bool:
        """Whether the schema declares properties, and neither mentions nor needs other keys."""
        shape, origin = self._shape, self._lowering.document.origin
        if shape.demands or shape.low > sum(v is not False for v in self._named.values()):
            return False
        declares = False
        for part in shape.parts:
            written = origin(part)
            if any(keyword in part for keyword in _ABOUT_OTHER_KEYS):
                return False
            if "properties" in part and isinstance(written, dict):  # Negation adds its own.
                declares |= part["properties"] is written.get("properties")
        return declares

    def _listed(
        self, named: dict[str, Schema], required: Container[str]
    ) -> list[tuple[ir.Node, bool]]:
        lower, colon = self._lowering.lower, self._lowering.punctuation.colon
        listed: list[tuple[ir.Node, bool]] = []
        for key, (name, schema) in zip(self._keys, named.items(), strict=True):
            value = lower(schema)
            entry = value if value is ir.NOTHING else ir.Sequence((key, colon, value))
            listed.append((entry, name in required))
        return listed

    def _unlisted(self, key_class: KeyClass) -> Unlisted:
        lowering = self._lowering
        key: ir.Node = spelling.CANONICAL_STRING
        if key_class.keys is not ALL_KEYS:
            key = scalar_key(lowering.logic, key_class.keys)
        if self._keys and isinstance(key, ir.Terminal):
            others = ir.Difference(key.pattern, ir.Choice(self._keys))
            key = ir.Terminal(others, "another key")
        return key, ir.sequence((lowering.punctuation.colon, lowering.lower(key_class.value)))

    def _meeting_demands(
        self, classes: list[KeyClass], unlisted: list[Unlisted]
    ) -> Iterator[ir.Node]:
        """Negation can demand *some* property of a kind. Each name and class is tried for it."""
        shape, lowering = self._shape, self._lowering
        options = [list(self._candidates(part, classes)) for part in shape.demands]
        seen = set()
        for picks in product(*options):
            lowering.document.spend(_VARIANT_COST + 2 * len(self._named), shape.demands[0])
            named, required, needed = dict(self._named), set(shape.required), set()
            for pick, part in zip(picks, shape.demands, strict=True):
                if isinstance(pick, str):
                    values = part[Internal.SOME_PROPERTY][1]
                    named[pick] = lowering.logic.algebra.all_of([named[pick], values])
                    required.add(pick)
                else:
                    needed.add(pick)
            variant = frozenset(required | needed), tuple(map(id, named.values()))
            if variant not in seen:
                seen.add(variant)
                listed = self._listed(named, required)
                free = [entry for index, entry in enumerate(unlisted) if index not in needed]
                last = [unlisted[index] for index in sorted(needed)]
                yield self._ending_with(listed, free, last, shape.low, shape.high)

    def _candidates(self, part: Part, classes: list[KeyClass]) -> Iterator[str | int]:
        logic = self._lowering.logic
        all_of, negate = logic.algebra.all_of, logic.algebra.negate
        keys, values = part[Internal.SOME_PROPERTY]
        for name, schema in self._named.items():
            if logic.has_string(keys, name) and logic.cases(all_of([schema, values])):
                yield name
        for index, key_class in enumerate(classes):
            if id(keys) in key_class.inside and logic.cases(all_of([key_class.value, values])):
                if logic.cases(all_of([key_class.value, negate(values)])):
                    raise logic.document.refuse(
                        part,
                        "patternProperties" if "pattern" in keys else "additionalProperties",
                        'it is negated here, by "not", "oneOf" or "if", and the demand that some '
                        "undeclared key has an invalid value cannot be enforced",
                    )
                yield index

    def _ending_with(
        self,
        listed: list[tuple[ir.Node, bool]],
        free: list[Unlisted],
        last: list[Unlisted],
        low: int,
        high: int | None,
    ) -> ir.Node:
        """Entries that end with a run of at least one from each class of `last`."""
        lowering = self._lowering
        if not last:
            return lowering.members(listed, free, low, high, self._order, self._passable)
        alone = len(last) == 1 and not any(required for _, required in listed)
        lengths = range(1, (max(low, 1) if high is None else high) + 1)
        lowering.document.spend(_VARIANT_COST * len(lengths), self._shape.demands[0])
        ways = []
        for length in lengths:
            is_open = high is None and length == lengths[-1]
            run = lowering.members([], last[-1:], length, None if is_open else length, "any")
            head = self._ending_with(listed, free, last[:-1], low - length, high and high - length)
            ways.append(ir.sequence((head, lowering.punctuation.comma, run)))
            if alone and length >= low:
                ways.append(run)
        return ir.choice(ways)
