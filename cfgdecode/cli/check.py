"""Report a grammar's problems and how it was read, or where a text leaves it."""

from __future__ import annotations

import argparse
import json
from itertools import takewhile

from cfgdecode._core import byte_vocabulary
from cfgdecode.cli.arguments import EXIT_NO, add_grammar_arguments, load_grammar, read_text, unicode
from cfgdecode.errors import LimitExceeded
from cfgdecode.grammar import Grammar
from cfgdecode.ir.printer import show

_SAMPLES, _SHOWN_CHARACTERS = 3, 200
EXAMPLES = (
    "cfgdecode check query.lark query.sql",
    "cfgdecode check query.lark",
    "cfgdecode check --syntax regex '[0-9]{4}' --text 2O27",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grammar_arguments(parser)
    parser.add_argument("file", metavar="FILE", nargs="?", help="the text; - for standard input")
    parser.add_argument("--text", type=unicode, help="the text itself")
    parser.add_argument(
        "--debug", action="store_true", help="also show the IR, and the parser's state in the text"
    )


def _print_reading(grammar: Grammar) -> None:
    for topic, reading in grammar._settled.items():
        print(f"  {topic}: {reading}")
    try:
        for sample in dict.fromkeys(map(grammar.sample, range(_SAMPLES))):
            shown = json.dumps(sample[:_SHOWN_CHARACTERS], ensure_ascii=False)
            print(f"  sample: {shown}{'...' * (len(sample) > _SHOWN_CHARACTERS)}")
    except LimitExceeded as error:
        print(f"  no samples: {error}")


def run(arguments: argparse.Namespace) -> int:
    if arguments.file is not None and arguments.text is not None:
        raise ValueError("give the text as FILE or as --text, not both")
    grammar = load_grammar(arguments)
    if arguments.debug:
        print(f"IR:\n{show(grammar._root)}\n")
    matcher = grammar.compile(byte_vocabulary()).matcher()  # This shows whether any text matches.
    text = arguments.text if arguments.file is None else read_text(arguments.file)
    if arguments.debug:
        taken = list(takewhile(matcher.advance, (text or "").encode(errors="replace")))
        print(f"State after {len(taken)} bytes:\n{matcher.describe()}\n")
    if text is None:
        print("ok: the grammar can be enforced")
        _print_reading(grammar)
        return 0
    problem = grammar.explain(text)
    # Editors and shells end a file with a newline whether or not its text has one.
    if problem and arguments.file is not None and text.endswith("\n"):
        problem = grammar.explain(text[:-1].removesuffix("\r"))
        if problem is None:
            print("ok: the text is in the grammar, but for its final newline")
            return 0
    print(problem or "ok: the text is in the grammar")
    return EXIT_NO if problem else 0
