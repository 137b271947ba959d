"""Splits an object's conditions into groups that have no key in common.

An object with n independent `if`s has 2**n cases, because its keys may come in many orders. If
the keys of each group are written next to each other, the groups' cases add up instead. That
narrows the spelling, so it is done only for an object that would otherwise be refused.
"""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from cfgdecode.frontends.schema.keywords import ENUM, OBJECT, Internal, Part
from cfgdecode.frontends.schema.logic.case import Case
from cfgdecode.frontends.schema.logic.combinators import Combinators

_COUNTS = ("minProperties", "maxProperties", Internal.SOME_PROPERTY)
_ABOUT_ANY_KEY = (*_COUNTS, "additionalProperties", "patternProperties", "propertyNames")
_FEWEST_CONDITIONS = 4
# Measured: a case takes about this much work for each of its keys, and as much as 30 keys besides.
_KEY_COST, _CASE_KEYS = 16, 30


class Group(NamedTuple):
    """The cases of some conditions, which constrain only the keys in `names`."""

    names: dict[str, None]
    cases: list[Case]


def split_conditions(logic: Combinators, schema: Part) -> tuple[Case, list[Group]] | None:
    """The objects of `schema` without its conditions, and the groups. None if it is not split."""
    plain, conditions = logic.unfold(schema)
    if len(conditions) < _FEWEST_CONDITIONS:
        return None
    cases = [Case(OBJECT)]
    for part in plain:
        cases = [new for case in cases for new in logic.add(case, *part)]
    if not cases or _has_any(cases, Case(), _COUNTS):
        return None
    (base,) = cases
    linked = _linked([_names(logic.include(cases, each), base) for each in conditions])
    if len(linked) < 2:
        return None
    groups = []
    for names, indexes in linked:
        cases = [base]
        for index in sorted(indexes):
            cases = logic.include(cases, conditions[index])
        if _has_any(cases, base, _ABOUT_ANY_KEY) or not _names(cases, base).keys() <= names.keys():
            return None
        groups.append(Group(names, cases))
    keys = len(_names([base], Case())) + _CASE_KEYS
    work = _KEY_COST * keys * prod(len(group.cases) for group in groups)
    return (base, groups) if work > logic.document.work_left else None


def _names(cases: list[Case], base: Case) -> dict[str, None]:
    """The keys that are named by the parts that `cases` add to `base`."""
    parts = (part for case in cases for part in case.parts if id(part) not in base.ids)
    return {n: None for p in parts for n in (*p.get("properties", ()), *p.get("required", ()))}


def _has_any(cases: list[Case], base: Case, keywords: Iterable[str | int]) -> bool:
    """Whether `cases` have an enum, or add one of `keywords` to `base`."""
    return any(
        case.groups & ENUM or (id(part) not in base.ids and not part.keys().isdisjoint(keywords))
        for case in cases
        for part in case.parts
    )


def _linked(keys: list[dict[str, None]]) -> list[tuple[dict[str, None], list[int]]]:
    """Joins the sets of keys that overlap. Each result has the indexes of the sets in it."""
    users: dict[str, list[int]] = {}
    for index, names in enumerate(keys):
        for name in names:
            users.setdefault(name, []).append(index)
    linked, seen = [], set()
    for first in range(len(keys)):
        if first not in seen:
            seen.add(first)
            names, indexes = {}, [first]
            for index in indexes:  # The list grows as it is read.
                names |= keys[index]
                found = {other for name in keys[index] for other in users.pop(name, ())} - seen
                indexes += sorted(found)
                seen |= found
            linked.append((names, indexes))
    return linked
