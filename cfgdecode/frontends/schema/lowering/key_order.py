"""The order of an object's keys, where several subschemas declare them."""

from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, pairwise, starmap
from operator import le

from cfgdecode.frontends.schema.keywords import OBJECT, Internal, Part
from cfgdecode.frontends.schema.logic.case import Case

OrderedKeys = frozenset[str] | None  # The required keys that keep their order; None if all do.

_SIGNS_OF_SORTING = {"properties", "required", "type"}  # People write "type" first.


def merged_order(
    parts: Sequence[Part], names: Collection[str], ordered: OrderedKeys
) -> tuple[list[str], OrderedKeys] | None:
    """The order of `names`, and the required ones that keep it. None if no author chose one order.

    A key that is declared alone, and is not in the list of the others, has no place among them.
    It is put first and holds none back, so that it may come anywhere. The same goes for the keys
    that only a negation or a dependency names.
    """
    written = [part for part in parts if Internal.ANYWHERE not in part]
    maps = (part["properties"] for part in written if "properties" in part)
    lists = [list(keys) for keys in maps if any(value is not False for value in keys.values())]
    main = max(lists, key=len, default=[])
    declared = {name for keys in lists if len(keys) > 1 for name in keys}
    if declared and [name for name in names if name in declared] not in lists:
        return None
    required = frozenset(name for part in written for name in part.get("required", ()))
    required -= {keys[0] for keys in lists}.difference(main)
    order = sorted(names, key=required.union(main).__contains__)
    return order, required if ordered is None else required & ordered


def agreed_keys(parts: Sequence[Part]) -> OrderedKeys:
    """If a program has sorted the schema's keys, the required keys that still hold others back.

    Sorting loses the author's order of `properties`, but not that of the list `required`. A key
    waits for another only where the two orders agree. Sorted keywords alone prove nothing, because
    Pydantic sorts those and not the fields.
    """
    for part in parts:
        required = part.get("required", ())
        if len(required) < 2 or not part.keys() >= _SIGNS_OF_SORTING:
            continue
        if _is_sorted(part) and _is_sorted(part["properties"]) and not _is_sorted(required):
            return frozenset(accumulate(required, max))
    return None


def _is_sorted(names: Iterable[str]) -> bool:
    return all(starmap(le, pairwise(names)))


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
