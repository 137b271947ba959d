"""The vocabulary of JSON Schema: its types, its keywords, and what each keyword's value must be."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

Part = dict[Any, Any]
"""A schema object of which only the plain keywords count, and not the combinators."""

Schema = Part | bool

# A set of types is a bit mask. A FRACTION is a number that is not an integer.
NULL, BOOLEAN, INTEGER, FRACTION, STRING, ARRAY, OBJECT = (1 << bit for bit in range(7))
NUMBER = INTEGER | FRACTION
COMPOUND = ARRAY | OBJECT
ANY = NULL | BOOLEAN | NUMBER | STRING | COMPOUND
TYPES = {
    "null": NULL,
    "boolean": BOOLEAN,
    "integer": INTEGER,
    "number": NUMBER,
    "string": STRING,
    "array": ARRAY,
    "object": OBJECT,
}

# A keyword's group is the type that it constrains, or one of these.
ENUM, REF, ANY_OF, OTHER_LOGIC = (1 << bit for bit in range(7, 11))
LOGIC = REF | ANY_OF | OTHER_LOGIC

LATEST_DRAFT = 2020
_UNREACHABLE_COUNT = 2**31 - 1
_TOO_LONG = 10**400


class Internal:
    """Keywords that negation needs and JSON Schema lacks. No user's schema has such keys."""

    NOT_ENUM = 1  # A set of values, as `values.key_of` gives them.
    NOT_PATTERN, NOT_FORMAT, NOT_MULTIPLE, NOT_UNIQUE = range(2, 6)
    SOME_ITEM = 6  # (first index, schema): an item from that index on fits the schema.
    SOME_PROPERTY = 7  # (key schema, value schema): a property fits both.
    ANYWHERE = 8  # The part has no say in the order of the keys that it names or requires.


class Form(NamedTuple):
    fits: Callable[[Any], bool]
    description: str


def _is_schema(value: Any) -> bool:
    return isinstance(value, (dict, bool))


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def _all_strings(values: Any) -> bool:
    try:
        "".join(values)  # Many times quicker than a loop.
    except TypeError:
        return False
    return True


def _is_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) < _TOO_LONG


def _is_json(value: Any) -> bool:
    if _is_list(value):
        return _all_strings(value) or all(map(_is_json, value))
    if isinstance(value, dict):
        return _all_strings(value) and all(map(_is_json, value.values()))
    return value is None or isinstance(value, (str, bool)) or _is_number(value)


def _is_names(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and _all_strings(value)


def _map_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda v: isinstance(v, dict) and _all_strings(v) and all(map(fits, v.values()))


def _is_schema_map(value: Any) -> bool:
    if not (isinstance(value, dict) and _all_strings(value)):
        return False
    values = value.values()
    return _PLAIN_SCHEMAS.issuperset(map(type, values)) or all(map(_is_schema, values))


_PLAIN_SCHEMAS = {dict, bool}
_SCHEMA = Form(_is_schema, "a schema")
_SCHEMAS = Form(lambda v: _is_list(v) and all(map(_is_schema, v)), "a list of schemas")
_SCHEMA_MAP = Form(_is_schema_map, "an object whose values are schemas")
_STRING = Form(lambda v: isinstance(v, str), "a string")
_NUMBER = Form(_is_number, "a finite number of at most 400 digits")
_COUNT = Form(
    lambda v: (type(v) is int or (_is_number(v) and v == int(v))) and v >= 0,
    "a non-negative integer",
)
_TYPE = Form(
    lambda v: v in TYPES if isinstance(v, str) else _is_names(v) and TYPES.keys() >= set(v),
    f"one of {', '.join(TYPES)}, or a list of them",
)
_DEPENDENCIES = Form(
    _map_of(lambda v: _is_schema(v) or _is_names(v)),
    "an object whose values are schemas or lists of names",
)


class Keyword(NamedTuple):
    group: int
    form: Form
    since: int = 4


KEYWORDS = {
    "type": Keyword(0, _TYPE),
    "enum": Keyword(ENUM, Form(lambda v: _is_list(v) and _is_json(v), "a list of JSON values")),
    "const": Keyword(ENUM, Form(_is_json, "a JSON value"), 6),
    "minimum": Keyword(NUMBER, _NUMBER),
    "maximum": Keyword(NUMBER, _NUMBER),
    "exclusiveMinimum": Keyword(NUMBER, _NUMBER),
    "exclusiveMaximum": Keyword(NUMBER, _NUMBER),
    "multipleOf": Keyword(NUMBER, Form(lambda v: _is_number(v) and v > 0, "a positive number")),
    "minLength": Keyword(STRING, _COUNT),
    "maxLength": Keyword(STRING, _COUNT),
    "pattern": Keyword(STRING, _STRING),
    "format": Keyword(STRING, _STRING),
    "items": Keyword(ARRAY, _SCHEMA),
    "prefixItems": Keyword(ARRAY, _SCHEMAS, 2020),
    "additionalItems": Keyword(0, _SCHEMA),
    "minItems": Keyword(ARRAY, _COUNT),
    "maxItems": Keyword(ARRAY, _COUNT),
    "uniqueItems": Keyword(ARRAY, Form(lambda v: isinstance(v, bool), "true or false")),
    "contains": Keyword(ARRAY, _SCHEMA, 6),
    "minContains": Keyword(0, _COUNT, 2019),
    "maxContains": Keyword(0, _COUNT, 2019),
    "properties": Keyword(OBJECT, _SCHEMA_MAP),
    "patternProperties": Keyword(OBJECT, _SCHEMA_MAP),
    "additionalProperties": Keyword(OBJECT, _SCHEMA),
    "propertyNames": Keyword(OBJECT, _SCHEMA, 6),
    "required": Keyword(OBJECT, Form(_is_names, "a list of property names")),
    "minProperties": Keyword(OBJECT, _COUNT),
    "maxProperties": Keyword(OBJECT, _COUNT),
    "$ref": Keyword(REF, _STRING),
    "$recursiveRef": Keyword(OTHER_LOGIC, _STRING, 2019),
    "$dynamicRef": Keyword(OTHER_LOGIC, _STRING, 2020),
    "allOf": Keyword(OTHER_LOGIC, _SCHEMAS),
    "anyOf": Keyword(ANY_OF, _SCHEMAS),
    "oneOf": Keyword(OTHER_LOGIC, _SCHEMAS),
    "not": Keyword(OTHER_LOGIC, _SCHEMA),
    "if": Keyword(OTHER_LOGIC, _SCHEMA, 7),
    "then": Keyword(0, _SCHEMA, 7),
    "else": Keyword(0, _SCHEMA, 7),
    "dependencies": Keyword(OTHER_LOGIC, _DEPENDENCIES),
    "dependentRequired": Keyword(
        OTHER_LOGIC, Form(_map_of(_is_names), "an object whose values are lists of names"), 2019
    ),
    "dependentSchemas": Keyword(OTHER_LOGIC, _SCHEMA_MAP, 2019),
    "unevaluatedItems": Keyword(OTHER_LOGIC, _SCHEMA, 2019),
    "unevaluatedProperties": Keyword(OTHER_LOGIC | OBJECT, _SCHEMA, 2019),
}

# The commonest keys that assert nothing. They are listed only to skip the search for a typo.
ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "$schema", "$comment", "$defs", "definitions"}
)


def count_bounds(parts: Sequence[Part], least: str, most: str) -> tuple[int, int | None]:
    """The tightest bounds that `parts` give with a pair of keywords such as `minItems`."""
    low, high = 0, _UNREACHABLE_COUNT
    for part in parts:
        if least in part:
            low = max(low, int(part[least]))
        if most in part:
            high = min(high, int(part[most]))
    return low, high if high < _UNREACHABLE_COUNT else None


_FOLDED = {name.lower(): name for name in KEYWORDS}


@lru_cache(maxsize=1024)
def near_miss(name: str) -> str | None:
    """The keyword that `name` is one typo away from, ignoring case, `_` and `-`."""
    if name.startswith(("_", "x-")):  # The customary ways to say "not a keyword".
        return None
    folded = name.lower().replace("_", "").replace("-", "")
    if folded in _FOLDED:
        return _FOLDED[folded]
    for candidate, keyword in _FOLDED.items():
        if abs(len(candidate) - len(folded)) < 2 and _is_typo(folded, candidate):
            return keyword
    return None


def _is_typo(typed: str, meant: str) -> bool:
    """Whether one letter was added, dropped or changed, or two neighbours were swapped."""
    if len(meant) < 4:  # Too many ordinary words are one letter from "if" and "not".
        return False
    while typed and meant and typed[0] == meant[0]:
        typed, meant = typed[1:], meant[1:]
    swapped = typed[1::-1] + typed[2:]
    return meant in (typed[1:], swapped) or meant[1:] in (typed, typed[1:])
