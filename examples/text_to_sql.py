"""Answer a question about a SQLite database, with a query that can name only what is in it."""

import argparse
import re
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from importlib import resources
from itertools import chain, combinations, permutations
from pathlib import Path
from string import Template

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
MOST_JOINS = 50  # Each makes the grammar larger. Other joins need short names, such as T1.

Tables = dict[str, list[str]]

# These built-in rules become Lark templates, such as `expression_of{term}`, where `term` stands
# for the columns that may be used.
TEMPLATES = "expressions|expression|condition|value|atom|case|when"
# In these rules, `tables` is what follows FROM, and `term` is a column of those tables.
RULES = r"""
%override query: select_any | compound{select_1} | compound{select_2} | compound{select_3}
%override subquery: "(" _S? (select_sorted | compound{select_1}) _S? ")"
%override INTEGER: /[0-9]{1,9}/
%extend query: head COUNT "(*)" _S FROM _S "(" _S? query _S? ")"
%extend condition_of{term}: value_of{term} (_S? COMPARISON _S? | _S (NOT _S)? LIKE _S) QUOTED
QUOTED: /"[^"\x00]*"/

compound{side}: side (_S set_operator _S side)+
head: SELECT _S (DISTINCT _S)?

// Aggregates do not nest, and stand only in results, in HAVING, and in the ORDER BY of groups.
total{term}: term | COUNT _S? "(" _S? "*" _S? ")"
    | AGGREGATE _S? "(" _S? (DISTINCT _S)? expression_of{term} _S? ")"
output{term}: expression_of{total{term}}
rows{term, tables}: _S FROM _S tables (_S WHERE _S expression_of{term})?
groups{term}: _S GROUP _S BY _S key{term} (comma key{term})* (_S HAVING _S output{term})?
unsorted{term, tables}: rows{term, tables} groups{term}?
sorted{term, tables}: rows{term, tables} (order{term}? | groups{term} order{total{term}}?) \
    (_S limit)?

// A key is never a bare number, which would have to be the position of a result.
key{term}: (term | call_of{term}) (_S? (OPERATOR | "-") _S? term)?
order{term}: _S ORDER _S BY _S key{term} direction? (comma key{term} direction?)*
direction: _S (ASC | DESC)
call_of{term}: /(?ai:abs|length|lower|round|trim|upper)/ "(" value_of{term} ")"
    | /(?ai:coalesce|round|substr)/ "(" value_of{term} comma value_of{term} ")"
    | /(?ai:coalesce|substr)/ "(" value_of{term} (comma value_of{term})~2 ")"

// Only the last join may be a LEFT JOIN, because its condition must not use a later table.
inner{term, table}: _S (INNER _S)? JOIN _S table _S ON _S expression_of{term}
last{term, table}: _S (join_kind _S)? JOIN _S table _S ON _S expression_of{term}
"""
# Results are counted, because a subquery has one, and both sides of a UNION have equally many.
SCOPE = Template(r"""
column_$n: $column
tables_$n: $tables
output_$n: output{column_$n}
item_$n: output_$n | ($qualifier ".")? "*"
select_any_$n: head item_$n (comma item_$n)~0..$more sorted{column_$n, tables_$n}
select_sorted_$n: head output_$n sorted{column_$n, tables_$n}
select_1_$n: head output_$n unsorted{column_$n, tables_$n}
select_2_$n: head output_$n comma output_$n unsorted{column_$n, tables_$n}
select_3_$n: head output_$n comma output_$n comma output_$n unsorted{column_$n, tables_$n}
""")


def open_database(path: Path | None) -> sqlite3.Connection:
    if path:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    database = sqlite3.connect(":memory:")
    database.executescript(SAMPLE_DATABASE)
    return database


def read_tables(database: sqlite3.Connection) -> Tables:
    """Each table's columns, spelt as a query must spell them."""
    rows = database.execute(
        "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_xinfo(t.name) AS c "
        "WHERE t.type IN ('table', 'view') AND t.name NOT GLOB 'sqlite_*' AND c.hidden != 1"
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


def read_joins(database: sqlite3.Connection, tables: Tables) -> list[list[str]]:
    """Each table with one or two of the tables that its foreign keys refer to."""
    rows = database.execute(
        "SELECT t.name, parent.name FROM sqlite_master AS t, pragma_foreign_key_list(t.name) AS k "
        'JOIN sqlite_master AS parent ON parent.name = k."table" COLLATE NOCASE '
        "WHERE parent.name != t.name AND parent.type = 'table' GROUP BY 1, 2"
    )
    parents: Tables = {table: [] for table in tables}
    for table, parent in rows.fetchall():
        parents[spelling(database, table)].append(spelling(database, parent))
    joins = [
        [table, *others]
        for count in (1, 2)
        for table in tables
        for others in combinations(parents[table], count)
    ]
    return joins[:MOST_JOINS]


def grammar_for(database: sqlite3.Connection, short_names: bool = True) -> cfgdecode.Grammar:
    """The built-in grammar, with one scope for each set of tables that may follow FROM.

    The grammar follows all scopes at once, so the results decide which tables can come next.
    """
    tables = read_tables(database)
    builtin = resources.files("cfgdecode.grammars").joinpath("sql.lark").read_text("utf-8")
    templates = "\n".join(re.findall(rf"^(?:{TEMPLATES}):.*(?:\n +\|.*)*", builtin, re.M))
    templates = re.sub(rf"\b({TEMPLATES}|call)\b", r"\1_of{term}", templates)
    # EXISTS is of no use, because a subquery cannot see the tables outside it.
    templates = templates.replace("column", "term").replace("| EXISTS _S? subquery", "")
    rules = [builtin, templates, RULES]

    scopes = []  # Each has its qualifiers, its columns, and the orders in which its tables come.
    for names in [[table] for table in tables] + read_joins(database, tables):
        counts = Counter(column.lower() for name in names for column in tables[name])
        columns = [f"{name}.{column}" for name in names for column in tables[name]]
        columns += [each for name in names for each in tables[name] if counts[each.lower()] == 1]
        orders = list(permutations(any_name([name]) for name in names))
        scopes.append((any_name(names), any_name(columns), orders))
    if short_names:
        # Any tables may be joined as T1 to T4. There are too many ways to give each a scope.
        rules.append(f"%override TABLE: {any_name(tables)}")
        rules.append(f"%override COLUMN: {any_name(chain(*tables.values()))}")
        named = tuple(f"named_{n}" for n in range(1, 5))
        rules += [f'{rule}: TABLE _S (AS _S)? "T{n}"i' for n, rule in enumerate(named, 1)]
        for count in range(2, 5):
            short = f"/[Tt][1-{count}]/"
            scopes.append((short, f'{short} "." COLUMN', [named[:count]]))

    more = max(map(len, tables.values())) + 5  # A small model may list results without end.
    for n, (qualifier, column, orders) in enumerate(scopes):
        sources = " | ".join(joined(f"column_{n}", *order) for order in orders)
        rules.append(
            SCOPE.substitute(n=n, qualifier=qualifier, column=column, tables=sources, more=more)
        )
    for select in ("select_any", "select_sorted", "select_1", "select_2", "select_3"):
        rules.append(f"{select}: " + " | ".join(f"{select}_{n}" for n in range(len(scopes))))
    return cfgdecode.Grammar.from_lark("\n".join(rules))


def joined(column: str, first: str, *others: str) -> str:
    inner = [f"inner{{{column}, {table}}}" for table in others[:-1]]
    last = [f"last{{{column}, {table}}}" for table in others[-1:]]
    return " ".join([first, *inner, *last])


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

    query = cfgdecode.generate(model, messages, grammar_for(database), on_limit="close").text
    try:
        database.execute(f"EXPLAIN {query}")
    except sqlite3.OperationalError as error:
        # The grammar does not know which table a short name stands for.
        print(f"SQLite rejects this ({error}):\n{query}\nTrying without T1 to T4.", file=sys.stderr)
        exact = grammar_for(database, short_names=False)
        query = cfgdecode.generate(model, messages, exact, on_limit="close").text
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
