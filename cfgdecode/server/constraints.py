"""Finds a request's constraint, in the fields that OpenAI, vLLM, SGLang or llama.cpp use."""

import json
from typing import Any, get_args

from cfgdecode.hosts.specs import Kind, Spec, whitespace_for
from cfgdecode.server.errors import ApiError
from cfgdecode.server.protocol import Request, StructuredOutputs, without_nulls

_FIELDS: dict[str, Kind] = {
    "guided_grammar": "grammar",
    "guided_json": "json",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "grammar": "grammar",
    "ebnf": "grammar",
    "regex": "regex",
    "json_schema": "json",
}
_STRUCTURED_FIELDS: tuple[Kind, ...] = get_args(Kind)  # Each is named after its kind.


def find_constraint(request: Request, calls_tools: bool) -> tuple[str | None, Spec | None]:
    """The field that constrains the reply, if any, and its spec. The field `tools` has no spec."""
    given = {field: (kind, getattr(request, field)) for field, kind in _FIELDS.items()}
    if request.response_format is not None:
        given["response_format"] = _read_response_format(without_nulls(request.response_format))
    structured = request.structured_outputs or StructuredOutputs()
    values = dict(structured, json=structured.json_schema)
    given |= {f"structured_outputs.{kind}": (kind, values[kind]) for kind in _STRUCTURED_FIELDS}
    whitespace = whitespace_for(structured.disable_any_whitespace, structured.whitespace_pattern)

    specs: dict[str, Spec | None] = {"tools": None} if calls_tools else {}
    for field, (kind, value) in given.items():
        if value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            specs[field] = Spec(
                kind, text, whitespace, not structured.disable_additional_properties
            )
    if len(specs) > 1:
        message = f"a request takes one constraint, and this has {' and '.join(specs)}"
        raise ApiError(message, list(specs)[-1])
    if request.structured_outputs is not None and not any(specs.values()):
        message = f"structured_outputs needs one of {', '.join(_STRUCTURED_FIELDS)}"
        raise ApiError(message, "structured_outputs")
    if specs and request.stops:
        message = f"stop cannot be used with {next(iter(specs))}: it would cut a valid text short"
        raise ApiError(message, "stop")
    return next(iter(specs.items()), (None, None))


def _read_response_format(response_format: dict[str, Any]) -> tuple[Kind, Any]:
    """The kind of constraint and its value, which is None for free text."""
    match response_format:
        case {"type": "text" | "json_object" as name, **rest} if not rest:
            return "json_object", None if name == "text" else True
        case {
            "type": "json_object" | "json_schema",
            "schema": dict() | bool() as schema,
            **rest,
        } | {
            "type": "json_schema",
            "json_schema": {"schema": dict() | bool() as schema},
            **rest,
        } if rest.keys() <= {"name", "description", "strict"}:
            return "json", schema
        case {"type": "structural_tag"}:
            return "structural_tag", response_format
    raise ApiError(
        'response_format must be {"type": "text"}, {"type": "json_object"}, '
        '{"type": "json_schema", "json_schema": {"name": ..., "schema": {...}}} or '
        '{"type": "structural_tag", ...}',
        "response_format",
    )
