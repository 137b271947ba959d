"""EBNF in each dialect, with the quirks that real files have."""

import textwrap

import pytest

from cfgdecode import Grammar, GrammarWarning


def check(text, good, bad, **options):
    grammar = Grammar.from_ebnf(text, **options)
    assert [each for each in good if not grammar.accepts(each)] == []
    assert [each for each in bad if grammar.accepts(each)] == []


ORDERS = """\
(* An order list (* with a nested comment *) *)
order list = order, { ";", white space, order } ;
order = item code, "x", whole number [ note ] ;
item code = 2 * upper case, [ "-" ], digit ;
whole number = digit { digit } ;
note = '"', { any text - '"' }, '"' ;
upper case = "A" | "B"
           | "C" ;
digit = "0" | "1" | "2" ;
white space = ? white space characters ? ;
any text = ? all visible characters ? ;
never used = "?", order, not defined ;
whole number = digit, { digit } ;
"""
GOOD_ORDERS = ["AB1x20", 'CC-0x1"big ñ 山"; \n\tAA2x2']
BAD_ORDERS = ["A1x2", "AB1x2;AB1x2", 'AB1x2"a"b"', 'AB1x2"a\nb"', ""]


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace(" - ", " − "),
        lambda text: text.replace('"x"', "“x”").replace("'\"'", "‘”’"),
        lambda text: "\n" + textwrap.indent(text, "        ") + "    ",
        lambda text: f"```ebnf\n{text}```\n",
        lambda text: text.replace(" ;\n", " .\n"),
        lambda text: text.replace(" ;\n", "\n"),
        lambda text: text.replace(" = ", " ::= "),
        lambda text: text.replace("\n", " "),
    ],
)
def test_iso_however_it_is_saved(save):
    check(save(ORDERS), GOOD_ORDERS, BAD_ORDERS)


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        # ISO 14977
        ('s = {"a"}-, "b" ;', ["ab", "aab"], ["", "a", "b"]),
        ('s = [a-z] - "a" - "x" ;', ["b", "m"], ["a", "x"]),
        ('s = [a-z] - "a"-"x" ;', ["y"], ["a", "m", "x"]),
        ('s = "a"{,2} ;', ["", "aa"], ["a2", "aaa"]),
        ('s = "a" ! "b"!"c" ;', ["a", "b", "c"], ["ab"]),
        ('a = (/ "x" /), (: "y" :), ("p" / "q" ! "r").', ["p", "xyyr"], ["xxp"]),
        ('a = { "x" | "(", a, ")" }- ;', ["x", "(xx)"], ["", "()"]),
        ('a = "x", nothing ; nothing = ;', ["x"], [""]),
        ('a = 2 * l - "xx" - "yy" ; l = "x" | "y" ;', ["xy"], ["xx", "yy", "x"]),
        ('a = digit 1 to 2, whitespace; digit 1 to 2 = 1 | 2; white space = " ";', ["2 "], ["3 "]),
        ('a = b c b ; b = "x" ; c b = "y" ; c = "z" ;', ["xy"], ["xzx"]),
        ('a = [ "]" ], [ b, [ b ] ], [sign] ; b = "x" ; sign = "-" ;', ["", "]xx-"], ["s"]),
        # W3C
        ("[1] a ::= b+ #x41?\n[2b] b ::= [#x30-#x32x-] [ WFC: Fine ]", ["0x-A"], ["3", "#"]),
        ("a ::= [^\"'] ['\"] [eE] [+-]?", ["x'e", 'x"E-'], ["'\"e", "x'"]),
        ("a ::= '<' (.* - (.* '>' .*)) '>' /* a tag */ // or so", ["<a\nb>"], ["<>>"]),
        ("a ::= ( 'x' ) ? b ?\nb ::= 'y'{2,3}", ["", "xyy"], ["xy"]),
        ("a ::= 'x' .\nb ::= 'y'", ["x!"], ["x"]),
        ("a ::= 'x' b ::= 'y'", ["x"], ["xy"]),
        ("key-value ::= key '=' key-x\nkey ::= [w-z]\nx ::= 'x'", ["x=y"], ["y=x"]),
        ("a\n  ::= b EOF\n<?TOKENS?>\nb ::= 'x'+\nEOF ::= $", ["xx"], [""]),
        ("a ::= b [xy]\n<?TOKENS?>\nb ::= 'b' & 'x'", ["bx"], ["by"]),
        # Wirth, and what has grown from it
        ('A = "x" {B} [""""].\nB = "0" … "2" | `\\n`.', ['x02"', "x\\n"], ["x3", "x\n"]),
        ('a = "a" | "b" | ... | "e" | "0".."2" | "x"-"z" ;', ["d", "1", "y"], ["f", "."]),
        ("a = ['a'-'c' '_']+ [0-9] ;", ["b_1"], ["1", "ab"]),
        ('a -> ( "x" | "y" )+ b? EOF ;\nb → "!" ;', ["xy!"], ["!"]),
        ('a : "x" b ;\nb : | "y" b ;', ["x", "xyy"], ["y"]),
        ("e -> 'n' e'\ne' -> '+' 'n' e' | ε", ["n", "n+n"], ["n+"]),
        ("a = '('b')' ; b = 'x' ;", ["(x)"], ["x"]),
        (r"""a = /[a-c]+/ "=" r"\d+" #'x|y' U+0021 ;""", ["ab=12x!"], ["d=1x!"]),
        ('a ::= ["-"] digit {digit} # a number\ndigit ::= [0-9]', ["1", "-12"], ['"1']),
        ("a = ['+'|'-'] 'x' ;", ["x", "-x"], ["|x"]),
        ('a ::= [b c] "y"\nb ::= "x"\nc ::= "z"', ["y", "xzy"], ["by"]),
        ("a = [ [+-] ] [ [0-9]+ '.' ] [{}[] ;", ["[", "-12.{"], ["1["]),
        ("a = {b}+ {'!'}? ; b = 'x' ;", ["xx!"], ["", "x!!"]),
        # BNF
        ('<a list> ::= <item> | <item> "," <a list>\n<item> ::= "x" | ""', ["x,,x"], ["xx"]),
        ('<a> ::= <b>... [ "!" <b> ]\n<b> ::= 0 | 1', ["01!1"], ["", "2"]),
        (
            "<e> ::= <t> + <e> | <t>\n<t> ::= ( <e> ) | <d> * <d>\n<d> ::= 0 | 1 | ... | 9",
            ["1*7+(2*2)"],
            ["1*11*1", "1"],
        ),
        ("<s> ::= if<r>then<s> | x := <d>+\n<r> ::= < | <= | <>\n<d> ::= ( 0 | 1 )",
         ["if<=thenx:=01"], ["if=thenx:=0"]),
    ],
)  # fmt: skip
def test_dialects(text, good, bad):
    check(text, good, bad)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (r'"\"', "\\"),
        (r'"\n", "\t"', "\n\t"),
        (r'"\", "\n"', "\\\n"),
        (r'"\", "x", "\"', "\\x\\"),
        (r""""\", '"'""", '\\"'),
        (r'"\"", "x", "\""', '"x"'),
        (r'"say \"hi\", then go"', 'say "hi", then go'),
        (r'"\\", "\""', '\\"'),
        (r'"\\"', "\\"),
        (r"""'\', "\\" """, "\\\\\\"),
        (r'"\u", "\u00e9\x41"', "\\uéA"),
        (r'"\frac", "\times"', r"\frac\times"),
        (r"""'\' [bn\"'] [^"\]""", "\\\\x"),
        (r"[\t\]] [\\] [\d]", "]\\7"),
        ('"\n"', "\n"),
    ],
)
def test_backslashes_are_read_as_meant(body, text):
    check(f"a = {body} ;", [text], [text + text, text[1:]])


@pytest.mark.parametrize(
    ("special", "good", "bad"),
    [
        ("white_space characters", " \t\n", ""),
        ("a whitespace character", " ", "  "),
        ("all visible characters", "é", "\t"),
        ("any character", "\n", "ab"),
        ("any Unicode character except '\"', \\ or control character", "'", "\\"),
        ("any character except newline and ','", '"', ","),
        ("any character except '<' and '>'", "a", ">"),
        ("any character except ( or )", "o", ")"),
        ("any character except , and newline", "n", ","),
        ("ISO 6429 character Horizontal Tabulation", "\t", " "),
        ("US-ASCII character 32", " ", "3"),
        ("/[a-c]+/", "ab", "d"),
    ],
)
def test_common_special_sequences(special, good, bad):
    check(f'a = "<" ? {special} ? ">" ;', [f"<{good}>"], [f"<{bad}>"])


def test_define():
    text = "a = ID, ?a  list?, <the end>, fixed, letter ;\nfixed = 'no' ;\nletter = (* any *) ;"
    define = {
        "ID": "^[a-z]+$",
        "? a list ?": Grammar('l = "(", { l }, ")" ;'),
        "<the end>": r"\.",
        "fixed": "yes",
        "letter": r"\p{L}",
    }
    check(text, ["ab(()()).yesé"], ["ab(().yesé", "ab().noé", "ab().yes"], define=define)


def test_a_definition_that_is_never_used_gets_a_warning():
    with pytest.warns(GrammarWarning, match="'nmae'.*did you mean 'name'"):
        Grammar.from_ebnf('a = name ; name = "x" ;', define={"nmae": "y"})


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("s = 'let' NAME '=' { NAME } ; NAME = l { l } ; l = 'x' | 'y' ;", {"skip": r"\s"}),
        ("S ::= 'let' n '=' n*\n@terminals\nn ::= [xy]+", {"skip": r"\s+"}),
        ("s = 'let' n '=' { n } ;", {"skip": r"\s+", "define": {"n": "[xy]+"}}),
        ("s ::= 'let' n '=' n*\n@pass [#x20#xA]+\n@terminals\nn ::= [xy]+", {}),
        ("s ::= 'let' n '=' n*\n<?TOKENS?>\nn ::= [xy]+\nw ::= [ #xA] /* ws: definition */", {}),
        ("s ::= 'let' n '=' n*\nn ::= [xy] [xy]* /* ws: explicit */", {"skip": r"\s"}),
    ],
)
def test_skip_goes_between_tokens_and_never_inside(text, options):
    check(text, ["letxy=", " let xy\n=  x y "], ["let x y = x", "l et x ="], **options)


def test_skip_warns_where_it_can_do_nothing():
    with pytest.warns(GrammarWarning, match="'A' is a lexical rule"):
        Grammar.from_ebnf("A = 'x' 'y' ;", skip=" ")


@pytest.mark.parametrize(
    ("text", "start", "good", "bad"),
    [
        ('a = b, b ; b = "x" ; c = b, "!" ;', None, "xx", "x!"),
        ('digit = "1" ; number = digit, digit ;', None, "11", "1"),
        ('a = b ; b = "x" ; root = a, "!" ;', None, "x!", "x"),
        ('range = start, "-" ; start = "x" ;', None, "x-", "x"),
        ('<a> ::= <b c> <b c>\n<b c> ::= "x"', "<b c>", "x", "xx"),
    ],
)
def test_start(text, start, good, bad):
    check(text, [good], [bad], start=start)
