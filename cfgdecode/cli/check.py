"""Report a grammar's problems, or where a text leaves it."""

from __future__ import annotations

import argparse
from itertools import takewhile

from cfgdecode._core import byte_vocabulary
from cfgdecode.cli.arguments import EXIT_NO, add_grammar_arguments, load_grammar, read_text
from cfgdecode.ir.printer import show

EXAMPLES = (
    "cfgdecode check query.lark query.sql",
    "cfgdecode check query.lark",
    "cfgdecode check --syntax regex '[0-9]{4}' --text 2O27",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grammar_arguments(parser)
    parser.add_argument("file", metavar="FILE", nargs="?", help="the text; - for standard input")
    parser.add_argument("--text", help="the text itself")
    parser.add_argument(
        "--debug", action="store_true", help="also show the IR, and the parser's state in the text"
    )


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
