import re

import pytest

from cfgdecode import Grammar, GrammarError

PROGRAM = Grammar('root ::= "BEGIN\\n" ([a-z]+ ":=" ([0-9] | "é") ";\\n")* "END"')


def test_explain_names_the_place_and_what_was_expected():
    assert PROGRAM.explain("BEGIN\nx:=1;\nEND") is None
    assert PROGRAM.explain("BEGIN\nx:=1;\nab=2;\nEND") == (
        "line 3, column 3: found '=', but expected ':=' or 'a' to 'z'\n  ab=2;\n    ^"
    )
    assert "found the end of the text, but expected 'END' or" in PROGRAM.explain("BEGIN\n")
    assert "found '!', but expected the end of the text" in PROGRAM.explain("BEGIN\nEND!")
    assert "column 4: found 'è'" in PROGRAM.explain("BEGIN\nx:=è")


def test_samples_are_valid_varied_and_repeatable():
    pattern = r'"[^"]*"(,\d{2,4}|;[一-龥]+)*'
    grammar = Grammar.from_regex(pattern)
    samples = [grammar.sample(seed) for seed in range(50)]
    assert all(re.fullmatch(pattern, text) for text in samples)
    assert len(set(samples)) > 40
    assert samples == [grammar.sample(seed) for seed in range(50)]


def test_a_lone_surrogate_is_no_text():
    assert not Grammar.from_regex("(?s).*").accepts("a\ud800")


def test_choices():
    grammar = Grammar.from_choices(["a.b", "", "无线"])
    assert [grammar.accepts(t) for t in ("a.b", "", "无线", "axb", "无")] == [
        *[True] * 3,
        False,
        False,
    ]
    for wrong in ([], "yes", [1]):
        with pytest.raises(GrammarError, match="choices"):
            Grammar.from_choices(wrong)
