"""The grammar of a model's turn: its reasoning, and then an answer or tool calls."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from cfgdecode import ir
from cfgdecode._core import Constraint, Matcher, byte_vocabulary
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition import text_without
from cfgdecode.frontends.schema.terminals.spelling import one_of
from cfgdecode.frontends.tools.definitions import (
    Arguments,
    Tool,
    describe,
    read_tool,
    tools_by_name,
)
from cfgdecode.frontends.tools.formats import ANSWER, CALL, END, REASONING, START, ChatFormat, Gap
from cfgdecode.frontends.tools.layout import (
    BLANKS,
    MARKER,
    layout_node,
    trailing_blanks,
    trigger_of,
)
from cfgdecode.frontends.tools.respelling import Style, respell

_ANY_BLANKS = ir.Repeat(one_of(BLANKS))


@dataclass(frozen=True)
class Turn:
    """What a turn may hold. `tools` are all that a reader knows, and `allowed` may be called."""

    format: ChatFormat
    tools: Mapping[str, Arguments]
    allowed: tuple[str, ...] = ()
    needs_call: bool = False
    is_parallel: bool = True
    has_answer: bool = False  # Whether a grammar takes the place of free text.
    reasoning: bool | None = None
    max_reasoning_tokens: int | None = None
    is_format_chosen: bool = True  # If not, a host may put its model's in its place.
    described: tuple[dict[str, Any], ...] = ()  # The tools for a host's prompt.

    def __post_init__(self) -> None:
        if self.tools and self.format.refusal:
            raise GrammarError(self.format.refusal)
        if not isinstance(self.reasoning, bool | None):
            raise GrammarError(f"reasoning must be True, False or None, not {self.reasoning!r}")
        limit = self.max_reasoning_tokens
        if limit is not None and not (isinstance(limit, int) and limit >= 0):
            raise GrammarError(f"max_reasoning_tokens cannot be {limit!r}")

    def gaps(self) -> list[Gap]:
        """The gaps that a reader must tell apart, whether or not they are allowed."""
        gaps = self.format.all_gaps()
        if self.has_answer:  # Its text is not searched for markers, so no call can follow it.
            gaps = [gap for gap in gaps if (gap.source, gap.target) != (ANSWER, CALL)]
        return gaps if self.tools else [gap for gap in gaps if CALL not in gap[:2]]

    def lower(self, answer: ir.Node | None = None) -> ir.Node:
        return _Lowering(self, answer).after(START)


def read_turn(tools: Mapping[str, Tool], tool_choice: Any, is_parallel: bool, **more: Any) -> Turn:
    """`more` has the other fields of the `Turn`."""
    mode, allowed = _read_choice(tool_choice, list(tools))
    arguments = {name: Arguments(tool) for name, tool in tools.items()}
    return Turn(
        tools=arguments,
        allowed=tuple(allowed),
        needs_call=mode != "auto",
        is_parallel=is_parallel and mode != "one",
        described=tuple(map(describe, tools.values())),
        **more,
    )


def _read_choice(tool_choice: Any, names: list[str]) -> tuple[str, list[str]]:
    """The mode ("auto", "required" or "one") and the tools that may be called."""
    match tool_choice:
        case "none":
            return "auto", []
        case None | "auto" | "required":
            mode, chosen = tool_choice or "auto", names
        case {"allowed_tools": {"mode": "auto" | "required" as mode, "tools": tools}} | {
            "type": "allowed_tools",
            "mode": "auto" | "required" as mode,
            "tools": tools,
        }:
            chosen = list(tools_by_name(tools))
        case Mapping():
            mode, chosen = "one", [read_tool(tool_choice, "tool_choice").name]
        case _:
            raise GrammarError(
                'tool_choice must be "auto", "required", "none" or '
                f'{{"type": "function", "function": {{"name": ...}}}}, not {tool_choice!r}'
            )
    for name in chosen:
        if name not in names:
            raise GrammarError(f"tool_choice names {name!r}, which is not among the tools")
    if mode != "auto" and not chosen:
        raise GrammarError("a tool call is required, but there are no tools")
    return mode, chosen


def writes_markers(root: ir.Node, format: ChatFormat) -> bool:
    """Whether a grammar spells out a marker that leads to an answer, and so covers a whole turn."""
    markers = re.findall(MARKER, format.before_answer)
    markers += [trigger_of(format.reasoning.closer)] if format.reasoning else []
    seen, pending = set(), [root]
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        match node:
            case ir.Text(text) if any(marker in text for marker in markers):
                return True
            case ir.Tokens(tokens, negated=False):  # An id could be any marker's.
                if any(token in markers or not isinstance(token, str) for token in tokens):
                    return True
            case ir.Difference(keep):  # What a grammar forbids does not count.
                pending.append(keep)
            case ir.LalrTable():
                pending += (pattern for scanner in node.scanners for _, pattern in scanner)
            case ir.Lookahead(negated=True):
                pass
            case _:
                pending += ir.children(node)
    return False


def padding_after(gap: Gap) -> tuple[str, int]:
    """The blanks between a gap and free text that are not part of the text, and how many."""
    blanks = trailing_blanks(gap.text)
    return "".join(sorted(set(blanks))), len(blanks) + ("\n" in blanks)


class _Lowering:
    def __init__(self, turn: Turn, answer: ir.Node | None) -> None:
        self._turn, self._format, self._special = turn, turn.format, turn.format.special or ()
        self._answer = answer and ir.Rule("answer", answer)
        self._gaps = turn.gaps()
        self._call = self._lower_call()
        self.after = cache(self.after)  # type: ignore[method-assign]
        self._answer_matcher = cache(self._answer_matcher)  # type: ignore[method-assign]

    def after(self, place: int) -> ir.Node:
        """All that may follow the text or the calls of `place`."""
        gaps = [gap for gap in self._gaps if gap.source == place and self._is_allowed(gap)]
        return ir.Rule("", ir.choice(map(self._from_gap_on, gaps))) if gaps else ir.NOTHING

    def _is_allowed(self, gap: Gap) -> bool:
        turn, reasoning = self._turn, self._format.reasoning
        can_choose = gap.source == START and reasoning and reasoning.skips
        if can_choose and turn.reasoning not in (None, gap.target == REASONING):
            return False
        if gap.target == CALL:
            return gap.source != CALL and bool(turn.allowed)
        return gap.target in (REASONING, END) or not turn.needs_call

    def _from_gap_on(self, gap: Gap) -> ir.Node:
        # Free text takes in the blanks on both of its sides.
        is_free = gap.source not in (START, CALL) and not self._is_fixed(gap.source)
        text = gap.text.lstrip(BLANKS) if is_free else gap.text
        if gap.target == END:
            return self._layout(text)
        if gap.target == CALL:
            return ir.sequence((self._layout(text), self._calls()))
        if gap.target == REASONING and self._is_fixed(REASONING):
            inside: ir.Node = ir.EMPTY
        elif self._answer and gap.target == ANSWER:
            inside = ir.sequence((self._before_answer(gap), self._answer))
        else:
            inside = self._free_text(gap)
        return ir.sequence((self._layout(text.rstrip(BLANKS)), inside, self.after(gap.target)))

    def _is_fixed(self, place: int) -> bool:
        if place == REASONING:
            return self._turn.reasoning is False or self._turn.max_reasoning_tokens == 0
        return place == ANSWER and self._answer is not None

    def _layout(self, text: str, name: str = "") -> ir.Node:
        return layout_node(text, self._special, name)

    def _rivals(self, gap: Gap) -> list[Gap]:
        """The gaps that begin as `gap` does and go on, each with the text that it adds."""
        own = gap.text.strip(BLANKS)
        return [
            other._replace(text=extra)
            for other in self._gaps
            if other.source == gap.source and other.text.lstrip(BLANKS).startswith(own)
            if (extra := other.text.lstrip(BLANKS)[len(own) :].lstrip(BLANKS))
        ]

    def _free_text(self, gap: Gap) -> ir.Node:
        stops = {trigger_of(other.text) for other in self._gaps if other.source == gap.target}
        triggers = sorted(stops - {""})
        pattern: ir.Node = text_without(*triggers, trigger=triggers)
        if starts := sorted({trigger_of(rival.text) for rival in self._rivals(gap)} - stops - {""}):
            opening = ir.Sequence((_ANY_BLANKS, ir.choice(map(ir.Text, starts)), ir.ANY_TEXT))
            pattern = ir.Difference(pattern, opening)
        if gap.target == REASONING and self._turn.max_reasoning_tokens:
            pattern = ir.TokenLimit(pattern, self._turn.max_reasoning_tokens)
        return ir.Terminal(pattern, "free text")

    def _before_answer(self, gap: Gap) -> ir.Node:
        """Takes the padding, and keeps the answer from opening as a call or as reasoning would."""
        rivals, opens_blank = [], any(map(self._may_open_with, BLANKS))
        for _, target, text in self._rivals(gap):
            if not (opens_blank or self._may_open_with(trigger_of(text))):
                continue  # A lookahead slows all masks, so there is none without need.
            if target == CALL:
                heads = self._format.heads
                rivals += [layout_node(text + h, (), n) for h in heads for n in self._turn.tools]
            else:
                rivals.append(layout_node(text.rstrip(BLANKS), ()))
        pieces: list[ir.Node] = []
        if rivals:
            pieces.append(ir.Lookahead(ir.Sequence((_ANY_BLANKS, ir.choice(rivals))), negated=True))
        blanks, most = padding_after(gap)
        if blanks and not opens_blank:
            pieces.append(ir.Repeat(one_of(blanks), 0, most))
        elif blanks:  # A reader takes as many as it may, so after fewer the answer has none.
            blank = one_of(blanks)
            fewer = ir.Sequence((ir.Repeat(blank, 0, most - 1), ir.Lookahead(blank, negated=True)))
            pieces.append(ir.Choice((fewer, ir.Repeat(blank, most, most))))
        return ir.Terminal(ir.sequence(pieces), "the answer") if pieces else ir.EMPTY

    def _may_open_with(self, text: str) -> bool:
        data, matcher = text.encode(), self._answer_matcher()
        return matcher is None or matcher.count_allowed(data) == len(data)

    def _answer_matcher(self) -> Matcher | None:
        """None if the answer has no texts without a vocabulary."""
        with suppress(GrammarError):
            return Constraint(self._answer, byte_vocabulary()).matcher()
        return None

    def _calls(self) -> ir.Node:
        betweens = [self._layout(gap.text) for gap in self._gaps if gap.source == gap.target]
        another = ir.sequence((ir.choice(betweens), self._call))
        others = ir.Repeat(another) if betweens and self._turn.is_parallel else ir.EMPTY
        return ir.sequence((self._call, others, self.after(CALL)))

    def _lower_call(self) -> ir.Node:
        spelling, calls = self._format.spelling, []
        # A reader looks for a raw string's stop before it knows whether the value is a string.
        raw_stops = {tag.stop for tag in spelling.tags if tag.is_raw}
        stops = sorted({tag.stop for tag in spelling.tags if not tag.is_raw} & raw_stops)
        style = Style(spelling, self._special, tuple(stops))
        for name in self._turn.allowed:
            arguments = self._turn.tools[name]
            try:
                node = respell(arguments.json, style, arguments.input)
            except GrammarError as error:
                raise GrammarError(f"in the parameters of tool {name!r}: {error}") from None
            head = ir.choice(self._layout(head, name) for head in self._format.heads)
            calls.append(ir.sequence((head, node, self._layout(self._format.tail, name))))
        return ir.Rule("tool call", ir.choice(calls))
