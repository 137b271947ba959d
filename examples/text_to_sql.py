"""Answer a question about a SQLite database, with a query that can name only what is in it."""

import argparse
import json
import re
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import closing
from importlib import resources
from pathlib import Path

import cfgdecode

SAMPLE_DATABASE = """
CREATE TABLE employees (name TEXT, department TEXT, salary INTEGER);
INSERT INTO employees VALUES
    ('Ada', 'Research', 72000), ('Ben', 'Sales', 41000), ('Chloe', 'Sales', 58000);
CREATE TABLE offices (city TEXT, desks INTEGER);
INSERT INTO offices VALUES ('Lisbon', 40), ('Oslo', 12);
"""
QUESTION = "What are the names of employees with a salary above 50000?"
REQUEST = "Tables:\n{}\nWrite one SQL query. {}"
EXAMPLE_TABLES = {"books": ["title", "author", "pages"]}
EXAMPLES = {
    "How many books are there?": "SELECT COUNT(*) FROM books;",
    "What are the titles of books over 90 pages?": "SELECT title FROM books WHERE pages > 90;",
}


def open_database(path: Path | None) -> sqlite3.Connection:
    if path:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    database = sqlite3.connect(":memory:")
    database.executescript(SAMPLE_DATABASE)
    return database


def read_tables(database: sqlite3.Connection) -> dict[str, list[str]]:
    """Each table's columns, spelt as a query must spell them."""
    rows = database.execute(
        "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
        "WHERE t.type IN ('table', 'view') AND t.name NOT LIKE 'sqlite_%'"
    )
    tables: dict[str, list[str]] = {}
    for table, column in rows.fetchall():
        tables.setdefault(spelling(database, table), []).append(spelling(database, column))
    return tables


def spelling(database: sqlite3.Connection, name: str) -> str:
    """Quote a name if it needs quotes. SQLite is asked whether the name is reserved."""
    quoted = '"' + name.replace('"', '""') + '"'
    if not re.fullmatch(r"[^\W\d]\w*", name):
        return quoted
    try:
        [(value,)] = database.execute(f"SELECT {name} FROM (SELECT 7 AS {quoted})")
    except sqlite3.OperationalError:
        return quoted
    return name if value == 7 else quoted


def grammar_for(tables: dict[str, list[str]]) -> cfgdecode.Grammar:
    def any_of(names: Iterable[str]) -> str:
        return " | ".join(json.dumps(name, ensure_ascii=False) for name in sorted(set(names)))

    select = resources.files("cfgdecode.grammars").joinpath("sql.lark").read_text("utf-8")
    return cfgdecode.Grammar.from_lark(
        f"{select}\n"
        f"%override TABLE: {any_of(tables)}\n"
        f"%override COLUMN: {any_of(name for names in tables.values() for name in names)}\n"
        "%override ALIAS: /T[1-9]/\n"
    )


def request(tables: dict[str, list[str]], question: str) -> dict[str, str]:
    listing = "\n".join(f"{table}({', '.join(columns)})" for table, columns in tables.items())
    return {"role": "user", "content": REQUEST.format(listing, question)}


def answer(database: sqlite3.Connection, question: str, model: str) -> None:
    tables = read_tables(database)
    if not tables:
        sys.exit("the database has no tables")
    messages = []
    for example, query in EXAMPLES.items():
        messages += [request(EXAMPLE_TABLES, example), {"role": "assistant", "content": query}]
    messages.append(request(tables, question))

    query = cfgdecode.generate(model, messages, grammar_for(tables), on_limit="close").text
    print(query)
    for row in database.execute(query):
        print(*row, sep=" | ")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("--database", type=Path, help="opened read-only; a small sample by default")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args(arguments)
    try:
        with closing(open_database(options.database)) as database:
            answer(database, options.question, options.model)
    except sqlite3.Error as error:
        # The grammar knows the names, but not which column belongs to which table.
        sys.exit(f"SQLite: {error}")


if __name__ == "__main__":
    main()
