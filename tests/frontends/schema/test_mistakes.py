"""What is passed as a schema, but is an envelope around one, another dialect, or none at all."""

import json

import pytest
from schema_checks import check, record, refusal

from cfgdecode import Grammar, GrammarWarning

VERDICT = record(ok={"type": "boolean"})
NAMED = {"name": "verdict", "strict": True, "schema": VERDICT}


@pytest.mark.parametrize(
    "envelope",
    [
        NAMED,
        json.dumps(NAMED),
        {"schema": VERDICT},
        {"json_schema": NAMED},
        {"type": "json_schema", "json_schema": NAMED},
        {"type": "json_schema", **NAMED},
        {"type": "json_object", "schema": VERDICT},
        {"format": {"type": "json_schema", "schema": VERDICT}},
        {"type": "function", "function": {"name": "f", "description": "", "parameters": VERDICT}},
        {"name": "f", "input_schema": VERDICT},
        {"name": "f", "inputSchema": VERDICT},
    ],
    ids=str,
)
def test_envelopes_are_opened(envelope):
    check(envelope, [{"ok": True}], [{"ok": 1}, {}, "text"])


def test_references_start_inside_the_envelope():
    schema = {"$defs": {"v": VERDICT}, "$ref": "#/$defs/v"}
    check({"name": "verdict", "schema": schema}, [{"ok": True}], [{}])


@pytest.mark.parametrize(
    ("root", "fix"),
    [
        ({"name": "string"}, '"properties": {"name": {"type": "string"}}'),
        ({"city": {"type": "string"}}, '"properties": {"city": {"type": "string"}}'),
        ({"age": int, "title": "A person"}, '"properties": {"age": {"type": "integer"}}'),
        ({"price": 9.5}, '"properties": {"price": {"type": "number"}}'),
        ({"title": {"type": "string"}}, '"properties": {"title": {"type": "string"}}'),
        ({"id": "integer"}, '"properties": {"id": {"type": "integer"}}'),
        ({"name": {"type": "string"}, "schema": {"type": "string"}}, '"required": ["name", "sc'),
        ({"name": "f", "schema": {"age": "integer"}}, '"properties": {"age": {"type": "integer"}}'),
        ({"propertis": {"a": {}}}, 'did you mean "properties"'),
        ({"type": "object", "schema": VERDICT}, 'pass what is under "schema"'),
        ({**NAMED, "version": 2}, 'pass what is under "schema"'),
    ],
    ids=str,
)
def test_a_root_of_unknown_keys_is_refused_with_the_likely_fix(root, fix):
    assert fix in refusal(root)


@pytest.mark.parametrize(
    "root", [{}, {"title": "Anything", "description": "at all"}, {"$id": "a", "x-note": 1}]
)
def test_annotations_alone_allow_any_json(root):
    check(root, [1, "a", {"b": [None]}], [])


@pytest.mark.parametrize("inner", [{"city": {"type": "string"}}, {"city": "string"}])
def test_a_misplaced_field_deeper_down_is_warned_of(inner):
    with pytest.warns(GrammarWarning, match='#/items/city: .* under "properties"'):
        Grammar.from_json_schema({"type": "array", "items": {"type": "object", **inner}})


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "integer", "minimum": 1}, 1),
        ({"type": "string", "enum": ["a"]}, "a"),
        ({"allOf": [{"$ref": "#/$defs/v"}]}, {"ok": True}),
        ({"$ref": "#/$defs/v"}, {"ok": True}),
    ],
)
def test_nullable_counts_unless_a_draft_is_named(schema, value):
    def document(nullable):
        return {"type": "array", "items": schema | {"nullable": nullable}, "$defs": {"v": VERDICT}}

    check(document(True), [[value, None]], [[0], ["b"], [{}]])
    check(document(False), [[value]], [[None]])
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    check(document(True) | draft, [[value]], [[None]])
