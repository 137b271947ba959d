import json

from schema_checks import check, record, refusal

from cfgdecode import LimitExceeded

INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def test_one_of_leaves_out_the_overlap():
    check({"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, [2, 9], [6, 5, "both"])
    schema = {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
    check(schema, [{"a": 1}, {"b": 1, "c": 2}], [{}, {"a": 1, "b": 2}])
    check({"not": schema}, [{}, {"a": 1, "b": 2}, 1], [{"a": 1}], key_order="any")


def test_wide_unions():
    check({"oneOf": [{"const": n % 2000} for n in range(2001)]}, [1, 1999], [0, 2000])
    tagged = [record(kind={"const": f"k{n}"}, size={"maximum": n}) for n in range(300)]
    check({"oneOf": tagged}, [{"kind": "k7", "size": 7}], [{"kind": "k7", "size": 8}])


def test_a_chain_of_conditions():
    rules = [
        {"if": {"properties": {"kind": {"const": n}}}, "then": {"required": [f"p{n}"]}}
        for n in range(40)
    ]
    accept = [{"kind": 3, "p3": 0}, {"kind": 40}]
    check({"required": ["kind"], "allOf": rules}, accept, [{"kind": 3}, {"kind": 39, "p3": 0}])


def test_if_then_else():
    schema = {"if": {"minimum": 10}, "then": {"multipleOf": 5}, "else": {"const": 1}}
    check(schema, [1, 15, "not a number"], [2, 11])


def test_dependencies():
    for keyword in ("dependencies", "dependentRequired"):
        check({keyword: {"a": ["b"]}}, [{}, {"b": 1}, {"a": 1, "b": 2}], [{"a": 1}])
    for keyword in ("dependencies", "dependentSchemas"):
        check({keyword: {"a": {"maxProperties": 1}}}, [{"a": 1}, [1]], [{"a": 1, "b": 2}])


def test_negating_a_recursive_schema():
    tree = {"anyOf": [INTEGER, {"type": "array", "items": {"$ref": "#/$defs/tree"}}]}
    schema = {"$defs": {"tree": tree}, "not": {"$ref": "#/$defs/tree"}}
    check(schema, ["", [1, [[2, None]]]], [1, [], [1, [[2]]]])


def test_listed_arrays_and_objects_meet_other_keywords():
    schema = {"enum": [[1, 1], [1, 2], ["a"], {"a": 1}, {"b": 1}]}
    schema |= {"items": INTEGER, "uniqueItems": True, "required": ["a"]}
    check(schema, [[1, 2], {"a": 1}], [[1, 1], ["a"], {"b": 1}])
    check({"not": {"const": {"a": [1]}}}, [{}, {"a": [2]}, {"a": [1], "b": 1}], [{"a": [1.0]}])


def test_unevaluated_properties():
    branches = [{"properties": {name: INTEGER}, "required": [name]} for name in "ab"]
    schema = {"anyOf": branches, "unevaluatedProperties": False}
    check(schema, [{"a": 1}, {"a": 1, "b": 2}], [{"a": 1, "b": ""}, {"a": 1, "c": 2}])


def test_unevaluated_items():
    schema = {"allOf": [{"prefixItems": [True]}], "contains": STRING, "unevaluatedItems": INTEGER}
    check(schema, [[None, "a", 1]], [[None, "a", None]])


def test_too_many_combinations_are_refused(monkeypatch):
    monkeypatch.setattr("cfgdecode.limits.schema_work", 20_000)
    linked = {f"a{n}": [f"b{n}", "shared"] for n in range(40)}
    schema = {"properties": {"p": {"dependentRequired": linked}}}
    message = refusal(schema, LimitExceeded)
    assert '"dependentRequired" at #/properties/p/dependentRequired' in message
    assert "limits.schema_work" in message


def test_dependencies_with_one_consequence_do_not_multiply():
    names = [f"a{n}" for n in range(40)]
    schema = {"dependentRequired": {name: ["b"] for name in names}}
    check(schema, [{}, {"b": 1}, {"a7": 1, "a9": 1, "b": 1}], [{"a39": 1}])
    kinds = {name: {"properties": {"kind": {"const": n % 2}}} for n, name in enumerate(names)}
    accept = [{"a0": 1, "a1": 1}, {"a0": 1, "kind": 0, "a2": 1}]
    check({"dependentSchemas": kinds}, accept, [{"a0": 1, "kind": 0, "a1": 1}])
    met = {"required": names, "dependentRequired": {f"x{name}": [name] for name in names}}
    check(met, [dict.fromkeys([*names, "xa1"], 1)], [{"xa1": 1, "a1": 1}])


def variant(number, **keywords):
    fields = {f"f{number}_{n}": {"type": "string"} for n in range(6)}
    return {"type": "object", "properties": {"kind": {"const": number}, **fields}, **keywords}


def test_negated_branches_with_tags_do_not_multiply():
    schema = {"not": {"anyOf": [variant(n, required=["kind"]) for n in range(20)]}}
    accept = [{}, {"kind": 20}, {"kind": 3, "f3_1": 0}, {"f3_1": 0, "x": 0, "kind": 3}]
    check(schema, accept, [{"kind": 3}, {"kind": 3, "f4_1": 0}])


def test_a_branch_that_covers_the_others_is_excluded_first():
    bare = [{"type": "object", "properties": {"kind": {"const": name}}} for name in "ab"]
    schema = {"oneOf": [*map(variant, range(20)), *bare]}
    check(
        schema, [{"kind": 3, "f4_1": 0}, {"kind": "a"}], [{}, {"f3_1": 0}, {"kind": 3, "f3_1": 0}]
    )


def test_copies_of_a_subschema_are_seen_to_be_the_same():
    def branch(name):
        hard = {
            "anyOf": [{"properties": variant(n)["properties"] | {"kind": {}}} for n in range(12)]
        }
        return {"properties": {"shared": hard}, "required": [name]}

    schema = {"type": "object", "oneOf": [branch("a"), branch("b")]}
    check(json.dumps(schema), [{"shared": {}, "a": 1}], [{"shared": {}, "a": 1, "b": 1}])


def test_subschemas_that_only_look_alike_stay_apart():
    values = {"a": {"allOf": [{"const": 1}]}, "b": {"allOf": [{"const": True}]}}
    check({"properties": values}, [{"a": 1, "b": True}], [{"b": 1}, {"a": True}])
    resources = {
        name: {
            "$id": name,
            "$defs": {"own": {"const": name}},
            "items": {"allOf": [{"$ref": "#/$defs/own"}]},
        }
        for name in "ab"
    }
    check(json.dumps({"properties": resources}), [{"a": ["a"], "b": ["b"]}], [{"b": ["a"]}])
