"""Under the plugins, a request means what it means to the stock backend of vLLM and SGLang.

The expected verdicts are XGrammar's. Where it is installed, it is asked again.
"""

import json
import random
from functools import cache
from importlib.util import find_spec

import jsonschema
import pytest

from cfgdecode import Grammar, GrammarError, Vocabulary
from cfgdecode.hosts.specs import Spec

VOCABULARY = Vocabulary([bytes([byte]) for byte in range(256)], [256])
INTEGER = {"type": "integer"}
POINT = {"type": "object", "properties": {"a": INTEGER}}
SCHEMAS = [
    (POINT, [{}, {"a": 1}], [{"z": 1}, {"a": 1, "z": 1}]),
    ({"properties": {"a": INTEGER}}, [{"a": 1}], [1, "a", {"z": 1}]),
    ({"type": "object"}, [{"z": {"y": 1}}], [1]),
    ({"type": "object", "properties": {}}, [{}], [{"z": 1}]),
    (POINT | {"additionalProperties": True}, [{"a": 1, "z": 1}], []),
    (POINT | {"unevaluatedProperties": INTEGER}, [{"z": 1}], [{"z": "a"}]),
    (POINT | {"propertyNames": {"maxLength": 2}}, [{"a": 1}], [{"z": 1}]),
    ({"type": "object", "patternProperties": {"^a$": INTEGER}}, [{"a": 1}], [{"z": 1}]),
    ({"type": "array", "items": {"$ref": "#/$defs/p"}, "$defs": {"p": POINT}}, [], [[{"z": 1}]]),
    ({"properties": {"a": {"$ref": "#"}}}, [{"a": {"a": {}}}], [{"a": 1}, {"a": {"z": 1}}]),
    ({"anyOf": [POINT, {"type": "null"}]}, [None, {"a": 1}], [{"z": 1}]),
    ({"oneOf": [POINT | {"required": ["a"]}, INTEGER]}, [{"a": 1}], [{"a": 1, "z": 1}]),
    ({"allOf": [POINT]}, [{"a": 1}], [{"z": 1}]),
    ({"items": INTEGER}, [[1]], [1]),
    ({"type": "array", "prefixItems": [INTEGER]}, [[1]], [[1, 2]]),
    ({"type": "array", "prefixItems": [INTEGER], "items": INTEGER}, [[1, 2]], []),
    ({"type": "string", "pattern": r"\d{2}"}, ["12"], ["x12", "123", "1٣"]),
    ({"type": "string", "pattern": "^a|b"}, ["a", "b"], ["ab", "cb"]),
    ({"type": "string", "pattern": "^a|b$"}, ["a", "b"], ["ax", "xb"]),
    ({"type": "string", "pattern": r"\d+", "maxLength": 5}, ["12"], ["a1"]),
    ({"type": "string", "pattern": r"\d+", "format": "phone"}, ["12"], ["a1"]),
    ({"type": "string", "pattern": "@a", "format": "email"}, ["b@a.org"], ["@a"]),
    ({"required": ["a"]}, [{"a": 1, "z": 1}], []),
    ({"type": "string", "pattern": r"a\$"}, ["a$"], ["a$$", "a"]),
]
REQUESTS = [
    *(
        (
            "json",
            json.dumps(schema),
            *([json.dumps(v, ensure_ascii=False) for v in x] for x in both),
        )
        for schema, *both in SCHEMAS
    ),
    ("regex", r"\d\w", ["1_"], ["٣a", "1é"]),
    ("regex", r"\D\W[^\d\w]", ["٣éé"], ["1é "]),
    ("regex", r"\s+", [" \n\xa0\ufeff"], ["\x1c", "\x85"]),
    ("regex", "^a.b$", ["a\nb", "a\rb", "aéb"], ["ab", "axb\n"]),
    ("regex", r"\a\e[\e]\U0001F600", ["\a\x1b\x1b😀"], ["aeeU0001F600"]),
    ("grammar", r"start: /\d\w./", ["1a."], ["٣a.", "1é.", "1a\n"]),
    ("grammar", r"start: /\d/ %json " + json.dumps(POINT), ['1{"a": 1}'], ["٣{}", '1{"z": 1}']),
]


@cache
def compiler():
    import xgrammar

    return xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)


def xgrammar_accepts(compiled, text):
    import xgrammar

    matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
    return matcher.accept_string(text) and matcher.is_terminated()


def as_tag(kind, text):
    formats = {
        "json": lambda: {"type": "json_schema", "json_schema": json.loads(text)},
        "regex": lambda: {"type": "regex", "pattern": text},
        "grammar": lambda: {"type": "grammar", "grammar": text, "syntax": "lark"},
    }
    return json.dumps({"type": "structural_tag", "format": formats[kind]()})


@pytest.mark.parametrize(("kind", "text", "good", "bad"), REQUESTS, ids=range(len(REQUESTS)))
def test_a_request_and_its_tag_have_xgrammars_verdicts(kind, text, good, bad):
    texts, expected = good + bad, [True] * len(good) + [False] * len(bad)
    for spec in (
        Spec(kind, text, written_for="xgrammar"),
        Spec("structural_tag", as_tag(kind, text)),
    ):
        assert list(map(spec.grammar(VOCABULARY).accepts, texts)) == expected
    if find_spec("xgrammar"):
        name = {"json": "json_schema", "grammar": "lark"}.get(kind, kind)
        compiled = getattr(compiler(), f"compile_{name}")(text)
        assert [xgrammar_accepts(compiled, each) for each in texts] == expected


def random_schema(rng, depth, has_logic):
    def inner():
        return random_schema(rng, depth - 1, has_logic)

    if not depth:
        pattern = {"type": "string", "pattern": rng.choice([r"\d", "^a+", r"\w$", "a|bc"])}
        return rng.choice([{"type": "null"}, {"enum": ["a", True]}, pattern])
    names = rng.sample("abc", rng.randint(0, 1))
    members = {"properties": {name: inner() for name in names}, "required": names[: depth % 2]}
    choices = [members, members | {"type": "object"}, {"items": inner()}]
    choices += [{"type": "array", "prefixItems": [inner()]}, {"anyOf": [inner(), inner()]}]
    if has_logic:
        choices += [{"oneOf": [inner(), inner()]}, {"not": inner()}, members | {"not": inner()}]
    return rng.choice(choices)


def test_xgrammar_accepts_what_is_written_for_random_schemas():
    pytest.importorskip("xgrammar")
    for seed in range(60):
        text = json.dumps(random_schema(random.Random(seed), 2, has_logic=False))
        compiled = compiler().compile_json_schema(text)
        grammar = Spec("json", text, written_for="xgrammar").grammar(VOCABULARY)
        assert all(xgrammar_accepts(compiled, grammar.sample(n)) for n in range(5)), text


def test_what_is_written_stays_valid_under_negation():
    checked = 0
    for seed in range(80):
        schema = random_schema(random.Random(seed), 2, has_logic=True)
        try:
            grammar = Spec("json", json.dumps(schema), written_for="xgrammar").grammar(VOCABULARY)
            texts = [grammar.sample(n) for n in range(5)]
        except GrammarError:  # It has no instance.
            continue
        for text in filter(str.isascii, texts):  # To `jsonschema`, \d and \w are not ASCII.
            jsonschema.Draft202012Validator(schema).validate(json.loads(text))
            checked += 1
    assert checked > 200


@pytest.mark.parametrize(
    "keywords",
    [{"pattern": r"^(?=.*\d)"}, {"pattern": "^(?!admin)"}, {"pattern": "^a", "minLength": 2}],
)
def test_a_pattern_searches_if_no_whole_match_is_long_enough(keywords):
    text = json.dumps({"type": "string", **keywords})
    assert Spec("json", text, written_for="xgrammar").grammar(VOCABULARY).accepts('"a1"')


def test_spellings_that_xgrammar_refuses_keep_their_usual_meaning():
    grammar = Spec("regex", r"(?i)(?!b)\p{L}{,2}", written_for="xgrammar").grammar(VOCABULARY)
    assert list(map(grammar.accepts, ["", "Aé", "B", "a{,2}"])) == [True, True, False, False]


@pytest.mark.parametrize(
    ("whitespace", "options"),
    [
        ("spaced", {"any_whitespace": False}),
        ("compact", {"any_whitespace": False, "separators": (",", ":")}),
        (r"/\s{0,2}/", {"max_whitespace_cnt": 2}),
    ],
)
def test_whitespace_is_xgrammars(whitespace, options):
    pytest.importorskip("xgrammar")
    rng, schema, accepted = random.Random(0), {"type": "object"}, 0
    grammar = Grammar.from_json_schema(schema, whitespace)
    compiled = compiler().compile_json_schema(schema, **options)
    for _ in range(200):
        gap = rng.choice(["", " "])
        parts = ["{", '"a"', f":{gap}", "[", "1", f",{gap}", "{", "}", "]", "}"]
        parts.insert(rng.randint(0, 10), "".join(rng.choices(" \n\t\r\f", k=rng.randint(0, 3))))
        text = "".join(parts)
        assert grammar.accepts(text) == xgrammar_accepts(compiled, text), text
        accepted += grammar.accepts(text)
    assert accepted > 10


def test_a_whitespace_pattern_keeps_the_text_json():
    grammar = Grammar.from_json_schema({"type": "array"}, r"/\s?|x/")
    assert list(map(grammar.accepts, ["[ 1,2]", "[  1]", "[\f1]", "[x1]"])) == [True] + [False] * 3
    for whitespace, message in [("/x/", "no whitespace"), ("/(/", "never closed"), ("/", "must")]:
        with pytest.raises(GrammarError, match=message):
            Grammar.from_json_schema({}, whitespace)
