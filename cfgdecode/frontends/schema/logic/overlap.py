"""Cheap proofs that a case is empty, or that two cases share no value.

A missed proof only makes the grammar larger, or at worst causes a refusal, because the engine
prunes dead branches itself. A *tag* is a required property whose value is an enum.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from cfgdecode.frontends.schema.keywords import (
    ARRAY,
    BOOLEAN,
    ENUM,
    FRACTION,
    INTEGER,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    Internal,
    Part,
)
from cfgdecode.frontends.schema.logic.base import Logic, Tags
from cfgdecode.frontends.schema.logic.case import Case
from cfgdecode.frontends.schema.logic.shapes import ArrayShape, ObjectShape
from cfgdecode.frontends.schema.logic.values import key_of, type_of
from cfgdecode.frontends.schema.terminals.numbers import read_numbers
from cfgdecode.frontends.schema.terminals.strings import read_strings

_ATOMS = {key_of(value): value for value in (None, True, False)}
_PAIR_COST = 30
_WHOLE_VALUE = 0  # Stands in for a tag's name where the value itself is an enum.


def possible_types(logic: Logic, case: Case, changed: int) -> int:
    """The types that `case` may have values of, now that keywords of these groups were added."""
    types, parts, document = case.types, case.parts, logic.document
    if case.groups & ENUM:
        found = 0
        # Draft 4 calls 1.0 a non-integer, so a proof may not rely on its being an integer.
        widened = case.types | INTEGER if case.types & FRACTION else case.types
        for value in finite_values(logic, parts, widened, case.groups, generous=True):
            kind = type_of(value)
            if kind & (ARRAY | OBJECT) & ~found:
                shape = logic.enums.shape(parts[0], value)
                kind = possible_types(logic, Case(kind, (*parts, shape)), kind)
            found |= NUMBER if kind == INTEGER else kind
        return types & found
    if types & changed & (NULL | BOOLEAN):
        kept = {type_of(value) for value in finite_values(logic, parts, NULL | BOOLEAN, 0)}
        types &= ~(NULL | BOOLEAN) | sum(kept)
    if len(parts) == 1 and not document.is_derived(parts[0]):
        return types  # Authors rarely contradict themselves within one schema object.
    if types & changed & STRING:
        strings = read_strings(document, parts, generous=True)
        pairs = len(strings.patterns) * (len(strings.patterns) + len(strings.avoided))
        document.spend(_PAIR_COST * pairs, parts[-1])
        if strings.is_empty():
            types &= ~STRING
    if types & changed & NUMBER and read_numbers(parts).is_empty(types):
        types &= ~NUMBER
    if types & changed & ARRAY and ArrayShape(logic, parts).is_empty():
        types &= ~ARRAY
    if types & changed & OBJECT and ObjectShape(logic, parts).is_empty():
        types &= ~OBJECT
    return types


def has_other_tag(logic: Logic, case: Case, part: Part) -> bool:
    """Whether `part` contradicts `case` by allowing only other values for one of its tags."""
    for name, keys in tags(logic, case).items():
        schema = part["properties"].get(name)
        if isinstance(schema, dict):
            tag, _, groups = logic.read(schema)
            if groups & ENUM and logic.enums.listed(tag).keys().isdisjoint(keys):
                return True
    return False


def finite_values(
    logic: Logic, parts: tuple[Part, ...], types: int, groups: int, generous: bool = False
) -> list[Any]:
    """The enum values that fit `parts`. Without an enum, the candidates are null, true and false.

    The insides of arrays and objects are not checked.
    """
    if groups & ENUM:
        values = logic.enums.common(parts).values()
        logic.document.spend(len(values), parts[-1])
    else:
        excluded = [part[Internal.NOT_ENUM] for part in parts if Internal.NOT_ENUM in part]
        values = {k: v for k, v in _ATOMS.items() if not any(k in e for e in excluded)}.values()
    checks: dict[int, Any] = {}
    if groups & types & STRING:
        checks[STRING] = read_strings(logic.document, parts, generous).has
    if groups & types & NUMBER:
        checks[INTEGER] = checks[FRACTION] = read_numbers(parts).has
    if groups & types & ARRAY:
        checks[ARRAY] = partial(_repeats_as_asked, parts)
    return [
        value
        for value in values
        if (kind := type_of(value)) & types and (kind not in checks or checks[kind](value))
    ]


def _repeats_as_asked(parts: tuple[Part, ...], items: list[Any]) -> bool:
    forbidding = (
        Internal.NOT_UNIQUE if len(set(map(key_of, items))) == len(items) else "uniqueItems"
    )
    return not any(part.get(forbidding) for part in parts)


class Rivals:
    """Finds the branches of a `oneOf` that a case may overlap, without trying every pair.

    It indexes the cases by the tag that takes the most different values.
    """

    def __init__(self, logic: Logic, options: list[tuple[int, Case]]) -> None:
        self._options = options
        found = [tags(logic, case) for _, case in options]
        spread = Counter(name for name, _ in {(n, k) for t in found for n in t for k in t[n]})
        best = max(spread, key=lambda name: (spread[name], str(name)), default=_WHOLE_VALUE)
        self._keys = [own.get(best) for own in found]
        self._untagged = [position for position, keys in enumerate(self._keys) if keys is None]
        self._by_key: dict[Hashable, list[int]] = {}
        for position, keys in enumerate(self._keys):
            for key in keys or ():
                self._by_key.setdefault(key, []).append(position)
        self._by_type: dict[tuple[int, bool], list[int]] = {}

    def of(self, position: int) -> Iterator[int]:
        own, case = self._options[position]
        keys = self._keys[position]
        group = case.types, keys is None
        if group not in self._by_type:
            others = range(len(self._options)) if keys is None else self._untagged
            self._by_type[group] = [p for p in others if self._options[p][1].types & case.types]
        seen = {own}
        for other in chain(self._by_type[group], *(self._by_key[key] for key in keys or ())):
            branch = self._options[other][0]
            if branch not in seen:
                seen.add(branch)
                yield branch


def tags(logic: Logic, case: Case) -> Tags:
    """The tags of `case`, each with the values that it can have."""
    key = case.types, case.ids
    if key not in logic.known_tags:
        found: Tags = {}
        if case.groups & ENUM:
            found[_WHOLE_VALUE] = logic.enums.common(case.parts)
        elif case.types == OBJECT:
            shape = ObjectShape(logic, case.parts)
            for name in shape.required:
                values = logic.peek(shape.value_of(name, generous=True))
                if all(value.groups & ENUM for value in values):
                    found[name] = {k for value in values for k in logic.enums.common(value.parts)}
        logic.known_tags[key] = found
    return logic.known_tags[key]
