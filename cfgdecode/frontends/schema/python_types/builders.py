"""Builds the pieces of the JSON Schema that a type is translated into."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.schema.terminals.patterns import ReadyPattern
from cfgdecode.frontends.schema.terminals.spelling import regex

Json = dict[str, Any]


def all_of(schemas: Iterable[Json]) -> Json:
    kept = [schema for schema in schemas if schema]
    return {"allOf": kept} if len(kept) > 1 else kept[0] if kept else {}


def any_of(schemas: Iterable[Json]) -> Json:
    kept = list(schemas)
    return kept[0] if len(kept) == 1 else {"anyOf": kept}


@lru_cache(maxsize=256)
def _ready(whole: ir.Node) -> ReadyPattern:
    return ReadyPattern(whole)


def matching(whole: str | ir.Node) -> Json:
    """The strings that an ECMA-262 regex, or a pattern, matches from end to end."""
    return {"type": "string", "pattern": _ready(regex(whole) if isinstance(whole, str) else whole)}
