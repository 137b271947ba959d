"""Objects with so many independent conditions that each group's keys are written together."""

import json
import random
from itertools import permutations, product

import pytest
from jsonschema import Draft202012Validator
from schema_checks import check, spell

from cfgdecode import Grammar, GrammarError

VALUES = [1, 2, "x"]
SCHEMAS = [True, {"type": "integer"}, {"const": 1}, {"const": "x"}, {"minimum": 2}]


def form(count):
    properties, conditions = {"why": {"type": "string"}}, []
    for n in range(count):
        properties |= {f"has{n}": {"type": "boolean"}, f"detail{n}": {"type": "string"}}
        is_set = {"properties": {f"has{n}": {"const": True}}, "required": [f"has{n}"]}
        conditions.append({"if": is_set, "then": {"required": [f"detail{n}"]}})
    properties["answer"] = {"type": "integer"}
    return {"properties": properties, "required": ["why", "answer"], "allOf": conditions}


def test_a_hundred_independent_conditions():
    def filled(**more):
        return {"why": "", **more, "answer": 1}

    accept = [filled(), filled(detail90="", has90=True, has3=False), "not an object"]
    accept.append(filled() | {"has7": True, "detail7": "", "other": 1})
    reject = [filled(has90=True), filled(has90=True, detail3=""), {"answer": 1, "why": ""}]
    check(form(100), accept, reject)


def test_keys_stay_together_only_where_the_object_would_be_refused():
    apart = {"why": "", "has0": True, "has1": True, "detail0": "", "detail1": "", "answer": 1}
    check(form(6), [apart], [])
    check(form(12), [], [apart])


def random_condition(rng, names):
    def simple():
        named = {name: rng.choice(SCHEMAS) for name in rng.sample(names, rng.randint(0, 1))}
        return {"properties": named, "required": rng.sample(names, rng.randint(not named, 1))}

    return rng.choice(
        [
            {"if": simple(), "then": simple()},
            {"if": simple(), "then": simple(), "else": simple()},
            {"dependentRequired": {names[0]: names[1:]}},
            {"anyOf": [simple(), simple()]},
            {"oneOf": [simple(), simple()]},
            {"not": simple()},
        ]
    )


@pytest.mark.parametrize("seed", range(40))
def test_groups_agree_with_jsonschema(seed, monkeypatch):
    monkeypatch.setattr("cfgdecode.frontends.schema.logic.groups._KEY_COST", 10**9)
    rng = random.Random(seed)
    pairs = [["a", "b"], ["c", "d"]]
    schema = {
        "properties": {name: rng.choice(SCHEMAS[:2]) for name in rng.sample("abcde", 4)},
        "required": rng.sample("abcde", rng.randrange(3)),
        "additionalProperties": rng.choice(SCHEMAS[:3]),
        "allOf": [random_condition(rng, names) for names in pairs * 2],
    }
    oracle = Draft202012Validator(schema)
    values = [
        {name: value for name, value in zip("abcde", row, strict=True) if value}
        for row in rng.sample(list(product([None, *VALUES], repeat=5)), 60)
    ]
    try:
        grammar = Grammar.from_json_schema(
            schema, key_order=["any", "required", "declared"][seed % 3]
        )
        samples = [json.loads(grammar.sample(n)) for n in range(10)]
    except GrammarError:
        assert not any(map(oracle.is_valid, values))
        return
    for value in [*values, {}]:
        orders = map(dict, permutations(value.items()))
        assert any(grammar.accepts(spell(each)) for each in orders) == oracle.is_valid(value), value
    assert all(map(oracle.is_valid, samples))
