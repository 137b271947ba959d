"""Textbook BNF and EBNF: the reading that is plainly the author's, or an error that shows both."""

import itertools
import random

import pytest

from cfgdecode import Grammar, GrammarError

DIGIT = '\n<d> ::= "0" | "1"'
LETTERS = ' letter = "a" | ... | "z" ; digit = "0" | ... | "9" ;'


def check(text, good, bad, **options):
    for grammar in (Grammar.from_ebnf(text, **options), Grammar(text, **options)):
        assert [each for each in good if not grammar.accepts(each)] == []
        assert [each for each in bad if grammar.accepts(each)] == []


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        # Classes, ranges and counts among bare terminals
        ("<t> ::= T [0-9]+ [a-f_]? [^ x]{2}", ["T12_!!"], ["T0", "T1+", "T1xx"]),
        ("<t> ::= 0b [01]+ | [+-]? n", ["0b101", "-n"], ["0b", "+-n"]),
        ("<t> ::= a..z | 0 .. 3 | A-Z", ["m", "2", "Q"], ["a..z", "4", "-"]),
        ("<t> ::= 0 | .. | 5 | x - y | <t> .. <t>", ["3", "x-y", "1..2"], ["6", "x"]),
        ('<t> ::= "!" <l> "?" "."\n<l> ::= a..z', ["!m?."], ["!a..z?."]),
        ("<t> ::= x <d>{2,3}\n<d> ::= 0 | 1", ["x01"], ["x0", "x0{2,3}"]),
        # Spaces
        ("<t> ::= green tea | Hello, world! | route 66", ["green tea", "Hello, world!"],
         ["route66"]),
        ("<t> ::= a b <t> | x := 0", ["abx:=0"], ["a bx:=0"]),
        ('<t> ::= say "good day" <t> | yes | no', ["saygood dayno"], ['say"good day"no']),
        # Brackets that only an option or a repetition would have
        ("<n> ::= [-] <d> { <d> } [ . <d> ]\n<d> ::= 0 | 1", ["-10.1", "1"], ["1{1}", "[-]1"]),
        ("<l> ::= <x> { , <x> }\n<x> ::= if<x> [ else<x> ] | y", ["y,ifyelsey"], ["y{,y}"]),
        ("<l> ::= x (<i>)* | (<i>)?\n<i> ::= a | b", ["xab", ""], ["x(a)*"]),
        ("<e> → <t> {(+ | -) <t>}\n<t> → <f> {(* | /) <f>}\n<f> → ( <e> ) | x", ["x*(x-x)"], [""]),
        ("<or> ::= <v> || <v> | !<v>\n<v> ::= x | y", ["x||y", "!x"], ["x"]),
        # Comments and terminators
        ("<p> ::= <a><d>;\n<a> ::= x=1;\n<d> ::= y=2;", ["x=1y=2"], ["x=1;y=2;;"]),
        ("<c> ::= <v> -- | -- <v> | log --stat\n<v> ::= i", ["i--", "--i", "log --stat"], ["i"]),
        ("; the top\ng ::= t+ ; some: it's easy\nt ::= 'H' ; heads\n | 'T'", ["HT"], ["H;"]),
        ("<g> ::= <t> <t>   ; two\n<t> ::= H | T  ; a head or a tail", ["HT"], ["HT;two"]),
        ("<g> ::= <t> <t>  // two\n<t> ::= H | T  # one", ["HT"], ["HT//two"]),
        ('<g> ::= "a" <t> ; first a letter\n; <t> ::= "old"\n<t> ::= "b"', ["ab"], ["aold"]),
        ('g = "a", t ; then the rest\nt = "b" ; u = "c" ;', ["ab"], ["ac"]),
        ("<g> ::= <s> ; <g> | <s>\n<s> ::= x", ["x;x"], ["xx"]),
        ("<g> ::= a <s> ;\n<s> ::= x | y ;", ["ay"], ["ay;", "ax;"]),
        ('g ::= t+  ; t\nt ::= "a" | "b" ; "a" or "b"', ["ab"], ["a;"]),
        ("<g> ::= H <g> | T  ; a toss".replace(" ", "\xa0"), ["HT"], ["HT;a toss"]),
        # A head for each alternative
        ("S -> 'a' T\nT -> 'b'\nS -> 'c'\nT -> S", ["ab", "c", "aac"], ["a"]),
        ('s = "a" ; s = "b" ;', ["a", "b"], ["ab"]),
        # Negation, and sets in prose
        ("s ::= ~'}'* ~[a-c] ~('x' | q) 'y'\nq ::= '\"' | 'z'", ["abdey"], ["}dey", "aey", "dzy"]),
        ('<s> ::= ~"a" <any character except newline>', ["bb"], ["ab", "b\n"]),
        ("""s ::= ( ~ 'a' ) ~["ab] [[:digit:]_]+""", ["bc1_"], ["ac1", 'b"1', "bcd"]),
        ("<s> ::= x [^[:alpha:]]", ["x1"], ["xa", "x1]"]),
        # Marks that have one reading
        ('a ::= ("x" b) "y"\nb ::= "q"', ["xqy"], ["(xq)y"]),
        ('<a> ::= "x" ("y" "z") | <b>\n<b> ::= "q"', ["xyz"], ["x(yz)"]),
        ('s = "_" | "a" | ... | "c" | "e" | ... | "g" | "0" | "1" | ... | "3" ;', "_bf2", "d4"),
        ("<root> ::= C | D\n<q> ::= maj | min\n<chord> ::= <root> <q>", ["Cmaj"], ["C"]),
        ('<s> ::= <d>+ "." ( <d> | "x" ) ( "a" <d> )?' + DIGIT, ["01.xa1"], ["0+.x"]),
        ('<s> ::= ( <d> "a" ) | <d> - <z>\n<z> ::= "0"' + DIGIT, ["0a", "1"], ["0"]),
        ('s = "b"* 2 ;', ["2", "bb2"], ["bb"]),
        ("s ::= 'a'+ [yes|no]\nyes ::= 'y'\nno ::= 'n'", ["a", "an"], ["a|", "ae"]),
    ],
)  # fmt: skip
def test_the_authors_reading(text, good, bad):
    check(text, good, bad)


@pytest.mark.parametrize(
    ("text", "mark", "edits"),
    [
        # Each edit replaces the mark, as the error advises, and comes with a text of its language.
        ("<s> ::= <d> + <d>" + DIGIT, " +", {' "+"': "0+1", "+": "011"}),
        ("<s> ::= <d>*<d>" + DIGIT, "*", {' "*" ': "0*1", "* ": "011"}),
        ('s -> d + d\nd -> "0"', " +", {' "+"': "0+0", "+": "000"}),
        ('<s> ::= "f" ( <d> )' + DIGIT, "( <d> )", {'"(" <d> ")"': "f(0)", "<d>": "f0"}),
        ('s ::= d + "1"\nd ::= "0"', " +", {' "+"': "0+1", "+": "001"}),
        ("<s> ::= ( <d> <d> )" + DIGIT, "( <d> <d> )", {'"(" <d> <d> ")"': "(01)"}),
        ("<s> ::= 10-99 | x", "-", {'"-"': "10-99"}),
        ('s -> ( s ) | "x"', "( s )", {'"(" s ")"': "(x)", "s": "x"}),
        ("<s> ::= <d> , <d>" + DIGIT, ",", {'","': "0,1", "": "01"}),
        ("<s> ::= <d> / <d>" + DIGIT, "/", {'"/"': "0/1", "|": "0"}),
        ("<s> ::= <d> !" + DIGIT, "!", {'"!"': "0!", "|": ""}),
        ("<s> ::= <d> . <d>" + DIGIT, ".", {'"."': "0.1", "? any character ?": "0x1"}),
        ('<s> ::= <d> - <l>\n<l> ::= "x"' + DIGIT, "-", {'"-"': "0-x", "": "0x"}),
        ("<s> ::= $ <d>" + DIGIT, "$", {'"$"': "$0"}),
        ("<s> ::= # <d>" + DIGIT, "#", {'"#"': "#0"}),
        ('<s> ::= "p" <d> ;' + DIGIT, ";", {'";"': "p0;", "": "p0"}),
        ('s = "b" * 2 ;', " * 2", {"{2}": "bb", '* "2"': "bbb2"}),
        ('s = "a" *( "," | "a" )', " *", {"* ": "aa,"}),
        ("s ::= [b] 'x'+\nb ::= 'y'", "[b]", {'( "b" )': "bx", "b?": "yx"}),
        ("s ::= ~'ab'", "~'ab'", {".* - 'ab'": "abc", ".* - (.* 'ab' .*)": "ba"}),
        ("<s> ::= x [ <s> ] | y", "[ <s> ]", {'"[" <s> "]"': "x[y]", "( <s> )?": "xy"}),
        ("<s> ::= { <s> } | y", "{ <s> }", {'"{" <s> "}"': "{y}", "( <s> ){0,}": "yy"}),
        ("<s> ::= c-e | y", "c-e", {'c"-"e': "c-e", "[c-e]": "d"}),
        ("<s> ::= go | run ; fast", " ;", {' ";"': "run;fast", "  ;": "run"}),
        ("<p> ::= <s> ;\n<s> ::= print ; | pass ;", "> ;", {'> ";"': "pass;;", ">": "pass;"}),
        ("<s> ::= go<x> ; print x end\n<x> ::= a", " ;", {' ";"': "goa;print x end", "  ;": "goa"}),
        ("<s> ::= # include stdio h\n | x", "#", {'"#"': "#include stdio h"}),
        ("<s> ::= x |  # not a thing", "# not a thing", {"(* not a thing *)": ""}),
        ("e ::= n | ( e )\nn ::= [0-9]+", "( e )", {'"(" e ")"': "(1)", "e": "1"}),
        ('e = t + "x" ; t = {"a"} ;', " +", {' "+"': "a+x", "+": "aax"}),
        ("<s> ::= the <n>\n<n> ::= cat | dog", "the ", {'"the "': "the cat", "the": "thecat"}),
        ("<t> ::= int | char | <t>*", "<t>*", {'<t>"*"': "int*", "<t>{0,}": "intint"}),
        ("<q> ::= <w>? | <w>!\n<w> ::= hi | yo", "<w>?", {'<w>"?"': "hi?", "<w>{0,1}": ""}),
        ("<s> ::= a[i + <s>] | y", "[i + <s>]", {'"["i + <s>"]"': "a[i+y]", "(i + <s>)?": "a"}),
        ("<s> ::= x <s> | y | empty", "empty", {'"empty"': "xempty", "ε": "x"}),
        ('s = "0" | "2" | ... | "8" ;', "...", {'"4" | "6"': "6", "[2-8]": "5"}),
        ("<r> ::= a | b | c | (<r>)*", "(<r>)*", {'"(" <r> ")*"': "(a)*", "<r>{0,}": "aa"}),
        ("<r> ::= a | (<r>.<r>) | <s>\n<s> ::= ( <r> )+", "( <r> )+", {"<r>{1,}": "aa"}),
        ("<r> ::= a | b | c | (<r>|<r>)", "(<r>|<r>)", {'"(" <r> "|" <r> ")"': "(a|a)"}),
        ("<c> ::= git log -- file | q", "log -- file", {'log" -- "file': "git log -- file"}),
        ("<c> ::= ls -<f>\n<f> ::= a | l", "ls ", {'"ls "': "ls -a", "ls": "ls-a"}),
        ("<g> ::= Hello, <n>\n<n> ::= Jo | Al", "Hello, ", {'"Hello, "': "Hello, Jo"}),
        ("<c> ::= x  -- y | z", "-- y | z", {'"--" y | z': "x--y", "(* y | z *)": "x"}),
        ("<s> ::= <a> | stop ;\n<a> ::= x = 1 ;", "p ;\n<a> ::= x = 1 ;", {"p\n<a> ::= x": "stop"}),
        ("<a> = 1*DIGIT", "1*DIGIT", {'"1*DIGIT"': "1*DIGIT"}),
        ('s = "a" ; t = "t" ; s = "b" ;', '; t = "t" ; s =', {"|": "b"}),
    ],
)
def test_two_readings_are_shown_and_each_edit_picks_one(text, mark, edits):
    with pytest.raises(GrammarError, match=r"either .* or "):
        Grammar.from_ebnf(text)
    for edit, sample in edits.items():
        assert Grammar.from_ebnf(text.replace(mark, edit, 1)).accepts(sample)


def test_a_preference_for_rexs_lexer_is_not_ignored():
    with pytest.raises(GrammarError, match="steers REx's lexer"):
        Grammar("s ::= Name\n<?TOKENS?>\nName ::= [a-z]+\nName << 'if'")


@pytest.mark.parametrize(
    ("rules", "start"),
    [
        ("top: a b, a: b, b:", "top"),
        ("digit:, count: digit, score: count", "score"),
        ("count: digit, digit:, a: count, b: a, c: b", ["count", "c"]),
        ("digit:, spare:, count: digit", "count"),
        ("sum: term, term: factor, factor: sum digit, digit:", "sum"),
        ("digit:, sum: term, term: factor, factor: sum digit", "sum"),
        ("digit:, factor: sum digit, term: factor, sum: term", "sum"),
        ("uri: a b c, reference: uri, path: a, a:, b:, c:", "uri"),
        ("count: digit, digit:, score: count", ["count", "score"]),
        ("factor: sum, term: factor, sum: term", ["factor", "sum"]),
        ("space:, digit:, count: digit", ["space", "count"]),
        ("digit:, a: digit, b: digit", ["a", "b"]),
    ],
)
def test_the_start_rule(rules, start):
    """Each rule here matches its own name, or the names of those that it uses."""
    heads = [rule.split(":") for rule in rules.split(", ")]
    text = "\n".join(f'{n} = "{n}" | "(" {uses} ")" ;' for n, uses in heads)
    if isinstance(start, str):
        check(text, [start], [name for name, _ in heads if name != start])
    else:
        with pytest.raises(GrammarError, match=f"start=, such as '{start[0]}', '{start[1]}'"):
            Grammar(text)


def test_a_cycle_of_two_rules_that_is_written_upwards():
    factor, expr = 'factor = "a" | "(", expr, ")" ;', 'expr = factor, { "+", factor } ;'
    check(expr + factor, ["a+(a)"], ["+"])
    with pytest.raises(GrammarError, match="start=, such as 'factor', 'expr'"):
        Grammar(factor + expr)


@pytest.mark.parametrize(
    ("rules", "good", "bad"),
    [
        ("w = letter, { letter | digit } ;", ["ab1"], ["a b", "a 1"]),
        ('w = [ "-" ], digit, { digit }, [ ".", digit+ ] ;', ["-12.1"], ["- 1", "1 2", "1 .1"]),
        ("w = letter | letter, w ;", ["aba"], ["a b"]),
        ("w = letter, rest ; rest = { letter | digit } ;", ["ab1", "a"], ["a b", "ab 1"]),
        ("""w = '"', { ? any character ? - '"' }, '"' ;""", ['"a b"'], ['"a']),
        ('w = digit, { digit } | "(", w, ")" ;', ["( 12 )"], ["( 1 2 )"]),
        ('w = digit, { "+", digit } ;', ["1 + 2"], ["1 2"]),
        ("w = letter, n ; n = digit+ ;", ["a 12"], ["a 1 2"]),
        ("w = letter, { letter } ;\n@terminals\n", ["a b"], ["a1"]),
        ('w = bit, { bit } ; bit = "0" | "1" ;', ["101"], ["1 0"]),
    ],
)
def test_skip_stays_out_of_words(rules, good, bad):
    text = f's = w, "=", w ; {rules}{LETTERS}'
    check(text, [f"{each} = {each}" for each in good], [f"{b}={good[0]}" for b in bad], skip=" ")


@pytest.mark.parametrize(
    "rule",
    [
        '"[", { digit }, "]"',
        "letter, digit",
        '"let", letter+',
        'move, { move } ; move = "N" | "S" | "E" | "W"',
        'var, var ; var = "x" | "y"',
        "digit, digit, digit",
        'digit, ".", digit',
        'digit, [ ".", digit ]',
    ],
)
def test_skip_asks_where_a_rule_may_be_a_word(rule):
    with pytest.raises(GrammarError, match="may or may not come between the characters of 'w'"):
        Grammar(f's = w, "!" ; w = {rule} ;{LETTERS}', skip=" ")


def test_one_or_more_is_never_empty():
    """The oracle is the definition: `{ x }-` has the texts of `{ x }`, but for the empty one."""
    rng = random.Random(0)
    texts = ["".join(each) for n in range(5) for each in itertools.product("ab", repeat=n)]

    def body(depth):
        if not depth:
            return rng.choice(['"a"', '"b"', '""', "x", "y", "/a?/", '( "b"* - "bb" )'])
        form = rng.choice(["( {}, {} )", "( {} | {} )", "[ {} ]", "{{ {} }}", "( 2 * {} )"])
        return form.format(body(depth - 1), body(rng.randrange(depth)))

    for _ in range(100):
        rules = f'x = "a", "b" | {body(2)} ; y = "" | {body(2)} ;'
        some, any_number = (Grammar(f"root = {{ x }}{mark} ; {rules}") for mark in ("-", ""))
        expected = [text for text in texts if text and any_number.accepts(text)]
        assert [text for text in texts if some.accepts(text)] == expected, rules


def test_one_or_more_keeps_implied_whitespace():
    check('s = { x }- ; x = [ "(", x, ")" ] ;', [" ( ( ) ) ()"], ["", " "], skip=" ")


@pytest.mark.parametrize("terminal", ["y", '"y"'])
@pytest.mark.parametrize("name", ["1st", "2d-point", "8-bit value"])
def test_an_angle_name_may_begin_with_a_digit(name, terminal):
    grammar = Grammar(f"<a b> ::= <{name}><{name}>\n<{name}> ::= {terminal}")
    assert grammar.accepts("yy")
