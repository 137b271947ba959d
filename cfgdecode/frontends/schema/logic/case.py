"""A case: one term of a schema in disjunctive normal form."""

from __future__ import annotations

from dataclasses import dataclass

from cfgdecode.frontends.schema.keywords import ANY, Part

_MOST_COMPARED = 256


@dataclass(slots=True, eq=False)
class Case:
    """The values of `types` that fit all of `parts`."""

    types: int = ANY
    parts: tuple[Part, ...] = ()
    groups: int = 0  # The groups of the keywords in `parts`.
    ids: frozenset[int] = frozenset()  # The `id` of each part.
    implied: int = 0  # A bit for each schema with combinators that is known to hold.

    def only(self, types: int) -> Case:
        """The same case, restricted to `types`."""
        if not self.types & ~types:
            return self
        return Case(self.types & types, self.parts, self.groups, self.ids, self.implied)

    def implying(self, bit: int) -> Case:
        return Case(self.types, self.parts, self.groups, self.ids, self.implied | bit)


def union(cases: list[Case]) -> list[Case]:
    """`cases` without those that merely add parts to another."""
    if len(cases) < 2:
        return cases
    merged: dict[frozenset[int], Case] = {}
    for case in cases:
        if twin := merged.get(case.ids):
            types, implied = case.types | twin.types, case.implied & twin.implied
            case = Case(types, twin.parts, case.groups | twin.groups, twin.ids, implied)
        merged[case.ids] = case
    cases = list(merged.values())
    if len(cases) > _MOST_COMPARED:
        return cases
    by_size = sorted(cases, key=lambda case: len(case.ids))
    return [case for case in cases if not _is_covered(case, by_size)]


def _is_covered(case: Case, by_size: list[Case]) -> bool:
    size = len(case.ids)
    for other in by_size:
        if len(other.ids) >= size:
            break
        if other.ids < case.ids and not case.types & ~other.types:
            return True
    return False
