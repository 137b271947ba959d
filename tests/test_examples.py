"""The scripts in examples/ give sensible answers with their default, real model.

A near tie between two tokens can go either way on another CPU, so no test expects an exact text.
Each checks the syntax with an independent judge, and that the answer is about the request.
"""

import contextlib
import datetime
import json
import re
import runpy
import sqlite3
from pathlib import Path

import lark
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(capsys):
    def run(name, *arguments):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](list(arguments))
        return capsys.readouterr().out

    return run


def test_pascal(capsys):
    name = "[A-Z][A-Z0-9]*"
    assignment = rf"""({name}):=(-?[0-9]+|{name}|"[^"]*");\s+"""
    runpy.run_path(str(EXAMPLES / "pascal.py"))["main"]([])
    program, notes = capsys.readouterr()
    tokens, passes = map(int, re.search(r"(\d+) tokens in (\d+) passes", notes).groups())
    assert passes < tokens
    assert re.fullmatch(rf"PROGRAM\s+{name}\s+BEGIN\s+(?:{assignment})+END\.\n", program)
    wanted = {"WIDTH": "80", "OFFSET": "-12", "TITLE": '"Quarterly report"', "COLUMNS": "WIDTH"}
    assert len(wanted.items() & set(re.findall(assignment, program))) >= 3
    variables = {}
    for target, value in re.findall(assignment, program):
        variables[target] = variables.get(value) if value[0].isalpha() else json.loads(value)
    assert f"Running it gives {variables}\n" in notes


def test_lark(run):
    commands, _, printed_tree = run("lark_commands").partition("\n")
    tree = lark.Lark(runpy.run_path(str(EXAMPLES / "lark_commands.py"))["GRAMMAR"]).parse(commands)
    assert printed_tree == tree.pretty()
    assert {"north", "lamp"} <= set(tree.scan_values(lambda value: True))


def test_regex(run):
    date = datetime.datetime.strptime(run("regex_date"), "%Y-%m-%d\n")
    assert (date.year, date.month) == (1969, 7)


def test_pydantic(run):
    text, _, instance = run("pydantic_sets").rstrip().rpartition("\n")
    dish = runpy.run_path(str(EXAMPLES / "pydantic_sets.py"))["Dish"].model_validate_json(text)
    assert instance.startswith(f"Dish(name={dish.name!r}")
    for field in ("flavours", "ingredients"):  # Pydantic drops a repeated item without a word.
        assert len(json.loads(text)[field]) == len(getattr(dish, field))


def test_sql(run):
    query, *rows = run("text_to_sql").splitlines()
    script = runpy.run_path(str(EXAMPLES / "text_to_sql.py"))
    with contextlib.closing(script["open_database"](None)) as database:
        found = database.execute(query).fetchall()
    assert rows == [" | ".join(map(str, row)) for row in found]
    assert {"Ada", "Ben", "Chloe"} & {cell for row in found for cell in row} == {"Ada", "Chloe"}


def sql_grammar(database, **options):
    return runpy.run_path(str(EXAMPLES / "text_to_sql.py"))["grammar_for"](database, **options)


def test_sql_allows_only_the_names_of_the_given_database(tmp_path):
    path = tmp_path / "my shop.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(r"""CREATE TABLE "order" (id, "unit price", größe, "km/h", "{a}""b\c")""")
    script = runpy.run_path(str(EXAMPLES / "text_to_sql.py"))
    with contextlib.closing(script["open_database"](path)) as database:
        grammar = sql_grammar(database)
    assert grammar.accepts('SELECT id, größe FROM "order" WHERE "unit price" > 1')
    assert grammar.accepts(r"""SELECT "km/h", "{a}""b\c" FROM "order";""")
    assert not grammar.accepts('SELECT price FROM "order"')
    assert not grammar.accepts("SELECT id FROM order")


VALID_QUERIES = [
    'select NAME, age from singer where Country = "France" or name like "%a%" order by age desc',
    "SELECT country, count (*) FROM singer GROUP BY country HAVING avg(age) > 1 ORDER BY count(*)",
    "SELECT t2.name, count(*) FROM song AS t1 JOIN singer t2 ON t1.singer_id = t2.id",
    "SELECT T1.name FROM singer T1 JOIN singer T2 ON T1.age > T2.age",
    "SELECT title, singer.name FROM song LEFT JOIN singer ON singer_id = singer.id WHERE age > 1",
    "SELECT singer.*, countrycode FROM singer JOIN song ON singer.id = song.singer_id",
    "SELECT name, city FROM singer JOIN gig ON singer.id = who JOIN hall ON hall.id = place",
    "SELECT id, name FROM singer EXCEPT SELECT singer_id, title FROM song;",
    "SELECT name FROM singer WHERE age > (SELECT avg(age) FROM singer) LIMIT 3",
    "SELECT count(*) FROM (SELECT DISTINCT country FROM singer)",
    "SELECT round(avg(twice), 1) FROM hall",
]
INVALID_QUERIES = [
    "SELECT name, title FROM singer",
    "SELECT title FROM singer",
    "SELECT song.* FROM singer",
    "SELECT t1.name FROM singer",
    "SELECT count(*) FROM song WHERE age > 1",
    "SELECT name FROM singer WHERE id IN (SELECT max(price) FROM song)",
    "SELECT name FROM singer WHERE id IN (SELECT singer_id, title FROM song)",
    "SELECT name FROM singer WHERE count(*) > 1",
    "SELECT name FROM singer ORDER BY count(*)",
    "SELECT name FROM singer ORDER BY 2",
    "SELECT name FROM singer ORDER BY total",
    "SELECT max(count(*)) FROM singer",
    "SELECT length(name, 1) FROM singer",
    "SELECT id, name FROM singer UNION SELECT title FROM song",
    "SELECT singer.title FROM singer JOIN song ON 1",
    "SELECT id FROM singer JOIN song ON 1",
    "SELECT name FROM singer JOIN singer ON 1",
    "SELECT name FROM singer JOIN song ON singer.id = gig.who",
    "SELECT T3.name FROM song T1 JOIN singer T2 ON 1",
    "SELECT T1.id FROM song T1 JOIN singer T1 ON 1",
]


def test_sql_grammar_agrees_with_sqlite():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript("""
            CREATE TABLE singer (id, Name, Country, CountryCode, Age, mentor REFERENCES singer);
            CREATE TABLE song (id, singer_id REFERENCES SINGER, title);
            CREATE TABLE hall (id, city, twice AS (id * 2), owner REFERENCES missing);
            CREATE TABLE gig (who REFERENCES singer, place REFERENCES hall);
        """)
        grammar, exact = sql_grammar(database), sql_grammar(database, short_names=False)
        for query in [*VALID_QUERIES, *map(exact.sample, range(300))]:
            database.execute(query)
            assert grammar.accepts(query), query
        for query in INVALID_QUERIES:
            with pytest.raises(sqlite3.OperationalError):
                database.execute(query)
            assert not grammar.accepts(query), query


def test_sql_takes_a_table_with_many_foreign_keys():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        for n in range(30):
            database.execute(f"CREATE TABLE kind{n} (id, name)")
        keys = ", ".join(f"key{n} REFERENCES kind{n}" for n in range(30))
        database.execute(f"CREATE TABLE fact ({keys})")
        assert sql_grammar(database).accepts("SELECT name FROM fact JOIN kind29 ON key29 = id")


def test_citations(run):
    report = runpy.run_path(str(EXAMPLES / "citations.py"))["REPORT"]
    found = re.findall(r"\? (.+)\n  at (\d+): (.+?\.)", run("citations"))
    assert len(found) == 3
    assert all(
        answer in report and report.startswith(cited, int(at)) for answer, at, cited in found
    )
    assert "12 million" in found[0][0]


def test_python(run):
    namespace = {}
    exec(run("python_function"), namespace)
    assert namespace["factorial"](5) == 120
