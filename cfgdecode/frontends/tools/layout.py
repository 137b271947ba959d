"""The fixed text of a format, such as `<tool_call>\\n{"name": "`, as IR and as a regex.

A *layout* is such a text. Whitespace that holds a line break may vary in it, and so may a space
after a colon or a comma. Private-use characters are *holes* for what differs from call to call.
"""

import re
from functools import lru_cache

from cfgdecode import ir
from cfgdecode.frontends.composition import marked
from cfgdecode.frontends.schema.terminals.spelling import regex

NAME, ID, SHORT_ID, INDEX = "\ue000", "\ue001", "\ue002", "\ue003"
BLANKS = " \t\r\n"
_BRACKETS = ["<< >>", "[[ ]]", "[ ]", "« »", "‹ ›", "⟦ ⟧", "⟨ ⟩", "⟪ ⟫", "【 】", "《 》"]
_BRACKETS += [f"{mark * 2} {mark * 2}" for mark in "@%#$~^"]
_BRACKETED = "|".join(
    rf"{re.escape(left)}[^\s\"'{{(<>\[\]{re.escape(right[0])}]+{re.escape(right)}"
    for left, right in map(str.split, _BRACKETS)
)
MARKER = rf"{_BRACKETED}|<[^<>\n]+>"  # Anything that looks like one. No marker is known by name.

_HOLES = {ID: "[0-9A-Za-z_.:-]{1,40}", SHORT_ID: "[0-9A-Za-z]{9}", INDEX: "[0-9]{1,4}", " ": " ?"}
_VARIABLE = re.compile(rf"([ \t\r]*\n[ \t\r\n]*|(?<=[:,]) |[{NAME}-{INDEX}])")
_TRIGGER = re.compile(_BRACKETED + r"|[^{]*?>|[^{]+?(?=\[?\{)|.*")


def _variable_regex(piece: str) -> str:
    return _HOLES.get(piece) or rf"[ \t\r\n]{{0,{len(piece) + 1}}}"


@lru_cache(maxsize=1024)
def layout_node(
    text: str, special: tuple[str, ...], name: str = "", blanks: ir.Node | None = None
) -> ir.Node:
    """`special` has the names of special tokens. `blanks` stands in for each line break."""

    def variable(piece: str) -> ir.Node:
        if piece == NAME:
            return ir.Text(name)
        return blanks if blanks and "\n" in piece else regex(_variable_regex(piece))

    def terminal(run: str) -> ir.Node:
        pieces = _VARIABLE.split(run)
        nodes = [variable(p) if i % 2 else ir.Text(p) for i, p in enumerate(pieces) if p]
        return ir.Terminal(ir.sequence(nodes)) if len(pieces) > 1 else nodes[0]

    return marked(text, special, terminal)


def layout_regex(text: str, name: str = "", blanks: str = "") -> str:
    """`name` and `blanks` are regexes."""

    def variable(piece: str) -> str:
        if piece == NAME:
            return name
        return blanks if blanks and "\n" in piece else _variable_regex(piece)

    pieces = enumerate(_VARIABLE.split(text))
    return "".join(variable(piece) if i % 2 else re.escape(piece) for i, piece in pieces)


def trigger_of(text: str) -> str:
    """The start of a layout that ends free text: its first marker, or else its first fixed run."""
    fixed = _VARIABLE.split(text.lstrip(BLANKS), 1)[0]
    return _TRIGGER.findall(fixed)[0].rstrip(BLANKS) if fixed else ""


def leading_blanks(text: str) -> str:
    return text[: len(text) - len(text.lstrip(BLANKS))]


def trailing_blanks(text: str) -> str:
    return text[len(text.rstrip(BLANKS)) :]
