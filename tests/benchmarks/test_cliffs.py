"""Long texts under bounds and counts, at two sizes. Each should cost about what plain JSON does.

Each text is timed once, so that it pays for the states that only it reaches.
"""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from time import perf_counter, sleep

import pytest
from race import walk
from workloads import WORDS

from cfgdecode import Grammar, LimitExceeded

HOST_NAME = r"^(?!.*://)(?=.{1,255}$)((.{1,63}\.){1,127}(?![0-9]*$)[a-z0-9-]+\.?)$"
PASSWORD = r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!@#]).{8,64}$"


def cases(size):
    """By name, a function that loads a grammar, and a text of about `size` characters."""
    rng = random.Random(size)

    def words(count, between=" "):
        return between.join(rng.choices(WORDS, k=count))

    def schema(value, key_order="required", **keywords):
        return lambda: Grammar.from_json_schema(keywords, key_order=key_order), json.dumps(value)

    count, text = size // 8, words(size)[:size]
    keys = [f"{words(1)}_{i}" for i in range(size // 2)]
    wide = {"properties": {key: {"type": "integer"} for key in keys}, "additionalProperties": False}
    few_words, many_words = (rf"^(?:\S+\s+){{{n}}}\S+$" for n in (f"0,{count}", f"{count - 1},"))
    record = {"properties": {"a": {"type": "string"}, "b": {"type": "integer"}}}
    rows = [{"a": words(5), "b": i} for i in range(count // 4)]
    return {
        "plain JSON": schema(rows, items=record),
        "at most n words": schema(words(count), pattern=few_words),
        "words and maxLength": schema(words(count), pattern=few_words, maxLength=4 * size),
        "at least n words": schema(words(count), pattern=many_words),
        "lines": (
            lambda: Grammar.from_regex(rf"(?:[^\n]{{1,80}}\n){{1,{count // 4}}}"),
            "".join(words(4) + "\n" for _ in range(count // 4)),
        ),
        "host names": schema(
            [words(2, ".") + ".org" for _ in range(count // 3)], items={"pattern": HOST_NAME}
        ),
        "emails": schema(
            [words(2, "@") + ".com" for _ in range(count // 3)],
            items={"format": "email", "maxLength": 64},
        ),
        "passwords": schema(
            [words(2, "7") + "abc!A" for _ in range(count // 3)], items={"pattern": PASSWORD}
        ),
        "unanchored patterns": schema(
            text + " foo", anyOf=[{"pattern": each} for each in ("foo", "ba[rz]", "[0-9]{3}")]
        ),
        "reasoning": (
            lambda: Grammar.literal("ok").with_reasoning(max_chars=size),
            f"<think>{text}</think>ok",
        ),
        "until": (lambda: Grammar.until("END", max_chars=size), text + "END"),
        "not a pattern": schema(text, maxLength=size, **{"not": {"pattern": "http:"}}),
        "maxLength": schema(text, maxLength=size),
        "optional keys": schema(dict.fromkeys(keys, 1), **wide),
        "keys in any order": schema(dict.fromkeys(rng.sample(keys, len(keys)), 1), "any", **wide),
        "contains": schema([1] * count + ["a"], contains={"type": "string"}, maxItems=count + 1),
        "set of strings": schema(keys[:count], items={"type": "string"}, uniqueItems=True),
        "set of objects": schema(rows, items=record | {"type": "object"}, uniqueItems=True),
        "set of enum values": schema(
            rng.sample(keys[:count], count), items={"enum": keys[:count]}, uniqueItems=True
        ),
        "negated class of keys": schema(
            dict.fromkeys(keys[:count], "x"),
            patternProperties={"[^_]": {"type": "string"}},
            dependentRequired={"a": ["b"]},
        ),
        "set of integers": schema(
            rng.sample(range(10**6), count), items={"type": "integer"}, uniqueItems=True
        ),
    }


@pytest.mark.parametrize("size", [1_000, 10_000])
@pytest.mark.parametrize("name", cases(100))
def test_a_long_text(benchmark, engines, encoding, name, size):
    engine, (load, text) = engines("cfgdecode"), cases(size)[name]
    tokens = encoding.encode_ordinary(text)

    constraint = load().compile(engine.vocabulary)
    held = constraint.memory_bytes + engine.vocabulary.memory_bytes
    benchmark.group = f"about {size:,} characters"
    is_valid, times = benchmark.pedantic(walk, (engine, constraint, tokens))
    grown = constraint.memory_bytes + engine.vocabulary.memory_bytes - held
    benchmark.extra_info |= {"mean ns": sum(times) // len(times), "worst ns": max(times)}
    benchmark.extra_info["bytes a token"] = max(grown, 0) // len(tokens)
    assert is_valid


@pytest.mark.parametrize("size", [100_000, 1_000_000])
def test_accepts_by_schema(benchmark, size):
    load, text = cases(size)["plain JSON"]
    assert benchmark.pedantic(load().accepts, (text,))


def test_a_step_beside_a_slow_compile(benchmark, engines, encoding):
    """The longest wait is in `extra_info`."""
    engine, (load, text) = engines("cfgdecode"), cases(100)["plain JSON"]
    constraint, tokens = load().compile(engine.vocabulary), encoding.encode_ordinary(text)
    hostile = Grammar.from_regex(r"(?=(a|b)*a(a|b){22}$)(a|b)*b(a|b){22}")

    def longest_wait():
        with ThreadPoolExecutor(1) as pool:
            compiling, times = pool.submit(hostile.compile, engine.vocabulary), [perf_counter()]
            while not compiling.done():
                walk(engine, constraint, tokens)
                sleep(0.001)
                times.append(perf_counter())
        assert isinstance(compiling.exception(), LimitExceeded)
        return max(later - earlier for earlier, later in pairwise(times))

    benchmark.extra_info["worst ms"] = 1000 * benchmark.pedantic(longest_wait)


@pytest.mark.parametrize("divisor", [86_400, 1_000_000])
def test_the_shortest_multiple(benchmark, engines, encoding, divisor):
    grammar = Grammar.from_json_schema({"type": "integer", "multipleOf": divisor, "minimum": 1})
    matcher = grammar.compile(engines("cfgdecode").vocabulary).matcher()
    number = int(encoding.decode(benchmark.pedantic(matcher.shortest_completion)))
    assert number > 0 and number % divisor == 0
