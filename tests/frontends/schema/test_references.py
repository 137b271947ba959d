import pytest
from schema_checks import check, check_texts, record, refusal

from cfgdecode import GrammarWarning, LimitExceeded

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def test_pointers():
    schema = {"$defs": {"a/b~ c": [STRING, INTEGER]}, "$ref": "#/$defs/a~1b~0%20c/1"}
    check(schema, [1], ["a"])


def test_an_inner_id_changes_what_a_pointer_means():
    inner = {"$id": "inner.json", "$defs": {"x": STRING}, "items": {"$ref": "#/$defs/x"}}
    for reference in ("#/$defs/inner", "inner.json", "https://example.com/a/inner.json#"):
        schema = {"$id": "https://example.com/a/root.json", "$ref": reference}
        check(schema | {"$defs": {"x": INTEGER, "inner": inner}}, [["a"]], [[1]])
    check({"$defs": {"x": INTEGER}, "items": inner}, [[["a"]]], [[[1]]])
    check({"$defs": {"x": INTEGER, "i": inner}, "$ref": "#/$defs/i/items"}, ["a"], [1])


def test_anchors():
    check({"$defs": {"a": {"$anchor": "n", **INTEGER}}, "$ref": "#n"}, [1], ["a"])
    old = DRAFT_4 | {"definitions": {"a": {"id": "#n", **INTEGER}}, "items": {"$ref": "#n"}}
    check(old, [[1]], [["a"]])


def test_a_dynamic_reference_takes_the_outermost_anchor():
    generic = {"$id": "list", "items": {"$dynamicRef": "#t"}}
    generic["$defs"] = {"default": {"$dynamicAnchor": "t"}}
    text = {"$dynamicAnchor": "t", **STRING}
    check({"$ref": "list", "$defs": {"list": generic, "t": text}}, [["a"]], [[1]])
    middle = {"$id": "middle", "$ref": "list", "$defs": {"t": text}}
    message = refusal({"$ref": "middle", "$defs": {"list": generic, "middle": middle}})
    assert '"$dynamicRef" at #/$defs/list/items/$dynamicRef' in message


def test_keywords_beside_a_reference_follow_the_draft():
    schema = {"definitions": {"n": INTEGER}, "items": {"$ref": "#/definitions/n", "minimum": 5}}
    check(schema, [[5]], [[4], ["a"]])
    with pytest.warns(GrammarWarning, match=r"#/items/\$ref: draft 7 ignores"):
        check(DRAFT_7 | schema, [[4]], [["a"]])


def test_old_forms():
    check(DRAFT_4 | {"minimum": 1, "exclusiveMinimum": True}, [2], [1])
    check(DRAFT_4 | {"maximum": 1, "exclusiveMaximum": False}, [1], [2])
    check(DRAFT_7 | {"items": [STRING], "additionalItems": False}, [["a"]], [[1], ["a", "b"]])
    with pytest.warns(GrammarWarning, match='"const" at #/const: ignored, as draft 4 lacks it'):
        check(DRAFT_4 | {"const": 1, "enum": [[1], 2]}, [2, [1]], [1])


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        ("https://example.com/other.json", "nothing is fetched"),
        ("#/$defs/missing", "does not lead to a schema"),
        ("#missing", "does not lead to a schema"),
        ("#/items", "leads back to itself"),
    ],
)
def test_bad_references(reference, reason):
    message = refusal({"items": {"$ref": reference}})
    assert '"$ref" at #/items/$ref' in message
    assert reason in message


def test_a_loop_through_combinators():
    assert "leads back to itself" in refusal({"not": {"allOf": [{"$ref": "#"}]}})


@pytest.mark.parametrize("combinator", ["allOf", "anyOf"])
def test_shared_definitions_are_not_expanded(combinator):
    levels = {str(n): {combinator: [{"$ref": f"#/$defs/{n + 1}"} for _ in "ab"]} for n in range(40)}
    check({"$defs": levels | {"40": INTEGER}, "$ref": "#/$defs/0", "minimum": 0}, [1], [-1, "a"])


def test_long_chains_and_deep_nesting():
    chain = {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(3000)}
    check({"$defs": chain | {"3000": INTEGER}, "$ref": "#/$defs/0"}, [1], ["a"])
    nested, logic = INTEGER, INTEGER
    for _ in range(1500):
        nested, logic = record(a=nested), {"allOf": [logic]}
    check_texts(nested, ['{"a":' * 1500 + "1" + "}" * 1500], ['{"a": 1}'])
    assert "nested too deeply" in refusal(logic, LimitExceeded)
    assert "nested too deeply" in refusal("[" * 200_000, LimitExceeded)


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: {"allOf": [s]}, lambda s: {"anyOf": [s]}])
def test_one_dict_under_two_ids_resolves_in_each(wrap):
    shared = wrap({"$ref": "#/$defs/v"})

    def resource(name, value):
        return {"$id": f"urn:{name}", "$defs": {"v": value}, "type": "array", "items": shared}

    schema = record(z=shared, a=resource("a", INTEGER), b=resource("b", STRING))
    schema["$defs"] = {"v": {"type": "null"}}
    right = {"z": None, "a": [1], "b": ["x"]}
    check(schema, [right], [right | {"b": [1]}, right | {"a": ["x"]}, right | {"a": [None]}])


def test_a_dict_that_contains_itself_under_a_relative_id_is_refused():
    schema = {"$id": "a/", "type": "array"}
    schema["items"] = schema
    assert "schema_work" in refusal({"items": schema}, LimitExceeded)
