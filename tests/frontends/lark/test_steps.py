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
from cfgdecode.frontends.lark.definitions import Definitions, Loading
from cfgdecode.frontends.lark.loader import load_lark
from cfgdecode.frontends.lark.patterns import match_ends, reach_of
from cfgdecode.frontends.lark.states import lalr_states
from cfgdecode.frontends.lark.syntax import parse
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


def loaded_as_in_lark(text, start, path=None):
    terminals, rules, ignored = load_grammar(text, path or "", [], False)[0].compile([start], set())
    work = Work("lark_alternatives", 150)
    definitions = Definitions(parse(text, work), Loading(text, path, work))
    ours = load_lark(definitions, start, {}, None, True, work)
    assert {name: (t.pattern, t.priority) for name, t in ours.terminals.items()} == {
        terminal.name: (terminal.pattern, terminal.priority) for terminal in terminals
    }, text
    assert ours.ignored == list(dict.fromkeys(ignored)), text
    assert [(r, r.alias, r.options.priority) for r in ours.rules] == [
        (r, r.alias, r.options.priority) for r in rules
    ], text
    return ours


LITERALS = [
    *('"a"', '"A"', '"a"i', '"+"', '"+="', '"x"', r'"\n"', r'"\\"', r'"\""', r'"\d"', '"é"', '"#"'),
    *("/a/", "/a|bc/", r"/\//", "/[ab]+/i", r"/\x41\./", '"a".."f"', '"1"'),
]
LIBRARY = """
B: "b" | C+
C: "c"
_D.3: "dd"
item: B _inner "+="
_inner: _D | wrap{/z/}
wrap{x}: "(" x ")"
%import common.INT -> N
%ignore " "
"""


def random_body(rng, names, depth):
    def value():
        return rng.choice([*LITERALS, *names * 3])

    def item():
        inner = random_body(rng, names, depth - 1) if depth else value()
        atom = rng.choice([value(), value(), value(), f"({inner})", f"[{inner}]"])
        return atom + rng.choice(["", "", "", "", "", "? ", "*", "+", "~2", " ~ 0..1"])

    separator = rng.choice([" | ", "|", "\n  | ", " // a | b\n\n # c\n |", " \\\n | "])
    branches = range(rng.randint(1, 2))
    return separator.join(" ".join(item() for _ in range(rng.randint(1, 2))) for _ in branches)


def test_random_grammars_load_as_in_lark(tmp_path):
    (tmp_path / "library.lark").write_text(LIBRARY)
    rng, compared = random.Random(0), 0
    for _ in range(150):
        names = ["X", "B", "N", "item", "other", 't{"+=", /y/}', "t{wrap{X}, C}"]
        lines = [
            f"{rng.choice(['', '?', '!'])}start: {random_body(rng, names, 1)} -> first",
            f"other.{rng.randint(-1, 2)}: {random_body(rng, names, 0)}",
            f"t{{p, q}}: {random_body(rng, ['p', 'q', 'wrap{q}'], 0)}",
            f"X{rng.choice(['', '.2'])}: {random_body(rng, ['B', 'C', 'N'], 1)}",
            "%import .library (B, C, N, item, wrap)",
        ]
        rng.shuffle(lines)
        changes = ['%extend C: "cc"', '%override C: "k"', '%extend item: "e"', "%ignore X"]
        changes += ['%override item: "o" X', "%ignore (C)", '%ignore "a"', "%extend X: /q+/ | C"]
        text = "\n".join(lines + rng.sample(changes, 3))
        try:
            loaded_as_in_lark(text, "start", str(tmp_path / "main.lark"))
            compared += 1
        except lark.GrammarError as error:
            assert "Rules defined twice" in str(error)
    assert compared > 100


@pytest.mark.parametrize(
    "text, start",
    [
        (MIXED, "start"),
        ((BUNDLED / "lark.lark").read_text(), "start"),
        ((BUNDLED / "python.lark").read_text(), "file_input"),
    ],
    ids=["mixed", "lark", "python"],
)
def test_terminals_rules_and_states_are_larks(text, start):
    ours = loaded_as_in_lark(text, start)
    rules = ours.rules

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
