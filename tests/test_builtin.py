"""Each built-in grammar against a judge of its language, where there is one."""

import ast
import contextlib
import json
import sqlite3
from importlib import resources

import pytest

from cfgdecode import Grammar, GrammarError

CASES = {
    "pascal": (
        ['PROGRAM P1\nBEGIN\n  A:=-3;\n  B:=A;\n  C:="é, or so";\nEND.', "PROGRAM P BEGIN END."],
        ["PROGRAM P BEGIN A := 3; END.", "PROGRAM P BEGIN A:=B+1; END.", "PROGRAMP BEGIN END."],
    ),
    "pascal_full": (
        [
            "PROGRAM GCD;\nBEGIN\n  A := 12; B:=18;\n  WHILE A <> B DO\n"
            '    IF A > B THEN A := A - B ELSE B := B - A;\n  WRITELN("gcd: ", A)\nEND.',
            "PROGRAM P BEGIN IF NOT (A MOD 2 = 0) THEN BEGIN ENDED := -1.5 * (A + 1); END; END.",
        ],
        [
            "PROGRAM P BEGIN END := 1; END.",
            "PROGRAM P BEGIN IFA THEN B := 1 END.",
            "PROGRAM P BEGIN A := 1 B := 2 END.",
            "PROGRAM P BEGIN A := (1 + 2 END.",
        ],
    ),
    "json": (
        ['{ "a" : [1.5e-3, -0, true, null, "\\u00e9\\n山"], "b":{}}', "7"],
        ["[1,]", "01", '"\n"', "{a: 1}", " 1"],
    ),
    "arithmetic": (["(1.5 + 2) * -3 ^ 2", "1--2/0"], ["1 +", "(1", "01", "1 2"]),
    "sql": (
        [
            "select * from fromage",
            "select count (*), max (a) from t",
            "SELECT DISTINCT t.a, COUNT(*) AS n FROM things t LEFT JOIN u ON t.id = u.id\n"
            "WHERE a NOT IN (SELECT b FROM v) AND \"order\" LIKE 'it''s%' OR c BETWEEN -1 AND 2.5\n"
            "GROUP BY t.a HAVING SUM(b * 2) >= 10 ORDER BY n DESC LIMIT 5;",
        ],
        [
            "SELECT FROM t",
            "SELECT a FROM where",
            "SELECTa FROM t",
            "ſELECT a FROM t",
            "DELETE FROM t",
        ],
    ),
    "python": (
        ["def f(x):\n    if x:  # why\n        return [x,\n  1]\n    return 0\n"],
        ["def f(x):\nreturn x\n", "if x:\n    a\n  b\n", "x = (1\n"],
    ),
}


def test_every_shipped_grammar_is_covered():
    files = [file.name for file in resources.files("cfgdecode.grammars").iterdir()]
    assert {name.split(".")[0] for name in files if not name.startswith("_")} == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_language(name):
    grammar = Grammar.builtin(name)
    good, bad = CASES[name]
    assert [text for text in good if not grammar.accepts(text)] == []
    assert [text for text in bad if grammar.accepts(text)] == []


def prepare_in_sqlite(query):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"EXPLAIN {query}")
        except sqlite3.OperationalError as error:
            assert str(error).startswith("no such table"), query


@pytest.mark.parametrize(
    ("name", "judge"),
    [
        ("json", json.loads),
        ("arithmetic", lambda text: ast.parse(text.replace("^", "**"), mode="eval")),
        ("sql", prepare_in_sqlite),
    ],
)
def test_samples_pass_an_outside_parser(name, judge):
    grammar = Grammar.builtin(name)
    for seed in range(40):
        judge(grammar.sample(seed))


def test_an_unknown_name_lists_the_known():
    with pytest.raises(GrammarError, match="pascal, pascal_full"):
        Grammar.builtin("cobol")
