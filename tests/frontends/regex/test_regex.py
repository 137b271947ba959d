"""Regexes mean what `re` says they mean."""

import random
import re
import sys
import warnings

import pytest
import regex

from cfgdecode import Grammar, GrammarError, LimitExceeded, ir
from cfgdecode.frontends.regex.reader import read_regex

EVERY_CHARACTER = "".join(map(chr, range(sys.maxunicode + 1)))
ATOMS = ["a", "b", "ab", "A", " ", r"\n", ".", "[ab]", "[^a]", r"\w", r"\s", r"\W", "é"]
ANCHORS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", "(?<!b)", r"(?<=\ba)", "(?<![ab] )"]
GROUPS = ["(", "(?:", "(?:", "(?=", "(?!", "(?>", "(?i:", "(?s:", "(?m:"]
QUANTIFIERS = ["*", "+", "?", "{2}", "{,2}", "{1,}", "*?", "+?", "??", "{1,2}?"]
FRAGMENTS = [
    *"ab1,- \n#[]()|*+?{}.^$\\",
    *["[^", "(?:", "(?=", "(?<=", "(?<!", "(?>", "(?i)", "(?x)", "(?-i:", "(?a:", "(?u)", "(?#"],
    *["(?P<n>", "(?<n>", "{2}", "{,}", "{2,1}", r"\b", r"\w", r"\0", r"\x6", r"\q", "b-a"],
]


def random_pattern(rng, depth):
    branches = []
    for _ in range(rng.choice([1, 1, 2, 3])):
        items = []
        for _ in range(rng.randint(0, 3)):
            if rng.random() < 0.15:
                items.append(rng.choice(ANCHORS))
                continue
            item = rng.choice(ATOMS)
            if depth and rng.random() < 0.4:
                item = f"{rng.choice(GROUPS)}{random_pattern(rng, depth - 1)})"
            items.append(item + (rng.choice(QUANTIFIERS) if rng.random() < 0.4 else ""))
        branches.append("".join(items))
    return "|".join(branches)


def accepts(pattern, text, flags=0, ecma=False):
    grammar = Grammar._from_ir(ir.FullMatch(read_regex(pattern, flags, ecma)))
    return grammar.accepts(text)


def runs(module, pattern):
    found = module.finditer(f"(?:{pattern})+", EVERY_CHARACTER)
    return tuple((run.start(), run.end() - 1) for run in found)


@pytest.mark.parametrize("seed", range(8))
def test_random_patterns_agree_with_re(seed):
    rng = random.Random(seed)
    matched = 0
    for _ in range(60):
        # The last branch keeps the language from being empty, which is an error.
        pattern = random_pattern(rng, depth=2) + "|z"
        flags = rng.choice([0, 0, re.IGNORECASE, re.MULTILINE, re.ASCII | re.DOTALL])
        grammar = Grammar.from_regex(pattern, flags)
        for _ in range(25):
            text = "".join(rng.choices("aaabbA \né", k=rng.randint(0, 4)))
            expected = bool(re.fullmatch(pattern, text, flags))
            assert grammar.accepts(text) == expected, (pattern, flags, text)
            matched += expected
    assert matched > 50


def test_exactly_what_re_rejects_is_an_error():
    rng = random.Random(0)
    for _ in range(5000):
        pattern = "".join(rng.choices(FRAGMENTS, k=rng.randint(1, 6)))
        if re.search(r"\\[1-9]|\(\?\(", pattern):
            continue
        with warnings.catch_warnings(action="ignore"):
            try:
                re.compile(pattern.replace("(?<n>", "(?P<n>"))
            except (re.error, ValueError):
                with pytest.raises(GrammarError):
                    read_regex(pattern)
            else:
                read_regex(pattern)


@pytest.mark.parametrize(
    ("pattern", "texts"),
    [
        (r"a{,2}b{1,}c{2}", ["bcc", "aabbcc", "aaabcc", "bc"]),
        (r"a{}b{x}{", ["a{}b{x}{", "ab"]),
        (r"[]a][^]a][a-][\b]", ["]b-\b", "aaa\b", "]]a\b"]),
        (r"\N{EM DASH}\101\0\u00e9\U0001F600\a", ["—A\0é😀\a", "-A\0é😀\a"]),
        ("(?x) a \\  b + # the rest\n [ #] (?-x: c)", ["a bb# c", "ab# c", "a b#c"]),
        (r"a(?#why)*(?P<tail>b)", ["b", "aab", "a"]),
        (r"a$\n?", ["a", "a\n", "a\n\n"]),
        (r"(?m)a$\n^b", ["a\nb", "ab"]),
        (r"a*+a|(?>b|bc)d", ["aa", "bd", "bcd"]),
        (r"(?>a*?)a|(?:b|bc){2}+", ["a", "aa", "bb", "bcb"]),
        (r"(?i)[h-l]s", ["Kſ", "İS", "ıs", "ms"]),
        (r"(?ai)k\w", ["Ka", "Ka", "ké"]),
        (r"(?i)[^ß]", ["ẞ", "s"]),
        (r"a|\ud800", ["a", "?"]),
    ],
)
def test_syntax_agrees_with_re(pattern, texts):
    expected = [bool(re.fullmatch(pattern, text)) for text in texts]
    assert [accepts(pattern, text) for text in texts] == expected
    assert len(set(expected)) == 2


POSIX_NAMES = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"


@pytest.mark.parametrize("name", POSIX_NAMES.split())
@pytest.mark.parametrize("form", ["[[:{}:]]", "[^[:{}:]]", "[é[:^{}:]_]"])
@pytest.mark.parametrize("ecma", [False, True])
def test_posix_classes_equal_those_of_regex_in_ascii(name, form, ecma):
    pattern = form.format(name)
    ranges = read_regex(pattern, ecma=ecma).ranges
    ours = [chr(c) for c in [*range(128), ord("ñ")] if any(a <= c <= b for a, b in ranges)]
    assert ours == regex.findall(pattern, EVERY_CHARACTER[:128]) + ["ñ"] * ("^" in form)


def test_a_compiled_pattern_has_no_posix_classes():
    grammar = Grammar.from_regex(re.compile("[_[:digit:]]"))
    assert grammar.accepts("d]") and not grammar.accepts("1")


@pytest.mark.parametrize("ecma", [False, True])
@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"\x{41}[\x{1F600}-\u{1F64F}]", "A😁", "x😁"),
        (r"(?<hour>[01][0-9])h", "09h", "hour09h"),
        (r"a\z\n?", "a", "a\n"),
        (r"(?i)[[:upper:]][[:digit:]-]", "a-", "a]"),
        (r"[[:]+[a[]", ":[[", "a["),
    ],
)
def test_spellings_of_other_engines(pattern, good, bad, ecma):
    assert accepts(pattern, good, ecma=ecma)
    assert not accepts(pattern, bad, ecma=ecma)


def test_a_compiled_pattern_brings_its_flags():
    assert Grammar.from_regex(re.compile("a.", re.IGNORECASE | re.DOTALL)).accepts("A\n")


@pytest.mark.parametrize("pattern", [r"\w", r"\D", r"\s", r"(?i:[a-z])", r"(?i:[^α-ω\d])"])
def test_classes_equal_those_of_re(pattern):
    assert read_regex(pattern).ranges == runs(re, pattern)


@pytest.mark.parametrize("pattern", [r"\p{L}", r"\P{Cn}", r"\p{Co}", r"\pM", r"[\p{Han}\p{Greek}]"])
def test_properties_equal_those_of_regex(pattern):
    assert read_regex(pattern).ranges == runs(regex, pattern)


def test_every_letter_has_the_other_cases_that_re_gives_it():
    cased = "".join(c for c in EVERY_CHARACTER if c.lower() != c or c.upper() != c or c.islower())
    for char in cased:
        node = read_regex(char, re.IGNORECASE)
        ranges = [(ord(char), ord(char))] if isinstance(node, ir.Text) else node.ranges
        ours = [chr(code) for low, high in ranges for code in range(low, high + 1)]
        assert ours == re.findall(char, cased, re.IGNORECASE)


def test_neighbours_merge_without_changing_priority():
    assert read_regex(r"a(?:b\.)c").text == "ab.c"
    first, second, third = read_regex("a|[b-c]|de|d").items
    assert (first.ranges, second.text, third.text) == (((97, 99),), "de", "d")
    assert read_regex("^a$", ecma=True).items[::2] == (ir.TEXT_START, ir.TEXT_END)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"\d\w", "1_", "٣é"),
        (r"\s", "\ufeff", "\x1c"),
        (r".", "😀", "\u2028"),
        (r"a$\n?", "a", "a\n"),
        (r"é\ba", "éa", "é a"),
        (r"[^]|a[]", "\n", "a]"),
        (r"(?<year$>\u{1F600})\uD83D\uDE01", "😀😁", "😀"),
        (r"\cJ\_\-\e", "\n_-e", "cJ_-e"),
        (r"[\w-.]+", "a-.", "a,"),
        (r"a{,2}", "a{,2}", "aa"),
        (r"\Aa\z", "a", "Aaz"),
        (r"^(?i)a[ab]*(?<=a+b)", "AB", "ba"),
    ],
)
def test_ecma(pattern, good, bad):
    assert accepts(pattern, good, ecma=True)
    assert not accepts(pattern, bad, ecma=True)


@pytest.mark.parametrize(
    ("pattern", "column", "cause"),
    [
        (r"(a)\1", 4, "back-reference"),
        (r"(?P<x>a)(?P=x)", 9, "back-reference"),
        (r"(a)?(?(1)b|c)", 5, "conditional"),
        (r"(?<x>a)\k<x>", 8, "back-reference"),
        (r"a[[:vowel:]]", 3, "unknown POSIX class"),
        (r"\x{110000}", 1, "last code point"),
        (r"ab[x-a]", 4, "backwards"),
        (r"a(b", 2, "never closed"),
        (r"a\p{Klingon}", 2, "unknown Unicode property"),
        (r"(?<=a+)b", 1, "fixed length"),
        ("a{" + "9" * 5000 + "}", 2, "repeat count"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_have_a_place_and_a_cause(pattern, column, cause):
    with pytest.raises(GrammarError, match=f"column {column}: .*{cause}"):
        Grammar.from_regex(pattern)


@pytest.mark.parametrize(("pattern", "flags"), [(b"a", 0), ("a", "i"), ("a", re.LOCALE)])
def test_wrong_arguments(pattern, flags):
    with pytest.raises(GrammarError):
        Grammar.from_regex(pattern, flags)


def test_deep_nesting():
    assert Grammar.from_regex("(a" * 300 + ")?" * 300).accepts("aaa")
    assert Grammar.from_regex("(" * 3000 + "a" + ")" * 3000).accepts("a")
    with pytest.raises(LimitExceeded, match=r"limits\.nesting"):
        Grammar.from_regex("(" * 200_000)
