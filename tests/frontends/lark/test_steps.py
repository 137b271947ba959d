"""The steps that we take in Lark's place, so as to count their work, give what Lark's give."""

import random
import re
from pathlib import Path

import lark
import pytest
from lark.grammar import NonTerminal, Rule
from lark.lexer import PatternRE
from lark.load_grammar import load_grammar

from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.lark.loader import load_lark
from cfgdecode.frontends.lark.patterns import match_ends, reach_of
from cfgdecode.frontends.lark.states import lalr_states
from cfgdecode.frontends.regex.reader import read_regex

BUNDLED = Path(lark.__file__).parent / "grammars"
MIXED = r"""
start: pair{"k", X}~0..2 [Y "!"]* -> pairs
     | kept "z"~3..70
!kept: "(" [pair{",", Y}] ")"
pair{a, b}: a ["="] b
orphan: "o" island
island: "i" other
other: "j" island | "q"
X: /x{1,3}/ | "xx" | /x+y/ | Y~2
Y: "y"i | INT
%import common.INT
%extend Y: "w".."z"
"""


@pytest.mark.parametrize(
    "text, start",
    [(MIXED, "start"), ((BUNDLED / "python.lark").read_text(), "file_input")],
    ids=["mixed", "python"],
)
def test_terminals_rules_and_states_are_larks(text, start):
    ours = load_lark(text, start, {}, None, None, expand=True)
    terminals, rules, _ = load_grammar(text, "<string>", [], False)[0].compile([start], set())
    assert {name: t.pattern for name, t in ours.terminals.items()} == {
        terminal.name: terminal.pattern for terminal in terminals
    }
    assert ours.rules == rules

    def summary(states):
        return {
            state.kernel: ({s: to.kernel for s, to in state.transitions.items()}, state.lookaheads)
            for state in states
        }

    judge = lark.parsers.lalr_analysis.LALR_Analyzer(lark.common.ParserConf(rules, {}, [start]))
    judge.compute_lr0_states()
    judge.compute_reads_relations()
    judge.compute_includes_lookback()
    judge.compute_lookaheads()
    root = Rule(NonTerminal(f"$root_{start}"), [NonTerminal(start)])
    assert summary(lalr_states(rules, root, ours.work)) == summary(judge.lr0_itemsets)


def random_regex(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "ab", "[ab]", "[^a]", "", r"\b", "$", "(?<=a)", "(?<!ab)"])
    one, other = random_regex(rng, depth - 1), random_regex(rng, rng.randrange(depth))
    repeat = rng.choice(["*", "+", "?", "{2}", "{1,2}", "{0,3}", "{2,}"]) + rng.choice(["", "?"])
    shapes = [one + other, f"(?:{one}|{other})", f"(?:{one}){repeat}", f"(?:{one}){repeat}{other}"]
    return rng.choice([*shapes, *shapes, f"(?={one})", f"(?!{one}){other}", f"(?>{one})"])


def test_widths_and_matches_are_those_of_re():
    rng = random.Random(0)
    for _ in range(1500):
        regex = random_regex(rng, rng.randint(1, 4))
        node, judge = read_regex(regex), PatternRE(regex)
        assert reach_of(node).shortest == judge.min_width, regex
        assert min(reach_of(node).longest, 10**6) == min(judge.max_width, 10**6), regex
        for _ in range(6):
            text = "".join(rng.choices("aab ", k=rng.randint(1, 5)))
            found = re.match(regex, text)
            ends = match_ends(node, text, Work("text_length"))
            assert ends[:1] == ([found.end()] if found else []), (regex, text)
