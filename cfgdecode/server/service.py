"""Checks a request and compiles its grammar, so that a mistake is known before any reply."""

from __future__ import annotations

import json
from dataclasses import dataclass
from threading import Event
from typing import Any

from cfgdecode.cache import cached
from cfgdecode.decoding.prompts import Prompt, encode_prompt, split_prompts
from cfgdecode.errors import Error, IncompleteOutput
from cfgdecode.frontends.tools.formats import TOOL_FORMATS
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.generation import Generation
from cfgdecode.hosts.transformers.inputs import Encoder
from cfgdecode.server.chat import ChatTemplate
from cfgdecode.server.choices import Choice, Stopper
from cfgdecode.server.constraints import find_constraint
from cfgdecode.server.errors import ApiError
from cfgdecode.server.protocol import MAX_CHOICES, ChatRequest, CompletionRequest
from cfgdecode.server.sampling import sampling_options
from cfgdecode.server.settings import Settings


@dataclass(frozen=True)
class Job:
    choices: list[Choice]
    prompt_tokens: int


class Service:
    def __init__(self, model: Any, tokenizer: Any, settings: Settings) -> None:
        self._model, self._tokenizer, self._settings = model, tokenizer, settings
        self.name: str = settings.name or model.name_or_path
        self._chat = ChatTemplate(tokenizer, settings.tool_format)
        config = model.config.get_text_config(decoder=True)
        self.context: int = (
            settings.max_context
            or getattr(config, "max_position_embeddings", None)
            or getattr(config, "n_positions", tokenizer.model_max_length)
        )
        # Builds the vocabulary now, and fails now if the model and the tokenizer do not match.
        self._vocabulary = Generation(model, [], None, tokenizer).vocabulary
        self._width: int = config.vocab_size

    def check_name(self, name: str | None) -> None:
        if name not in (None, self.name):
            message = f"this server has only the model {self.name!r}, not {name!r}"
            raise ApiError(message, "model", 404, "model_not_found")

    def prepare(self, request: ChatRequest | CompletionRequest, client_left: Event) -> Job:
        self.check_name(request.model)
        field, grammar = self._grammar(request)
        prompts = self._prompts(request)
        tool_format = TOOL_FORMATS[self._chat.tool_format] if field == "tools" else None
        is_free_completion = grammar is None and isinstance(request, CompletionRequest)
        continues_prompt = is_free_completion and not self._model.config.is_encoder_decoder
        choices = []
        for index in range(len(prompts) * request.n):
            if client_left.is_set():
                break
            prompt, stopper = prompts[index // request.n], Stopper(client_left)
            options = sampling_options(request, index % request.n, self._width)
            budget = self._budget(request.token_limit, len(prompt.ids))
            try:
                generation = Generation(
                    *(self._model, prompt, grammar, self._tokenizer, budget, request.on_limit),
                    **options,
                    stopping_criteria=[stopper],
                )
            except IncompleteOutput as error:
                raise ApiError(str(error), "max_tokens") from None
            except Error as error:
                raise ApiError(str(error), field) from None
            choices.append(
                Choice(index, generation, stopper, request.stops, tool_format, continues_prompt)
            )
        return Job(choices, sum(len(prompt.ids) for prompt in prompts))

    def _grammar(
        self, request: ChatRequest | CompletionRequest
    ) -> tuple[str | None, Grammar | None]:
        calls = None  # The arguments of `Grammar.from_tools`, if the reply may call tools.
        if isinstance(request, ChatRequest):
            no_calls = ["none"] if request.tools else ["none", "auto"]
            if request.tool_choice not in no_calls:
                tool_format = self._chat.tool_format
                calls = request.tools, request.tool_choice, tool_format, request.parallel_tool_calls
        field, spec = find_constraint(request, calls_tools=calls is not None)
        try:
            if calls is not None:
                key = "grammar", "tools", json.dumps(calls)
                return field, cached(key, lambda: Grammar.from_tools(*calls))
            return field, None if spec is None else spec.grammar(self._vocabulary)
        except Error as error:
            raise ApiError(str(error), field) from None

    def _prompts(self, request: ChatRequest | CompletionRequest) -> list[Prompt]:
        if isinstance(request, ChatRequest):
            return [Prompt(self._chat.encode(request))]
        if request.prompt == [] or (isinstance(request.prompt, list) and [] in request.prompt):
            raise ApiError("the prompt is an empty list", "prompt")
        prompts = split_prompts(request.prompt)[0]
        if len(prompts) * request.n > MAX_CHOICES:
            raise ApiError(f"a request may ask for at most {MAX_CHOICES} texts", "prompt")
        try:
            return [
                encode_prompt(prompt, Encoder(self._tokenizer), False, {}) for prompt in prompts
            ]
        except ValueError as error:
            raise ApiError(str(error), "prompt") from None

    def _budget(self, wanted: int | None, prompt_length: int) -> int:
        if prompt_length >= self.context:
            raise ApiError(
                f"the prompt has {prompt_length} tokens, and the context holds {self.context}",
                code="context_length_exceeded",
            )
        room = self.context - (0 if self._model.config.is_encoder_decoder else prompt_length)
        return min(wanted or self._settings.default_max_tokens, room)
