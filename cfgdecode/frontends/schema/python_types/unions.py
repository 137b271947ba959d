"""Unions, with and without a discriminator."""

from contextlib import suppress
from enum import Enum
from typing import Any

from pydantic_core import PydanticOmit

from cfgdecode.frontends.schema.python_types import records
from cfgdecode.frontends.schema.python_types.builders import Json, all_of, any_of
from cfgdecode.frontends.schema.python_types.core import DISTINCT, Core, NotJson
from cfgdecode.frontends.schema.python_types.owners import is_pydantics, name_of
from cfgdecode.frontends.schema.python_types.translation import Translation

# Equal values of these kinds have the same JSON, so that a union of them keeps its items distinct.
_COMPARABLE = {"none", "str", "int", "float", "literal", "enum", "definition-ref"}


def union(translate: Translation, core: Core) -> Json:
    if core.kind == "nullable":
        members = [core.get("schema"), {"type": "none"}]
    else:
        members = [each[0] if isinstance(each, tuple) else each for each in core.get("choices")]
    site = core.onward()
    if core.kind == "union" and not _are_comparable(translate, members):
        distinct = [check for check in site.checks if check.name == DISTINCT]
        Core({"type": "union"}, site._replace(checks=tuple(distinct))).finish()
    branches, causes = [], []
    for member in members:
        try:
            with suppress(PydanticOmit):
                branches.append(translate(member, site))
        except NotJson as cause:
            causes.append(cause)
    if not branches:
        raise causes[0] if causes else PydanticOmit()
    return any_of(branches)


def _are_comparable(translate: Translation, members: list[Json]) -> bool:
    kinds = {translate.definitions.get(m.get("schema_ref", ""), m)["type"] for m in members}
    # Booleans may not be mixed with numbers, because `True` equals 1.
    return kinds <= _COMPARABLE or kinds <= {"none", "str", "bool"}


def tagged_union(translate: Translation, core: Core) -> Json:
    """The tag is required, even where its own model gives it a default."""
    finder, site = core.get("discriminator"), core.onward()
    groups: list[tuple[Json, list[Any]]] = []
    for tag, member in core.get("choices").items():
        if not groups or groups[-1][0] is not member:
            groups.append((member, []))
        groups[-1][1].append(tag.value if isinstance(tag, Enum) else tag)
    if callable(finder):
        if is_pydantics(finder):
            raise core.refuse(f"Pydantic's {name_of(finder)} cannot be enforced")
        translate.user_functions += 1
        return any_of(translate.needed(member, site) for member, _ in groups)
    paths = records.paths_of(finder)
    if any(len(path) > 1 for path in paths):
        raise core.refuse("a discriminator that is a path cannot be enforced")
    keys = [path[0] for path in paths]
    branches = []
    for member, tags in groups:
        ways = [
            {"properties": {key: {"enum": tags}}, "required": [key]}
            | {"additionalProperties": True}
            | ({"not": {"anyOf": [{"required": [k]} for k in keys[:index]]}} if index else {})
            for index, key in enumerate(keys)
        ]
        with suppress(PydanticOmit):
            branches.append(all_of([translate(member, site), any_of(ways)]))
    return any_of(branches)
