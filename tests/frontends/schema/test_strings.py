import itertools
import re

import pytest
from schema_checks import check, check_texts, refusal, spell

from cfgdecode import Grammar, LimitExceeded


def test_escapes():
    accept = [r'"\u00e9\/\b"', r'"\ud83d\uDE00"', '"é😀\x7f"']
    reject = [r'"\ud83d"', r'"\ude00"', r'"\ud83dx"', r'"\x41"', '"\n"', r'"\u12"', '"a" ']
    check_texts({"type": "string"}, accept, reject)


def test_lengths_count_characters():
    accept = ['"é😀"', r'"\n\u0041"', r'"\ud83d\ude00a"']
    reject = ['"😀"', r'"\ud83d\ude00"', r'"\n"', '"abc"']
    check_texts({"minLength": 2, "maxLength": 2}, accept, reject)


def test_large_lengths():
    check({"minLength": 3000, "maxLength": 500_000}, ["x" * 3000], ["x" * 2999])
    check({"type": "string", "maxLength": 2**63}, ["abc"], [1])


@pytest.mark.parametrize("lengths", [{}, {"minLength": 2, "maxLength": 3}])
@pytest.mark.parametrize(
    "pattern",
    [
        *("", "^", "$", "^$", "a*", "a+", "^a*", "a{2,}b?", "^a|b$", "(^a|b)+a", "a(b$|a*)"),
        *("^[ab]+$", "^a[ab]*$", "^(ab)+$", '^[^"]{1,2}$', "^a?b?$", "a^b", '"\n', "\\\\"),
        *(r"\ba\b", "^(?!a).", "(?<=a)b", "(?<!^a)b", "^(?=.*a)(?=.*b)", "^[^\\\\]*$"),
        *("a++b", "a++a", "^a*+a", '^[^b]*+"', "^.?+b$", "^(?>a|ab)$", "^(?>ab|a)$", "(?>a+?)a"),
        *('^(?>[a"]*?)"$', "^(?:a|ab){2}+$", "(?<=(?>a))b", "^(?!a++b)", "(?>\n|\\\\)+b"),
    ],
)
def test_a_pattern_searches_the_decoded_text(pattern, lengths):
    grammar = Grammar.from_json_schema({"pattern": pattern, **lengths})
    opposite = Grammar.from_json_schema({"not": {"type": "string", "pattern": pattern}})
    search = re.compile(pattern.replace("$", r"\Z")).search
    low, high = lengths.get("minLength", 0), lengths.get("maxLength", 4)
    for size in range(5):
        for text in map("".join, itertools.product('ab"\\\n', repeat=size)):
            expected = bool(search(text)) and low <= size <= high
            assert grammar.accepts(spell(text)) == expected, text
            assert opposite.accepts(spell(text)) == (not search(text)), text


def test_a_pattern_that_cannot_be_read_is_named():
    assert "unknown Unicode property" in refusal({"pattern": r"\p{nv=inf}"})
    message = refusal({"pattern": "^" + "(?:a" * 2000 + ")*" * 2000 + "$"}, LimitExceeded)
    assert message.startswith('"pattern" at #/pattern')


def test_patterns_have_their_ecma_meaning():
    check({"pattern": r"^\d\w$"}, ["1a"], ["१a", "1é", "1a\n"])
    check({"pattern": "^.$"}, ["😀", "\t"], ["\n", "\r", "\u2028"])
    check({"pattern": r"^\p{Lu}+$"}, ["ÀB"], ["à"])


def test_an_escape_cannot_dodge_a_pattern():
    check_texts({"not": {"pattern": "a"}}, ['"b"'], ['"a"', r'"\u0061"'])
    check_texts({"pattern": "n"}, ['"n"'], [r'"\n"'])


def test_listed_strings_are_filtered():
    schema = {"enum": ["a", "bb", "cc", "ccc", 1], "pattern": "c|a", "maxLength": 2}
    check(schema, ["a", "cc", 1], ["bb", "ccc"])
    check_texts({"const": "\ud800"}, [r'"\ud800"'], ['""'])
    assert "surrogate" in refusal({"const": "\ud800", "not": {"pattern": "."}})


def test_a_bad_pattern_is_placed():
    message = refusal({"properties": {"a/b": {"pattern": r"(a)\1"}}})
    assert '"pattern" at #/properties/a~1b/pattern' in message
    assert "back-reference" in message
    assert "at #/patternProperties" in refusal({"patternProperties": {"(": True}})
