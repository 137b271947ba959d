"""Helpers for the JSON Schema tests."""

import json

import pytest

from cfgdecode import Grammar, GrammarError


def spell(value):
    return json.dumps(value, ensure_ascii=False)


def check_texts(schema, accept, reject, **options):
    grammar = Grammar.from_json_schema(schema, **options)
    assert [text for text in accept if not grammar.accepts(text)] == []
    assert [text for text in reject if grammar.accepts(text)] == []


def check(schema, accept, reject, **options):
    check_texts(schema, map(spell, accept), map(spell, reject), **options)


def refusal(schema, error=GrammarError):
    with pytest.raises(error) as caught:
        Grammar.from_json_schema(schema)
    return str(caught.value)


def record(**properties):
    """An object with exactly these properties."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
