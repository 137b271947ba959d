"""Trees and captures of random grammars, against oracles that share no code with the parser."""

import contextlib
import itertools
import os
import random
import re

import lark
import pytest
import regex
from oracles import context_free, derivations, lark_grammars, llguidance_grammars
from oracles.walks import all_texts

from cfgdecode import Grammar, GrammarError, ParseError

pytestmark = pytest.mark.filterwarnings("ignore::cfgdecode.GrammarWarning")
SEEDS = range(4 * int(os.environ.get("CFGDECODE_SEEDS", "1")))


def leaves(tree):
    return list(tree.scan_values(lambda leaf: True))


def check_positions(tree, text):
    for node in tree.iter_subtrees():
        assert "".join(leaves(node)) == text[node.meta.start_pos : node.meta.end_pos]
        offset = node.meta.start_pos
        for child in node.children:
            place = getattr(child, "meta", child)
            assert place.start_pos == offset
            offset = place.end_pos


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tree_is_the_first_derivation(seed):
    rng, parsed, ordered = random.Random(seed), 0, 0
    alphabet = "a " if seed % 2 else "a無"  # The parser looks further ahead at a space.
    for _ in range(60):
        rules = context_free.random_grammar(rng, alphabet)
        if not context_free.judge(rules, b"")[1]:
            continue
        grammar = Grammar.from_ebnf(derivations.as_ebnf(rules), start="r0")
        for text in all_texts(alphabet, 4):
            if not context_free.judge(rules, text.encode())[0]:
                with pytest.raises(ParseError):
                    grammar.parse(text)
                continue
            tree = grammar.parse(text)
            assert "".join(leaves(tree)) == text
            check_positions(tree, text)
            assert derivations.is_derivation(rules, derivations.plain(tree)), (rules, text)
            parsed += 1
            if not is_left_recursive(rules):
                first = derivations.first_by_backtracking(rules, text)
                assert derivations.plain(tree) == first, (rules, text)
                ordered += 1
    assert parsed > ordered > 30


def is_left_recursive(rules):
    """Backtracking that can never succeed tries everything that a rule can begin with."""
    for index in range(len(rules)):
        shifted = [("seq", ("rule", index + 1), ("text", "?")), *map(renumbered, rules)]
        try:
            with contextlib.suppress(StopIteration):
                derivations.first_by_backtracking(shifted, "")
        except derivations.LeftRecursion:
            return True
    return False


def renumbered(node):
    if node[0] == "rule":
        return "rule", node[1] + 1
    return tuple(renumbered(part) if isinstance(part, tuple) else part for part in node)


ATOMS = ["a", "b", "ab", " ", ".", "[ab]", "[^a]", r"\w", "é"]
ANCHORS = ["^", "$", r"\b", r"\Z", "(?<=a)", "(?<!b)"]
QUANTIFIERS = ["*", "+", "?", "{2}", "{,2}", "{1,3}", "{2,}", "*?", "+?", "??", "{1,2}?"]


def random_regex(rng, names, depth=2):
    def item():
        if rng.random() < 0.08:
            return rng.choice([*ANCHORS, f"(?<=(?P<g{next(names)}>[ab]))"])
        atom = rng.choice(ATOMS)
        if depth and rng.random() < 0.6:
            opening = rng.choice([*[f"(?P<g{next(names)}>"] * 6, "(?:", "(?:", "(?=", "(?>"])
            atom = f"{opening}{random_regex(rng, names, depth - 1)})"
        return atom + (rng.choice(QUANTIFIERS) if rng.random() < 0.5 else "")

    branches = range(rng.choice([1, 1, 2, 3]))
    return "|".join("".join(item() for _ in range(rng.randint(0, 3))) for _ in branches)


@pytest.mark.parametrize("seed", SEEDS)
def test_captures_agree_with_re_and_regex(seed):
    rng, compared, disputed = random.Random(seed), 0, 0
    for _ in range(60):
        pattern = random_regex(rng, itertools.count()) + "|z"
        grammar, theirs = Grammar.from_regex(pattern), regex.compile(pattern)
        for text in rng.sample(all_texts("ab é", 4), 40):
            if not (match := re.fullmatch(pattern, text)):
                continue
            captures = grammar.captures(text)
            check_positions(grammar.parse(text), text)
            spans = {name: [(c.start_pos, c.end_pos) for c in captures[name]] for name in captures}
            last = {name: match.span(name) for name in theirs.groupindex}
            other = theirs.fullmatch(text)
            # Each module has faults. `re` can keep a group from a branch that it gave up.
            if not other or last != {name: other.span(name) for name in last}:
                disputed += 1
                continue
            assert {name: [(-1, -1), *spans[name]][-1] for name in spans} == last, (pattern, text)
            assert captures == other.capturesdict(), (pattern, text)
            compared += any(captures.values())
    assert compared > 100 > 4 * disputed


@pytest.mark.parametrize(
    "parser, lexer",
    [
        ("earley", "dynamic"),
        ("earley", "dynamic_complete"),
        ("earley", "basic"),
        ("lalr", "contextual"),
    ],
)
@pytest.mark.parametrize("seed", SEEDS[::4])
def test_trees_equal_larks(seed, parser, lexer):
    rng, compared = random.Random(f"{seed} {lexer}"), 0
    while compared < 150:
        text = lark_grammars.random_lark(rng)
        text = re.sub(r"^(?=[xy]:)", lambda _: rng.choice(["", "?"]), text, flags=re.M)
        try:
            grammar = Grammar.from_lark(text, parser=parser, lexer=lexer)
            judge = lark.Lark(text, parser=parser, lexer=lexer, propagate_positions=True)
            texts = list(filter(grammar.accepts, all_texts(lark_grammars.ALPHABET, 4)))
        except (GrammarError, lark.GrammarError):
            continue
        for sample in rng.sample(texts, min(len(texts), 10)):
            try:
                theirs = judge.parse(sample)
            except RuntimeError:  # Lark has parsed it twice, and fails to pick a tree.
                assert grammar.parse(sample).data == "start"
                continue
            ours = grammar.parse(sample)
            assert ours == theirs, (text, sample)
            assert list(map(span, leaves(ours))) == list(map(span, leaves(theirs))), (text, sample)
            compared += 1


def span(token):
    return token.type, token.start_pos, token.end_pos


@pytest.mark.parametrize("seed", SEEDS)
def test_llguidances_dialect_has_a_tree_for_each_text_and_no_other(seed):
    rng, parsed = random.Random(seed), 0
    for _ in range(8):
        text = llguidance_grammars.random_grammar(rng, recursive=rng.random() < 0.5)
        try:
            grammar = Grammar.from_lark(text, dialect="llguidance")
            grammar.accepts("")
        except GrammarError:
            continue
        for sample in [*all_texts(llguidance_grammars.ALPHABET, 3), grammar.sample(seed)]:
            if not grammar.accepts(sample):
                with pytest.raises(ParseError):
                    grammar.parse(sample)
                continue
            tree = grammar.parse(sample)
            assert tree.data == "start", (text, sample)
            assert all(sample[leaf.start_pos : leaf.end_pos] == leaf for leaf in leaves(tree))
            assert "%ignore" in text or "".join(leaves(tree)) == sample
            parsed += 1
    assert parsed > 10
