"""Tool calls: from a list of tools to a grammar, and from its texts to the calls."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition import marker, text_without
from cfgdecode.frontends.schema.terminals.spelling import one_of, regex
from cfgdecode.frontends.tools.definitions import lower_arguments, read_tool, tools_by_name


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    # As the model wrote them: a number may not survive being parsed and printed.
    arguments_json: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Reply:
    """The free text of a reply, and the calls that follow it."""

    content: str
    tool_calls: list[ToolCall]


def _sequence(*parts: ir.Node | str) -> ir.Node:
    return ir.sequence(ir.Text(part) if isinstance(part, str) else part for part in parts)


_BLANK = one_of(" \t\r\n")
_SPACE = ir.optional(ir.Text(" "))
_GAP = ir.Terminal(ir.Repeat(_BLANK, 0, 2))


class ToolFormat(ABC):
    """How a family of models writes calls. Free text ends at `opener`, and calls must follow."""

    opener: str
    arguments_key = "arguments"
    after_arguments: ir.Node = ir.EMPTY

    def call(self, name: str, arguments: ir.Node) -> ir.Node:
        """A call of one tool. In most formats it is a JSON object."""
        quoted, key = json.dumps(name, ensure_ascii=False), f'"{self.arguments_key}":'
        head = _sequence('{"name":', _SPACE, f"{quoted},", _SPACE, key, _SPACE)
        return _sequence(ir.Terminal(head), arguments, self.after_arguments, "}")

    @abstractmethod
    def calls(self, call: ir.Node, most_extra: int | None) -> ir.Node:
        """One call and up to `most_extra` further ones, with their markers and separators."""

    def reply(self, calls: ir.Node, allows_text: bool) -> ir.Node:
        return _sequence(self.free_text(), ir.optional(calls)) if allows_text else calls

    def free_text(self) -> ir.Node:
        return ir.Terminal(text_without(self.opener), "free text")

    def calls_start(self, text: str) -> int:
        """Where the calls begin in a reply, or its length."""
        return len(text.partition(self.opener)[0])

    def read_reply(self, text: str) -> Reply:
        start = self.calls_start(text)
        return Reply(text[:start], self.read_calls(text[start:]))

    def read_calls(self, text: str) -> list[ToolCall]:
        """The calls in a text that `calls` matched."""
        calls = []
        for _, call, spelling in _json_objects(text):
            _, arguments, arguments_json = next(_json_objects(spelling[1:]))
            calls.append(ToolCall(call["name"], arguments, arguments_json))
        return calls


class _Hermes(ToolFormat):
    opener = "<tool_call>"

    def calls(self, call: ir.Node, most_extra: int | None) -> ir.Node:
        block = _sequence(marker(self.opener), _GAP, call, _GAP, marker("</tool_call>"), _GAP)
        return _sequence(block, ir.Repeat(block, 0, most_extra))


class _Llama3(ToolFormat):
    """The tag may be left out when the reply opens with its calls."""

    opener = "<|python_tag|>"
    arguments_key = "parameters"

    def calls(self, call: ir.Node, most_extra: int | None) -> ir.Node:
        return _sequence(call, ir.Repeat(_sequence(";", _GAP, call), 0, most_extra))

    def reply(self, calls: ir.Node, allows_text: bool) -> ir.Node:
        tagged = super().reply(_sequence(marker(self.opener), calls), allows_text)
        return ir.choice([tagged, _sequence(_GAP, calls)])

    def free_text(self) -> ir.Node:
        like_a_call = _sequence(ir.Repeat(_BLANK), "{", ir.ANY_TEXT)
        return ir.Terminal(ir.Difference(text_without(self.opener), like_a_call), "free text")

    def calls_start(self, text: str) -> int:
        return 0 if text.lstrip(" \t\r\n").startswith("{") else super().calls_start(text)


class _Mistral(ToolFormat):
    opener = "[TOOL_CALLS]"
    after_arguments = ir.optional(ir.Terminal(regex(', ?"id": ?"[0-9A-Za-z]{9}"')))

    def calls(self, call: ir.Node, most_extra: int | None) -> ir.Node:
        others = ir.Repeat(_sequence(",", _SPACE, call), 0, most_extra)
        return _sequence(marker(self.opener), _SPACE, "[", call, others, "]")


class _MistralArgs(ToolFormat):
    """Mistral's tokenizers from version 11 on."""

    opener = "[TOOL_CALLS]"

    def call(self, name: str, arguments: ir.Node) -> ir.Node:
        return _sequence(marker(self.opener), name, marker("[ARGS]"), arguments)

    def calls(self, call: ir.Node, most_extra: int | None) -> ir.Node:
        return _sequence(call, ir.Repeat(call, 0, most_extra))

    def read_calls(self, text: str) -> list[ToolCall]:
        return [
            ToolCall(head.partition(self.opener)[2].partition("[ARGS]")[0], arguments, spelling)
            for head, arguments, spelling in _json_objects(text)
        ]


TOOL_FORMATS: dict[str, ToolFormat] = {
    "hermes": _Hermes(),
    "qwen": _Hermes(),
    "llama3": _Llama3(),
    "mistral": _Mistral(),
    "mistral_args": _MistralArgs(),
}


def read_tools(
    tools: Iterable[Any], tool_choice: Any, format: str, parallel_tool_calls: bool
) -> tuple[ir.Node, Callable[[str], Reply]]:
    if not isinstance(format, str) or format not in TOOL_FORMATS:
        raise GrammarError(f"no tool format {format!r}; there are {', '.join(TOOL_FORMATS)}")
    layout = TOOL_FORMATS[format]
    functions = tools_by_name(tools)
    mode, names = _read_choice(tool_choice, list(functions))
    if mode == "none" or (mode == "auto" and not names):
        root = layout.free_text()
    elif not names:
        raise GrammarError("a tool call is required, but there are no tools")
    else:
        call = ir.choice(layout.call(name, lower_arguments(functions[name])) for name in names)
        most_extra = None if parallel_tool_calls and mode != "one" else 0
        root = layout.reply(layout.calls(ir.Rule("tool call", call), most_extra), mode == "auto")
    return root, layout.read_reply


def _read_choice(tool_choice: Any, names: list[str]) -> tuple[str, list[str]]:
    """The mode ("none", "auto", "required" or "one") and the tools that may be called."""
    match tool_choice:
        case None | "none" | "auto" | "required":
            return tool_choice or "auto", names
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
    return mode, chosen


def _json_objects(text: str) -> Iterator[tuple[str, Any, str]]:
    """Each outermost object: the text before it, its value and its own text."""
    decoder, end = json.JSONDecoder(), 0
    while (start := text.find("{", end)) >= 0:
        head = text[end:start]
        value, end = decoder.raw_decode(text, start)
        yield head, value, text[start:end]
