"""Divides the keys that no part names into classes, each of which has one schema for its values."""

from dataclasses import dataclass, replace

from cfgdecode.frontends.schema.keywords import STRING, Internal, Schema
from cfgdecode.frontends.schema.logic.base import Logic
from cfgdecode.frontends.schema.logic.case import Case
from cfgdecode.frontends.schema.logic.shapes import ObjectShape
from cfgdecode.frontends.schema.terminals.strings import read_pattern

_CLASS_COST = 200  # A class is a product automaton, which each further pattern doubles.
ALL_KEYS = [Case(STRING)]


@dataclass(slots=True)
class KeyClass:
    keys: list[Case]
    value: Schema
    within: list[Case]  # `keys`, before the schemas of `outside` were taken out.
    inside: frozenset[int] = frozenset()  # The ids of the key schemas that the whole class fits.
    outside: tuple[Schema, ...] = ()


def key_classes(logic: Logic, shape: ObjectShape) -> list[KeyClass]:
    """Disjoint classes of keys. The caller must still remove the named keys from them."""
    algebra = logic.algebra
    allowed = logic.include(ALL_KEYS, shape.keys)
    if not (shape.has_patterns or shape.demands):
        value = algebra.all_of([part.get("additionalProperties", True) for part in shape.parts])
        return [] if value is False else [KeyClass(allowed, value, allowed)]
    classes = [KeyClass(allowed, True, allowed)]
    for part in shape.parts:
        rest = part.get("additionalProperties", True)
        patterns = []
        for source, value in part.get("patternProperties", {}).items():
            read_pattern(logic.document, part, "patternProperties", source)
            if not (logic.is_trivial(value) and logic.is_trivial(rest)):
                patterns.append(keys := algebra.matching(part, source))
                classes = _split(logic, classes, keys, value)
        if rest is not True:
            matched = set(map(id, patterns))
            classes = [
                old
                if old.inside & matched
                else replace(old, value=algebra.all_of([old.value, rest]))
                for old in classes
                if rest is not False or old.inside & matched
            ]
    for demand in shape.demands:
        classes = _split(logic, classes, demand[Internal.SOME_PROPERTY][0], True)
    return classes


def _split(logic: Logic, classes: list[KeyClass], keys: Schema, value: Schema) -> list[KeyClass]:
    """Splits each class by `keys`; the values of the half inside must also fit `value`."""
    halves = []
    for old in classes:
        # Starting from `within` leaves out the earlier patterns that `keys` does not overlap.
        inside = within = logic.include(old.within, keys)
        for other in old.outside:
            inside = logic.exclude(inside, other)
        if not inside:
            halves.append(old)
            continue
        if value is not False:
            logic.document.spend(_CLASS_COST << len(old.inside), keys)
            narrowed = logic.algebra.all_of([old.value, value])
            halves.append(KeyClass(inside, narrowed, within, old.inside | {id(keys)}, old.outside))
        if outside := logic.exclude(old.keys, keys):
            halves.append(replace(old, keys=outside, outside=(*old.outside, keys)))
    return halves
