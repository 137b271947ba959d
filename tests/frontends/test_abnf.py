"""ABNF, by RFC 5234 and RFC 7405."""

import ipaddress
import json
import random

import pytest

from cfgdecode import Grammar, GrammarError


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ('a = "Ok" %s"Go" %i"k"', ["okGoK", "OKGok"], ["okgok", "okGo\u212a"]),
        ("a = %x41-43 %d13.10 %b110000 %X1F600", ["B\r\n0😀"], ["b\r\n0😀"]),
        ('a = 2"x" *1"y" 1*2"z" 2*"w" *"v" 0<prose>', ["xxzww", "xxyzzwwwvv"], ["xxzw", "xxyyzww"]),
        ('a = *( "x" / "y" "z" ) 2[ "w" ]', ["", "xyzww"], ["xz", "www"]),
        ('a = "x" ; one\n  / B\n\n; more\nA =/ "z"\nb = %x30', ["x", "0", "Z"], ["x0"]),
        ("a = ALPHA DIGIT hexdig WSP VCHAR DQUOTE BIT LWSP CRLF", ['x1f\t~"0\r\n \r\n'], [""]),
        ('a = 1*char OCTET\nchar = "é"', ["ééÿ"], ["aa", "éĀ"]),
        ('a = 1*DIGIT\nDIGIT =/ "x"', ["1x"], ["y"]),
        ('a = "\\" 1*<b> <any character except newline>\nb = ";" / ""', ["\\;;x"], ["\\;\n"]),
        ('a = "(" 1#2b ")" #b\nb = "x" | "y"', ["(x)", "(x , y)x,y,x"], ["()", "(x,x,x)", "(xy)"]),
        ("\ufeff   a =\r\n      1*b\r\n   b = “x”\r\n", ["xX"], [""]),
        ("digit = %x30-39\npair = 2digit", ["12"], ["1"]),
    ],
)
@pytest.mark.parametrize("read", [Grammar, Grammar.from_abnf])
def test_language(read, text, good, bad):
    grammar = read(text)
    assert [each for each in good if not grammar.accepts(each)] == []
    assert [each for each in bad if grammar.accepts(each)] == []


def test_start_define_and_the_suffix(tmp_path):
    (path := tmp_path / "a.abnf").write_text('top = Pair\npair = key "is" <a value>')
    grammar = Grammar.from_file(path, start="PAIR", define={"KEY": "k+", "<a value>": "[0-9]"})
    assert grammar.accepts("kkIS1") and not grammar.accepts("KKis1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a = "x"\nA = "y"', "line 2.*defined on line 1.*=/"),
        ("a = DIGITS", "column 5: 'DIGITS' is not defined"),
        ("a = <any vowel>", "define="),
        ('a = "x"*', "column 8: a repeat goes directly before"),
        ('a = 3*2"x"', "minimum is above"),
        ("a = %x39-30", "backwards"),
        ("a = %b12", "a value is written"),
        ("a = %x110000", "last code point"),
        ('a = ( "x"', "never closed"),
        ('a = "x" /', "an item must follow"),
        ('a = "x', "no closing quote"),
        ('a ::= "x"', "expected a rule"),
        ("; nothing", "no rules"),
    ],
)
def test_problem(text, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_abnf(text)


ADDRESS = """
address = 6piece tail / "::" 5piece tail / [ group ] "::" 4piece tail
        / [ *1piece group ] "::" 3piece tail / [ *2piece group ] "::" 2piece tail
        / [ *3piece group ] "::" piece tail / [ *4piece group ] "::" tail
        / [ *5piece group ] "::" group / [ *6piece group ] "::"
piece   = group ":"
group   = 1*4HEXDIG
tail    = piece group / byte 3( "." byte )
byte    = DIGIT / %x31-39 DIGIT / "1" 2DIGIT / "2" %x30-34 DIGIT / "25" %x30-35
"""
JSON = """
text   = gap value gap
value  = %s"true" / %s"false" / %s"null" / number / string
value  =/ "[" ( gap / text *( "," text ) ) "]" / "{" ( gap / member *( "," member ) ) "}"
member = gap string gap ":" text
number = [ "-" ] ( "0" / %x31-39 *DIGIT ) [ "." 1*DIGIT ] [ "e" [ "-" / "+" ] 1*DIGIT ]
string = DQUOTE *( %x20-21 / %x23-5B / %x5D-10FFFF / "\\" escape ) DQUOTE
escape = DQUOTE / "\\" / "/" / %x62 / %x66 / %x6E / %x72 / %x74 / %x75 4HEXDIG
gap    = *( WSP / CR / LF )
"""


@pytest.mark.parametrize(("text", "parse"), [(ADDRESS, ipaddress.IPv6Address), (JSON, json.loads)])
def test_agrees_with_the_standard_library(text, parse):
    def is_valid(sample):
        try:
            parse(sample)
        except ValueError:
            return False
        return True

    grammar, rng, valid = Grammar(text), random.Random(0), 0
    for seed in range(200):
        sample = grammar.sample(seed)
        assert is_valid(sample)
        at = rng.randint(0, len(sample))
        mutant = sample[:at] + rng.choice(["", *'0aE:.,"\\ ']) + sample[at + rng.randint(0, 1) :]
        assert grammar.accepts(mutant) == is_valid(mutant), mutant
        valid += is_valid(mutant)
    assert 20 < valid < 180
