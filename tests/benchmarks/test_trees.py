"""Trees and captures of long texts, at two lengths, and beside Lark and `regex`."""

import time

import lark
import pytest
import regex

from cfgdecode import Grammar

STATEMENTS = """\
  A := 12; B := 18;
  WHILE A <> B DO
    IF A > B THEN A := A - B ELSE B := (B - A) * COUNT_1;
  WRITELN("gcd: ", A);
"""
WORDS = """
start: item ("," item)*
item: CNAME | ESCAPED_STRING
%import common (CNAME, ESCAPED_STRING, WS)
%ignore WS
"""
SPACED = 'root ::= item ws | item ws "," ws root ws\nitem ::= [a-z]+\nws ::= " "*'
PAIRS = r"(?:(?P<key>\w+)=(?P<value>\d+);)*"
FULL, PLAIN = Grammar.builtin("pascal_full"), Grammar.builtin("pascal")
# A grammar, and the start, the repeated middle and the end of its text.
CASES = {
    "pascal_full": (FULL, "PROGRAM P;\nBEGIN\n", STATEMENTS, "END."),
    "pascal": (PLAIN, "PROGRAM P BEGIN ", 'A1:=-12; B:="done";\n', "END."),
    "right recursion": (Grammar('root ::= "" | [a-z]+ "," root'), "", "word,", ""),
    "spaced list": (Grammar(SPACED), "", "word , ", "end"),
    "ambiguous": (Grammar('root ::= root "+" root | [0-9]+'), "1", "+234", ""),
    "schema": (Grammar.from_json_schema({}), "[", '{"a": [1, "xyz"]},', "1]"),
    "lark": (Grammar(WORDS), "", 'abc, "de f", ', "x"),
    "llguidance": (Grammar(WORDS, dialect="llguidance"), "", 'abc, "de f", ', "x"),
}

pytestmark = pytest.mark.benchmark(timer=time.process_time)


def text_of(case, length):
    _, start, middle, end = CASES[case]
    return start + middle * (length // len(middle)) + end


@pytest.mark.parametrize("length", [100_000, 1_000_000])
@pytest.mark.parametrize("case", CASES)
def test_parse(benchmark, case, length):
    benchmark.group, grammar, text = f"parse: {case}", CASES[case][0], text_of(case, length)
    grammar.parse(text_of(case, 0))
    assert benchmark.pedantic(lambda: grammar.parse(text).meta.end_pos, rounds=3) == len(text)


def test_larks_own_earley_parser(benchmark):
    benchmark.group, text = "parse: lark", text_of("lark", 100_000)
    parser = lark.Lark(WORDS, propagate_positions=True)
    assert benchmark.pedantic(parser.parse, [text]) == Grammar(WORDS).parse(text)


def test_first_tree(benchmark):
    def fresh():
        return [FULL + Grammar.literal("")], {}

    text = text_of("pascal_full", len(STATEMENTS))
    assert benchmark.pedantic(lambda grammar: grammar.parse(text), setup=fresh, rounds=10).children


@pytest.mark.parametrize("name", ["cfgdecode", "regex"])
def test_captures(benchmark, name):
    benchmark.group, text = "captures", "width=800;" * 10_000
    ours, theirs = Grammar.from_regex(PAIRS), regex.compile(PAIRS)
    read = ours.captures if name == "cfgdecode" else lambda t: theirs.fullmatch(t).capturesdict()
    assert benchmark.pedantic(read, [text], rounds=3)["value"] == ["800"] * 10_000
