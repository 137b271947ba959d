"""Turns a chat into the model's prompt, and into the grammar of its next turn."""

import inspect
import json
from typing import Any

from cfgdecode.cache import cached_or_refused
from cfgdecode.decoding.prompts import Prompt, chat_format, encode_prompt, template_inputs
from cfgdecode.errors import Error
from cfgdecode.frontends.tools.formats import ChatFormat
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.inputs import Encoder
from cfgdecode.server.efforts import Efforts
from cfgdecode.server.errors import ApiError, blaming
from cfgdecode.server.protocol import (
    Message,
    PastCustomCall,
    PastFunctionCall,
    TurnRequest,
    without_nulls,
)


class ChatTemplate:
    """`tool_format` names how the model writes calls. None derives that from the template."""

    def __init__(self, tokenizer: Any, tool_format: str | None) -> None:
        self._tokenizer, self._tool_format = tokenizer, tool_format
        self._reserved = {*inspect.signature(tokenizer.apply_chat_template).parameters, "messages"}
        self._efforts = Efforts(self._probe)
        # A format that cannot be used should fail at startup.
        chat_format(tokenizer, {}, [{"role": "user", "content": "Hello"}], tool_format)

    def encode(self, request: TurnRequest) -> tuple[Prompt, ChatFormat]:
        """The prompt, and the format of the turn that follows it."""
        if reserved := sorted(self._reserved & request.chat_template_kwargs.keys()):
            raise ApiError(f"{reserved[0]} is not a template variable", "chat_template_kwargs")
        variables = self._efforts.variables(request.effort) | request.chat_template_kwargs
        messages = _plain_messages(request.history())
        layout = chat_format(self._tokenizer, variables, messages, self._tool_format)
        lists_tools = layout.describes_tools or request.tool_choice != "none"
        with blaming("tools"):
            messages, tools = template_inputs(
                layout, messages, request.tools if lists_tools else []
            )
        try:
            return encode_prompt(
                messages, Encoder(self._tokenizer), True, variables | tools
            ), layout
        except Exception as error:  # Templates and mistral-common refuse with any exception.
            message = f"the chat cannot be formatted: {error}"
            raise ApiError(message, request.messages_field) from None

    def grammar(self, request: TurnRequest, layout: ChatFormat, answer: Grammar | None) -> Grammar:
        """Reasoning, and then calls or content. Without `answer`, the content is free text."""
        tools = [] if layout.refusal and not request.may_call_tools else request.tools
        options: dict[str, Any] = {
            "format": layout,
            "parallel_tool_calls": request.parallel_tool_calls,
            "answer": answer,
            "reasoning": False if request.effort == "none" else None,
            "max_reasoning_tokens": self._efforts.max_tokens(request.effort),
        }

        def build(choice: Any) -> Grammar:
            key = "grammar", "turn", json.dumps([tools, choice]), *options.values()
            return cached_or_refused(key, lambda: Grammar.from_tools(tools, choice, **options))

        try:
            return build(request.tool_choice)
        except Error as error:
            with blaming("tools"):  # If "auto" works, then the fault is not in the tools.
                build("auto")
            raise ApiError(str(error), "tool_choice") from None

    def _probe(self, variables: dict[str, Any]) -> Prompt | None:
        try:
            return encode_prompt("Hello", Encoder(self._tokenizer), True, variables)
        except Exception:  # There is no template, or it refuses a variable.
            return None


def _plain_messages(history: list[Message]) -> list[dict[str, Any]]:
    """The messages as templates expect them: text as one string, and arguments parsed."""
    messages = []
    names: dict[str | None, str] = {}  # Of the tools, by the id of their call.
    for message in history:
        content = message.content or ""
        calls = [_plain_call(call) for call in message.tool_calls or ()]
        names |= {call["id"]: call["function"]["name"] for call in calls if "id" in call}
        fields = {
            # Some templates give a result under its tool's name, which clients do not send.
            "name": names.get(message.tool_call_id),
            **without_nulls(message.model_extra or {}),
            "role": "system" if message.role == "developer" else message.role,
            "content": content if isinstance(content, str) else "\n".join(p.text for p in content),
            "reasoning_content": message.reasoning or None,
            "tool_calls": calls or None,
            "tool_call_id": message.tool_call_id,
        }
        messages.append(without_nulls(fields))
    return messages


def _plain_call(call: PastFunctionCall | PastCustomCall) -> dict[str, Any]:
    if isinstance(call, PastFunctionCall):
        function = {"name": call.function.name, "arguments": call.function.arguments}
    else:  # The model knows a custom tool as a function of one string.
        function = {"name": call.custom.name, "arguments": {"input": call.custom.input}}
    return without_nulls({"id": call.id, "type": "function", "function": function})
