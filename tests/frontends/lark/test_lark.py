import ast
import random
import sysconfig
from pathlib import Path

import lark
import pytest
from lark.indenter import Indenter, PythonIndenter
from oracles.lark_grammars import parses
from oracles.walks import allowed, check_against_judge, random_tokens

from cfgdecode import Grammar, GrammarError, GrammarWarning, LimitExceeded, Vocabulary

MODES = [{}, {"lexer": "basic"}, {"parser": "lalr"}]
FEATURES = """
start: pair{KEY, value} ("," pair{KEY, value})~0..2 -> pairs
pair{k, v}: k "=" v
?value: NUMBER | ESCAPED_STRING | "[" [value] "]" | "nil"i | HEX
KEY: LETTER+
HEX.2: "0x" DIGIT~2
%import common (NUMBER, ESCAPED_STRING, LETTER, DIGIT, WS)
%override LETTER: "a".."c"
%extend value: "?"
%ignore WS
"""


@pytest.mark.parametrize("options", MODES)
def test_features_agree_with_lark(options):
    grammar, judge = Grammar(FEATURES, **options), lark.Lark(FEATURES, **options)
    good = ["a=1", ' ab = "x\\"y" , c=[ [NIL] ],a=0x12\n', "a=?", "b=[]"]
    bad = ["d=1", "a=1,a=1,a=1,a=1", 'a="x"y"', "a=0x1", "a=[1,2]", ""]
    samples = [grammar.sample(seed) for seed in range(30)]
    assert all(grammar.accepts(text) and parses(judge, text) for text in good + samples)
    assert not any(grammar.accepts(text) or parses(judge, text) for text in bad)


def test_lalr_reserves_keywords_and_resolves_conflicts_as_lark_does():
    text = 'start: "let" NAME | NAME "!" | "a" list "b"\nlist: "b"*\nNAME: /[c-z]+/\n%ignore " "'
    earley, lalr = Grammar(text), Grammar(text, parser="lalr")
    judge = lark.Lark(text, parser="lalr")
    for sample, in_lalr in [("let!", False), ("lets!", True), ("let let", True), ("abb", False)]:
        assert earley.accepts(sample)
        assert lalr.accepts(sample) == parses(judge, sample) == in_lalr
    assert "'a'" not in lalr.explain("?")  # No text that starts so can be finished.


def test_reserved_words_by_lookahead():
    words = "|".join(f"{a}{b}{c}" for a in "abcd" for b in "efgh" for c in ("", "i", "jk"))
    rules = "".join(f'r{n}: NAME "." r{n + 1} | "(" r0 ")" | NAME\n' for n in range(30))
    grammar = Grammar(f"start: r0\n{rules}r30: NAME\nNAME: /(?!({words})\\b)[a-z]\\w*/")
    assert grammar.accepts("aex.(aej)") and not grammar.accepts("x.aejk")


def test_imports_are_relative_to_the_file_and_text_reads_no_file(tmp_path, monkeypatch):
    (tmp_path / "words.lark").write_text('WORD: "yes" | "no"\n')
    (tmp_path / "main.lark").write_text("start: WORD+\n%import .words.WORD\n")
    assert Grammar.from_file(tmp_path / "main.lark").accepts("yesno")
    monkeypatch.chdir(tmp_path)
    for name in (".words", "words"):
        with pytest.raises(GrammarError, match="imports only those that come with Lark"):
            Grammar(f"start: WORD\n%import {name}.WORD")


def test_as_people_save_it():
    saved = "\ufeff" + FEATURES.replace("\n", "\r\n\t  ")
    assert [Grammar(saved).sample(n) for n in range(5)] == [
        Grammar(FEATURES).sample(n) for n in range(5)
    ]


def test_define():
    grammar = Grammar('start: ID "=" data', define={"ID": "[a-z]+", "data": {"type": "array"}})
    assert grammar.accepts("x=[1, {}]") and not grammar.accepts("x=1")
    lalr = Grammar("start: ID+\n%declare ID", parser="lalr", define={"ID": "[a-z];"})
    assert lalr.accepts("a;b;") and not lalr.accepts("a;b")


@pytest.mark.parametrize("options", MODES[1:])
def test_a_declared_terminal_that_nothing_makes_is_never_taken(options):
    with pytest.warns(GrammarWarning, match="LATER is declared, but nothing makes it"):
        grammar = Grammar('start: "a" LATER | "b"\n%declare LATER', **options)
    assert grammar.explain("a").startswith("line 1, column 1: found 'a', but expected 'b'")


def test_terminals_whose_end_depends_on_far_text_are_warned_of_and_still_exact():
    quotes = "'\"`|!"
    text = "start: (WORD | " + " | ".join(f"Q{n}" for n in range(5)) + ")+\nWORD: /[a-z]/\n"
    text += "".join(rf"Q{n}: /[{q}](\\[{q}]|.)*?[{q}]/" + "\n" for n, q in enumerate(quotes))
    grammar, judge, rng = Grammar(text), lark.Lark(text, ambiguity="forest"), random.Random(0)
    with pytest.warns(GrammarWarning, match="Q0, Q1.* can end depends on text far ahead"):
        grammar.accepts("a")
    samples = ["".join(rng.choices("'\"\\a", k=rng.randint(2, 8))) for _ in range(300)]
    verdicts = [parses(judge, sample) for sample in samples]
    assert any(verdicts) and list(map(grammar.accepts, samples)) == verdicts


def test_without_a_start_rule_the_one_unused_rule_starts():
    grammar = Grammar('side: "l" | "r"\nmoves: side moves?\n%import common.INT')
    assert grammar.accepts("lrl") and not grammar.accepts("")


def test_a_branch_that_an_earlier_one_always_beats_is_warned_of():
    with pytest.warns(GrammarWarning, match="OP can never match '<='.*before '<'"):
        assert not Grammar("start: OP\nOP: />|<|<=/").accepts("<=")
    assert Grammar("start: OP\nOP: /(<|<=)1|<=|</").accepts("<=1")


def test_many_optional_parts_are_not_expanded():
    text = "start: " + " ".join(f'"{n},"?' for n in range(40))
    assert Grammar(text).accepts("3,17,39,")
    with pytest.raises(LimitExceeded, match="lark_alternatives"):
        Grammar(text, parser="lalr")


class Reordering(PythonIndenter):
    def process(self, stream):
        return reversed(list(stream))


@pytest.mark.parametrize(
    "text, options, expected",
    [
        (
            "start: itme NUMBR\nitem: NUMBER\nNUMBER: /1/",
            {},
            ["2 problems", "'item'?", "'NUMBER'?"],
        ),
        ('start: x y\nx: ("b"\ny: "c" $', {}, ["2 problems", "line 2", "line 3"]),
        ('start: x\nx: "(" x ")"', {}, ["line 2, column 1", "never finish"]),
        ('begin: "a"\nend: "b"', {}, ["no start rule", "start=", "'begin', 'end'"]),
        ('start: "a"\nstart: "b"', {}, ["line 1", "more than once"]),
        ("start: A\nA: /a*/", {"dialect": "lark"}, ["line 2", "terminal A can match no text"]),
        (r"start: /(a)\1/", {}, ["column 8", "reference"]),
        (r'start: "a" /(?<=a)b/', {}, ["column 12", "looks behind"]),
        ('start: "a" /^b/', {}, ["column 12", "looks behind"]),
        ("start: A\nA.2: /a*/", {}, ["line 2", "terminal A can match no text"]),
        ('start: "a"{2}', {"parser": "lalr"}, ["column 11", "only llguidance's dialect"]),
        ('start: "a"', {"dialect": "llguidance", "lexer": "basic"}, ["Lark's own dialect"]),
        ('start: "a"', {"dialect": "gbnf"}, ['"lark" or "llguidance"']),
        ('start: "a"\n%override x: "b"\n%extend Y: "c"', {}, ["%override needs", "%extend needs"]),
        ('start: A\nA: b\nb: "b"', {}, ["line 2", "'b', which is a rule"]),
        ("start: A?\n%declare A", {}, ["nothing makes it"]),
        ('start: "<" TEXT ">"\nTEXT: /.+/', {}, ["TEXT", 'swallows the ">"', "dynamic_complete"]),
        ('start: x | y\nx: "a"\ny: "a"', {"parser": "lalr"}, ["Reduce/Reduce", "earley"]),
        ('start: A "a"\nA: /a+/', {"parser": "lalr"}, ["no text matches"]),
        ('start: "a"', {"parser": "cyk"}, ['"earley" or "lalr"']),
        ('start: "a"', {"parser": "lalr", "lexer": "dynamic"}, ["contextual"]),
        ('start: "a"', {"parser": "lalr", "postlex": Reordering()}, ["overrides no method"]),
        ("start: t{A}\nt{x}: t{t{x}}\nA: /a/", {}, ["without end"]),
    ],
)
def test_errors(text, options, expected):
    with pytest.raises((GrammarError, LimitExceeded)) as error:
        Grammar.from_lark(text, **options).accepts("")
    assert [part for part in expected if part not in str(error.value)] == []


class Blocks(Indenter):
    NL_type, INDENT_type, DEDENT_type = "_NL", "_INDENT", "_DEDENT"
    OPEN_PAREN_types, CLOSE_PAREN_types = ("LPAR",), ("RPAR",)
    tab_len = 2


BLOCKS = r"""
start: _NL? line+
line: item _NL [_INDENT line+ _DEDENT]
item: "a" | "(" item* ")"
_NL: /(\n[\t ]*)+/
%declare _INDENT _DEDENT
%ignore " "
"""


@pytest.mark.parametrize("alphabet, longest", [("a\n ", 8), ("a\n\t ", 6), ("a\n ()", 5)])
@pytest.mark.parametrize("seed", range(3))
def test_indentation_masks_agree_with_lark(seed, alphabet, longest):
    options = {"parser": "lalr", "postlex": Blocks()}
    judge, rng = lark.Lark(BLOCKS, **options), random.Random(seed)
    tokens = random_tokens(rng, alphabet, count=90, longest=5)
    grammar = Grammar(BLOCKS, **options)

    def is_valid(text):
        return text.count(")") <= text.count("(") and parses(judge, text)

    assert check_against_judge(grammar, is_valid, alphabet, rng, longest, 12, tokens)


def test_a_line_break_that_cannot_recover_is_warned_of():
    with pytest.warns(GrammarWarning, match="_NL cannot continue"):
        Grammar(BLOCKS.replace(r"(\n[\t ]*)+", r"\n[\t ]*"), parser="lalr", postlex=Blocks())


@pytest.fixture(scope="module")
def python():
    options = {"parser": "lalr", "postlex": PythonIndenter(), "start": "file_input"}
    text = (Path(lark.__file__).parent / "grammars" / "python.lark").read_text()
    return Grammar.from_lark(text, **options), lark.Lark(text, **options)


def test_python_gives_larks_verdict_on_the_standard_library(python):
    grammar, judge = python
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"), key=lambda f: f.stat().st_size)
    texts = [file.read_text(encoding="utf-8") for file in files[:40]]
    verdicts = [parses(judge, text) for text in texts]
    assert sum(verdicts) >= 30
    assert [grammar.accepts(text) for text in texts] == verdicts


def test_python_masks_lead_to_python(python):
    grammar, judge = python
    source = Path(ast.__file__).read_bytes()
    rng = random.Random(0)
    tokens = [bytes([byte]) for byte in range(256)]
    tokens += [source[n : n + rng.randint(2, 6)] for n in rng.sample(range(len(source) - 6), 1500)]
    constraint = grammar.compile(Vocabulary(tokens, [len(tokens)]))
    for opening in ["", "if x:\n", "def f(a,\n", "class A:\n  def f():\n\tx = [\n"] * 8:
        matcher, data = constraint.matcher(), opening.encode()
        assert all(map(matcher.advance, data))
        for _ in range(15):
            token = rng.choice([i for i in allowed(matcher) if i < len(tokens)])
            assert matcher.advance(token)
            data += tokens[token]
        data += b"".join(tokens[i] for i in matcher.shortest_completion())
        assert parses(judge, data.decode()), data
