"""Answer a question about a SQLite database, with a query that can name only what is in it."""

import argparse
import re
import sqlite3
import sys
from collections import Counter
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

Tables = dict[str, list[str]]

# A scope is a set of columns. Each gets two copies of these built-in rules: `expression_{s}`, and
# `expression_{s}_row` for the places where SQL forbids aggregates.
COPIED = "order_by|ordering|expressions|expression|condition|value|atom|case|when"
SCOPE = r"""
column_{s}_row: {column}
column_{s}: column_{s}_row
call_{s}: COUNT _S? "(" _S? "*" _S? ")"
    | AGGREGATE _S? "(" _S? (DISTINCT _S)? expression_{s}_row _S? ")"
    | FUNCTION "(" _S? expressions_{s} _S? ")"
call_{s}_row: FUNCTION "(" _S? expressions_{s}_row _S? ")"
result_{s}: ({qualifier} ".")? "*" | expression_{s} (_S AS _S ALIAS)?
filters_{s}: (_S WHERE _S expression_{s}_row)? grouping_{s}?
grouping_{s}: _S GROUP _S BY _S expressions_{s}_row (_S HAVING _S expression_{s})?
clauses_{s}: filters_{s} ((_S order_by_{s})? (_S limit)? | _S set_operator _S query)
%extend condition_{s}: value_{s} compared
%extend condition_{s}_row: value_{s}_row compared
%extend ordering_{s}: ALIAS direction?
"""
# A short name's table is declared later, so any column may follow it. Such names are only T1 to T9,
# because a model that is denied a word would take any other name as a way out.
ANY_TABLES = r"""
SHORT_NAME: /[Tt][1-9]/
TEXT_IN_DOUBLE_QUOTES: /"[^"\x00]*"/
aliased: SHORT_NAME "." COLUMN
compared: (_S? COMPARISON _S? | _S (NOT _S)? LIKE _S) (TEXT_IN_DOUBLE_QUOTES | aliased)
head: SELECT _S (DISTINCT _S)?
alias: _S (AS _S)? SHORT_NAME
joins: (alias | _S join) (_S join)~0..4
sorted: _S ORDER _S BY _S
direction: _S (ASC | DESC)
few: _S LIMIT _S /[0-9]{{1,9}}/
simple: head COUNT "(*)" _S FROM _S TABLE ";"?
results_aliased: result_aliased (comma result_aliased)~0..{more}
%override source: TABLE alias?
%override expression: expression_any_row
%override query: head results_aliased _S FROM _S (TABLE joins | subquery joins?) clauses_any
"""
# The results decide which table must follow FROM, and that table which columns may come later.
# In a join, a column that several tables have would be ambiguous, so it must be qualified.
ONE_TABLE = r"""
joinable_{s}: {joinable}
mixed_{s}: (joinable_{s} | AGGREGATE "(" joinable_{s} ")") (_S AS _S ALIAS)?
    | {table} ".*" | result_aliased
%extend column_any_row: joinable_{s}
%extend query: head result_{s} (comma result_{s})~0..{more} _S FROM _S {table} clauses_{s}
    | head mixed_{s} (comma mixed_{s})~0..{more} _S FROM _S {table} joins clauses_any
"""
# One table and no nesting. SQLite executes every such query.
SIMPLE = r"""
total_{s}: COUNT "(*)" | AGGREGATE "(" (DISTINCT _S)? column_{s} ")"
item_{s}: column_{s} | total_{s}
test_{s}: column_{s} (_S? COMPARISON _S? | _S LIKE _S) (NUMBER | STRING)
grouped_{s}: _S GROUP _S BY _S column_{s} (_S HAVING _S total_{s} _S? COMPARISON _S? NUMBER)?
%extend simple: head ("*" | item_{s} (comma item_{s})~0..{more}) _S FROM _S {table} \
    (_S WHERE _S test_{s} (_S (AND | OR) _S test_{s})~0..5)? \
    (grouped_{s} (sorted item_{s} direction?)? | sorted column_{s} direction?)? few? ";"?
"""


def open_database(path: Path | None) -> sqlite3.Connection:
    if path:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    database = sqlite3.connect(":memory:")
    database.executescript(SAMPLE_DATABASE)
    return database


def read_tables(database: sqlite3.Connection) -> Tables:
    """Each table's columns, spelt as a query must spell them."""
    rows = database.execute(
        "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
        "WHERE t.type IN ('table', 'view') AND t.name NOT LIKE 'sqlite_%'"
    )
    tables: Tables = {}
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


def grammar_for(tables: Tables, start: str = "start") -> cfgdecode.Grammar:
    """The built-in grammar with the database's names, and a copy of its rules for each table."""
    builtin = resources.files("cfgdecode.grammars").joinpath("sql.lark").read_text("utf-8")
    copied = "\n".join(re.findall(rf"^(?:{COPIED}):.*(?:\n +\|.*)*", builtin, re.M))

    def scope(s: str, qualifier: str, column: str) -> list[str]:
        name = re.compile(rf"\b({COPIED}|call|column)\b")
        copies = [name.sub(rf"\1_{s}{end}", copied) for end in ("", "_row")]
        return [*copies, SCOPE.format(s=s, qualifier=qualifier, column=column)]

    columns = [name for names in tables.values() for name in names]
    counts = Counter(map(str.lower, columns))
    more = max(map(len, tables.values())) + 5  # A small model may list results without end.
    rules = [
        builtin,
        f"%override TABLE: {any_name(tables)}",
        f"%override COLUMN: {any_name(columns)}",
        ANY_TABLES.format(more=more),
        *scope("aliased", "SHORT_NAME", "aliased"),
        *scope("any", "SHORT_NAME", "aliased"),
    ]
    for number, (name, names) in enumerate(tables.items()):
        table, column = any_name([name]), any_name(names)
        unique = [any_name([each]) for each in names if counts[each.lower()] == 1]
        joinable = " | ".join([f'{table} "." {column}', *unique])
        rules += scope(f"t{number}", table, f'({table} ".")? {column}')
        own = ONE_TABLE + SIMPLE
        rules.append(own.format(s=f"t{number}", table=table, joinable=joinable, more=more))
    return cfgdecode.Grammar.from_lark("\n".join(rules), start)


def any_name(names: Iterable[str]) -> str:
    """A Lark regex for these names. As in SQLite, the case of ASCII letters does not matter."""
    longest_first = sorted(dict.fromkeys(names), key=len, reverse=True)  # The first match wins.
    return "/(?ai:" + "|".join(map(re.escape, longest_first)).replace("/", r"\/") + ")/"


def request(tables: Tables, question: str) -> dict[str, str]:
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
    try:
        database.execute(f"EXPLAIN {query}")
    except sqlite3.OperationalError as error:
        # In a join, the grammar knows the names, but not which tables are in scope.
        print(f"SQLite rejects this ({error}):\n{query}\nTrying one table alone.", file=sys.stderr)
        simple = grammar_for(tables, start="simple")
        query = cfgdecode.generate(model, messages, simple, on_limit="close").text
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
        sys.exit(f"SQLite: {error}")


if __name__ == "__main__":
    main()
