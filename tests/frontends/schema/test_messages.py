import pytest
from schema_checks import check, record, refusal

from cfgdecode import Grammar, GrammarError, GrammarWarning, LimitExceeded


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "text"}, '"type" at #/type: must be one of null, boolean'),
        ({"items": {"minLength": "3"}}, '"minLength" at #/items/minLength: must be a non-negative'),
        ({"maxItems": -1}, '"maxItems" at #/maxItems'),
        ({"minimum": True}, '"minimum" at #/minimum'),
        ({"maximum": float("nan")}, '"maximum" at #/maximum'),
        ({"multipleOf": 0}, "must be a positive number"),
        ({"required": True}, "must be a list of property names, not True"),
        ({"properties": {"a": "string"}}, '"properties" at #/properties'),
        ({"enum": [{1, 2}]}, "must be a list of JSON values"),
        ({"const": 10**5000}, '"const" at #/const'),
        ({"anyOf": {"type": "null"}}, "must be a list of schemas"),
        ({1: 2}, "a key must be a string"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "draft 3"),
        ('{"type": ', "the schema is not JSON"),
        ("[]", "must be an object, true or false"),
        (object(), "not a dict, JSON text, or a type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_schemas(schema, expected):
    assert expected in refusal(schema)


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (False, "it is false"),
        (record(ok=True, pick={"enum": []}), '"enum" at #/properties/pick'),
        (
            record(a={"type": "integer", "minimum": 5, "maximum": 4, "multipleOf": 2}),
            '"type" together with "minimum" together with "maximum" at #/properties/a',
        ),
        (
            {"$ref": "#/$defs/a", "$defs": {"a": {"type": "string", "const": 1, "title": "A"}}},
            '"type" together with "const" at #/$defs/a',
        ),
        ({"type": "array", "minItems": 1, "items": {"not": {}}}, '"not" at #/items'),
        ({"type": "string", "pattern": "^a{3}$", "maxLength": 2}, '"pattern"'),
        ({"oneOf": [{"type": "null"}, {"const": None}]}, '"oneOf" at #'),
        (record() | {"required": ["a"]}, '"additionalProperties" at #'),
    ],
)
def test_no_instance(schema, expected):
    message = refusal(schema)
    assert "no valid instance" in message
    assert expected in message


@pytest.mark.parametrize(
    "schema",
    [
        record(next={"$ref": "#"}),
        {"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True, "minItems": 3},
        {"type": "string", "pattern": "^(ab)+$", "minLength": 3, "maxLength": 3},
    ],
)
def test_no_instance_that_only_the_engine_sees(schema):
    with pytest.raises(GrammarError):
        Grammar.from_json_schema(schema).accepts("")


def test_an_impossible_optional_property_is_just_absent():
    check({"properties": {"a": {"enum": []}}}, [{}, {"b": 1}], [{"a": 1}])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("maxLenght", "maxLength"),
        ("max_length", "maxLength"),
        ("requred", "required"),
        ("anyof", "anyOf"),
        ("ref", "$ref"),
        ("patterns", "pattern"),
    ],
)
def test_a_near_miss_warns(typed, meant):
    with pytest.warns(GrammarWarning) as caught:
        Grammar.from_json_schema({"items": {typed: 1}})
    expected = f'"{typed}" at #/items/{typed}: not a keyword; did you mean "{meant}"?'
    assert [str(warning.message) for warning in caught] == [expected]


@pytest.mark.filterwarnings("error")
def test_other_unknown_keywords_are_silent():
    schema = {"id": "x", "note": 1, "_format": "date", "x-type": 1, "properties": {"typ": True}}
    check(schema, [{"typ": 1}], [])


@pytest.mark.parametrize("option", [{"whitespace": "none"}, {"key_order": "sorted"}])
def test_bad_options(option):
    with pytest.raises(GrammarError, match=f"{next(iter(option))} must be"):
        Grammar.from_json_schema(True, **option)


def test_text_that_is_too_long(monkeypatch):
    monkeypatch.setattr("cfgdecode.limits.schema_length", 10)
    assert "limits.schema_length" in refusal('{"type": "null"}', LimitExceeded)


def test_a_long_text_is_read_like_a_short_one():
    text = '{"description": "' + "x" * 1_000_000 + '", "enum": [1.5, "\\u00e9", [null]]'
    grammar = Grammar.from_json_schema(text + "}")
    assert [grammar.accepts(each) for each in ("1.5", '"é"', "[null]", "1")] == [1, 1, 1, 0]
    assert "the schema is not JSON" in refusal(text)
