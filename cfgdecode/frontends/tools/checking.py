"""Checks a derived format on turns that its derivation has not seen.

The grammar must accept what the template renders, and the reader must give it back.
"""

from cfgdecode import ir
from cfgdecode._core import Constraint, TokenTable
from cfgdecode.frontends.composition import split_at_names
from cfgdecode.frontends.tools.definitions import Arguments, tools_by_name
from cfgdecode.frontends.tools.derived_spellings import AWKWARD
from cfgdecode.frontends.tools.formats import ChatFormat
from cfgdecode.frontends.tools.layout import BLANKS
from cfgdecode.frontends.tools.replies import ToolCall, read_reply
from cfgdecode.frontends.tools.spellings import ESCAPING_QUOTES
from cfgdecode.frontends.tools.templates import (
    Call,
    Renderer,
    Template,
    Underivable,
    is_blank,
    probe_tools,
)
from cfgdecode.frontends.tools.turns import Turn

_INNER = {"at": {"type": "string"}, "on": {"type": "boolean"}}
_CHECKED = {
    "count": {"type": "integer"},
    "Z_9": {"type": "string"},
    "deep": {"type": "array", "items": {"type": "object", "properties": _INNER}},
    "kind": {"type": "string", "enum": ["12", "north east"]},
    "kinds": {"type": "array", "items": {"type": "number"}},
}


def check_format(template: Template, format: ChatFormat) -> None:
    """Raises `Underivable` for a format that does not fit."""
    described = probe_tools(_CHECKED, "look", "look_up")
    renderer = Renderer(template, format, described)
    # Templates that put quotes around a string often fail to escape it, unlike their models.
    is_raw = any(tag.is_raw for tag in format.spelling.tags)
    text = AWKWARD if is_raw or format.spelling.quotes[0] not in ESCAPING_QUOTES else "a <b> & é"
    calls: list[Call] = [
        (
            "look_up",
            {"count": -40, "Z_9": text, "deep": [{"at": "x y", "on": False}, {"on": True}]},
        ),
        ("look", {}),
        ("look", {"kind": "12", "kinds": [0.5, 3]}),
    ]
    turns: list[tuple[str, list[Call], str]] = [("So it is.", [], ""), ("So it is.", [], "Hm, no.")]
    if format.heads:
        turns += [("", [call], "") for call in calls] + [("", calls[2:], "Hm, no.")]
        turns += [("", calls, "")] * format.has_parallel_calls + [("Let me see.", calls[2:], "")]
    tools = {name: Arguments(tool) for name, tool in tools_by_name(described).items()}
    turn = Turn(format, tools, tuple(tools)) if format.heads else Turn(format, {})
    root = turn.lower()
    is_open = bool(format.reasoning and not format.reasoning.skips)
    for content, made, reasoning in turns:
        thought = reasoning or "Well." * is_open
        skipped, text = renderer.turn(content, made, thought) or ("", "")
        text = text.partition(template.end_token)[0].rstrip(BLANKS)
        if thought and (thought not in text or not is_blank(skipped) or not format.reasoning):
            if not is_open or not format.reasoning or thought in text:
                continue
            closer = format.reasoning.closer.strip(BLANKS)  # The template has dropped the block.
            text = thought + closer + text.lstrip(BLANKS).removeprefix(closer)
        if made and content and not 0 <= text.find(content) < text.find(made[0][0]):
            continue  # Such a template has no text before calls.
        if not _accepts(root, text, template.special or ()):
            raise Underivable(f"what was derived does not match its turn {text!r}")
        reply = read_reply(turn, text)
        texts = (reply.reasoning + reply.content).strip(BLANKS)
        if (texts, reply.tool_calls) != (thought + content, [ToolCall(*call) for call in made]):
            raise Underivable(f"what was derived misreads its turn {text!r}")


def _accepts(root: ir.Node, text: str, special: tuple[str, ...]) -> bool:
    """Whether `text` is accepted with its special tokens as tokens, as a model writes it."""
    names = tuple(name for name in special if name in text)
    ids = {name: 256 + index for index, name in enumerate(names)}
    spellings = [*(bytes([byte]) for byte in range(256)), *[None] * (len(ids) + 1)]
    table = TokenTable(spellings, (len(spellings) - 1,), len(spellings), ids, False)
    runs = enumerate(split_at_names(text, names))
    row = [token for n, run in runs for token in ([ids[run]] if n % 2 else run.encode())]
    matcher = Constraint(root, table).matcher()
    return all(map(matcher.advance, row)) and matcher.can_end
