"""What XGrammar takes a schema to imply, where the specification allows more.

Requests to vLLM and SGLang were written for that reading. Each rule only adds a constraint, and the
walker asks only about values that are written, never about negated ones, so every text stays valid.
"""

from contextlib import suppress
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema.keywords import ANY, ENUM, LOGIC, Part
from cfgdecode.frontends.schema.terminals.formats import FORMATS
from cfgdecode.frontends.schema.terminals.patterns import search_pattern

_OTHER_KEYS = {"additionalProperties", "unevaluatedProperties"}
_OTHER_ITEMS = {"items", "unevaluatedItems"}


def implied_keywords(part: Part, types: int, groups: int) -> dict[str, Any]:
    """The keywords to add to `part`, or to replace in it."""
    implied: dict[str, Any] = {}
    if groups & ENUM:
        return implied
    if types == ANY and part.keys() & {"properties", *_OTHER_KEYS}:
        implied["type"] = "object"
    elif types == ANY and part.keys() & {"prefixItems", *_OTHER_ITEMS}:
        implied["type"] = "array"
    if groups & LOGIC:  # Other subschemas may declare more keys or items.
        return implied
    names_keys = part.keys() & {"properties", "patternProperties"} or (
        "required" in part and types != ANY
    )
    if names_keys and not part.keys() & _OTHER_KEYS:
        declared = part.get("properties", {})
        named = declared | {name: True for name in part.get("required", ()) if name not in declared}
        if "patternProperties" in part or part.get("minProperties", 0) <= len(named):
            implied |= {"properties": named, "additionalProperties": False}
    is_tuple = "prefixItems" in part and not part.keys() & {"contains", *_OTHER_ITEMS}
    if is_tuple and part.get("minItems", 0) <= len(part["prefixItems"]):
        implied["items"] = False
    if "pattern" in part and part.get("format") not in FORMATS:  # XGrammar reads only the format.
        with suppress(GrammarError):  # A bad pattern is reported as it was written.
            whole = _whole(part["pattern"])
            longest = search_pattern(whole).high
            if longest is None or longest >= max(part.get("minLength", 0), 1):
                implied["pattern"] = whole
    return implied


def _whole(pattern: str) -> str:
    """A pattern that matches only whole strings. Anchors are slow unless they are outermost."""
    search_pattern(pattern)  # The added group could balance the brackets of a bad pattern.
    is_closed = pattern.endswith("$") and not pattern.endswith("\\$")
    if is_closed and pattern.startswith("^") and pattern.count("|") == pattern.count("$|^"):
        return pattern
    return f"^(?:{pattern[: len(pattern) - is_closed].removeprefix('^')})$"
