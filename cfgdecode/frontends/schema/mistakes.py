"""Finds the schema in what a user passed, and detects input that is not a schema at all.

JSON Schema ignores keys that it does not know. A map of fields, or a schema inside an API's
envelope, would therefore silently allow any JSON.
"""

import json
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema.keywords import (
    ANNOTATIONS,
    KEYWORDS,
    TYPES,
    Part,
    Schema,
    near_miss,
)

# The keys under which OpenAI, Anthropic and MCP put a schema, or an envelope around one.
_ENVELOPE_KEYS = {"response_format", "format", "json_schema", "schema"}
_ENVELOPE_KEYS |= {"function", "parameters", "input_schema", "inputSchema"}
_ENVELOPE_TYPES = ("json_schema", "json_object", "function")
_LABELS = {"name": str, "title": str, "description": str | None, "strict": bool | None}

_RARE_ANNOTATIONS = {"$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
_RARE_ANNOTATIONS |= {"deprecated", "readOnly", "writeOnly", "example", "nullable"}
_RARE_ANNOTATIONS |= {"contentEncoding", "contentMediaType", "contentSchema"}
TEXT_ANNOTATIONS = frozenset({"title", "description", "id"})  # These are common field names too.
_SHOWN_FIELDS = 3


def schema_in(root: Schema) -> Schema:
    """`root` without any envelope. A root that constrains nothing by mistake is refused."""
    unwrapped: list[Part] = []
    while isinstance(root, dict) and (key := _envelope_key(root)):
        if any(root is outer for outer in unwrapped):
            raise GrammarError(f'the schema under "{key}" contains itself')
        unwrapped.append(root)
        root = root[key]
    if root == {"type": "json_object"}:
        return {"type": "object"}
    if isinstance(root, dict):
        _check_root(root)
    return root


def looks_like_field(name: str, value: Any) -> bool:
    """Whether an unknown key seems to be a property that was meant to go under `properties`."""
    if name.startswith(("_", "x-")) or name in _RARE_ANNOTATIONS - TEXT_ANNOTATIONS:
        return False
    if isinstance(value, dict):
        has_keyword = any(key in value for key in ("properties", "$ref", "enum", "anyOf"))
        return has_keyword or _is_type_name(value.get("type"))
    return _is_type_name(value) and name not in TEXT_ANNOTATIONS


def _is_type_name(value: Any) -> bool:
    return isinstance(value, str) and value in TYPES


def _envelope_key(root: Part) -> str | None:
    keys = [key for key in _ENVELOPE_KEYS.intersection(root) if isinstance(root[key], dict)]
    if len(keys) != 1:
        return None
    for name, value in root.items():
        is_label = name in _LABELS and isinstance(value, _LABELS[name])
        if not (name == keys[0] or is_label or (name == "type" and value in _ENVELOPE_TYPES)):
            return None
    if len(root) == 1 and _is_scalar(root[keys[0]]):  # More likely a field with such a name.
        return None
    return keys[0]


def _is_scalar(schema: Part) -> bool:
    return _is_type_name(schema.get("type")) and schema["type"] not in ("object", "array")


def _check_root(root: Part) -> None:
    keywords = KEYWORDS.keys() & root.keys()
    if keywords and (len(keywords) > 1 or root.get("type") != "object"):
        return
    unknown = {
        name: value
        for name, value in root.items()
        if isinstance(name, str) and name not in keywords and not _is_annotation(name, value)
    }
    if keywords:  # Beside `"type": "object"`, only a whole schema in the wrong place is refused.
        unknown = {k: v for k, v in unknown.items() if isinstance(v, dict) and "properties" in v}
        unknown = {name: unknown[name] for name in _ENVELOPE_KEYS.intersection(unknown)}
    if unknown:
        names = ", ".join(f'"{name}"' for name in list(unknown)[:_SHOWN_FIELDS])
        raise GrammarError(
            f"the schema would allow any {'object' if keywords else 'JSON'}, because JSON Schema "
            f"has no keyword {names}; {_likely_fix(unknown)}"
        )


def _is_annotation(name: str, value: Any) -> bool:
    if name in TEXT_ANNOTATIONS:
        return isinstance(value, str | None) and not (name == "id" and _is_type_name(value))
    return name in ANNOTATIONS or name in _RARE_ANNOTATIONS or name.startswith(("_", "x-"))


def _likely_fix(unknown: Part) -> str:
    for name, value in unknown.items():
        if name in _ENVELOPE_KEYS and isinstance(value, dict) and not _is_scalar(value):
            return f'pass what is under "{name}" instead'
        if not looks_like_field(name, value) and (meant := near_miss(name)):
            return f'did you mean "{meant}"?'
    fields = {name: {"type": _likely_type(unknown[name])} for name in list(unknown)[:_SHOWN_FIELDS]}
    example = {"type": "object", "properties": fields, "required": list(fields)}
    return f"for an object with such fields, write {json.dumps(example, ensure_ascii=False)}"


def _likely_type(value: Any) -> str:
    """The type that a field's schema, type name, Python type or example value suggests."""
    named = value.get("type") if isinstance(value, dict) else value
    if _is_type_name(named):
        return str(named)
    kinds = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
    return kinds.get(value if isinstance(value, type) else type(value), "string")
