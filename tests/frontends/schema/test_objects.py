import json
from itertools import permutations, product

import pytest
from jsonschema import Draft202012Validator
from schema_checks import check, check_texts, record

from cfgdecode import Grammar
from cfgdecode._core import byte_vocabulary

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
PAIR = {"properties": {"a": INTEGER, "b": INTEGER}, "required": ["b"]}


def test_declared_order():
    accept, reject = [{"b": 1}, {"a": 1, "b": 2, "x": None}], [{"x": None, "b": 1}, {"a": 1}]
    check(PAIR, accept, [{"b": 1, "a": 2}, *reject], key_order="declared")
    optional = {"properties": {"a": INTEGER}}
    check(optional, [{"x": 1, "a": 2, "y": 3}], [{"x": 1, "a": "2"}], key_order="declared")


def test_by_default_a_key_waits_only_for_the_required_keys_before_it():
    names = ["note", "reason", "email", "phone", "answer", "extra"]
    schema = {"properties": dict.fromkeys(names[:-1], INTEGER), "required": ["answer", "reason"]}
    grammar = Grammar.from_json_schema(schema)
    for count in range(len(names) + 1):
        for keys in permutations(names, count):
            is_right = {"reason", "answer"} <= set(keys) and all(
                keys.index(required) < place
                for place, key in enumerate(keys)
                for required in {"reason", "answer"}.intersection(names[: names.index(key)])
            )
            assert grammar.accepts(json.dumps(dict.fromkeys(keys, 1))) == is_right, keys


def test_a_key_that_only_some_alternatives_require_holds_none_back():
    def shape(name, size):
        return {"properties": {"shape": {"const": name}}, "required": [size]}

    schema = {
        "properties": {"why": STRING, "radius": INTEGER, "shape": STRING, "side": INTEGER},
        "required": ["why", "shape"],
        "oneOf": [shape("circle", "radius"), shape("square", "side")],
    }
    circle = {"why": "", "shape": "circle", "radius": 1}
    late_reason = {"shape": "circle", "why": "", "radius": 1}
    coloured = {"why": "", "shape": "circle", "colour": "red", "radius": 1}
    check(schema, [circle, coloured], [late_reason, {"why": "", "shape": "circle"}])


def test_a_key_that_is_declared_alone_may_come_anywhere():
    pair = {"properties": {"why": STRING, "answer": INTEGER}, "required": ["why", "answer"]}
    schema = {"allOf": [pair, {"properties": {"id": INTEGER}, "required": ["id"]}]}
    accept = [{"id": 1, "why": "", "answer": 1}, {"why": "", "answer": 1, "id": 1}]
    check(schema, accept, [{"id": 1, "answer": 1, "why": ""}, {"why": "", "answer": 1}])


def test_a_dependency_sets_no_order():
    accept = [dict.fromkeys(keys, 1) for keys in permutations("abx")]
    check({"dependentRequired": {"a": ["b"]}}, accept, [{"a": 1, "x": 1}])


def test_a_document_may_open_with_its_schema():
    schema = PAIR | {"$schema": "http://json-schema.org/draft-07/schema#"}
    value = {"$schema": "pair.json", "b": 1}
    check(schema, [value, {"b": 1, "$schema": ""}], [{"x": 1, "b": 1}])
    check_texts(schema, [], ['{"$schema": "", "b": 1, "$schema": ""}'])
    check(schema, [{"b": 1}], [value], extra_keys=False)
    for closing in ({"additionalProperties": INTEGER}, {"propertyNames": {"maxLength": 1}}):
        check(schema | closing, [{"b": 1}], [value])


def test_a_declared_schema_key_may_come_first_or_in_its_place():
    schema = record(**{"b": INTEGER, "$schema": STRING}) | {"$schema": "https://example.com"}
    check(schema, [{"$schema": "", "b": 1}, {"b": 1, "$schema": ""}], [{"b": 1}])


def test_sorted_keys_keep_only_the_order_on_which_required_agrees():
    written = record(analysis=STRING, shape=STRING, dimensions=STRING)
    written["properties"]["note"] = STRING
    schema = json.dumps(written, sort_keys=True)
    grammar = Grammar.from_json_schema(schema)
    for keys in permutations(written["properties"]):
        is_right = next(key for key in keys if key != "note") == "analysis"
        assert grammar.accepts(json.dumps(dict.fromkeys(keys, ""))) == is_right, keys


def test_keys_that_are_alphabetical_by_chance_keep_their_order():
    by_hand = record(explanation=STRING, output=STRING)
    by_pydantic = json.dumps(by_hand, sort_keys=True)
    for schema in (by_hand | {"required": ["output", "explanation"]}, by_pydantic):
        check(schema, [{"explanation": "", "output": ""}], [{"output": "", "explanation": ""}])


def test_many_optional_keys_in_any_order():
    names = [f"field_{number}" for number in range(300)]
    schema = {"properties": dict.fromkeys(names, INTEGER), "additionalProperties": False}
    backwards = json.dumps(dict.fromkeys(reversed(names), 1))
    check_texts(schema, [backwards], [backwards[:-1] + ', "field_7": 1}'])
    assert "expected" in Grammar.from_json_schema(schema).explain(backwards[:-1] + ",")


def test_extra_keys_can_be_left_out_where_the_schema_is_silent():
    inner = {"properties": {"a": INTEGER}}
    schema = {"properties": {"in": inner, "free": {"type": "object"}}}
    accept = [{"in": {"a": 1}, "free": {"x": 1}}]
    check(schema, accept, [{"x": 1}, {"in": {"x": 1}}], extra_keys=False)
    check(inner | {"additionalProperties": True}, [{"x": 1}], [], extra_keys=False)
    check(inner | {"minProperties": 2}, [{"a": 1, "x": 1}], [{"a": 1}], extra_keys=False)
    check(inner | {"required": ["b"]}, [{"b": 1}], [{"b": 1, "x": 1}], extra_keys=False)
    check(inner | {"patternProperties": {"^p": {}}}, [{"pq": 1}], [{"x": 1}], extra_keys=False)
    both = {"allOf": [inner, {"properties": {"b": INTEGER}}]}
    check(both, [{"a": 1, "b": 2}], [{"a": 1, "x": 2}], extra_keys=False)


def test_leaving_out_extra_keys_lets_nothing_invalid_through():
    inner = {"properties": {"a": INTEGER}}
    check({"not": inner}, [{"a": ""}], [{"x": 1}, {"a": 1, "x": 1}], extra_keys=False)
    one = {"type": "object", "oneOf": [inner, {"properties": {"b": INTEGER}}]}
    check(one, [{"a": 1, "b": ""}], [{"a": 1}, {"b": 1}], extra_keys=False)


def test_any_order_still_requires():
    accept = [{"b": 1, "a": 2}, {"x": 1, "b": 2, "y": 3, "a": 4}]
    check(PAIR, accept, [{"a": 1, "x": 2}], key_order="any")


def test_order_across_subschemas():
    narrowed = {"allOf": [PAIR, {"properties": {"a": {"minimum": 0}}, "required": ["a"]}]}
    check(narrowed, [{"a": 1, "b": 2}], [{"b": 1, "a": 2}])
    more = {"properties": {"c": INTEGER, "d": INTEGER}}
    check({"allOf": [PAIR, more]}, [{"c": 1, "b": 2}, {"b": 2, "c": 1}], [{"c": 1}])


@pytest.mark.parametrize("key_order", ["declared", "required", "any"])
@pytest.mark.parametrize("schema", [True, {"type": "object"}, {"properties": {"a": INTEGER}}])
def test_no_key_repeats(schema, key_order):
    accept = ['{"a": 1, "x": {"x": 2}, "xx": 3}']
    reject = ['{"a": 1, "a": 2}', '{"x": 1, "y": 2, "x": 3}', r'{"x": 1, "\u0078": 2}']
    check_texts(schema, accept, [*reject, '{"x": {"y": 1, "y": 1}}'], key_order=key_order)


def test_no_spelling_of_a_key_dodges_its_schema():
    schema = {"properties": {"a/é": INTEGER}, "patternProperties": {"^n": INTEGER}}
    reject = [r'{"a\/é": ""}', r'{"a/\u00e9": ""}', r'{"\u006e": ""}', '{"a/é": ""}']
    check_texts(schema, ['{"a/é": 1, "a/e": ""}'], reject)


def test_pattern_properties_overlap():
    schema = {
        "properties": {"ab": {"multipleOf": 2}},
        "patternProperties": {"a": {"minimum": 10}, "b": {"maximum": 20}, "^c": False},
        "additionalProperties": STRING,
    }
    accept = [{"a": 99}, {"b": 1}, {"ba": 15}, {"ab": 12}, {"x": ""}]
    check(schema, accept, [{"a": 1}, {"ba": 99}, {"ab": 15}, {"ab": 2}, {"x": 1}, {"ca": 15}])


def test_many_patterns_that_do_not_overlap():
    schema = {"patternProperties": {f"^p{n}_": {"const": n} for n in range(40)}}
    check(schema, [{"p3_x": 3, "p39_": 39, "q": 0}], [{"p3_x": 4}])


def test_property_names_and_counts():
    schema = {"propertyNames": {"maxLength": 1}, "properties": {"long": True}, "minProperties": 1}
    check(schema, [{"a": 1}], [{}, {"long": 1}, {"ab": 1}])
    check(PAIR | {"maxProperties": 2}, [{"b": 1, "x": 2}], [{"a": 1, "b": 2, "x": 3}])


def test_no_comma_once_the_keys_are_used_up():
    schema = {"propertyNames": {"enum": ["a", "b"]}, "additionalProperties": {"const": None}}
    matcher = Grammar.from_json_schema(schema).compile(byte_vocabulary()).matcher()
    text = b'{"b": null, "a": null'
    assert matcher.count_allowed(text + b",") == len(text)


def test_some_key_must_be_undeclared():
    schema = {"type": "object", "not": record(a=INTEGER) | {"required": []}, "maxProperties": 2}
    accept = [{"a": ""}, {"x": 1}, {"a": 1, "x": 1}, {"x": 1, "y": 2}]
    check(schema, accept, [{}, {"a": 1}, {"a": 1, "x": 1, "y": 2}])


def test_some_undeclared_value_must_be_invalid():
    maps = [{"type": "object", "additionalProperties": value} for value in (STRING, INTEGER)]
    check({"oneOf": maps}, [{"a": ""}, {"a": 1}], [{}, {"a": 1, "b": ""}])
    accept = ['{"a": 1}', '{"a": 1, "b": ""}', '{"a": "", "b": 1, "c": ""}']
    check_texts({"not": maps[0]}, accept, ["{}", '{"a": ""}', '{"a": 1, "a": ""}'])


@pytest.mark.parametrize("most", [1, 2, 3])
@pytest.mark.parametrize("names", [{}, {"enum": ["a", "b"]}, {"enum": ["a", "b", "c"]}])
def test_the_keys_that_meet_demands_may_come_in_any_place(names, most):
    broken = [
        {"additionalProperties": STRING},
        {"patternProperties": {"^[ab]$": INTEGER}},
        {"properties": {"a": True}, "additionalProperties": {"type": "null"}},
    ]
    schema = {"propertyNames": names, "maxProperties": most, "not": {"anyOf": broken}}
    grammar, oracle = Grammar.from_json_schema(schema), Draft202012Validator(schema)
    for count in range(4):
        for keys in permutations("abc", count):
            for values in product(["", 1, None], repeat=count):
                value = dict(zip(keys, values, strict=True))
                assert grammar.accepts(json.dumps(value)) == oracle.is_valid(value), value


def test_the_last_key_that_can_meet_a_demand_is_kept_for_it():
    schema = {"type": "object", "not": {"patternProperties": {"^[ab]$": STRING}}}
    matcher = Grammar.from_json_schema(schema).compile(byte_vocabulary()).matcher()
    text = b'{"a": "", "x": "", "b": '
    assert matcher.count_allowed(text + b'"') == len(text)
    assert matcher.count_allowed(text + b"1}") == len(text) + 2


def test_whitespace():
    value = {"a": [1, {"b": []}, {}]}
    compact = json.dumps(value, separators=(",", ":"))
    flexible = [json.dumps(value, indent=indent) for indent in (None, 0, 4, "\t")]
    flexible += ['{ "a" : [ ] }', '{\r\n  "a": 1\r\n}']
    runaway = ["{" + " " * 17 + "}", "{\n\n\n}", "[\n" + " " * 81 + "]", " {}", "{}\n"]
    check_texts(True, [compact, *flexible], runaway)
    check_texts(True, [compact], flexible, whitespace="compact")
    check_texts({"const": value}, [compact, flexible[2]], ['{"a": [1]}'])


def test_unevaluated_properties_asks_for_extra_keys_without_properties_beside_it():
    schema = {"allOf": [{"properties": {"a": {"type": "null"}}}], "unevaluatedProperties": True}
    check(schema, [{"a": None, "b": 1}], [{"a": 1}], extra_keys=False)
