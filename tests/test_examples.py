"""The scripts in examples/ give the right answers with their default, real model."""

import contextlib
import runpy
import sqlite3
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(capsys):
    def run(name, *arguments):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](list(arguments))
        return capsys.readouterr().out

    return run


def test_pascal(run):
    lines = [line.strip() for line in run("pascal").splitlines()]
    assert lines[0].startswith("PROGRAM ")
    assert lines[1:] == [
        "BEGIN",
        "WIDTH:=80;",
        "OFFSET:=-12;",
        'TITLE:="Quarterly report";',
        "COLUMNS:=WIDTH;",
        "END.",
    ]


def test_lark(run):
    assert run("lark_commands").startswith("move north 3; pick up lamp\nstart\n")


def test_regex(run):
    assert run("regex_date") == "1969-07-20\n"


def test_sql(run):
    query, *rows = run("text_to_sql").splitlines()
    assert query.startswith("SELECT")
    assert [row.split(" | ")[0] for row in rows] == ["Ada", "Chloe"]


def test_sql_allows_only_the_names_of_the_given_database(tmp_path):
    path = tmp_path / "my shop.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute('CREATE TABLE "order" (id, "unit price", größe)')
    script = runpy.run_path(str(EXAMPLES / "text_to_sql.py"))
    with contextlib.closing(script["open_database"](path)) as database:
        grammar = script["grammar_for"](script["read_tables"](database))
    assert grammar.accepts('SELECT id, größe FROM "order" WHERE "unit price" > 1')
    assert not grammar.accepts('SELECT price FROM "order"')
    assert not grammar.accepts("SELECT id FROM order")


def test_python(run):
    namespace = {}
    exec(run("python_function"), namespace)
    assert namespace["factorial"](5) == 120
