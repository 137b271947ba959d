"""Lowers objects to `ir.Members`: named properties are listed, and classes of keys are unlisted."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from cfgdecode import ir
from cfgdecode.frontends.schema.keywords import Internal, Part, Schema
from cfgdecode.frontends.schema.logic.case import Case
from cfgdecode.frontends.schema.logic.groups import Group
from cfgdecode.frontends.schema.logic.shapes import ObjectShape
from cfgdecode.frontends.schema.lowering.base import Lowering
from cfgdecode.frontends.schema.lowering.key_order import OrderedKeys, agreed_keys, merged_order
from cfgdecode.frontends.schema.lowering.keys import ALL_KEYS, KeyClass, key_classes
from cfgdecode.frontends.schema.lowering.scalars import scalar_key
from cfgdecode.frontends.schema.lowering.witnesses import choose_witnesses
from cfgdecode.frontends.schema.terminals import spelling

Listed = tuple[ir.Node, bool]
Unlisted = tuple[ir.Node, ir.Node]

_ABOUT_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "propertyNames")


def lower_object(lowering: Lowering, parts: Sequence[Part], ordered: OrderedKeys = None) -> ir.Node:
    shape = ObjectShape(lowering.logic, parts)
    if shape.is_miscounted():
        return ir.NOTHING
    return _Object(lowering, shape, ordered).lower()


def lower_groups(lowering: Lowering, origin: Part, base: Case, groups: list[Group]) -> ir.Node:
    """The objects of `base` that fit a case of each group, with each group's keys together."""
    names = {name: True for group in groups for name in group.names}
    naming = lowering.document.derive(origin, {"properties": names, Internal.ANYWHERE: True})
    return _Object(lowering, ObjectShape(lowering.logic, (*base.parts, naming)), None).lower(groups)


class _Object:
    __slots__ = ("_keys", "_lowering", "_named", "_order", "_passable", "_shape")

    def __init__(self, lowering: Lowering, shape: ObjectShape, ordered: OrderedKeys) -> None:
        self._lowering, self._shape = lowering, shape
        self._named = shape.named()
        lowering.document.spend(2 * len(self._named), shape.parts[-1])
        self._order = lowering.options.key_order
        if len(shape.parts) > 1 or Internal.ANYWHERE in shape.parts[0]:
            merged = merged_order(shape.parts, self._named, ordered)
            if merged is None:
                self._order = "any"
            elif self._order == "required":
                names, ordered = merged
                self._named = {name: self._named[name] for name in names}
        if self._order == "required" and shape.required:
            if (agreed := agreed_keys(shape.parts)) is not None:
                names = sorted(self._named, key=shape.required.__contains__)
                self._named = {name: self._named[name] for name in names}
                ordered = agreed if ordered is None else agreed & ordered
            if "$schema" in shape.parts[0]:
                ordered = self._put_schema_key_first(ordered)
        self._passable: set[int] = set()
        if ordered is not None:
            self._passable = {i for i, name in enumerate(self._named) if name not in ordered}
        self._keys = tuple(map(spelling.key, self._named))

    def _put_schema_key_first(self, ordered: OrderedKeys) -> OrderedKeys:
        """By convention a document opens with "$schema", wherever its schema declares that key."""
        required = self._shape.required
        if "$schema" in required and next(iter(self._named)) != "$schema":
            ordered = (frozenset(required) if ordered is None else ordered) - {"$schema"}
        if self._lowering.options.extra_keys or "$schema" in self._named:
            self._named = {"$schema": self._shape.value_of("$schema")} | self._named
        return ordered

    def lower(self, groups: Sequence[Group] = ()) -> ir.Node:
        shape, lowering = self._shape, self._lowering
        classes = [] if shape.high == len(shape.required) else self._key_classes()
        unlisted = [self._unlisted(key_class) for key_class in classes]
        listed, low, high = self._listed(self._keys, self._named, shape), shape.low, shape.high
        if groups:
            self._gather(groups, listed)
        if shape.demands:
            entries = ir.choice(self._with_witnesses(classes, listed, unlisted))
        else:
            entries = lowering.members(listed, unlisted, low, high, self._order, self._passable)
        may_be_empty = not (shape.low or shape.demands or any(map(itemgetter(1), listed)))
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
        self, keys: Iterable[ir.Node], named: dict[str, Schema], shape: ObjectShape
    ) -> list[Listed]:
        lower, colon = self._lowering.lower, self._lowering.punctuation.colon
        listed: list[Listed] = []
        for key, (name, schema) in zip(keys, named.items(), strict=True):
            value = lower(schema)
            entry = value if value is ir.NOTHING else ir.Sequence((key, colon, value))
            listed.append((entry, name in shape.required))
        return listed

    def _gather(self, groups: Sequence[Group], listed: list[Listed]) -> None:
        """Replaces each group's entries with one, in the place of its last required key."""
        lowering, required = self._lowering, self._shape.required
        places = {name: index for index, name in enumerate(self._named)}
        for group in groups:
            names = sorted(group.names, key=places.__getitem__)
            if not names:
                continue
            ordered = [n for n in names if n in required and places[n] not in self._passable]
            passable = {index for index, name in enumerate(names) if name not in ordered}
            keys = [self._keys[places[name]] for name in names]
            options, is_required = [], True
            for case in group.cases:
                shape = ObjectShape(lowering.logic, case.parts)
                entries = self._listed(keys, {name: shape.value_of(name) for name in names}, shape)
                options.append(lowering.members(entries, (), 1, None, self._order, passable))
                is_required &= not shape.required.keys().isdisjoint(names)
            for name in names:
                listed[places[name]] = ir.NOTHING, False
            place = places[ordered[-1] if ordered else names[0]]
            listed[place] = ir.choice(options), is_required
            if not ordered:
                self._passable.add(place)

    def _unlisted(self, key_class: KeyClass) -> Unlisted:
        lowering = self._lowering
        key: ir.Node = spelling.CANONICAL_STRING
        if key_class.keys is not ALL_KEYS:
            key = scalar_key(lowering.logic, key_class.keys)
        if self._keys and isinstance(key, ir.Terminal):
            others = ir.Difference(key.pattern, ir.Choice(self._keys))
            key = ir.Terminal(others, "another key")
        return key, ir.sequence((lowering.punctuation.colon, lowering.lower(key_class.value)))

    def _with_witnesses(
        self, classes: list[KeyClass], listed: list[Listed], unlisted: list[Unlisted]
    ) -> Iterator[ir.Node]:
        """One `ir.Members` for each way to meet the demands for *some* property of a kind."""
        shape, lowering = self._shape, self._lowering
        places = {name: index for index, name in enumerate(self._named)}
        for witnesses in choose_witnesses(lowering.logic, shape, self._named, classes):
            entries, passable, needed = list(listed), set(self._passable), []
            for key, value in witnesses:
                rest = ir.sequence((lowering.punctuation.colon, lowering.lower(value)))
                if isinstance(key, int):
                    needed.append((key, rest))
                    continue
                entries[places[key]] = ir.sequence((spelling.key(key), rest)), True
                if key not in shape.required:
                    passable.add(places[key])
            yield lowering.members(
                entries, unlisted, shape.low, shape.high, self._order, passable, needed
            )
