"""The `cfgdecode` command. A subcommand is a module with `EXAMPLES`, `add_arguments` and `run`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

import cfgdecode
from cfgdecode.cli import check, generate, next_tokens, sample, serve
from cfgdecode.cli.arguments import EXIT_MISTAKE, EXIT_NO
from cfgdecode.errors import Error, IncompleteOutput

_COMMANDS = {
    "generate": generate,
    "check": check,
    "sample": sample,
    "next": next_tokens,
    "serve": serve,
}
_EXIT_INTERRUPTED, _EXIT_PIPE_CLOSED = 130, 141
_EXIT_CODES = """exit status:
  0  success
  1  the text is not in the grammar, or was cut off
  2  a mistake in the arguments, the grammar, a file or a model's name"""


def main(argv: Sequence[str] | None = None) -> int:
    # Files are read as UTF-8 in any locale, so what is printed can be read back.
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(encoding="utf-8", errors="backslashreplace")
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            status: int = _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # Python flushes once more on exit, and would report the closed pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_PIPE_CLOSED
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    # transformers raises the last two.
    except (Error, argparse.ArgumentTypeError, OSError, ValueError) as error:
        _say(f"error: {error}")
        return EXIT_NO if isinstance(error, IncompleteOutput) else EXIT_MISTAKE


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(cfgdecode.__version__)
        parser.exit()


def _say(message: str) -> None:
    print(f"cfgdecode: {message}", file=sys.stderr)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    first_examples = [command.EXAMPLES[0] for command in _COMMANDS.values()]
    parser = argparse.ArgumentParser(
        prog="cfgdecode",
        description="Make a language model's output follow a grammar.",
        epilog=_epilog(first_examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.__doc__,
            description=command.__doc__,
            epilog=_epilog(command.EXAMPLES),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(subparser)
        # An optional FILE after options needs `parse_intermixed_args`, which takes no subparsers.
        if argv and argv[0] == name:
            return subparser.parse_intermixed_args(argv[1:], argparse.Namespace(command=name))
    return parser.parse_args(argv)


def _epilog(examples: Sequence[str]) -> str:
    return "\n".join(["examples:", *(f"  {example}" for example in examples), "", _EXIT_CODES])
