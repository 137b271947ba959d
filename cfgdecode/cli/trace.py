"""`generate --trace`: shows where the grammar overruled the model."""

import math
import os
import sys
from collections.abc import Iterator
from typing import TextIO

import cfgdecode
from cfgdecode.cli.next_tokens import quoted
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.steps import Step, Token

_RED, _YELLOW = "41", "43"  # These are backgrounds, since the token is often only whitespace.
_STRONG = 0.9  # With this chance masked, the model had hardly anything allowed in mind.


def coloured(stream: "cfgdecode.Stream") -> Iterator[str]:
    """The stream's pieces. One piece may take several tokens."""
    shown = 0
    for piece in stream:
        yield _painted(piece, stream.steps[shown:], sys.stdout)
        shown = len(stream.steps)


def print_overruled(output: Output) -> None:
    """A table on standard error, with a line for each overruled token."""
    lines = [f"the grammar overruled {len(output.overruled)} of {len(output.steps)} tokens"]
    if output.overruled:
        lines.append(f"{'line:col':>8}  {'masked':>6}  {'wrote':<26}wanted")
    for step in output.overruled:
        before = output.text[: step.position].split("\n")
        place = f"{len(before)}:{len(before[-1]) + 1}"
        masked = _painted(f"{step.masked:6.1%}", [step], sys.stderr)
        lines.append(f"{place:>8}  {masked}  {_shown(step.token):<25} {_shown(step.wanted)}")
    print(*lines, sep="\n", file=sys.stderr)


def _shown(token: Token) -> str:
    return f"{quoted(token.bytes) if token.bytes else token.text} {math.exp(token.logprob):.1%}"


def _painted(text: str, steps: list[Step], file: TextIO) -> str:
    masked = [step.masked for step in steps if step.is_overruled]
    wants_colour = os.environ.get("FORCE_COLOR") or file.isatty()
    if not masked or not wants_colour or os.environ.get("NO_COLOR"):
        return text
    return f"\x1b[30;{_RED if max(masked) >= _STRONG else _YELLOW}m{text}\x1b[0m"
