"""Chat templates: what they want to be given, and the turns that they render."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.tools.formats import ChatFormat
from cfgdecode.frontends.tools.layout import BLANKS, MARKER

Message = dict[str, Any]
Call = tuple[str, dict[str, Any]]

_ATOM = re.compile(rf"{MARKER}|\w+|.", re.DOTALL)
_LAST_WORDS = "qzlastwords"
CALL_ID = "qzcall{:03}"  # Nine letters and digits, which is all that some templates take.


@dataclass(frozen=True)
class Template:
    """Jinja source with its variables. `special` is None if there is no tokenizer to tell."""

    source: str
    variables: Mapping[str, Any] = field(compare=False)
    variables_text: str  # What caches compare.
    special: tuple[str, ...] | None
    end_token: str
    follows_result: bool  # Whether the turn comes after a tool's result, not a user's message.

    def render(
        self,
        chat: Sequence[Mapping[str, Any]],
        shape: ChatFormat,
        tools: list[Message],
        add_generation_prompt: bool,
    ) -> str:
        # Importing transformers takes a second, which only the users of templates should pay.
        from transformers.utils.chat_template_utils import render_jinja_template

        options: dict[str, Any] = {
            **self.variables,
            "conversations": [[as_template_wants(message, shape) for message in chat]],
            "tools": tools or None,
            "chat_template": self.source,
            "add_generation_prompt": add_generation_prompt,
        }
        return str(render_jinja_template(**options)[0][0])


class Underivable(GrammarError):
    """The template's calls fit no format that can be described."""


def as_template_wants(message: Mapping[str, Any], format: ChatFormat) -> Message:
    """A copy of a message that has its arguments as a dict, and any `reasoning_content`."""
    new = dict(message)
    if format.takes_arguments_as_text and new.get("tool_calls"):
        new["tool_calls"] = [_with_arguments_as_text(call) for call in new["tool_calls"]]
    if new.get("role") != "assistant" or format.reasoning_key is None:
        return new
    reasoning = new.pop("reasoning_content", None) or ""
    if format.reasoning_key != "content":
        if reasoning or format.needs_reasoning_key:
            new.setdefault(format.reasoning_key, reasoning)
    elif reasoning and isinstance(text := new.get("content") or "", str):
        blocks = [{"type": "text", "text": text}] if text else []
        new["content"] = [{"type": "thinking", "thinking": reasoning}, *blocks]
    return new


def _with_arguments_as_text(call: Mapping[str, Any]) -> Message:
    arguments = call["function"]["arguments"]
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {**call, "function": {**call["function"], "arguments": text}}


class Renderer:
    """Renders an assistant's turn after a fixed chat. `shape` says what the template wants."""

    def __init__(self, template: Template, shape: ChatFormat, tools: list[Message]) -> None:
        self.template, self.shape, self._tools = template, shape, tools
        self.error = ""  # What the template last raised.
        self._chat: list[Message] = [{"role": "user", "content": _LAST_WORDS}]
        if template.follows_result:
            call = tools[0]["function"]["name"], dict[str, Any]()
            self._chat = [
                {"role": "user", "content": "Go."},
                *self._exchange([call], "qzpast{:03}"),
            ]
        self.prompt = self._after_last_words(self._chat, add_generation_prompt=True)
        if self.prompt is None and not template.follows_result:  # It may refuse any tools.
            self._tools = []
            self.prompt = self._after_last_words(self._chat, add_generation_prompt=True)

    def turn(
        self,
        content: str | None = "",
        calls: Sequence[Call] = (),
        reasoning: str = "",
        ids: str = CALL_ID,
    ) -> tuple[str, str] | None:
        """The end of the prompt that this turn is rendered without, and the turn."""
        text = self._after_last_words([*self._chat, self._message(content, calls, reasoning, ids)])
        if text is None or self.prompt is None:
            return None
        if text.startswith(self.prompt):
            return "", text[len(self.prompt) :]
        # Two markers may begin alike, so see where an answer parts from the prompt too.
        answer = self._after_last_words([*self._chat, self._message("Yes.", [], "", ids)])
        shared = min(len(common_prefix(self.prompt, each)) for each in (text, answer or text))
        skipped, text = self.prompt[shared:], text[shared:]
        # An empty reasoning block is often shortened to its closer in past turns.
        overlap = next(n for n in range(len(skipped), -1, -1) if skipped.endswith(text[:n]))
        is_bracket = not is_blank(text[:overlap]) and not re.search(r"\w", text[:overlap])
        return skipped, text if is_bracket else text[overlap:]

    def renders_results(self, calls: Sequence[Call]) -> bool:
        """Whether the template can go on after these calls."""
        chat = [*self._chat, *self._exchange(calls, CALL_ID)]
        return self._after_last_words(chat, add_generation_prompt=True) is not None

    def shows_tools(self) -> bool:
        chat = [{"role": "user", "content": "Go."}]
        text = self._render(chat, True) or ""
        return any(tool["function"]["name"] in text for tool in self._tools)

    def _message(
        self, content: str | None, calls: Sequence[Call], reasoning: str, ids: str
    ) -> Message:
        message: Message = {"role": "assistant", "content": content}
        if calls:
            message["tool_calls"] = [
                {"id": ids.format(n), "type": "function", "function": {"name": f, "arguments": a}}
                for n, (f, a) in enumerate(calls)
            ]
        return message | {"reasoning_content": reasoning} if reasoning else message

    def _exchange(self, calls: Sequence[Call], ids: str) -> list[Message]:
        results = [
            {"role": "tool", "tool_call_id": ids.format(n), "name": name, "content": _LAST_WORDS}
            for n, (name, _) in enumerate(calls)
        ]
        return [self._message("", calls, "", ids), *results]

    def _after_last_words(
        self, chat: list[Message], add_generation_prompt: bool = False
    ) -> str | None:
        """What comes before them may depend on the turn, and does not matter."""
        _, found, rest = (self._render(chat, add_generation_prompt) or "").rpartition(_LAST_WORDS)
        return rest if found else None

    def _render(self, chat: list[Message], add_generation_prompt: bool) -> str | None:
        try:
            return self.template.render(chat, self.shape, self._tools, add_generation_prompt)
        except Exception as error:  # A template is a program, and may fail in any way.
            self.error = f"{type(error).__name__}: {error}"
            return None


def probe_tools(parameters: Mapping[str, Any], *names: str) -> list[Message]:
    properties = {key: {**schema, "description": "A value."} for key, schema in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": []}
    functions = ({"name": name, "description": "A tool.", "parameters": schema} for name in names)
    return [{"type": "function", "function": function} for function in functions]


def atoms(text: str) -> list[str]:
    """Whole markers, words and single characters, so that a comparison splits none of them."""
    return _ATOM.findall(text)


def common_prefix(first: str, second: str) -> str:
    return "".join(_common(atoms(first), atoms(second)))


def common_suffix(first: str, second: str) -> str:
    return "".join(_common(atoms(first)[::-1], atoms(second)[::-1])[::-1])


def _common(first: list[str], second: list[str]) -> list[str]:
    pairs = enumerate(zip(first, second, strict=False))
    return first[: next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))]


def is_blank(text: str) -> bool:
    return not text.strip(BLANKS)
