"""`from_file` reads YAML, and follows a `$ref` to another file. Nothing else opens a file."""

import json

import pytest

from cfgdecode import Grammar, GrammarError, LimitExceeded, limits

DRAFTS = [
    "http://json-schema.org/draft-04/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2020-12/schema",
]


@pytest.fixture
def load(tmp_path):
    def write_and_load(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return Grammar.from_file(tmp_path / next(iter(files)))

    return write_and_load


def check(grammar, good, bad):
    assert [each for each in good if not grammar.accepts(json.dumps(each))] == []
    assert [each for each in bad if grammar.accepts(json.dumps(each))] == []


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ("enum: [no, on, 12:30, 2024-01-01]", ["no", "on", "12:30", "2024-01-01"], [False, 750]),
        ("enum: [true, ~, 010, 0x10, '7']", [True, None, 10, 16, "7"], [8, 7]),
        ("{type: integer, maximum: 1e2}", [100], [101]),
        ("type: [string, null]", ["a", None], [1]),
        ("properties: {200: {type: string}}\nrequired: ['200']", [{"200": "a"}], [{"200": 1}]),
        ("$defs: {a: &a {type: integer}}\nitems: {<<: *a, minimum: 3}", [[3]], [[2], ["a"]]),
        ("&list {type: array, items: *list}", [[[], [[]]]], [[1]]),
    ],
)
def test_yaml(load, text, good, bad):
    check(load({"a.yaml": text}), good, bad)


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("has_ids", [False, True])
def test_references_between_files(load, draft, has_ids):
    def head(name):
        ids = {"id" if "04" in draft else "$id": f"https://example.com/s/{name}"}
        return {"$schema": draft} | (ids if has_ids else {})

    home = "https://example.com/s/" if has_ids else ""
    person = {"age": {"$ref": "parts/my%20age.yml"}, "pet": {"$ref": f"{home}parts/pet.json"}}
    pet = {"name": {"$ref": "#/definitions/name"}, "owner": {"$ref": "../main.json"}}
    files = {
        "main.json": head("main.json") | {"properties": person, "definitions": {"name": {}}},
        "parts/pet.json": head("parts/pet.json")
        | {"properties": pet, "definitions": {"name": {"type": "string"}, "age": {"enum": [1]}}},
        "parts/my age.yml": "$ref: '#/definitions/a'\ndefinitions:\n"
        "  a: {$ref: 'pet.json#/definitions/age'}",
    }
    good = [{"age": 1, "pet": {"name": "Rex", "owner": {"age": 1}}}]
    check(load(files), good, [{"age": 2}, {"pet": {"name": 1}}, {"pet": {"owner": {"age": 2}}}])


def test_anchors_booleans_and_what_is_not_a_reference(load):
    properties = {
        "enum": {"$ref": "b.json#small"},
        "never": {"$ref": "c.json"},
        "data": {"const": {"$ref": "b.json"}},
    }
    files = {
        "a.json": {"properties": properties, "$defs": {"unused": {"$ref": "missing.json"}}},
        "b.json": {"$defs": {"n": {"$anchor": "small", "enum": [1, 2]}}},
        "c.json": "false",
    }
    check(load(files), [{"enum": 2, "data": {"$ref": "b.json"}}], [{"enum": 3}, {"never": 1}])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.yaml": "type: [a"}, r"(?s)a\.yaml is not YAML.*line 1"),
        ({"a.yaml": "const: !!binary YQ=="}, "is not YAML"),
        ({"a.yaml": "a: 1\n---\nb: 2"}, "single document"),
        ({"a.yaml": "- type"}, "must be an object"),
        ({"a.json": {"$ref": "b.json"}, "b.json": "{"}, r"b\.json is not JSON"),
        ({"a.json": {"$ref": "b.json"}}, r"b\.json, which does not exist"),
        ({"a.yaml": r'const: "\UFFFFFFFF"'}, "is not YAML"),
        ({"a.json": {"$ref": "b.json"}, "b.json": {"$schema": DRAFTS[1]}}, "add .*draft-07"),
        ({"a.json": {"$ref": "https://schema.invalid/b.json"}, "b.json": {}}, "nothing is fetched"),
        ({"a.json": {"$ref": "b.json#/x"}, "b.json": {}}, r"b\.json#/x' does not lead"),
        (
            {"a.json": {"$schema": DRAFTS[0], "$ref": "b.json"}, "b.json": {"$schema": DRAFTS[2]}},
            'another "\\$schema"',
        ),
    ],
)
def test_problem(load, files, message):
    with pytest.raises(GrammarError, match=message):
        load(files)


def test_only_from_file_reads_files(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load({"a.json": {"$ref": "b.json"}, "b.json": {"const": 1}}).accepts("1")
    for reference in ("b.json", (tmp_path / "b.json").as_uri()):
        with pytest.raises(GrammarError, match="nothing is fetched"):
            Grammar.from_json_schema({"$ref": reference})


def test_limits(load, monkeypatch):
    monkeypatch.setattr(limits, "schema_length", 5000)
    keys = ", ".join(f"k{n}: 1" for n in range(200))
    merges = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
    for files in [
        {"a.yaml": f"a0: &a0 {{{keys}}}\n{merges}"},
        {"a.yaml": "[" * 2000 + "]" * 2000},
        {"a.json": {"$ref": "b.json", "title": "a" * 3000}, "b.json": {"title": "b" * 3000}},
    ]:
        with pytest.raises(LimitExceeded):
            load(files)
