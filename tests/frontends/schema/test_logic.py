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
    schema = {"properties": {"p": {"dependentRequired": {f"a{n}": ["b"] for n in range(40)}}}}
    message = refusal(schema, LimitExceeded)
    assert '"dependentRequired" at #/properties/p/dependentRequired' in message
    assert "limits.schema_work" in message
