"""A faulty EBNF or GBNF text gets one error that shows how to fix it, whatever its size."""

import contextlib
import random
import textwrap

import pytest

from cfgdecode import Error, Grammar, GrammarError, GrammarWarning, LimitExceeded, limits


def test_all_problems_come_at_once_with_carets():
    text = textwrap.dedent("""\
        list = "山", itme, { ",", item ;
        item = ? an emoji ? | white spcae ;
        white space = " " ;
        item = "x" ;
    """)
    with pytest.raises(GrammarError) as error:
        Grammar(text)
    assert str(error.value) == textwrap.dedent("""\
        the grammar has 5 problems:
        line 1, column 13: 'itme' is not defined; did you mean 'item'?
            list = "山", itme, { ",", item ;
                         ^^^^
        line 1, column 19: this '{' is never closed
            list = "山", itme, { ",", item ;
                               ^
        line 2, column 8: this special sequence has no known meaning; \
pass define={'? an emoji ?': <a regex or a Grammar>}
            item = ? an emoji ? | white spcae ;
                   ^^^^^^^^^^^^
        line 2, column 23: 'white spcae' is not defined; did you mean 'white space'?
            item = ? an emoji ? | white spcae ;
                                  ^^^^^^^^^^^
        line 4, column 1: this either replaces the rule 'item' of line 2 or adds to it; \
delete that one for the first, or join them with '|' for the second
            item = "x" ;
            ^^^^""")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'a = "x", b ;\nb = "(", c, ")" ;\nc = b ;',
            r"^line 2.*'b' can never finish \(b -> c -> b",
        ),
        ('a = b - "x" ;\nb = "x" | "(", b, ")" ;', "column 7.*'b' is recursive"),
        ('a = "x" ;\nb "y" ;', "line 2, column 1: expected a rule"),
        ('a = b = "y" ;\nb = "x" ;', "column 7: unexpected '='"),
        ('a = "x ;\nb = "y" ;', "^line 1, column 5: this string has no closing quote"),
        ('a = "x" ; (* note', "column 11: this comment has no closing"),
        ('a = ( "x" ] ;', r"column 11: expected '\)'"),
        ('a = b ;\nb = "x" |', "line 2.*ends in the middle"),
        ('a = "x", [sgin] ; sign = "-" ;', "did you mean 'sign'"),
        ('a ::= [0-9]+ [sgin]\nsign ::= "-"', "did you mean 'sign'"),
        ("a = letter .\nletter = /* any letter */ .", "'letter' is not defined"),
        ('a = 1*b / "x"\nb = "y"', "ABNF"),
        ('a = "z" | ... | "a" ;', "backwards"),
        ("a ::= #x110000", "past the last code point"),
        ('a = "x" /y(/ ;', "column 11: this '.' is never closed"),
        ('d = "1" ; a = d, d ; b = d, "." ;', "pass start=, such as 'a', 'b'"),
        ("(* nothing *)", "no rules"),
        ('a = "x", *, "y" ;', r"unexpected '\*'"),
        ('a = "x", - "y" ;', "unexpected '-'"),
        ('a = {"x"}- "y" ;', "'-' is ambiguous"),
        ('a ::= "x" !"y" [a-z]', "unexpected '!'"),
        ('s = abc ; a bc = "1" ; ab c = "2" ;', "'abc' is not defined"),
        ("a = ? any character except a '<' ? ;", "no known meaning"),
        (r"a = ? any character except \n ? ;", "no known meaning"),
    ],
)
def test_ebnf_problem(text, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_ebnf(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('Root ::= "a"', "no rule 'root' to start from; did you mean 'Root'"),
        ('root ::= "a"\nunused ::= missing', "line 2, column 12: 'missing' is not defined"),
        (r'root ::= "a" "\d"', r"column 15: unknown escape \\d"),
        ('root ::= "a"{3,2}', "column 13: .*minimum is above"),
        (r"root ::= * [\q]", "(?s)nothing before it.*unknown escape"),
        ('root ::= "a b\nb ::= "c"', "^line 1, column 10: this string has no closing quote"),
        ("root ::= 'a'", "double quotes"),
        ('root = "a"', "expected a rule"),
        ('root ::= "a" root', "'root' can never finish"),
        ("root ::= !<[x]>", "token ids are written"),
    ],
)
def test_gbnf_problem(text, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_gbnf(text)


@pytest.mark.parametrize("read", [Grammar.from_ebnf, Grammar.from_gbnf, Grammar.from_lark])
@pytest.mark.parametrize("options", [{"start": 0}, {"start": 5}, {"define": {1: "a"}}])
def test_names_must_be_strings(read, options):
    with pytest.raises(GrammarError, match="must be names"):
        read('root ::= "a"', **options)


def test_a_rule_that_cannot_finish_but_can_be_avoided_is_a_warning():
    with pytest.warns(GrammarWarning, match="line 1, column 15: 'b' can never finish"):
        grammar = Grammar('a = "x" | b ; b = "y", b ;')
    assert grammar.accepts("x")


@pytest.mark.parametrize(
    "text", ["root ::= (", "a = (", "a = [", "a = {", "<a> ::= x (", "a = %x30 *("]
)
def test_nesting_has_a_limit(text):
    with pytest.raises(LimitExceeded, match=r"limits\.nesting"):
        Grammar(text + text[-1] * 200_000)


def test_size_has_a_limit_that_can_be_raised(monkeypatch):
    text = 'root ::= "a"' + " " * limits.text_length
    with pytest.raises(LimitExceeded, match=r"limits\.text_length"):
        Grammar(text)
    monkeypatch.setattr(limits, "text_length", len(text))
    assert Grammar(text).accepts("a")


def test_a_flood_of_problems_is_cut_short():
    with pytest.raises(GrammarError, match=r"and \d+ more") as error:
        Grammar.from_ebnf("a = " + "% " * 100_000)
    assert len(str(error.value)) < 20_000


def test_a_long_chain_of_rules_needs_no_recursion():
    chain = "".join(f"r{n} = r{n + 1} ;\n" for n in range(3000))
    assert Grammar(f'{chain}r3000 = "x" | "(", r0, ")" ;', skip=" ").accepts("( x )")


@pytest.mark.filterwarnings("ignore::cfgdecode.GrammarWarning")
@pytest.mark.parametrize(
    "text",
    [
        'a b = 2 * c - "x", { "\\" | ? any character ? }, [ c ] ; (* n *) c = "a".."z" | /x+/ ;',
        "[1] a ::= b+ [^#x20\\]] 'x'{2}\n@pass ' '\n<?TOKENS?>\nb ::= . & 'x' /* ws: explicit */",
        "<a> ::= x <b> | ( <a> ) + [ y ]\n<b> ::= 0 | ... | 9",
        'root ::= (a | "\\x41\\n"){1,2} [^a-z\\]] !<x>* # n\na ::= . a?',
    ],
)
def test_a_damaged_grammar_raises_only_our_errors(text):
    rng = random.Random(0)
    for _ in range(400):
        start = rng.randrange(len(text))
        end = rng.choice([start, start + 1, start + 3, len(text)])
        damaged = text[:start] + rng.choice(["", *text]) + text[end:]
        for read in (Grammar, Grammar.from_ebnf, Grammar.from_gbnf, Grammar.from_abnf):
            with contextlib.suppress(Error):
                read(damaged)
