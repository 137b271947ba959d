"""Arguments that several subcommands share."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.grammar import Grammar

EXIT_NO, EXIT_MISTAKE = 1, 2
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_SYNTAXES = ("ebnf", "abnf", "gbnf", "lark", "regex", "json-schema")
_READER_OPTIONS = (
    "start",
    "define",
    "skip",
    "dialect",
    "parser",
    "lexer",
    "whitespace",
    "key_order",
)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive integer, not {text!r}")
    return int(text)


def unicode(text: str) -> str:
    """An argument that is no path. Bytes that the locale could not decode are read as UTF-8."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not UTF-8") from None


def add_grammar_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "grammar",
        metavar="GRAMMAR",
        help="a file, the name of a built-in grammar such as pascal, or the grammar itself",
    )
    group = parser.add_argument_group("reading the grammar")
    group.add_argument("--syntax", choices=_SYNTAXES, help="detected by default, except for regex")
    group.add_argument("--start", metavar="RULE", type=unicode, help="the rule to start from")
    group.add_argument(
        "--define",
        metavar="NAME=REGEX",
        action="append",
        type=_definition,
        help="define a name that the grammar uses; may be repeated",
    )
    group.add_argument(
        "--skip", metavar="REGEX", type=unicode, help="EBNF: what may come between tokens"
    )
    group.add_argument("--dialect", choices=("lark", "llguidance"), help="Lark: whose reading")
    group.add_argument("--parser", choices=("earley", "lalr"), help="Lark: its parser option")
    group.add_argument("--lexer", help="Lark: its lexer option")
    group.add_argument("--whitespace", metavar="STYLE", help="JSON Schema: the whitespace allowed")
    group.add_argument("--key-order", metavar="ORDER", help="JSON Schema: the key orders allowed")
    group.add_argument(
        "--no-extra-keys", action="store_true", help="JSON Schema: write only declared keys"
    )


def add_drafts_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "run the model once per token, without verifying guessed tokens in the same pass"
    parser.add_argument("--no-drafts", dest="drafts", action="store_false", help=meaning)


def load_grammar(arguments: argparse.Namespace) -> Grammar:
    options = {name: value for name in _READER_OPTIONS if (value := getattr(arguments, name))}
    if "define" in options:
        options["define"] = dict(options["define"])
    if arguments.no_extra_keys:
        options["extra_keys"] = False
    try:
        return _read_grammar(arguments.grammar, arguments.syntax, options)
    except GrammarError as error:
        unknown = re.match(r"(\w+) is not an option", str(error))
        if unknown is None or unknown[1] not in options:
            raise
        flag = unknown[1].replace("extra_keys", "no_extra_keys").replace("_", "-")
        raise GrammarError(f"--{flag} does not apply to this grammar") from None


def read_text(path: str) -> str:
    """A UTF-8 file, or standard input for `-`, with its line ends as they are."""
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 ({error})") from None


def _definition(text: str) -> tuple[str, str]:
    name, equals, pattern = unicode(text).partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"must be NAME=REGEX, not {text!r}")
    return name, pattern


def _read_grammar(source: str, syntax: str | None, options: dict[str, Any]) -> Grammar:
    # A regex such as `.` or `tests` may happen to name a folder, which cannot be a grammar.
    if os.path.exists(source) and not os.path.isdir(source):
        return Grammar._from_file(Path(source), syntax and syntax.replace("-", "_"), options)
    source = unicode(source)
    if syntax != "regex" and not re.search(r"[=:{]", source):  # It holds no rule.
        if not re.fullmatch(r"\w+", source):
            raise GrammarError(f"there is no file {source!r}; for a regex, add --syntax regex")
        if options:
            raise GrammarError(f"{next(iter(options))} is not an option of a built-in grammar")
        return Grammar.builtin(source)
    if syntax is None and source.lstrip().startswith("{"):
        syntax = "json-schema"
    if syntax is None:
        return Grammar(source, **options)
    return Grammar._from_syntax(syntax.replace("-", "_"), source, options)
