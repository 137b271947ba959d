"""GBNF as llama.cpp reads it."""

import pytest

from cfgdecode import Grammar, GrammarWarning, Vocabulary


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ('root ::= root "+" root | [0-9]', ["1", "1+2+3"], ["1+", ""]),
        ('root ::= "ab"* "c"{2} .{1,} "d"{ 0 , 1 }', ["ababcc\n"], ["abbccx", "cc"]),
        ('root ::= "a"{2}{3}?', ["", "aaaaaa"], ["aa"]),
        ('gap ::= | " "\nroot ::= "a" gap "b"', ["ab", "a b"], [" "]),
        (r'root ::= "\x41\u00e9\U0001F600\n\"\\\/"', ['Aé😀\n"\\/'], ["A"]),
        (r"root ::= [a\-c] [\[\]] [^\x00-`] [+-] [-x]", ["-]é+-"], ["b]é+-", "-]A+-"]),
        ('root ::= [#x41] ["] "#" # ignored "', ['x"#'], ['A"#']),
        ('root ::= "a\nb"', ["a\nb"], ["ab"]),
        ('root ::= a_1\n  | a-1\n    "!"\na_1 ::= "x"\na-1 ::=\n "y"', ["x", "y!"], ["x!", "y"]),
        ('\ufeff# a list\r\n\troot ::= “x”\xa0(\r\n "," "x" # more\r\n)*\r\n', ["x,x"], ["x,"]),
        ("root ::= " + '("a" ' * 300 + ")?" * 300, ["a" * 300], ["a" * 301]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_language(text, good, bad):
    grammar = Grammar.from_gbnf(text)
    assert [each for each in good if not grammar.accepts(each)] == []
    assert [each for each in bad if grammar.accepts(each)] == []


def test_start_and_define():
    grammar = Grammar.from_gbnf('pair ::= key "=" key', start="pair", define={"key": r"\d+"})
    assert grammar.accepts("1=23")
    assert not grammar.accepts("1=x")


def test_the_last_definition_wins_with_a_warning():
    with pytest.warns(GrammarWarning, match="line 2.*replaces the rule 'root' of line 1"):
        grammar = Grammar.from_gbnf('root ::= "a"\nroot ::= "b"')
    assert (grammar.accepts("a"), grammar.accepts("b")) == (False, True)


def test_a_backward_range_matches_nothing_with_a_warning():
    with pytest.warns(GrammarWarning, match="backwards"):
        grammar = Grammar.from_gbnf("root ::= [a+-*]")
    assert (grammar.accepts("a"), grammar.accepts("+")) == (True, False)


@pytest.mark.parametrize(
    "text", ['root ::= <[3]> !<[4]>* <[4]> "b"', 'root ::= <s> !</s>* </s> "b"']
)
def test_tokens(text):
    tokens = [b"a", b"b", None, None, None]
    vocabulary = Vocabulary(tokens, eos_token_ids=[2], special_tokens={"<s>": 3, "</s>": 4})
    matcher = Grammar.from_gbnf(text).compile(vocabulary).matcher()
    assert matcher.count_allowed([3, 0, 1, 4, 1, 2]) == 6
    assert matcher.count_allowed([3, 0, 2]) == 2
    assert matcher.count_allowed([3, 0, 4, 4]) == 3
    assert matcher.count_allowed([0]) == 0
