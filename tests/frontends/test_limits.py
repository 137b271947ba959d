"""No grammar text makes a loader hang, or raise an exception that is not ours.

Without its guard, each large case here runs for a minute or far longer.
"""

import functools
import warnings

import pytest
from lark.indenter import PythonIndenter

import cfgdecode
from cfgdecode import Grammar, GrammarError, GrammarWarning, LimitExceeded
from cfgdecode.frontends.detect import detect_syntax
from cfgdecode.frontends.ebnf.dialect import Dialect

LALR = {"parser": "lalr"}
MODES = [{}, {"lexer": "basic"}, LALR]


def numbered(template, count, separator="\n"):
    """`template` for each `{n}`, where `{m}` is the number after it."""
    return separator.join(template.format(n=n, m=n + 1) for n in range(count)) + "\n"


@pytest.fixture
def lower_limits(monkeypatch):
    """A tenth of the work, so that reaching the limit is quick."""
    monkeypatch.setattr(cfgdecode.limits, "lark_alternatives", 5_000)
    monkeypatch.setattr(cfgdecode.limits, "text_length", 400_000)


@pytest.mark.parametrize("options", MODES)
@pytest.mark.parametrize(
    "text, cause",
    [
        ('start: t{"a"}\nt{x}: x | t{p{x,x}}\np{a,b}: a b', "expands without end"),
        ('start: t{"a"}\nt{x}: x | t{p{x}} | t{q{x}}\np{a}: a\nq{a}: a', "filling in template"),
        ("start: T0\n" + numbered("T{n}: T{m} T{m}", 30) + 'T30: "a"', "terminal T0"),
        ("start: T0\n" + numbered("T{n}: T{m} | T{m}~2", 30) + 'T30: "a"', "terminal T0"),
        ('start: "a"\n' + numbered('T{n}: "a"\n%extend T{n}: T{m} T{m}', 30) + 'T30: "a"', "T0"),
        ("start: T0\n" + numbered("T{n}: T{m}", 2000) + 'T2000: "a"', "too deeply"),
        ("start: /" + "(a" * 3000 + ")*" * 3000 + "/", "too deeply"),
        ("start: " + "(" * 99 + "a " * 100_000 + ")" * 99 + '\na: "a"', "nested brackets"),
        ('start: "a"' + "\n" * 300_000, "blank lines"),
        ('start: "a"\nt{' + numbered("p{n}", 500, ",").strip() + '}: "a"', "parameters"),
        ("start: T0\n" + numbered("T{n}:" + " T{m}" * 60, 180) + 'T180: "a"', "terminal T0"),
    ],
    ids=range(11),
)
def test_lark_grammars_that_grow_are_stopped(lower_limits, text, cause, options):
    with pytest.raises(LimitExceeded, match=cause):
        Grammar.from_lark(text, **options)


# A parser must remember which of the twenty letters it has seen.
SUBSETS = (
    "start: "
    + numbered("a{n}", 20, "|")
    + "".join(
        f'a{n}: "e{n};"' + "".join(f' | "c{m};" a{n}' for m in range(20) if m != n) + "\n"
        for n in range(20)
    )
)


@pytest.mark.parametrize(
    "text, cause",
    [
        ('start: (((("a"~49)~49)~49)~49)~49', "expanding the rules"),
        ("start: " + numbered('"{n},"?', 11, " ").strip() + ' ("a")' * 150, "expanding the rules"),
        (SUBSETS, "LALR table"),
        ("start: " + "a " * 1500 + '\na: "x" |', "LALR table"),
        ("start: word+\nword: " + numbered('"w{n}"', 1500, "|"), "LALR table"),
        ("start: " + numbered("/a+{n}/", 1500, "|"), "the lexer"),
        ('start: /(a*a*)*b/ | "' + "a" * 9000 + '"', "keywords"),
    ],
    ids=range(7),
)
def test_what_only_lalr_needs_is_stopped(lower_limits, text, cause):
    with pytest.raises(LimitExceeded, match=f"{cause}.*lark_alternatives"):
        Grammar.from_lark(text, **LALR)
    assert Grammar.from_lark(text)


@pytest.mark.parametrize(
    "text, cause",
    [
        ('start: ("a" | "b")* "a" ("a" | "b"){30}', "the lexer"),
        ("start: (" + numbered("/.*{n}.*/", 40, "|").strip() + ")", "the lexer"),
        ("start: " + numbered("/a+{n}/", 1500, "|"), "the lexer"),
        ("start: " + "%lark { start: " * 200 + '"a"' + "}" * 200, "nest more than"),
        ("start: %json " + "[" * 200_000, "too deeply"),
        ("start: T0\n" + numbered("T{n}: T{m}", 2000) + 'T2000: "a"', "too deeply"),
    ],
    ids=range(6),
)
def test_llguidance_grammars_that_grow_are_stopped(lower_limits, text, cause):
    with pytest.raises(LimitExceeded, match=cause):
        Grammar.from_lark(text, dialect="llguidance")


def test_large_llguidance_grammars_load():
    def read(text):
        return Grammar.from_lark(text, dialect="llguidance")

    assert read("start: r0\n" + numbered("r{n}: r{m}", 5000) + 'r5000: "b"').accepts("b")
    assert read("start: r0\n" + numbered("r{n}: r{m}? r{m}?", 40) + 'r40: "b"')
    assert read('start: "a"{3,100000} "b"').accepts("a" * 700 + "b")
    assert read("start: " + numbered('"w{n}"', 3000, "|")).accepts("w2999")
    words = numbered("w{n}.", 2000, " ").strip()
    assert read(f'start: %regex {{"substring_words": "{words}"}} "."').accepts("w7. w8. w9.")


def test_imported_files_are_under_the_same_limits(lower_limits, tmp_path):
    (tmp_path / "doubling.lark").write_text(numbered("T{n}: T{m} T{m}", 30) + 'T30: "a"')
    for n in range(30):
        for name in "ab":
            imports = f"%import .a{n + 1}.X -> A\n%import .b{n + 1}.X -> B\n" * (n < 29)
            (tmp_path / f"{name}{n}.lark").write_text(imports + 'X: "x"')
    for module, cause in [("doubling.T0", "writing out terminal"), ("a0.X", "the work of")]:
        (tmp_path / "main.lark").write_text(f"start: T\n%import .{module} -> T")
        with pytest.raises(LimitExceeded, match=cause):
            Grammar.from_file(tmp_path / "main.lark")


def test_no_terminal_is_run_by_a_backtracking_matcher():
    word = "a" * 60
    grammar = Grammar(f'start: /(a+)+b/ | "{word}"', **LALR)
    assert grammar.accepts(word) and grammar.accepts("aab") and not grammar.accepts("aa")
    text = "start: _NEWLINE\n_NEWLINE: /(?:(?:(?:(?:\\s?){30}){30}){30})x|\\n/"
    with pytest.warns(GrammarWarning, match="cannot continue"):
        Grammar(text, postlex=PythonIndenter(), **LALR)


def test_a_long_rule_many_unused_rules_and_many_keywords_load():
    assert Grammar('start: "a"\n' + numbered("r{n}: r{m}", 8000) + 'r8000: "b"', **LALR)
    assert Grammar("start: " + '"a" ' * 2000, **LALR).accepts("a" * 2000)
    words = Grammar("start: /[a-z0-9]+/ | " + numbered('"w{n}" "!"', 3000, "|"), lexer="basic")
    assert words.accepts("w2999!") and words.accepts("w3000") and not words.accepts("w2999")


def test_all_faults_are_found_in_one_reading(lower_limits):
    with pytest.raises(GrammarError, match="is not defined") as error:
        Grammar("start: " + numbered("u{n}", 30, " ") + "// " + "x" * 10_000)
    assert str(error.value).count("is not defined") == 30


@pytest.mark.parametrize("options", MODES)
@pytest.mark.parametrize(
    "text, message",
    [
        ('start: "' + "\\\\" * 100, "column 8: this string is never closed"),
        ("start: /" + "\\\\" * 100, "column 8: this regex is never closed"),
        ("start: " + "u" * 400_000, "is not defined"),
        ('start: "a"\n%declare B\n%ignore B', "line 2, column 10: B is in %ignore"),
        ("start: t\nt{x}: x", "template 't' is used without its arguments"),
        ('start: t{u}\nt{x}: x{"a"}\nu: "u"', "'u' is not a template"),
        ("start: a\n%declare a", "%declare takes only terminals"),
        ('start: "a"~5..2', "minimum"),
        ('start: "a"~' + "9" * 5000, "goes up to"),
        ('start: A\nA: "a"~99999999999 | "b"', "goes up to"),
        ('start: A\nA: "a" B\nB: A A', "terminal 'A' leads to recursion"),
        ('start: A\nA: regex {"a": "b"}', "line 2, column 14: Unexpected"),
    ],
    ids=range(12),
)
def test_faults_in_lark_text_are_named(text, message, options):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_lark(text, **options)


@pytest.mark.parametrize("options", MODES)
def test_re_has_no_say_on_a_terminal(options):
    with warnings.catch_warnings(action="error"):
        grammar = Grammar('start: A | "xy"\nA: /[[a]/ | /\\p{Greek}/', **options)
    assert grammar.accepts("[") and grammar.accepts("λ") and not grammar.accepts("b")


@pytest.mark.parametrize(
    "piece, cause",
    [
        ("\\[)", "where tokens end"),
        ("\\/", "where tokens end"),
        ('\\"\\",', "where strings end"),
        ("[\\p{L}]", "reading classes"),
    ],
)
def test_ebnf_that_is_read_over_and_over_is_stopped(lower_limits, piece, cause):
    with pytest.raises(LimitExceeded, match=f"{cause}.*text_length"):
        Grammar.from_ebnf('a ::= "x" ' + piece * 50_000 + '" "')


def test_ebnf_classes_that_cost_more_than_their_length_are_stopped(lower_limits):
    wide = "".join(chr(0x10000 + 2 * n) for n in range(50_000))
    with pytest.raises(LimitExceeded, match="merging character classes"):
        Grammar.from_gbnf("root ::= " + "(" * 4000 + f"[{wide}]" + '|"a")' * 4000)
    with pytest.raises(LimitExceeded, match="misspelt names"):
        Grammar.from_ebnf(numbered("rule{n} ::= [zq{n}xy]", 5000))


def test_long_texts_are_read_in_one_pass():
    assert detect_syntax('root ::= "a" ' + "<[> " * 200_000) == "gbnf"
    assert detect_syntax('a ::= "a" ' + "::=" * 200_000) == "ebnf"
    assert Grammar.from_ebnf("a ::= " + '"a"?' * 40_000)
    assert Grammar.from_gbnf("root ::= " + "!<[1]>* " * 20_000 + "<[1]> #" + "<[" * 1_000_000)
    with pytest.warns(GrammarWarning, match="replaces the rule"):
        Grammar.from_gbnf("\n" * 3_000_000 + "root::=a\nroot::=.\n" * 20_000 + "a::=.")
    for text in ["[vc:)" * 20_000 + " " * 3_000_000, "1" * 500_000 + " b = c"]:
        with pytest.raises(GrammarError):
            Grammar.from_ebnf("a ::= x " + text)


def test_a_defined_grammar_with_shared_parts_is_walked_once():
    doubled = Grammar.literal("x")
    for _ in range(60):
        doubled += doubled
    assert Grammar.from_ebnf('a = "a" ; b = a ;', define={"a": doubled})


def test_hints_among_long_and_repetitive_names():
    names = [f"{'ab' * 38}{n:04}" for n in range(2000)]
    uses = " ".join(f"{'aabb' * 19}{n:04}" for n in range(10)) + f" {names[1234]}x"
    with pytest.raises(GrammarError, match=f"did you mean '{names[1234]}'"):
        Grammar.from_gbnf(f"root ::= {uses}\n" + "".join(f"{name} ::= .\n" for name in names))


def test_the_dialect_takes_no_lock_that_a_forked_child_could_inherit():
    assert not any(isinstance(each, functools.cached_property) for each in vars(Dialect).values())
