"""Turns a chat into the model's prompt, and into the grammar of its next turn."""

import inspect
import json
from typing import Any

from cfgdecode.cache import cached_or_refused
from cfgdecode.decoding.prompts import (
    Prompt,
    chat_format,
    encode_prompt,
    reasoning_share,
    template_inputs,
)
from cfgdecode.errors import Error
from cfgdecode.frontends.tools.definitions import tools_by_name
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
        # Some templates loop over the tools without asking whether there are any.
        self._no_tools: dict[str, Any] = {} if self._probe({}) else {"tools": []}
        self._efforts = Efforts(lambda variables: self._probe(variables | self._no_tools))
        # A format that cannot be used should fail at startup.
        chat_format(tokenizer, {}, [{"role": "user", "content": "Hello"}], tool_format)

    def encode(self, request: TurnRequest) -> tuple[Prompt, ChatFormat]:
        """The prompt, and the format of the turn that follows it."""
        if reserved := sorted(self._reserved & request.chat_template_kwargs.keys()):
            raise ApiError(f"{reserved[0]} is not a template variable", "chat_template_kwargs")
        variables = self._efforts.variables(request.effort) | request.chat_template_kwargs
        messages = _plain_messages(request.history())
        tool_format, templates = self._tool_format, getattr(self._tokenizer, "chat_template", None)
        if not request.tools and isinstance(templates, dict) and "default" in templates:
            # The template for tools will not be used, and may mark a turn otherwise.
            variables["chat_template"], tool_format = "default", None
        with blaming("chat_template_kwargs", Exception):  # It worked at startup, without them.
            layout = chat_format(self._tokenizer, variables, messages, tool_format)
        lists_tools = layout.describes_tools or request.tool_choice != "none"
        with blaming("tools"):
            messages, tools = template_inputs(
                layout, messages, request.tools if lists_tools else []
            )
        options = variables | (tools or self._no_tools)
        try:
            return encode_prompt(messages, Encoder(self._tokenizer), True, options), layout
        except Exception as error:  # Templates and mistral-common refuse with any exception.
            message = f"the chat cannot be formatted: {error}"
            raise ApiError(message, request.messages_field) from None

    def grammar(
        self, request: TurnRequest, layout: ChatFormat, answer: Grammar | None, budget: int
    ) -> Grammar:
        """Reasoning, and then calls or content. Without `answer`, the content is free text."""
        tools = request.tools
        if not request.may_call_tools:  # Their names are enough to keep calls out of the text.
            tools = [] if layout.refusal else [{"name": name} for name in tools_by_name(tools)]
        limit = self._efforts.max_tokens(request.effort)
        if layout.reasoning and (answer or request.may_call_tools):
            limit = min(limit or budget, reasoning_share(budget))
        options: dict[str, Any] = {
            "format": layout,
            "parallel_tool_calls": request.parallel_tool_calls,
            "answer": answer,
            "reasoning": False if request.effort == "none" else None,
            "max_reasoning_tokens": limit,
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
