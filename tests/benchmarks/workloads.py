"""Cases for timing: MaskBench's, and grammars and regexes with seeded or standard-library texts."""

import ast
import json
import random
import re
import sysconfig
import uuid
from pathlib import Path
from pydoc_data.topics import topics

from cfgdecode import Grammar

GRAMMARS = Path(__file__).parent / "grammars"
WORDS = sorted(set(re.findall(r"\b[a-z]{3,12}\b", " ".join(topics.values()))))
SIMPLE_STATEMENTS = (ast.Assign, ast.AugAssign, ast.Return, ast.Raise, ast.Assert)


def maskbench(checkout):
    """The cases in a checkout of guidance-ai/jsonschemabench, with its own spelling of texts."""
    cases = []
    for path in sorted(Path(checkout, "maskbench", "data").glob("*.json")):
        content = json.loads(path.read_bytes())
        case = {"id": path.stem, "syntax": "json_schema", "grammar": content["schema"]}
        for key, valid in (("accept", True), ("reject", False)):
            tests = [test for test in content.get("tests", []) if test["valid"] == valid]
            case[key] = [json.dumps(test["data"], ensure_ascii=False) for test in tests]
        cases.append(case)
    return cases


def sql_query(rng, depth=0):
    def name():
        return "_".join(rng.sample(WORDS, rng.randint(1, 2))) + rng.choice(["_id", "s", "_name"])

    def condition():
        if depth == 0 and rng.random() < 0.2:
            return f"{name()} in ({sql_query(rng, 1)})"
        value = rng.choice([str(rng.randint(1, 5000)), f"'{rng.choice(WORDS).title()}'"])
        return f"t1.{name()} {rng.choice(['=', '>', '<=', '!=', 'like'])} {value}"

    columns = [name(), f"t1.{name()}", "count(*)", f"avg({name()})"]
    clauses = [
        f"join {name()} as t2 on t1.{name()} = t2.{name()}",
        "where " + " and ".join(condition() for _ in range(rng.randint(1, 2))),
        f"group by {name()} having count(*) > {rng.randint(1, 9)}",
        f"order by {name()} desc limit {rng.randint(1, 20)}",
    ]
    start = f"select {', '.join(rng.sample(columns, rng.randint(1, 3)))} from {name()} as t1"
    return " ".join([start, *(clause for clause in clauses if rng.random() < 0.5)])


def library_sources(count):
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    return [path.read_text(encoding="utf-8") for path in paths[:count]]


def python_lines(rng, grammar):
    nodes = [node for source in library_sources(30) for node in ast.walk(ast.parse(source))]
    statements = [ast.unparse(n) + "\n" for n in nodes if isinstance(n, SIMPLE_STATEMENTS)]
    accepts = Grammar.from_lark(grammar).accepts
    lines = [line for line in statements if 30 < len(line) < 160 and accepts(line)]
    return ["".join(rng.sample(lines, 5)) for _ in range(60)]


def json_value(rng, depth=3):
    roll, size = rng.random(), rng.randint(2, 5)
    if depth == 0 or (depth < 3 and roll < 0.6):
        return rng.choice([" ".join(rng.sample(WORDS, size)), rng.randint(0, 999), 0.25, True])
    if roll > 0.85:
        return [json_value(rng, depth - 1) for _ in range(size)]
    return {rng.choice(WORDS): json_value(rng, depth - 1) for _ in range(size)}


def grammar_cases():
    rng = random.Random(0)
    makers = {
        "sql.lark": lambda _: [sql_query(rng) for _ in range(120)],
        "python_lines.lark": lambda grammar: python_lines(rng, grammar),
        "json.gbnf": lambda _: [
            json.dumps(json_value(rng), indent=rng.choice([None, 2])) for _ in range(60)
        ],
    }
    cases = []
    for file, make in makers.items():
        name, syntax = file.split(".")
        grammar = (GRAMMARS / file).read_text()
        cases.append({"id": name, "syntax": syntax, "grammar": grammar, "accept": make(grammar)})
    return cases


def regex_cases():
    rng = random.Random(0)

    def words(count):
        return " ".join(rng.sample(WORDS, count))

    makers = {
        r"[a-z0-9._%+-]+@[a-z0-9-]+(\.[a-z0-9-]+)*\.[a-z]{2,6}": lambda: (
            f"{words(2).replace(' ', '.')}{rng.randint(1, 99)}@{words(1)}.org"
        ),
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": lambda: str(
            uuid.UUID(bytes=rng.randbytes(16))
        ),
        r"([A-Z][^.\n]{10,200}\. ){2,5}": lambda: "".join(
            f"{words(12).capitalize()}. " for _ in range(3)
        ),
        r"([^,\n]{1,40},[0-9]{1,6},(yes|no)\n){1,50}": lambda: "".join(
            f"{words(2)},{rng.randint(0, 99999)},{rng.choice(['yes', 'no'])}\n" for _ in range(8)
        ),
    }
    return [
        {
            "id": pattern,
            "syntax": "regex",
            "grammar": pattern,
            "accept": [make() for _ in range(20)],
        }
        for pattern, make in makers.items()
    ]
