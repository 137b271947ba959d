"""Finds a request's constraint, in the fields that OpenAI, vLLM, SGLang or llama.cpp use."""

import json
from typing import Any, get_args

from cfgdecode.hosts.specs import Kind, Spec, whitespace_for
from cfgdecode.server.errors import ApiError
from cfgdecode.server.protocol import Request, StructuredOutputs, TurnRequest, without_nulls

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
# These constrain the content alone. The others can describe reasoning and calls themselves.
ANSWER_KINDS: tuple[Kind, ...] = ("json", "json_object", "choice")


def find_constraint(request: Request) -> tuple[str | None, Spec | None]:
    """The field that constrains the reply, if any, and its spec."""
    given = {field: (kind, getattr(request, field)) for field, kind in _FIELDS.items()}
    if request.output_format is not None:
        given[request.format_field] = _read_format(request.output_format, request.format_field)
    structured = request.structured_outputs or StructuredOutputs()
    values = dict(structured, json=structured.json_schema)
    given |= {f"structured_outputs.{kind}": (kind, values[kind]) for kind in _STRUCTURED_FIELDS}
    whitespace = whitespace_for(structured.disable_any_whitespace, structured.whitespace_pattern)

    specs = {}
    for field, (kind, value) in given.items():
        if value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            specs[field] = Spec(
                kind, text, whitespace, not structured.disable_additional_properties
            )
    if len(specs) > 1:
        message = f"a request takes one constraint, and this has {' and '.join(specs)}"
        raise ApiError(message, list(specs)[-1])
    if request.structured_outputs is not None and not specs:
        message = f"structured_outputs needs one of {', '.join(_STRUCTURED_FIELDS)}"
        raise ApiError(message, "structured_outputs")
    if not specs:
        return None, None
    [(field, spec)] = specs.items()
    if request.stops:
        raise ApiError(f"stop cannot be used with {field}: it would cut a valid text short", "stop")
    if (
        isinstance(request, TurnRequest)
        and request.may_call_tools
        and spec.kind not in ANSWER_KINDS
    ):
        reason = "only JSON or a choice of strings can take the place of the free text"
        raise ApiError(f"tools and {field} cannot be used together: {reason}", field)
    return field, spec


def _read_format(given: dict[str, Any], field: str) -> tuple[Kind, Any]:
    """The kind of constraint and its value, which is None for free text."""
    match fields := without_nulls(given):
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
            return "structural_tag", fields
    described = '"name": ..., "schema": {...}'
    if field == "response_format":
        described = f'"json_schema": {{{described}}}'
    raise ApiError(
        f'{field} must be {{"type": "text"}}, {{"type": "json_object"}}, '
        f'{{"type": "json_schema", {described}}} or {{"type": "structural_tag", ...}}',
        field,
    )
