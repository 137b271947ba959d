"""Random schemas against the `jsonschema` package, in both directions.

Schemas and documents draw on the same few names, strings and numbers, so that they often meet.
"""

import json
import random
from contextlib import suppress
from itertools import permutations, product

import pytest
from jsonschema import Draft202012Validator
from schema_checks import spell

from cfgdecode import Grammar, GrammarError

NAMES = ["a", "b", "ab", 'é"']
STRINGS = ["", "a", "b", "ab", "ba", "abc", "é", 'é"', "a\n", "1"]
NUMBERS = [-3, -1.5, -1, 0, 0.25, 0.5, 1, 2, 2.5, 3, 4, 6, 10, 120]
PATTERNS = ["a", "^a", "b$", "^[ab]+$", "^a|c$", "^[^a]*$", "^(?!ab)", '"', "^[a-c]{2}$", "\n"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(rng, depth=2):
    kind = rng.randrange(6 if depth else 3)
    if kind < 3:
        return rng.choice([STRINGS, NUMBERS, [None, True, False, 1, "a"]][kind])
    if kind == 3:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {name: random_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(4))}


def random_schema(rng, depth, inside=False):
    """`inside` a property or an item, a schema may refer to the root."""
    if rng.random() < 0.08:
        return rng.random() < 0.6
    if inside and rng.random() < 0.05:
        return {"$ref": "#"}

    def child():
        return random_schema(rng, depth - 1, True)

    def branch():
        return random_schema(rng, depth - 1, inside)

    def some(make, low=1, high=3):
        return [make() for _ in range(rng.randint(low, high))]

    def names():
        return rng.sample(NAMES, rng.randint(1, 2))

    def count():
        return rng.randrange(4)

    makers = {
        "type": lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 2)]),
        "enum": lambda: some(lambda: random_value(rng, 1), 1, 5),
        "const": lambda: random_value(rng),
        "multipleOf": lambda: rng.choice([0.5, 1, 2, 3]),
        "pattern": lambda: rng.choice(PATTERNS),
        "required": names,
        "uniqueItems": lambda: True,
        "dependentRequired": lambda: {rng.choice(NAMES): names()},
    }
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[keyword] = lambda: rng.choice(NUMBERS)
    for end, what in product(("min", "max"), ("Length", "Items", "Properties", "Contains")):
        makers[end + what] = count
    weights = {"type": 8, "enum": 2, "required": 3, "properties": 6, "oneOf": 3, "not": 3}
    if depth > 0:
        makers |= {
            "properties": lambda: {name: child() for name in names()},
            "patternProperties": lambda: {source: child() for source in rng.sample(PATTERNS, 2)},
            "propertyNames": child,
            "prefixItems": lambda: some(child, 1, 2),
            "dependentSchemas": lambda: {rng.choice(NAMES): branch()},
        }
        rests = ("additionalProperties", "unevaluatedProperties", "items", "unevaluatedItems")
        makers |= dict.fromkeys(("contains", *rests), child)
        makers |= dict.fromkeys(("not", "if"), branch)
        makers |= dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: some(branch, 2, 3))
        weights |= dict.fromkeys(("additionalProperties", "items", "anyOf", "allOf", "if"), 2)
    keywords = rng.choices(list(makers), [weights.get(k, 1) for k in makers], k=rng.randint(1, 4))
    schema = {keyword: makers[keyword]() for keyword in keywords}
    if "if" in schema:
        schema |= {keyword: branch() for keyword in ("then", "else") if rng.random() < 0.8}
    return schema


def orderings(value):
    """`value` with its keys in every order, since the schema may allow only some of them."""
    if isinstance(value, list):
        yield from map(list, product(*map(orderings, value)))
    elif isinstance(value, dict):
        for names in permutations(value):
            for values in product(*(orderings(value[name]) for name in names)):
                yield dict(zip(names, values, strict=True))
    else:
        yield value


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def compare(seed):
    """Whether the schema of this seed was enforced, and not refused."""
    rng = random.Random(seed)
    schema = random_schema(rng, rng.randint(1, 3))
    # Python's `$` also matches before a final newline.
    oracle = Draft202012Validator(json.loads(json.dumps(schema).replace('$"', r'\\Z"')))
    values = [random_value(rng) for _ in range(60)] + STRINGS + NUMBERS
    try:
        grammar = Grammar.from_json_schema(
            schema, key_order=rng.choice(["any", "declared", "required"])
        )
        samples = [grammar.sample(seed=n) for n in range(6)]
    except GrammarError as error:
        if "cannot be enforced" in str(error):
            return False
        assert not any(map(oracle.is_valid, values)), (seed, schema, error)
        return True
    with suppress(GrammarError):  # Without extra keys, nothing may be left.
        samples += map(Grammar.from_json_schema(schema, extra_keys=False).sample, range(3))
    for text in samples:
        value = json.loads(text, object_pairs_hook=without_repeats)
        assert oracle.is_valid(value), (seed, schema, text)
    for value in values:
        if oracle.is_valid(value):
            assert any(grammar.accepts(spell(v)) for v in orderings(value)), (seed, schema, value)
        else:
            assert not grammar.accepts(spell(value)), (seed, schema, value)
    return True


@pytest.mark.parametrize("batch", range(4))
def test_random_schemas_agree_with_jsonschema(batch):
    enforced = [compare(seed) for seed in range(100 * batch, 100 * (batch + 1))]
    assert sum(enforced) >= 75
