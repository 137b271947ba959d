"""The order of an object's keys, where several subschemas declare them."""

from collections.abc import Collection, Sequence

from cfgdecode.frontends.schema.keywords import OBJECT, Part
from cfgdecode.frontends.schema.logic.case import Case

OrderedKeys = frozenset[str] | None  # The required keys that keep their order; None if all do.


def has_one_order(parts: Sequence[Part], names: Collection[str]) -> bool:
    """False if the parts declare different lists of keys, so that no author chose one order."""
    if len(parts) == 1:
        return True
    lists = [list(keys) for part in parts if len(keys := part.get("properties", ())) > 1]
    declared = set().union(*lists)
    return not lists or [name for name in names if name in declared] in lists


def always_required(cases: list[Case]) -> OrderedKeys:
    """If `cases` are alternatives that add to one list of properties, the keys that all require.

    A key that only some alternatives require must not have to precede later keys. Otherwise a
    model that writes `shape` first could not choose a circle, whose `radius` is declared earlier.
    """
    objects = [case for case in cases if case.types & OBJECT]
    if len(objects) < 2:
        return None
    shared = frozenset.intersection(*(case.ids for case in objects))
    if not any(len(p.get("properties", ())) > 1 for p in objects[0].parts if id(p) in shared):
        return None
    required = (
        frozenset(name for part in case.parts for name in part.get("required", ()))
        for case in objects
    )
    return frozenset.intersection(*required)
