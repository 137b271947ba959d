import json
from itertools import product

import pytest
from jsonschema import Draft202012Validator
from schema_checks import check, check_texts, record, refusal

from cfgdecode import Grammar
from cfgdecode._core import byte_vocabulary

INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def set_of(items, **keywords):
    return {"type": "array", "items": items, "uniqueItems": True, **keywords}


def test_counts():
    check({"minItems": 2, "maxItems": 3}, [[1, 2], [1, 2, 3]], [[], [1], [1, 2, 3, 4]])
    check({"maxItems": 0}, [[]], [[1]])
    check({"minItems": 500, "maxItems": 100_000}, [[0] * 500], [[0] * 499])


def test_prefix_items():
    schema = {"prefixItems": [STRING, INTEGER], "items": {"type": "null"}, "minItems": 1}
    check(schema, [["a"], ["a", 1], ["a", 1, None, None]], [[], [1], ["a", None], ["a", 1, 1]])
    check({"prefixItems": [True, False, True]}, [[], [1]], [[1, 2], [1, 2, 3]])


def test_contains():
    check({"contains": STRING}, [["a"], [1, "a", 2, "b"]], [[], [1, 2]])
    schema = {"contains": STRING, "minContains": 2, "maxContains": 3, "maxItems": 4}
    check(schema, [["a", 1, "b"], ["a"] * 3], [["a", 1], ["a"] * 4, ["a", "b", 1, 2, 3]])
    check(
        {"allOf": [{"contains": {"minimum": 5}}, {"contains": {"maximum": 5}}]}, [[5]], [[4], [6]]
    )


@pytest.mark.parametrize("lengths", [{}, {"maxItems": 0}, {"maxItems": 3}, {"minItems": 3}])
@pytest.mark.parametrize("prefix", [{}, {"prefixItems": [True, {"maximum": 1}]}])
@pytest.mark.parametrize(
    "counts",
    [
        {},
        {"minContains": 2},
        {"minContains": 0, "maxContains": 1},
        {"maxContains": 2},
        {"allOf": [{"contains": {"maximum": 1}}]},
        {"not": {"prefixItems": [True], "items": {"const": 0}}},
    ],
)
def test_contains_beside_lengths_and_a_prefix(counts, prefix, lengths):
    schema = {"contains": {"minimum": 1}, **counts, **prefix, **lengths}
    schema = {"anyOf": [schema, {"type": "null"}]}  # So that some value is always valid.
    grammar, oracle = Grammar.from_json_schema(schema), Draft202012Validator(schema)
    for value in (list(items) for n in range(5) for items in product([0, 1, 2], repeat=n)):
        assert grammar.accepts(json.dumps(value)) == oracle.is_valid(value), value


def test_contains_does_not_unroll_the_length():
    schema = {"contains": STRING, "minContains": 2, "minItems": 3000, "maxItems": 10**9}
    check(schema, [[0] * 2998 + ["", ""]], [[0] * 2999 + [""], [""] * 2999])
    schema = {"contains": STRING, "maxContains": 1, "maxItems": 5000}
    check(schema, [[0] * 4999 + [""]], [[0] * 5000 + [""], ["", 0, ""]])


def test_a_set_of_enum_values():
    labels = [f"标签{n}" for n in range(300)]
    check(set_of({"enum": labels}), [[], labels[::-1]], [[*labels, labels[7]], ["标签"]])
    numbers = [*range(150), 7, "7", None]
    check(set_of({"enum": numbers}, minItems=2), [[12, 1, "7", 7, 120]], [[7, 1, 7], [1], [1, 150]])
    mixed = set_of({"enum": [1, True, "1", None, [1], {"a": 1, "b": 2}]})
    twice = [{"a": 1, "b": 2}, {"b": 2, "a": 1}]
    check(
        mixed,
        [[[1], True, 1, "1", None, twice[1]]],
        [[1, 1.0], [[1], [1.0]], twice],
        key_order="any",
    )


def test_no_spelling_repeats_a_value():
    check_texts(set_of(STRING), ['["a", "ab", ""]'], ['["a", "b", "a"]', r'["a", "\u0061"]'])
    check_texts(set_of(INTEGER), ["[1, 10, -1, 0]"], ["[1, 2, 1]", "[0, -0]", "[1, 1.0]"])
    reject = ["[1, 1.0]", "[0.5, 0.50]", "[0.5, 5e-1]", "[0.1, 0.10000000000000000001]"]
    check_texts(set_of({"type": "number"}), ["[1, 1.5, -1.5]"], reject)
    overlapping = set_of({"anyOf": [STRING, {"enum": ["a", 1]}, {"type": "integer", "minimum": 0}]})
    check(overlapping, [["a", 1, 2]], [["a", "a"], [1, 1], [-1]])


@pytest.mark.parametrize(
    ("items", "text"),
    [
        ({"enum": ["a", "b"]}, '["b","a"'),
        ({"type": "integer", "minimum": 1, "maximum": 3}, "[3,1,2"),
        ({"type": "string", "pattern": "^[xy]$"}, '["x","y"'),
    ],
)
def test_no_comma_once_a_set_is_used_up(items, text):
    grammar = Grammar.from_json_schema(set_of(items), whitespace="compact")
    matcher = grammar.compile(byte_vocabulary()).matcher()
    assert matcher.count_allowed((text + ",").encode()) == len(text)
    assert grammar.accepts(text + "]")


def test_a_set_with_other_keywords():
    check(set_of(STRING, contains={"enum": ["a", "b"]}), [["x", "b", "a"]], [["x"], ["a", "a"]])
    flags = set_of(False, prefixItems=[{"type": "boolean"}] * 2)
    check(flags, [[True, False], [False]], [[True, True]])
    check(set_of(INTEGER, prefixItems=[STRING]), [["a", 1, 2]], [["a", 1, 1]])
    check(set_of(record(a=INTEGER), maxItems=1), [[{"a": 1}]], [[{"a": 1}, {"a": 2}]])


def test_uniqueness_that_cannot_be_enforced_is_refused():
    rows = set_of(record(a=INTEGER), minItems=3, contains={"required": ["b"]}, maxContains=1)
    message = refusal({"properties": {"rows": rows}})
    assert '"uniqueItems" at #/properties/rows/uniqueItems' in message
    assert '"uniqueItems" at #/not/uniqueItems' in refusal({"not": {"uniqueItems": True}})


def test_a_set_in_a_union_needs_no_repeat():
    schema = {"oneOf": [set_of(STRING), {"type": "array", "items": INTEGER}]}
    check(schema, [["a"], [1, 1]], [[], ["a", "a"]])


def test_a_list_under_items_leaves_later_items_unevaluated():
    schema = {
        "$schema": "https://json-schema.org/draft/2019-09/schema",
        "items": [{"type": "string"}],
        "unevaluatedItems": {"type": "null"},
    }
    check(schema, [["a"], ["a", None]], [["a", 1], [None]])
    check(schema | {"additionalItems": True}, [["a", 1]], [[None]])
