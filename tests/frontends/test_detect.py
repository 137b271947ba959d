"""`Grammar(text)` reads each syntax as itself, or says what to call."""

import pytest

from cfgdecode import Grammar, GrammarError
from cfgdecode.frontends.detect import detect_syntax


@pytest.mark.parametrize(
    ("text", "syntax"),
    [
        ('a = "x" ;', "ebnf"),
        ('a="x"', "ebnf"),
        ('a -> "x"', "ebnf"),
        ('(* note:\n start: x *)\nwhite space\n  = " " ;', "ebnf"),
        ("[1] a ::= 'x'", "ebnf"),
        ('<a> ::= "x"', "ebnf"),
        ("<a> ::= x | y", "ebnf"),
        ('a ::= "x"', "ebnf"),
        ('a : "x" b ;\nb : "y" ;', "ebnf"),
        ("a: 'x' b\nb: 'y'", "ebnf"),
        ('root ::= "a" #x20 "b"', "ebnf"),
        ("root ::= [#x41-#x5A]", "ebnf"),
        ('root ::= "a".."z"', "ebnf"),
        ('root ::= "a" | ... | "z"', "ebnf"),
        ('root ::= [a-z] - "q"', "ebnf"),
        ('root ::= { "a" }', "ebnf"),
        ('root ::= "a" (* one *)', "ebnf"),
        ('root ::= "a" b .\nb ::= "b" .', "ebnf"),
        ('root ::= "\\" [a-z]', "ebnf"),
        ('# a = b ;\nx ::= [\'"]\nroot ::= x{2} "#x20" # it\'s #x20', "gbnf"),
        ('\ufeff  root ::= [ab] | "\\""\r\na ::= .', "gbnf"),
        ("call ::= <[7]>", "gbnf"),
        ('root ::= ["] a (=("x"))\na ::= "a"', "gbnf"),
        ('root[lazy] ::= "a"+', "gbnf"),
        ("a ::= '(=' /* Regex(\"x\") */", "ebnf"),
        ("a = %x30", "abnf"),
        ('; a list\na = b *( "," b )\nb = "x"', "abnf"),
        ('a = "#" DIGIT', "abnf"),
        ('a = "x" DIGIT / "y"', "abnf"),
        ('a = "GET" SP "x" | "PUT" SP "y"', "ebnf"),
        ('expr ::= Token("+" | "-")\nToken ::= "t"', "ebnf"),
        ('a = "x" DIGIT ;', "ebnf"),
        ('a = "1" / "2"', "ebnf"),
        ('a = 3 * "x"', "ebnf"),
        ("a =/x+/", "ebnf"),
        ('start: "a ::= b;"', "lark"),
        ("// a = b;\n?start : /x = 'y';/", "lark"),
        ("%import common.INT\nstart: INT", "lark"),
        ('pair{x}: x x\nstart.2: pair{"a"} -> both', "lark"),
        ("start:/a/", "lark"),
    ],
)
def test_syntax(text, syntax):
    assert detect_syntax(text) == syntax


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (r"\d{3}-\d{4}", "from_regex"),
        (r"https?://\S+", "from_regex"),
        (r"id=\d+", "from_regex"),
        ("", "rules look like"),
        ('{\n  "type": "string",\n  "description": "a = b;"\n}', "from_json_schema"),
        ({"type": "string"}, "from_json_schema"),
        ("grammars/sql.lark", "from_file"),
        (b'root ::= "a"', "must be a str"),
        ('a = "id" DIGIT', "ignores case in ABNF"),
        ('a = "yes" / "no"', "from_abnf or Grammar.from_ebnf"),
        ('root ::= "a"\nroot ::= "b"', "from_gbnf or Grammar.from_ebnf"),
        ('root ::= ["-"] [0-9]', "from_gbnf or Grammar.from_ebnf"),
        ('root ::= [sign] "1"\nsign ::= "-"', "from_gbnf or Grammar.from_ebnf"),
    ],
)
def test_anything_else_gets_advice(text, advice):
    with pytest.raises(GrammarError, match=advice):
        Grammar(text)
