"""Print random texts of a grammar, without a model."""

import argparse
import json

from cfgdecode.cli.arguments import add_grammar_arguments, load_grammar, positive

EXAMPLES = (
    "cfgdecode sample pascal --seed 1",
    "cfgdecode sample schema.json --count 10 --json",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grammar_arguments(parser)
    parser.add_argument("-n", "--count", type=positive, default=1, help="how many (default 1)")
    parser.add_argument("--seed", type=int, help="for the same texts every time")
    parser.add_argument("--json", action="store_true", help="print one JSON string per line")


def run(arguments: argparse.Namespace) -> int:
    grammar = load_grammar(arguments)
    for index in range(arguments.count):
        text = grammar.sample(None if arguments.seed is None else arguments.seed + index)
        print(json.dumps(text, ensure_ascii=False) if arguments.json else text)
    return 0
