"""Stretches of a fixed text, and limits on the number of tokens."""

import random
import re

import pytest
from oracles.walks import allowed, check_against_judge, random_tokens, vocabulary_of

from cfgdecode import Grammar, Vocabulary, ir
from cfgdecode.frontends.regex.reader import read_regex


@pytest.mark.parametrize("seed", range(30))
def test_an_excerpt_is_any_stretch_between_marks(seed, any_cache):
    rng = random.Random(seed)
    source = "".join(rng.choices("aabé" + "x" * (seed % 2), k=rng.randint(0, 25)))
    kinds = [rng.randrange(4) for _ in range(len(source) + 1)]
    marks = b"".join(
        bytes([kind]).ljust(len(char.encode()), b"\0")
        for kind, char in zip(kinds, source + ".", strict=True)
    )
    texts = {
        source[i:j] + "b"
        for j, last in enumerate(kinds)
        for i, first in enumerate(kinds[:j])
        if first & ir.Excerpt.START and last & ir.Excerpt.END and "x" not in source[i:j]
    }
    grammar = Grammar._from_ir(ir.Sequence((ir.Excerpt(source.encode(), marks), ir.Text("b"))))
    assert check_against_judge(grammar, texts.__contains__, "abé", rng) == bool(texts)


@pytest.mark.parametrize("one_terminal", [False, True])
@pytest.mark.parametrize("high", range(5))
def test_free_text_ends_after_its_tokens(high, one_terminal, any_cache):
    rng = random.Random(high)
    parts = ir.Sequence((ir.Text("<"), ir.TokenLimit(read_regex("[ab]*"), high), ir.Text(">")))
    grammar = Grammar._from_ir(ir.Repeat(ir.Terminal(parts) if one_terminal else parts))
    tokens = random_tokens(rng, "aab<>")
    constraint = grammar.compile(vocabulary_of(tokens, rng))

    def can_follow(taken):
        marked = "|".join(token.decode() for token in taken)
        counts = [len(re.findall("[ab]+", run)) for run in re.split("[<>]", marked)]
        is_prefix = re.fullmatch("(<[ab]*>)*(<[ab]*)?", marked.replace("|", ""))
        return is_prefix and max(counts) <= high

    for _ in range(10):
        matcher, taken = constraint.matcher(), []
        for _ in range(12):
            ids = [i for i, token in enumerate(tokens) if can_follow([*taken, token])]
            assert [i for i in allowed(matcher) if i < len(tokens)] == ids, taken
            token = min(rng.choices(ids, k=3), key=lambda i: b">" in tokens[i])
            assert matcher.advance(token)
            taken.append(tokens[token])
    assert grammar.accepts("<" + "a" * 50 + ">")


def test_a_pattern_that_runs_out_of_tokens_takes_its_shortest_end():
    tokens = [b"a", b"aa", b".", b"a.", b"\xc3", b"\xa9", b"\xa9a", b"\xa9."]
    grammar = Grammar._from_ir(ir.TokenLimit(read_regex(r"[aé]+\."), 2))
    matcher = grammar.compile(Vocabulary(tokens, [len(tokens)])).matcher()
    assert matcher.advance(1) and matcher.advance(4)
    assert [tokens[i] for i in allowed(matcher)] == [b"\xa9", b"\xa9."]
