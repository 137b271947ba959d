"""`uniqueItems` over objects and arrays, against `jsonschema` on every text of small schemas."""

import itertools
import json
import os
import random

import pytest
from jsonschema import Draft202012Validator
from oracles.walks import allowed, vocabulary_of

from cfgdecode import Grammar, GrammarError, Vocabulary
from cfgdecode._core import byte_vocabulary

SCALE = int(os.environ.get("CFGDECODE_SEEDS", "1"))
DIGITS = [b"%d" % digit for digit in range(10)]


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


def set_of(items, **keywords):
    return array(items, uniqueItems=True, **keywords)


def lists_of(texts, high):
    picks = (pick for n in range(high + 1) for pick in itertools.product(texts, repeat=n))
    return [f"[{','.join(pick)}]" for pick in picks]


def random_item(rng, depth):
    """A schema, and texts that include every way in which its values may be written."""
    kind = rng.choice(["object", "object", "array", "set", "either"] if depth else ["scalar"])
    if kind == "scalar":
        return rng.choice(
            [
                ({"type": "boolean"}, ["true", "false"]),
                ({"type": "null"}, ["null"]),
                ({"enum": [1, 12]}, ["1", "1.0", "12", "12.0"]),
                ({"enum": ["a", "a],"]}, ['"a"', '"a],"']),
                ({"type": "integer", "minimum": 0, "maximum": 2}, ["0", "1", "2"]),
            ]
        )
    schema, texts = random_item(rng, rng.randrange(depth))
    if kind == "either":
        other, more = random_item(rng, 1)
        return {"anyOf": [schema, other]}, texts + more
    if kind != "object":
        high = 2 if len(texts) < 4 else 1
        keywords = {"minItems": rng.randint(0, high), "maxItems": high}
        return array(schema, uniqueItems=kind == "set", **keywords), lists_of(texts, high)
    schema = {"type": "object", "properties": {"a": schema, "b": {"type": "null"}}}
    schema |= {"required": rng.sample("ab", rng.randint(0, 2)), "additionalProperties": False}
    shapes = ['{"a":%s}', '{"a":%s,"b":null}', '{"b":null,"a":%s}']
    return schema, ["{}", '{"b":null}', *(shape % text for shape in shapes for text in texts)]


def random_set(rng):
    item, texts = random_item(rng, 2)
    is_item = Draft202012Validator(item).is_valid
    texts = [text for text in dict.fromkeys(texts) if is_item(json.loads(text))]
    high = 3 if len(texts) < 12 else 2 if len(texts) < 40 else 1
    schema = set_of(item, minItems=rng.randint(0, high), maxItems=high)
    narrowed = {"const": json.loads(rng.choice(texts))} if texts else True
    extra = rng.choice([None, None, None, "contains", "prefix", "either"])
    if extra == "contains":
        schema["contains"] = narrowed
    elif extra == "prefix":
        schema["prefixItems"] = [{"allOf": [item, narrowed]}]
    elif extra == "either":
        schema = {"anyOf": [schema, array(item, minItems=high, maxItems=high, contains=narrowed)]}
    return schema, lists_of(texts, high)


@pytest.mark.parametrize("seed", range(40 * SCALE))
def test_masks_allow_exactly_the_beginnings_of_valid_texts(seed, any_cache):
    rng = random.Random(seed)
    schema, texts = random_set(rng)
    print(schema)
    oracle = Draft202012Validator(schema)
    texts = sorted({text.encode() for text in texts if oracle.is_valid(json.loads(text))})
    starts = {text[:length] for text in texts for length in range(len(text) + 1)}
    tokens = [bytes([byte]) for byte in range(0x21, 0x7F)]
    for text in rng.choices(texts or [b"[]"], k=150):
        start = rng.randrange(len(text))
        tokens.append(text[start : start + rng.choice([2, 3, 4, 6, 12])])
    tokens += [b"[[],[]", b"{},{}", b"1,1", b"],", b"},", b",{"]
    try:
        grammar = Grammar.from_json_schema(schema, whitespace="compact", key_order="any")
        constraint = grammar.compile(vocabulary_of(tokens, rng))
    except GrammarError as error:
        assert not texts or "share so few values" in str(error)
        return
    for _ in range(4):
        matcher, data = constraint.matcher(), b""
        while data not in texts:
            ids = [i for i, token in enumerate(tokens) if data + token in starts]
            assert allowed(matcher) == ids, data
            for i in rng.sample(range(len(tokens)), 5):
                assert matcher.count_allowed([i]) == (i in ids), data
            assert data + b"".join(tokens[i] for i in matcher.shortest_completion()) in texts
            token = min(rng.choices(ids, k=2), key=lambda i: b"]" in tokens[i])
            matcher.advance(token)
            data += tokens[token]
        assert allowed(matcher) == [len(tokens)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('{"a": 1, "b": [2]}', '{ "b":[ 2 ],\n"a":1 }'),
        ('["é😀/\\n"]', r'["\u00E9\ud83d\ude00\/\u000a"]'),
        ("[100, 0, 0.25]", "[1e2, -0.0, 25.0E-2]"),
        ("[0.1]", "[0.10000000000000000001]"),
        ("[0.3]", "[0.299999999999999999]"),
        ("1", "1.0"),
        ("[1e-400]", "[0]"),
        ("[5e-324]", "[4e-324]"),
        ("[9007199254740993.0]", "[9007199254740992.0]"),
        ("[1]", "[true]"),
        ("[1]", "[-1]"),
        ("[10]", "[1]"),
        ("[1e-2]", "[1e2]"),
        ("[1, 2]", "[2, 1]"),
        ("[[1], 2]", "[1, [2]]"),
        ('["1"]', "[1]"),
        ("{}", "[]"),
        ('{"a": "b"}', '{"b": "a"}'),
        ('["a\\"", "b"]', '["a", "\\"b"]'),
        ("[9007199254740993]", "[9007199254740992]"),
        ("[0.30000000000000004]", "[0.3]"),
    ],
)
def test_items_are_compared_as_values(one, other):
    schema = {"type": "array", "uniqueItems": True}
    for text in (f"[{one}, {other}]", f"[{other}, null, {one} ]"):
        is_valid = Draft202012Validator(schema).is_valid(json.loads(text))
        assert Grammar.from_json_schema(schema).accepts(text) == is_valid


def test_many_keys_in_any_order_are_not_tried_in_every_order():
    names = [f"k{n}" for n in range(12)]
    item = {"type": "object", "properties": {name: {"type": "boolean"} for name in names}}
    item |= {"required": names, "additionalProperties": False}
    grammar = Grammar.from_json_schema(set_of(item), key_order="any")
    first = dict.fromkeys(names, True)
    matcher = grammar.compile(byte_vocabulary()).matcher()
    assert all(map(matcher.advance, json.dumps([first, first | {"k11": False}]).encode()))


def test_the_same_keys_in_another_order_are_no_new_value():
    item = {"type": "object", "propertyNames": {"pattern": "^[a-c]$"}, "minProperties": 3}
    grammar = Grammar.from_json_schema(set_of(item | {"additionalProperties": {"type": "null"}}))
    text = b'[{"a":null,"b":null,"c":null},'
    assert grammar.compile(byte_vocabulary()).matcher().count_allowed(text) == len(text) - 1


def test_one_rule_inside_a_list_and_inside_a_set():
    item = {"$ref": "#/$defs/item"}
    pairs = [("a", array(item)), ("b", set_of(item))]
    schema = {"anyOf": [array(False, prefixItems=[{"const": tag}, rest]) for tag, rest in pairs]}
    schema["$defs"] = {"item": set_of(array(False), minItems=1)}
    vocabulary = Vocabulary([b"],", *(bytes([byte]) for byte in b'[],"ab')], [7])
    constraint = Grammar.from_json_schema(schema).compile(vocabulary)
    for tag, _ in pairs:
        matcher = constraint.matcher()
        assert all(matcher.advance(1 + '[],"ab'.index(char)) for char in f'["{tag}",[[[]')
        assert (0 in allowed(matcher)) == matcher.advance(0) == (tag == "a")


PAIR = {"type": "object", "additionalProperties": False, "required": ["on", "name"]}
PAIR["properties"] = {"name": {"type": "string", "maxLength": 1}, "on": {"type": "boolean"}}


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (
            set_of(PAIR),
            '[{"name": "", "on": true}, {"name": "", "on": false},\n {"name": "a", "on": true}]',
        ),
        (set_of(PAIR), '[{"name": "a", "on": true}, {"name": "\\u0061", "on": false}]'),
        (
            set_of(array({"type": "integer", "minimum": 0, "maximum": 120}, maxItems=1)),
            "[[12], [120], [1]]",
        ),
        (set_of(array({"type": "number"}, maxItems=1)), "[[0.1], [0.1000000000000001], [0.101]]"),
        (set_of(set_of(True), minItems=2), '[[{}, "a", {"a": 1}], [{}, "a", {"a": 1.5}]]'),
        (set_of(array({"type": "boolean"}, maxItems=1)), "[[true], [], [false]]"),
    ],
)
def test_a_real_vocabularys_masks_agree_with_its_steps(schema, text, load_tokenizer):
    tokenizer = load_tokenizer("gpt2")
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    matcher = Grammar.from_json_schema(schema).compile(vocabulary).matcher()
    tokens = tokenizer.encode(text)
    spellings = map(vocabulary.token_bytes, range(vocabulary.size))
    watched = [i for i, data in enumerate(spellings) if data and not data[2:].isalpha()]
    for count, token in enumerate(tokens):
        ids = set(allowed(matcher))
        assert [i for i in watched if i in ids] == [
            i for i in watched if matcher.count_allowed([i])
        ]
        whole = tokenizer.decode(tokens[:count] + matcher.shortest_completion())
        assert Draft202012Validator(schema).is_valid(json.loads(whole))
        assert matcher.advance(token)


def test_a_prefix_on_the_way_to_a_match_must_have_enough_values():
    """With one value for the second place, `[[]` could never reach its string."""
    string, flags = {"type": "string"}, array({"type": "boolean"}, maxItems=1)
    with pytest.raises(GrammarError, match="share so few values"):
        Grammar.from_json_schema(
            set_of(string, prefixItems=[flags, {"const": []}], contains=string)
        )
    grammar = Grammar.from_json_schema(set_of(string, prefixItems=[flags, flags], contains=string))
    assert grammar.accepts('[[], [true], "a"]')
    assert not grammar.accepts('[[], [], "a"]')


@pytest.mark.parametrize(("low", "has_texts"), [(500, True), (501, False)])
def test_a_large_minimum_is_compared_with_the_number_of_values(low, has_texts):
    item = array({"type": "integer", "minimum": 0, "maximum": 499}, minItems=1, maxItems=1)
    grammar = Grammar.from_json_schema({"anyOf": [set_of(item, minItems=low), {"type": "null"}]})
    matcher = grammar.compile(Vocabulary([b"[", b"]", b",", b"null", *DIGITS, b""], [14])).matcher()
    assert matcher.advance(0) == has_texts
