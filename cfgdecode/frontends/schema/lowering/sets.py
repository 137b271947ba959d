"""Lowers arrays with `uniqueItems` over scalars and enums. `watched_sets` has the others.

In an `ir.Members`, the engine keeps unlisted keys from repeating. So each scalar is given a single
spelling and is treated as such a key. Arrays, objects and required values are listed entries.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.schema.keywords import BOOLEAN, COMPOUND, ENUM, NULL, Part, Schema
from cfgdecode.frontends.schema.logic.case import Case
from cfgdecode.frontends.schema.logic.overlap import finite_values
from cfgdecode.frontends.schema.logic.shapes import ArrayShape, Containing
from cfgdecode.frontends.schema.logic.values import key_of
from cfgdecode.frontends.schema.lowering.base import Lowering
from cfgdecode.frontends.schema.lowering.scalars import scalar_key

_PICK_COST = 200
_FEW_VALUES = 64
_NO_MORE = ir.Repeat(ir.NOTHING)  # The engine indexes only entries that have more than a key.


def _long_enum(key: ir.Node) -> Collection[str]:
    """The texts of `key`, if it has a long list of them. Those are quicker as listed entries."""
    if not (isinstance(key, ir.Terminal) and isinstance(key.pattern, ir.Choice)):
        return ()
    texts = [way.text for way in key.pattern.items if isinstance(way, ir.Text)]
    return dict.fromkeys(texts) if _FEW_VALUES < len(texts) == len(key.pattern.items) else ()


class NeedsWatching(Exception):
    """The items cannot be listed as keys."""


class DistinctItems:
    """The items of an array of `shape`. `part` is the one that has `uniqueItems`."""

    def __init__(self, lowering: Lowering, shape: ArrayShape, part: Part) -> None:
        self._lowering, self._shape, self._part = lowering, shape, part
        self._logic, self._document = lowering.logic, lowering.document
        for need in shape.containing:
            if shape.prefix or need.start or need.low > 1 or need.high is not None:
                raise NeedsWatching

    def items(self, index: int = 0, used: tuple[Any, ...] = ()) -> ir.Node:
        """The items from `index` on, at least one, and none of them in `used`."""
        shape = self._shape
        if shape.high is not None and index >= shape.high:
            return ir.NOTHING
        if index >= len(shape.prefix):
            return self._rest(index, used, (), shape.containing)
        item = self._without(shape.prefix[index], used)
        later = [*shape.prefix, shape.rest][index + 1 : shape.high]
        all_of = self._logic.algebra.all_of
        if any(self._logic.cases(all_of([item, other])) for other in later):
            values = self._values(item)
            picks = [(self._just(item, value), (*used, value)) for value in values]
        else:
            picks = [(self._lowering.lower(item), used)]
        ending = ir.EMPTY if index + 1 >= shape.low else ir.NOTHING
        ways = []
        for node, now_used in picks:
            more = ir.sequence((self._lowering.punctuation.comma, self.items(index + 1, now_used)))
            ways.append(ir.sequence((node, ir.choice((more, ending)))))
        return ir.choice(ways)

    def _rest(
        self,
        index: int,
        used: tuple[Any, ...],
        wanted: tuple[tuple[Schema, Any], ...],
        needs: Sequence[Containing],
    ) -> ir.Node:
        """The items after the prefix. Tries every value that could meet each of `needs`."""
        shape, all_of = self._shape, self._logic.algebra.all_of
        if needs:
            match = all_of([shape.rest, needs[0].schema])
            values = self._values(match)
            return ir.choice(
                self._rest(index, used, (*wanted, (match, value)), needs[1:]) for value in values
            )
        demands: dict[Hashable, list[Schema]] = {}
        for match, value in wanted:
            demands.setdefault(key_of(value), []).extend([match, self._const(value)])
        listed = [(self._lowering.lower(all_of(schemas)), True) for schemas in demands.values()]
        item = self._without(shape.rest, (*used, *(value for _, value in wanted)))
        high = shape.high and shape.high - index
        unlisted: tuple[tuple[ir.Node, ir.Node], ...] = ()
        if high == 1 or not self._logic.cases(item):
            listed.append((self._lowering.lower(item), False))
        else:
            listed += [(self._just(item, value), False) for value in self._compounds(item)]
            key = scalar_key(self._logic, self._logic.cases(item))
            if texts := _long_enum(key):
                listed += [(ir.Sequence((ir.Text(text), _NO_MORE)), False) for text in texts]
            elif key is not ir.NOTHING:
                unlisted = ((key, ir.EMPTY),)
        return self._lowering.members(listed, unlisted, shape.low - index, high, order="any")

    def _compounds(self, item: Schema) -> list[Any]:
        cases = [case.only(COMPOUND) for case in self._logic.cases(item) if case.types & COMPOUND]
        if any(not case.groups & ENUM for case in cases):
            raise NeedsWatching
        return self._distinct(cases)

    def _values(self, schema: Schema) -> list[Any]:
        cases = self._logic.cases(schema)
        if any(not case.groups & ENUM and case.types & ~(NULL | BOOLEAN) for case in cases):
            raise NeedsWatching
        values = self._distinct(cases)
        self._document.spend(_PICK_COST * len(values), self._part, "uniqueItems")
        return values

    def _distinct(self, cases: Sequence[Case]) -> list[Any]:
        values = {
            key_of(value): value
            for case in cases
            for value in finite_values(self._logic, case.parts, case.types, case.groups)
        }
        return list(values.values())

    def _const(self, value: Any) -> Part:
        return self._document.derive(self._part, {"const": value})

    def _just(self, item: Schema, value: Any) -> ir.Node:
        return self._lowering.lower(self._logic.algebra.all_of([self._const(value), item]))

    def _without(self, item: Schema, values: tuple[Any, ...]) -> Schema:
        if not values:
            return item
        taken = self._document.derive(self._part, {"enum": values})
        return self._logic.algebra.all_of([item, self._logic.algebra.negate(taken)])
