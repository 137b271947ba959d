"""Turns a prompt into token ids, and heals the seam between it and the generated text.

A tokenizer joins a space to the word after it. A prompt that ends in a space therefore ends in a
token that the model has hardly ever seen before a word, and what it writes next is poor. *Healing*
takes the prompt's last token back, and lets the model choose any token that begins with it.

A chat template also says how the model's turn is written, so a grammar can be put in that format.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol

from cfgdecode import ir
from cfgdecode._core import Constraint
from cfgdecode.cache import cached
from cfgdecode.engine.masks import next_tokens
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.tools.definitions import describe_tools
from cfgdecode.frontends.tools.derivation import format_of
from cfgdecode.frontends.tools.formats import TOOL_FORMATS, ChatFormat, named_format
from cfgdecode.frontends.tools.templates import Message, as_template_wants
from cfgdecode.frontends.tools.turns import Turn, writes_markers
from cfgdecode.grammar import Grammar

_ANSWER_TOKENS = 512
_TOOL_LIST = "You can call these tools:\n{}\n\n"
_HOW_TO_CALL = """To call one, write:
<tool_call>{"name": "its name", "arguments": {...}}</tool_call>\n\n"""

_GO_ON = "\n\nIf that is enough, answer now."


class PromptEncoder(Protocol):
    """What a host knows about its model's prompts."""

    @property
    def has_template(self) -> bool: ...

    @property
    def special_tokens(self) -> tuple[str, ...]: ...

    @property
    def template(self) -> Any:
        """The tokenizer that holds the chat template, or the template's text."""

    def encode_text(self, text: str) -> list[int]: ...

    def encode_chat(self, messages: list[Any], options: Mapping[str, Any]) -> list[int]: ...

    def encode_begun(self, messages: list[Any], options: Mapping[str, Any], text: str) -> list[int]:
        """A chat in which the model's turn has begun with `text`."""


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    is_continued: bool = False  # Whether the text goes on from the prompt's own last words.
    format: ChatFormat | None = None  # The format of the turn, if the grammar is to be put in it.
    reasoning: bool | None = None


@dataclass(frozen=True)
class Seam:
    """The last token of a prompt, which the model's first token must begin with."""

    token: int
    text: bytes
    shorter_tokens: list[int]  # These spell only a part of it, so they may not come first.


def split_prompts(prompt: Any) -> tuple[list[Any], bool]:
    """The prompts in `prompt`, and whether it was a list of them."""
    if _is_prompt(prompt):
        return [prompt], False
    if isinstance(prompt, list | tuple) and all(map(_is_prompt, prompt)):
        return list(prompt), True
    raise TypeError(
        "a prompt is a string, a list of chat messages such as {'role': 'user', 'content': '...'}, "
        "or a list of token ids; a batch is a list of prompts"
    )


def encode_prompt(
    prompt: Any,
    encoder: PromptEncoder,
    chat: bool | None,
    template_options: Mapping[str, Any],
    grammar: Grammar | None = None,
    reasoning: bool | None = None,
) -> Prompt:
    """`chat` says whether a string is a user's message. None leaves that to the encoder.

    A chat is shown the tools of `grammar`. `reasoning` is as in `Grammar.from_tools`.
    """
    if isinstance(prompt, Prompt):
        return prompt
    if isinstance(prompt, str):
        if chat is None:
            # A string that opens with a special token has been through a template already.
            chat = encoder.has_template and not prompt.startswith(encoder.special_tokens)
        if not chat:
            return Prompt(encoder.encode_text(prompt), is_continued=True)
        prompt = [{"role": "user", "content": prompt}]
    if not isinstance(prompt[0], Mapping):
        return Prompt(list(prompt))
    if not encoder.has_template and "chat_template" not in template_options:
        raise ValueError("this model has no chat template, so give the prompt as plain text")
    is_continued = bool(template_options.get("continue_final_message"))
    options = {"add_generation_prompt": not is_continued, **template_options}
    messages, format = list(prompt), None
    if grammar and options["add_generation_prompt"]:
        format = chat_format(encoder.template, template_options, messages)
        is_schema = grammar._settled.get("syntax") == "json-schema"
        is_whole = isinstance(grammar._root, ir.LalrTable)  # It cannot be a part of a turn.
        if turn := grammar._turn:
            tools = options.get("tools") or turn.described
            if not turn.is_format_chosen:
                messages, given = template_inputs(format, messages, tools)
                options = given | options
            elif format.describes_tools and tools:
                options["tools"] = list(tools)
        elif (reasoning is None and not is_schema) or (is_whole and not reasoning):
            # Its budget may be a few tokens, so the prompt leads up to the answer.
            if not (format.is_plain or writes_markers(grammar._root, format)):
                ids = encoder.encode_begun(messages, options, format.before_answer)
                return Prompt(ids, is_continued=format.before_answer.endswith(" "))
            format = None
    return Prompt(encoder.encode_chat(messages, options), is_continued, format, reasoning)


def fit_to_turn(grammar: Grammar, prompt: Prompt, budget: int) -> Grammar:
    """The grammar of all that the model writes after `prompt`, with its reasoning and markers."""
    format, turn = prompt.format, grammar._turn
    if format is None or (format.is_plain and (not turn or turn.is_format_chosen)):
        return grammar
    if turn and turn.is_format_chosen:  # A named format says only how calls are written.
        is_named = turn.format in TOOL_FORMATS.values()
        format = format.with_calls_of(turn.format) if is_named else turn.format
    limit = reasoning_share(budget)

    def build() -> Grammar:
        own = turn or Turn(format, {}, has_answer=True)
        fitted = replace(
            own,
            format=format,
            reasoning=own.reasoning if prompt.reasoning is None else prompt.reasoning,
            max_reasoning_tokens=limit
            if own.max_reasoning_tokens is None
            else own.max_reasoning_tokens,
        )
        return Grammar._from_turn(fitted, grammar._answer if turn else grammar)

    return cached(("turn", grammar, format, prompt.reasoning, format.reasoning and limit), build)


def reasoning_share(budget: int) -> int:
    """The model does not know its budget, and must not think the answer's share away."""
    return budget - min(budget // 2, _ANSWER_TOKENS)


def chat_format(
    tokenizer: Any,
    template_options: Mapping[str, Any],
    messages: Sequence[Mapping[str, Any]] = (),
    tool_format: str | None = None,
) -> ChatFormat:
    """The format of the turn after `messages`. `tool_format` names a format for its calls."""
    derived = format_of(tokenizer, template_options, messages)
    if tool_format is None:
        return derived
    named = named_format(tool_format)
    if not (derived.describes_tools or derived.writes_calls or named == TOOL_FORMATS["hermes"]):
        raise GrammarError(
            "the chat template does not describe tools, so the model cannot be told to use "
            f"the {tool_format} format; leave the tool format unset"
        )
    return derived.with_calls_of(named)


def template_inputs(
    format: ChatFormat, messages: Sequence[Mapping[str, Any]], tools: Iterable[Any]
) -> tuple[list[Message], dict[str, Any]]:
    """The messages and options for a template. What it would leave out goes into the messages."""
    described = describe_tools(tools)
    chat = [as_template_wants(message, format) for message in messages]
    if not (format.writes_calls or format.describes_tools):
        chat = _with_results_as_text(chat)
    for message in () if format.writes_calls else chat:
        for call in message.pop("tool_calls", None) or ():
            _add_text(message, "", f"<tool_call>{_json(call['function'])}</tool_call>")
    if not described or format.describes_tools:
        return chat, {"tools": described} if described else {}
    listing = _TOOL_LIST.format("\n".join(_json(tool["function"]) for tool in described))
    # It goes into the first message, as some templates take no system message.
    _add_text(chat[0], listing + _HOW_TO_CALL * (not format.writes_calls), "")
    return chat, {}


def _with_results_as_text(chat: list[Message]) -> list[Message]:
    """The user reports each call together with its result.

    A small model that was not trained on tools repeats any call or tag that an earlier turn has.
    """
    messages: list[Message] = []
    for is_result, run in groupby(chat, lambda message: message["role"] == "tool"):
        if not is_result:
            messages += run
            continue
        turn = messages[-1] if messages else {}
        calls = turn["tool_calls"] = list(turn.get("tool_calls") or ())
        reports = "\n".join(_report(result, calls) for result in run)
        if turn.get("role") == "assistant" and not (calls or turn.get("content")):
            messages.pop()
        if messages and messages[-1]["role"] == "user":  # Many templates need roles to alternate.
            _add_text(messages[-1], "", f"\n\n{reports}")
        else:
            messages.append({"role": "user", "content": reports})
    if chat[-1]["role"] == "tool":
        _add_text(messages[-1], "", _GO_ON)
    return messages


def _report(result: Message, calls: list[Message]) -> str:
    """The call that it reports is removed from `calls`."""
    called, content = "a tool", result.get("content") or ""
    if own := [call for call in calls if result.get("tool_call_id") in (None, call.get("id"))]:
        calls.remove(own[0])
        called = f"{own[0]['function']['name']} with {_json(own[0]['function']['arguments'])}"
    text = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
    return f"You have already called {called}. It returned: {text}"


def _add_text(message: Message, before: str, after: str) -> None:
    content = message.get("content") or ""
    if isinstance(content, str):
        message["content"] = before + content + after
    else:
        first, last = ([{"type": "text", "text": text}] * bool(text) for text in (before, after))
        message["content"] = [*first, *content, *last]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def find_seam(prompt: Prompt, constraint: Constraint) -> Seam | None:
    """None unless some token spells both the prompt's last token and a start of the text."""
    vocabulary, token = constraint.vocabulary, prompt.ids[-1]
    if not prompt.is_continued or len(prompt.ids) < 2 or token >= vocabulary.size:
        return None
    text = vocabulary.token_bytes(token)
    if not text:
        return None
    allowed = next_tokens(constraint.matcher(text))
    if not any(len(vocabulary.token_bytes(other) or b"") > len(text) for other in allowed):
        return None
    return Seam(token, text, vocabulary.tokens_short_of(text))


def _is_prompt(value: Any) -> bool:
    if isinstance(value, str | Prompt):
        return True
    if not isinstance(value, Sequence) or not value:
        return False
    return any(all(isinstance(item, kind) for item in value) for kind in (Mapping, int))
