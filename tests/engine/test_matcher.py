import random

import numpy as np
import pytest
import torch
from oracles.walks import allowed, random_tokens

import cfgdecode
from cfgdecode import DeadEnd, Grammar, GrammarError, Vocabulary, VocabularyError

WORDS = [b"a", b"b", b"c", b"ab", b"abc", b"bc", b" ", b" a", None, None]
END, TOOL = 8, 9


def matcher_for(grammar, tokens=WORDS, **options):
    vocabulary = Vocabulary(tokens, [END], special_tokens={"<tool>": TOOL}, **options)
    return grammar.compile(vocabulary).matcher()


def spelled(ids):
    return [WORDS[i] for i in ids]


GRAMMARS = [
    lambda: Grammar('root ::= root "+" root | "(" root ")" | [ab]+'),
    lambda: Grammar.from_lark('start: x+\nx: /[ab]+/ | "(" x ("+" x)* ")"', parser="lalr"),
    lambda: Grammar.from_regex(r"(\([ab]{1,3}\)\+?){2,}"),
]


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_calls_equals_replay(seed, any_cache):
    rng = random.Random(seed)
    tokens = random_tokens(rng, "ab()+")
    vocabulary = Vocabulary(tokens, [len(tokens)])
    constraint = GRAMMARS[seed % 3]().compile(vocabulary)
    sequences = [(constraint.matcher(), [])]
    for _ in range(80):
        matcher, history = rng.choice(sequences)
        roll, before = rng.random(), allowed(matcher)
        if roll < 0.1:
            sequences.append((matcher.fork(), list(history)))
        elif roll < 0.25:
            count = rng.randint(0, len(history))
            matcher.rollback(count)
            del history[len(history) - count :]
        elif roll < 0.28:
            matcher.reset()
            history.clear()
        elif roll < 0.4:
            ids, twin = rng.choices(range(vocabulary.size), k=3), matcher.fork()
            taken = next((n for n, i in enumerate(ids) if not twin.advance(i)), len(ids))
            assert matcher.count_allowed(ids) == taken
            assert matcher.count_allowed(forced := matcher.forced_tokens()) == len(forced)
        else:
            token = rng.choice(before) if roll < 0.85 else rng.randrange(vocabulary.size)
            assert matcher.advance(token) == (token in before)
            history += [token] * (token in before)
        fresh = constraint.matcher()
        assert all(map(fresh.advance, history))
        assert allowed(matcher) == allowed(fresh)
        assert matcher.is_finished == (len(tokens) in history)


def test_an_end_token_finishes_and_can_be_rolled_back():
    matcher = matcher_for(Grammar.from_regex("ab?"))
    assert not matcher.can_end and not matcher.advance(END)
    assert matcher.advance(0) and matcher.can_end and not matcher.is_finished
    assert matcher.advance(END) and matcher.is_finished
    assert allowed(matcher) == [END] and not matcher.advance(1)
    assert matcher.shortest_completion() == matcher.forced_tokens() == []
    matcher.rollback(1)
    assert allowed(matcher) == [1, END]


def test_an_end_token_is_never_text():
    vocabulary = Vocabulary([b"a", b"a", b"b"], [1])
    assert allowed(Grammar.from_regex("a+").compile(vocabulary).matcher()) == [0]


@pytest.mark.parametrize(
    "pattern, forced, tokens",
    [
        ("abcab c", b"abcab c", [b"abc", b"ab", b" ", b"c"]),
        ("cab[ac]", b"cab", [b"c"]),  # "abc" could be the next token, so "ab" is not forced.
        ("cab[ab]", b"cab", [b"c", b"ab"]),
        ("(ab)?", b"", []),
    ],
)
def test_forced_text(pattern, forced, tokens):
    matcher = matcher_for(Grammar.from_regex(pattern))
    assert matcher.forced_bytes() == forced
    assert spelled(matcher.forced_tokens()) == tokens


def test_the_shortest_completion_uses_few_tokens():
    matcher = matcher_for(Grammar.from_regex("(abc){2,} a|c{20}"))
    assert spelled(matcher.shortest_completion()) == [b"abc", b"abc", b" a"]


def test_completion_avoids_a_text_that_no_tokens_spell():
    constraint = Grammar.from_regex("x|xyxy").compile(Vocabulary([b"xy"], [1]))
    assert constraint.matcher().shortest_completion() == [0, 0]


def test_a_mask_is_never_silently_empty():
    matcher = Grammar.from_regex("xyx").compile(Vocabulary([b"xy"], [1])).matcher()
    matcher.advance(0)
    with pytest.raises(DeadEnd, match="b'x'"):
        allowed(matcher)
    with pytest.raises(DeadEnd):
        matcher.shortest_completion()


def test_branches_that_the_vocabulary_cannot_spell_are_pruned():
    assert spelled(allowed(matcher_for(Grammar.from_regex("ab{|c")))) == [b"c"]
    with pytest.raises(GrammarError, match=r"cannot spell '\{'"):
        matcher_for(Grammar.from_regex("ab{"))


def test_a_dropped_leading_space():
    assert spelled(allowed(matcher_for(Grammar.from_regex("a"), drops_leading_space=True))) == [
        *(b"a", b" ", b" a")
    ]
    matcher = matcher_for(Grammar.from_regex(" a"), drops_leading_space=True)
    assert spelled(allowed(matcher)) == [b" "]
    assert matcher.advance(6) and spelled(allowed(matcher)) == [b" ", b" a"]


def test_special_tokens():
    matcher = matcher_for(Grammar('root ::= "a"+ <tool> "b"'))
    assert allowed(matcher) == [0]
    assert matcher.shortest_completion() == [0, TOOL, 1]
    assert matcher.advance(0) and allowed(matcher) == [0, TOOL]
    assert matcher.advance(TOOL) and allowed(matcher) == [1]
    with pytest.raises(VocabularyError, match="<other>"):
        matcher_for(Grammar('root ::= <other> "b"'))


def test_an_end_token_in_a_grammar_ends_the_text():
    matcher = matcher_for(Grammar(f'root ::= "a" <[{END}]> "b" | "c" <[{END}]>'))
    assert allowed(matcher) == [2]
    assert matcher.advance(2) and allowed(matcher) == [END]


def test_fill_masks_takes_rows_of_any_kind():
    first, second = matcher_for(Grammar.from_regex("a")), matcher_for(Grammar.from_regex("c?"))
    for mask in (np.zeros((3, 1), np.int32), torch.zeros(3, 1, dtype=torch.int32)):
        cfgdecode.fill_masks([first, None, second], mask)
        assert mask.tolist() == [[1], [-1], [1 << 2 | 1 << END]]


def read_only():
    mask = np.zeros((1, 2), np.int32)
    mask.flags.writeable = False
    return mask


@pytest.mark.parametrize(
    "mask, row, cause",
    [
        (np.zeros((1, 3), np.int32), 0, "3 words.*needs 2"),
        (np.zeros((1, 2), np.int64), 0, "int64"),
        (np.zeros((1, 2), np.float32), 0, "float32"),
        (np.zeros((1, 2), ">i4"), 0, ">i4"),
        (np.zeros((1, 4), np.int32)[:, ::2], 0, "contiguous"),
        (np.zeros((1, 1, 2), np.int32), 0, "3 dimensions"),
        (np.zeros((2, 2), np.int32), 2, "no row 2"),
        (np.zeros((2, 2), np.int32), -1, "no row -1"),
        (read_only(), 0, "read-only"),
        ([[0, 0]], 0, "not list"),
    ],
)
def test_a_wrong_mask(mask, row, cause):
    with pytest.raises(VocabularyError, match=cause):
        matcher_for(Grammar.from_regex("a"), size=40).fill_mask(mask, row)


@pytest.mark.parametrize("token", [-1, 10, 2**40, 2**80])
def test_a_token_out_of_range(token):
    matcher = matcher_for(Grammar.from_regex("a"))
    with pytest.raises(VocabularyError, match=f"{token} is outside a vocabulary of 10"):
        matcher.advance(token)
    assert matcher.advance(np.int64(0))


def test_rolling_back_too_far_changes_nothing():
    matcher = matcher_for(Grammar.from_regex("ab"))
    matcher.advance(0)
    with pytest.raises(ValueError, match="1 were taken"):
        matcher.rollback(2)
    assert allowed(matcher) == [1]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ((["a"], [1]), "give bytes"),
        (([b"a", b"b"], [0], 1), "size is 1"),
        (([b"a"], [5], 2), "5 is outside"),
        (([b"a" * 1001], [1]), "longer than"),
    ],
)
def test_a_wrong_vocabulary(arguments, cause):
    with pytest.raises(VocabularyError, match=cause):
        Vocabulary(*arguments)


@pytest.mark.parametrize("between", ["", "x", '"b"?'])
def test_no_token_follows_an_end_token(between):
    text = f'root ::= "a" <[{END}]> {between} y | "c"\nx ::= ""\ny ::= <[{TOOL}]>'
    assert spelled(allowed(matcher_for(Grammar.from_gbnf(text)))) == [b"c"]


def test_forks_and_rollbacks_of_long_histories(any_cache):
    rng = random.Random(0)
    nesting = Grammar('root ::= ("a" root "b")*')
    texts = [(matcher_for(nesting), [])]
    for _ in range(400):
        matcher, tokens = rng.choice(texts[-3:])
        if rng.random() < 0.3:
            texts.append((matcher.fork(), list(tokens)))
        elif rng.random() < 0.3:
            count = rng.randint(0, min(len(tokens), 60))
            matcher.rollback(count)
            del tokens[len(tokens) - count :]
        else:
            tokens += filter(matcher.advance, rng.choices([0, 0, 1], k=rng.randint(1, 40)))
    for matcher, tokens in texts:
        assert len(matcher.shortest_completion()) == tokens.count(0) - tokens.count(1)


def test_a_lead_comes_before_the_text():
    constraint = matcher_for(Grammar.from_regex("bc?")).constraint
    assert spelled(allowed(constraint.matcher(b"a"))) == [b"a", b"ab", b"abc"]
    with pytest.raises(VocabularyError, match="cannot spell"):
        constraint.matcher(b"z")


def test_half_made_objects_raise():
    class Forgetful(Vocabulary):
        def __init__(self):
            pass

    with pytest.raises(VocabularyError, match="must call"):
        Grammar.literal("a").compile(Forgetful())
    with pytest.raises(VocabularyError, match="must call"):
        Forgetful().token_bytes(0)
    with pytest.raises(VocabularyError, match="twice"):
        Vocabulary(WORDS, [END]).__init__(WORDS * 100, [END])
    for kind in (cfgdecode.Constraint, cfgdecode.Matcher):
        with pytest.raises(TypeError):
            kind.__new__(kind)
