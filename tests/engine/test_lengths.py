"""Masks under length bounds and counts, against every valid text."""

import itertools
import json
import os
import random
import re
import string

import pytest
import regex
from oracles.walks import allowed, random_tokens, vocabulary_of

from cfgdecode import Grammar, GrammarError, ir
from cfgdecode.frontends.regex.reader import read_regex

SCALE = int(os.environ.get("CFGDECODE_SEEDS", "1"))
# So many letters make a loop wide. No pattern here tells them apart, so "A" stands for all.
LETTERS = [letter.encode() for letter in string.ascii_uppercase]
AS_A = bytes.maketrans(b"".join(LETTERS), b"A" * len(LETTERS))


def walk(grammar, tokens, rng, can_continue, is_valid, steps):
    constraint = grammar.compile(vocabulary_of(tokens, rng))
    for _ in range(4):
        matcher, data = constraint.matcher(), b""
        for _ in range(steps):
            ids = [i for i, token in enumerate(tokens) if can_continue(data + token)]
            assert allowed(matcher) == ids + [len(tokens)] * is_valid(data), data
            if not ids:
                break
            token = rng.choice([i for i in ids if tokens[i] not in LETTERS[3:]] or ids)
            assert matcher.advance(token)
            data += tokens[token]


def walk_finite(grammar, texts, tokens, rng, steps=10):
    texts = {text.encode() for text in texts}
    if not texts:
        with pytest.raises(GrammarError):
            grammar().compile(vocabulary_of(tokens, rng))
        return
    starts = {text[:length] for text in texts for length in range(len(text) + 1)}
    walk(
        grammar(),
        tokens,
        rng,
        lambda data: data.translate(AS_A) in starts,
        lambda data: data.translate(AS_A) in texts,
        steps,
    )


def texts_of(alphabet, low, high):
    for length in range(low, high + 1):
        yield from map("".join, itertools.product(alphabet, repeat=length))


def random_pattern(rng):
    def loop():
        item = rng.choice(["[A-Z]", "[^ ]", ".", "[^é]", "[A-Z ]", "(?:[A-Z]+ ?)", "(?:[^ ]+ )"])
        return item + rng.choice(["*", "+", "+", "{2,}", "{0,2}", "{1,4}"])

    parts = [
        rng.choice([loop(), loop(), loop(), " ", "é", "  ", '"', "(?:é |[A-Z])"]) for _ in "123"
    ]
    return "".join(parts[: rng.randint(1, 3)])


@pytest.mark.parametrize("seed", range(60 * SCALE))
def test_a_strings_patterns_and_length(seed, any_cache):
    rng = random.Random(seed)

    def anchored():
        return rng.choice(["^", "^", ""]) + random_pattern(rng) + rng.choice(["$", "$", ""])

    high = rng.randint(2, 5)
    low = rng.choice([0, 0, rng.randint(0, high)])
    schema = {"type": "string", "minLength": low, "maxLength": high}
    wanted = [anchored() for _ in range(rng.choice([0, 1, 1, 1, 2]))]
    if wanted:
        schema["anyOf"] = [{"pattern": pattern} for pattern in wanted]
    avoided = rng.choice([None, "é ", '"', anchored()] if wanted else ["é ", anchored()])
    if avoided:
        schema["not"] = {"pattern": avoided}
    texts = [
        json.dumps(text, ensure_ascii=False)
        for text in texts_of('A é"\\', low, high)
        if (not wanted or any(re.search(pattern, text) for pattern in wanted))
        and not (avoided and re.search(avoided, text))
    ]
    tokens = random_tokens(rng, ["A", "B", " ", "é", '"', '\\"', "\\"], 90, 5) + LETTERS
    print(schema)
    walk_finite(lambda: Grammar.from_json_schema(schema), texts, tokens, rng)


@pytest.mark.parametrize(("low", "high"), [(3, 5), (4, 4), (5, 5), (4, 5)])
@pytest.mark.parametrize(
    "pattern", ["^[A-Z]+ $", "^[A-Z]+( é[A-Z]*)?$", "^(?:[A-Z]{2})+ ?$", "^[A-Z]* (?:ééé[A-Z]*)?$"]
)
def test_a_token_may_not_leave_a_string_too_short_to_stretch(pattern, low, high, any_cache):
    rng = random.Random(f"{pattern} {low} {high}")
    schema = {"type": "string", "pattern": pattern, "minLength": low, "maxLength": high}
    texts = [f'"{text}"' for text in texts_of("A é", low, high) if re.search(pattern, text)]
    tokens = [*random_tokens(rng, 'AB é"', 60), *LETTERS, b"A ", b"AA "]
    walk_finite(lambda: Grammar.from_json_schema(schema), texts, tokens, rng)


@pytest.mark.parametrize("seed", range(40 * SCALE))
def test_a_length_in_a_lookahead(seed, any_cache):
    rng = random.Random(seed)
    high = rng.randint(2, 7)
    low = rng.choice([0, 1, rng.randint(0, high)])
    pattern = f"(?=.{{{low},{high}}}$){random_pattern(rng)}".replace('"', " ")
    texts = [text for text in texts_of("A é", low, high) if re.fullmatch(pattern, text)]
    tokens = random_tokens(rng, "AB é", 80, rng.randint(3, 6)) + LETTERS
    print(pattern)
    walk_finite(lambda: Grammar.from_regex(pattern), texts, tokens, rng)


@pytest.mark.parametrize("seed", range(40 * SCALE))
def test_counts_of_words_and_lines(seed, any_cache):
    rng = random.Random(seed)

    def count():
        low = rng.choice([0, 0, 1, 3, 12])
        return f"{{{low},{low + rng.choice([0, 1, 5, 9, 20])}}}"

    pattern = rng.choice(
        [
            f"(?:[^ ]+ +){count()}[^ ]+",
            f"[A-Z]+(?:[ ,][A-Z]+){count()}",
            f"(?:[^,]{count()},){count()}",
            f"(?:[A-Z]{count()} |,){count()},",
            f"(?:[A-Z]{{1,9}} ){count()},|(?:[A-Z]{{1,9}} ){count()},",
            f"[^,]*,[A-Z ]{count()}",
            f"[A-Z ,]* [A-Z ]{count()},",
        ]
    )
    walk_counts(pattern, rng)


@pytest.mark.parametrize("count", ["{5}", "{4,5}", "{9}"])
def test_counts_that_began_at_several_places(count, any_cache):
    walk_counts(f"[A-Z ]* [A-Z ]{count},", random.Random(count), start="(?!!)")


@pytest.mark.parametrize("seed", range(24 * SCALE))
def test_large_counts_and_a_few_long_tokens(seed, any_cache):
    rng = random.Random(seed)
    few, many = rng.randint(5, 12), rng.randint(33, 50)
    pattern = [
        f"(?:[^ ]+ +){{{few},}}[^ ]+",
        f"(?:[^ ]+ +){{{many},{many + few}}}[^ ]+",
        f"(?:[A-Z ]{{1,{many}}},){{{few},{2 * few}}}",
        f"(?:[A-Z ,]{{1,{many}}},){{1,2}}[A-Z]+",
        f"[A-Z ]{{{many},{many + few}}}[A-Z]?,",
        f"[A-Z ,]{{0,{many}}} [A-Z]{{1,{many}}}|[A-Z ]{{{many}}},",
    ][seed % 6]
    long = [item * n for item in (b"A", b" ", b"A ", b"A,") for n in rng.sample(range(16, 45), 3)]
    walk_counts(pattern, rng, long=[*long, *(token + b"," for token in long[:6])])


@pytest.mark.parametrize("seed", range(16 * SCALE))
def test_a_length_over_nested_counts(seed, any_cache):
    rng = random.Random(seed)
    label, labels, total = rng.randint(33, 40), rng.randint(2, 9), rng.choice([45, 70, 200])
    label = rng.choice([label, total - 1, total, total + 1])
    grammar = Grammar.from_regex(f"(?=.{{1,{total}}}$)(?:[A-Z]{{1,{label}}},){{1,{labels}}}")
    tokens = random_tokens(rng, "AB,", 40) + LETTERS + [b"A," * n for n in (3, 5, 8)]
    tokens += [b"A" * n + end for n in (12, 30, 33, 36, 41) for end in (b"", b",", b",A")]

    def is_valid(data):
        return len(data) <= total and bool(
            re.fullmatch(rb"(?:[A-Z]{1,%d},){1,%d}" % (label, labels), data)
        )

    walk(grammar, tokens, rng, lambda data: is_valid(data) or is_valid(data + b","), is_valid, 30)


@pytest.mark.parametrize("seed", range(60 * SCALE))
def test_lengths_with_gaps_between_them(seed):
    """The judge works out the set of all the lengths that a pattern's rest can have."""
    rng = random.Random(seed)
    sizes = sorted(rng.sample(range(1, 12), rng.randint(1, 3)))
    counts, spare = sorted(rng.choices(range(7), k=2)), rng.choice([0, 0, 1, 3])
    low = rng.randint(0, 50)
    high = low + rng.choice([0, 1, 2, 5, 40])
    item = "|".join(f'[A-Zé"]{{{size}}}' for size in sizes)
    pattern = f"^(?:(?:{item}) ){{{counts[0]},{counts[1]}}}[A-Z]{{0,{spare}}}$"
    shapes = {
        "".join("A" * size + " " for size in picks) + "A" * tail
        for count in range(counts[0], counts[1] + 1)
        for picks in itertools.product(sizes, repeat=count)
        for tail in range(spare + 1)
    }
    texts = [f'"{text}"' for text in shapes if low <= len(text) <= high]
    schema = {"type": "string", "pattern": pattern, "minLength": low, "maxLength": high}
    tokens = [*random_tokens(rng, "AAA ", 40, 8), b'"', b'A"', b' "', *LETTERS]
    print(schema)
    walk_finite(lambda: Grammar.from_json_schema(schema), texts, tokens, rng, steps=30)


def test_a_minimum_length_over_nested_counts_needs_no_search():
    schema = {"pattern": r"^(?:[A-Z].{5,150}\. ?){1,12}$", "minLength": 401, "maxLength": 822}
    grammar = Grammar.from_json_schema({"type": "string", **schema})
    for count in (3, 4, 8, 9):
        assert grammar.accepts(json.dumps(("A" * 100 + ". ") * count)) == (4 <= count <= 8)


def test_a_lookbehind_after_a_bound_sees_the_length():
    bounded = ir.Intersection((read_regex("[a-z]*"), read_regex(".{0,40}")))
    grammar = Grammar._from_ir(ir.Terminal(ir.Sequence((bounded, read_regex("(?<=a{38})!")))))
    tokens = [letter.lower() for letter in LETTERS] + [b"!"]
    matcher = grammar.compile(vocabulary_of(tokens, random.Random(0))).matcher()
    assert matcher.advance(1) and matcher.advance(1)
    assert allowed(matcher) == [0]


def walk_counts(pattern, rng, start=None, long=()):
    """Folding may leave loops to the parser; a lookahead at the start keeps them together."""
    tokens = random_tokens(rng, "AB ,", 80, rng.choice([3, 12])) + LETTERS
    tokens += [item * count for item in (b"A ", b"A,", b",") for count in (5, 7, 10)]
    tokens += long
    judge = regex.compile(pattern.encode())
    print(pattern)
    walk(
        Grammar.from_regex((start or rng.choice(["", "(?!!)"])) + pattern),
        tokens,
        rng,
        lambda data: judge.fullmatch(data, partial=True),
        lambda data: bool(judge.fullmatch(data)),
        steps=30,
    )


@pytest.mark.parametrize("seed", range(40 * SCALE))
def test_the_shortest_multiple(seed):
    rng = random.Random(seed)
    divisor = rng.choice([7, 60, 360, 1001, 86400, 999983, 1000000])
    schema = {"type": "integer", "multipleOf": divisor, "minimum": 1, "maximum": 400 * divisor}
    texts = [str(divisor * factor) for factor in range(1, 401)]
    tokens = [digit.encode() for digit in string.digits]
    matcher = Grammar.from_json_schema(schema).compile(vocabulary_of(tokens, rng)).matcher()
    text = rng.choice(texts)
    for length in range(len(text)):
        longer = [other for other in texts if other.startswith(text[:length])]
        rest = "".join(map(str, matcher.shortest_completion()))
        assert text[:length] + rest in longer
        assert length + len(rest) == len(longer[0])
        digits = {int(other[length]) for other in longer if len(other) > length}
        assert set(allowed(matcher)) - {10} == digits
        matcher.advance(int(text[length]))


def test_multiples_of_some_numbers_and_not_of_others():
    def one_of(*divisors):
        return [{"multipleOf": divisor} for divisor in divisors]

    parts = [
        {"anyOf": one_of(33, 12, 77)},
        {"anyOf": [{"not": {"anyOf": one_of(6, 7)}}, *one_of(44)]},
        {"anyOf": [{"not": {"multipleOf": 11}}, *one_of(13)]},
        {"not": {"multipleOf": 8}},
    ]
    grammar = Grammar.from_json_schema({"type": "number", "allOf": parts})
    tokens = [str(number).encode() for number in range(1000)]
    matcher = grammar.compile(vocabulary_of(tokens, random.Random(0))).matcher()
    assert 429 in allowed(matcher)
    assert [number for number in range(2000) if grammar.accepts(str(number))] == [429, 1287, 1716]
