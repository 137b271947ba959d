"""Turns a chat, with its tools, into the model's prompt."""

import inspect
import json
from typing import Any

from cfgdecode.cache import cached_token_list
from cfgdecode.decoding.prompts import encode_prompt
from cfgdecode.frontends.tools.definitions import describe_tools
from cfgdecode.hosts.transformers.inputs import Encoder
from cfgdecode.server.errors import ApiError, blaming
from cfgdecode.server.protocol import ChatRequest, Message, without_nulls

_PROBE_TOOL = {"name": "probe", "description": "Shows whether the template describes tools."}
_TOOLS_PROMPT = """You can call these tools:
{tools}

To call one, write:
<tool_call>{{"name": "its name", "arguments": {{...}}}}</tool_call>\n\n{rest}"""


class ChatTemplate:
    """`tool_format` is how the model writes calls. None detects it from the tokenizer."""

    def __init__(self, tokenizer: Any, tool_format: str | None) -> None:
        self._tokenizer = tokenizer
        self._reserved = {*inspect.signature(tokenizer.apply_chat_template).parameters, "messages"}
        with_tool = self._probe(describe_tools([_PROBE_TOOL]))
        self._describes_tools = with_tool not in (None, self._probe(None))
        if not self._describes_tools and tool_format not in (None, "hermes", "qwen"):
            raise ValueError(
                f"the chat template does not describe tools, so the model cannot be told to use "
                f"the {tool_format} format; leave the tool format unset"
            )
        self.tool_format = tool_format or self._guess_tool_format()

    def encode(self, request: ChatRequest) -> list[int]:
        options: dict[str, Any] = dict(request.chat_template_kwargs)
        if reserved := sorted(self._reserved & options.keys()):
            raise ApiError(f"{reserved[0]} is not a template variable", "chat_template_kwargs")
        messages = [_plain(message) for message in request.messages]
        with blaming("tools"):
            tools = describe_tools(request.tools)
        if not self._describes_tools:
            messages = _with_tools_as_text(messages, [] if request.tool_choice == "none" else tools)
        elif tools:
            options["tools"] = tools
        try:
            return encode_prompt(messages, Encoder(self._tokenizer), True, options).ids
        except Exception as error:  # Templates and mistral-common refuse with any exception.
            raise ApiError(f"the chat cannot be formatted: {error}", "messages") from None

    def _probe(self, tools: list[Any] | None) -> list[int] | None:
        try:
            return encode_prompt("Hello", Encoder(self._tokenizer), True, {"tools": tools}).ids
        except Exception:  # There is no template, or it refuses tools.
            return None

    def _guess_tool_format(self) -> str:
        names = cached_token_list(self._tokenizer).names
        if not self._describes_tools or "<tool_call>" in str(self._tokenizer.chat_template):
            return "hermes"
        if "[TOOL_CALLS]" in names:
            return "mistral_args" if "[ARGS]" in names else "mistral"
        return "llama3" if "<|python_tag|>" in names else "hermes"


def _plain(message: Message) -> dict[str, Any]:
    """A message as templates expect it: text as one string, and arguments parsed."""
    fields = without_nulls(message.model_dump())
    content = message.content or ""
    fields["content"] = content if isinstance(content, str) else "\n".join(p.text for p in content)
    if not message.tool_calls:
        fields.pop("tool_calls", None)
    if message.role == "developer":
        fields["role"] = "system"
    return fields


def _with_tools_as_text(messages: list[dict[str, Any]], tools: list[Any]) -> list[dict[str, Any]]:
    """Write tools, calls and results into the messages, for a template that would omit them."""
    for message in messages:
        for call in message.pop("tool_calls", ()):
            message["content"] += f"<tool_call>{_json(call['function'])}</tool_call>"
        if message["role"] == "tool":
            result = message["content"]
            message.update(role="user", content=f"<tool_response>{result}</tool_response>")
    if tools:  # The list goes into the first message, as some templates take no system message.
        listing = "\n".join(_json(tool["function"]) for tool in tools)
        messages[0]["content"] = _TOOLS_PROMPT.format(tools=listing, rest=messages[0]["content"])
    return messages


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
