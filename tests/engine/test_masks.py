"""Every mask bit, against oracles that share no code with the engine."""

import functools
import os
import random
import re

import lark
import pytest
from oracles import context_free, lark_grammars
from oracles.walks import all_texts, allowed, check_against_judge, random_tokens, vocabulary_of

from cfgdecode import Grammar, GrammarError

pytestmark = pytest.mark.filterwarnings("ignore::cfgdecode.GrammarWarning")
SCALE = int(os.environ.get("CFGDECODE_SEEDS", "1"))  # A multiple, for a longer hunt.


@pytest.mark.parametrize("seed", range(120 * SCALE))
def test_context_free_masks_equal_brute_force(seed, any_cache):
    rng = random.Random(seed)
    alphabet = "abé無"
    rules = context_free.random_grammar(rng, alphabet)
    judge = functools.cache(functools.partial(context_free.judge, rules))
    tokens = random_tokens(rng, alphabet, count=30)
    if not judge(b"")[1]:
        with pytest.raises(GrammarError):
            Grammar(context_free.as_gbnf(rules)).compile(vocabulary_of(tokens, rng))
        return
    constraint = Grammar(context_free.as_gbnf(rules)).compile(vocabulary_of(tokens, rng))
    for _ in range(2):
        matcher, data = constraint.matcher(), b""
        for _ in range(4):
            expected = [i for i, token in enumerate(tokens) if judge(data + token)[1]]
            assert allowed(matcher) == expected + [len(tokens)] * judge(data)[0]
            assert judge(data + b"".join(tokens[i] for i in matcher.shortest_completion()))[0]
            if not expected:
                break
            token = rng.choice(expected)
            assert matcher.advance(token)
            data += tokens[token]


def random_regex(rng, depth=3):
    roll = rng.random()
    if depth == 0 or roll < 0.15:
        return rng.choice(["a", "b", "é", " ", "[ab]", "[^a]", ".", r"\w", "ab", ""])
    if roll < 0.45:
        return "".join(random_regex(rng, depth - 1) for _ in range(rng.randint(2, 3)))
    inner = random_regex(rng, depth - 1)
    if roll < 0.6:
        return f"(?:{inner}|{random_regex(rng, depth - 1)})"
    if roll < 0.85:
        quantifier = rng.choice(["*", "+", "?", "{2}", "{1,3}", "{2,}"])
        return f"(?:{inner}){quantifier}{rng.choice(['', '?'])}"
    around = [
        f"(?={inner})",
        f"(?!{inner})",
        f"(?>{inner})",
        f"(?>{inner})",
        "(?<=a)",
        "(?<![ab]b)",
    ]
    return rng.choice([*around, r"\b", "^", "$"])


@pytest.mark.parametrize("seed", range(150 * SCALE))
def test_regex_masks_agree_with_re(seed):
    rng = random.Random(seed)
    pattern = random_regex(rng)
    if seed % 3 == 0:
        pattern = f"(?>{pattern}){random_regex(rng, 1)}"
    pattern = rf"(?=[abé ]*\Z){pattern}" if seed % 2 else pattern
    tokens = random_tokens(rng, "abé ")
    grammar = Grammar.from_regex(pattern)
    check_against_judge(grammar, re.compile(pattern).fullmatch, "abé ", rng, tokens=tokens)


def random_counted_regex(rng):
    def loop():
        low = rng.randint(0, 4)
        item = rng.choice(
            [
                "[a-z]",
                "[^,]",
                "[^b]",
                "(?:[a-z]|,b)",
                "(?:[b-z]+,?)",
                "(?:[a-z]?)",
                r"(?:[b-z]|\\[a-z]{2})",
            ]
        )
        return f"{item}{{{low},{rng.choice(['', low, low + 1, low + 3, low + 30])}}}"

    body = "".join(rng.choice([loop(), loop(), ",", "a?", f"(?:{loop()}|,)"]) for _ in range(3))
    return rng.choice([body, f"(?:{body},){{1,2}}", f"(?:{loop()},)*"])


@pytest.mark.parametrize("seed", range(60 * SCALE))
def test_wide_counted_loops_agree_with_re(seed):
    rng = random.Random(seed)
    pattern = random_counted_regex(rng)
    letters = [bytes([letter]) for letter in b"cdefghijklmnopqrstuvwxyz"]
    alphabet = "ab\\," if "\\" in pattern else "abé,"
    tokens = random_tokens(rng, alphabet, count=80, longest=6) + letters
    # Folding may leave the loops to the parser; a lookahead at the start keeps them together.
    grammar = Grammar.from_regex(rng.choice(["", "(?!!)"]) + pattern)
    check_against_judge(grammar, re.compile(pattern).fullmatch, alphabet, rng, tokens=tokens)


@pytest.mark.filterwarnings("ignore:.*can never match:cfgdecode.GrammarWarning")
@pytest.mark.parametrize("seed", range(40 * SCALE))
@pytest.mark.parametrize(
    "parser, lexer",
    [
        ("earley", "dynamic"),
        ("earley", "dynamic_complete"),
        ("earley", "basic"),
        ("lalr", "contextual"),
        ("lalr", "basic"),
    ],
)
def test_lark_masks_agree_with_lark(seed, parser, lexer):
    rng = random.Random(f"{seed} {parser} {lexer}")
    tokens = random_tokens(rng, lark_grammars.ALPHABET)
    tokens += [bytes([letter]) for letter in b"cdefghijklmnopqrstuvwxyz"] * (seed % 2)
    while True:
        text = lark_grammars.random_lark(rng)
        if re.search(r"^(\w+):.*(:| \||^) \1[?*+]? *($|\|)", text, re.MULTILINE):
            continue
        try:
            options = {"ambiguity": "forest"} if parser == "earley" else {}
            judge = lark.Lark(text, parser=parser, lexer=lexer, **options)
        except lark.GrammarError:
            continue
        print(text)
        is_valid = functools.partial(lark_grammars.parses, judge)
        try:
            grammar = Grammar.from_lark(text, parser=parser, lexer=lexer)
        except GrammarError as error:
            # Lark loads a grammar that has no text, whereas we refuse it.
            assert "can never finish" in str(error)
            assert not any(map(is_valid, all_texts(lark_grammars.ALPHABET, 4)))
            continue
        if check_against_judge(grammar, is_valid, lark_grammars.ALPHABET, rng, 4, tokens=tokens):
            return


@pytest.mark.parametrize(
    "grammar, same_as",
    [
        ("s = 'a' EOF 'b' | 'b' EOF ;", "b"),
        ("s = { line } ; line = { 'a' | '(' s ')' } ( 'b' | EOF ) ;", None),
        ("s = { item } ; item = 'a' { 'a' } ( 'b' | EOF ) | '(' ;", r"(a+b|\()*(a+)?"),
    ],
)
def test_end_of_text_between_terminals(grammar, same_as):
    def nests(text):
        """Lines in brackets must end in b: the text does not end there."""
        inner = re.sub(r"\((a*b)*\)", "a", text)
        return nests(inner) if inner != text else not re.search("[()]", text)

    is_valid = re.compile(same_as).fullmatch if same_as else nests
    assert check_against_judge(Grammar(grammar), is_valid, "ab()", random.Random(0), walks=20)


@pytest.mark.parametrize("count", ["{20}", "{12,40}", "{0,20}"])
@pytest.mark.parametrize(
    "item", ["(?=[b-z]|a[b-z]{25})[a-z]", "(?!a[b-z]{0,30}!)[a-z]", "[a-z](?=[a-z]{14}|b*!)"]
)
def test_a_lookahead_sees_counts_that_no_token_reaches(item, count):
    pattern = f"(?:{item}){count}!"
    tokens = [bytes([byte]) for byte in b"!abcdefghijklmnopqrstuvwxyz"] + [b"ab", b"ba", b"b!"]
    rng = random.Random(pattern)
    matcher = Grammar(f"start: /{pattern}/").compile(vocabulary_of(tokens, rng)).matcher()
    text = b""
    while (ids := allowed(matcher)) != [len(tokens)]:
        assert ids == [i for i in range(len(tokens) + 1) if matcher.count_allowed([i])], text
        token = rng.choice([i for i in ids if i < len(tokens)])
        matcher.advance(token)
        text += tokens[token]
    assert re.fullmatch(pattern, text.decode())


@pytest.mark.parametrize(
    ("rules", "same_as"),
    [
        ('s ::= (&"a")* "a"', "a"),
        ('s ::= (&"a")+ [ab]', "a"),
        ('s ::= ((&"ab") | "b")* [ab]+', "[ab]+"),
        ('s ::= t* "a" t ::= (&"a") | "b" (&"b")', "a"),
        ('s ::= t+ "a"? t ::= (&"a") | "b"', "b*a|b+"),
        ('s ::= (&"ab") s | "a" [ab]', "a[ab]"),
        ('s ::= (&"ab") s "b" | "a"', "ab*"),
        ('s ::= (&"aa") s "b" | "a" | "aa"', "a|aab*"),
        ('s ::= ((&"b") | "a"){3} [ab]', "aaa[ab]|a{0,2}b"),
    ],
)
def test_cycles_of_lookaheads(rules, same_as):
    grammar = Grammar.from_ebnf(f"{rules}\n<?TOKENS?>")
    assert check_against_judge(grammar, re.compile(same_as).fullmatch, "ab", random.Random(0))
    twice = re.compile(f"(?:(?:{same_as}) )*").fullmatch
    assert check_against_judge(
        (grammar + Grammar.literal(" ")).repeat(), twice, "ab ", random.Random(0)
    )
