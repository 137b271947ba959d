"""Checks a request and compiles its grammar, so that mistakes are found before a reply starts."""

import json
from dataclasses import dataclass
from itertools import chain
from threading import Event
from typing import Any

from cfgdecode.cache import cached
from cfgdecode.decoding.prompts import Prompt, encode_prompt, split_prompts
from cfgdecode.errors import IncompleteOutput
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.generation import Generation
from cfgdecode.hosts.transformers.inputs import Encoder
from cfgdecode.server.chat import ChatTemplate
from cfgdecode.server.choices import Choice
from cfgdecode.server.constraints import find_constraint
from cfgdecode.server.errors import ApiError, blaming
from cfgdecode.server.protocol import MAX_CHOICES, ChatRequest, CompletionRequest, Request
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
        # A model and a tokenizer that do not match should fail at startup.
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
        limit = getattr(request, request.limit_field) or self._settings.default_max_tokens
        is_free_completion = grammar is None and isinstance(request, CompletionRequest)
        continues_prompt = is_free_completion and not self._model.config.is_encoder_decoder
        choices = []
        for index in range(len(prompts) * request.n):
            if client_left.is_set():
                break
            prompt = prompts[index // request.n]
            options = sampling_options(request, index % request.n, self._width)
            budget = self._budget(limit, len(prompt.ids))
            arguments = self._model, prompt, grammar, self._tokenizer, budget, request.on_limit
            with blaming(field), blaming(request.limit_field, IncompleteOutput):
                generation = Generation(*arguments, drafts=self._settings.drafts, **options)
            reader = grammar.reader() if grammar and field == "tools" else None
            choices.append(Choice(index, generation, request.stops, reader, continues_prompt))
        return Job(choices, sum(len(prompt.ids) for prompt in prompts))

    def _grammar(self, request: Request) -> tuple[str | None, Grammar | None]:
        """The field that constrains the reply, and its grammar."""
        calls = None  # The arguments of `Grammar.from_tools`, if the reply may call tools.
        if isinstance(request, ChatRequest):
            no_calls = ["none"] if request.tools else ["none", "auto"]
            if request.tool_choice not in no_calls:
                tool_format = self._chat.tool_format
                calls = request.tools, request.tool_choice, tool_format, request.parallel_tool_calls
        field, spec = find_constraint(request, calls_tools=calls is not None)
        with blaming(field):
            if calls is not None:
                key = "grammar", "tools", json.dumps(calls)
                return field, cached(key, lambda: Grammar.from_tools(*calls))
            return field, None if spec is None else spec.grammar(self._vocabulary)

    def _prompts(self, request: ChatRequest | CompletionRequest) -> list[Prompt]:
        if isinstance(request, ChatRequest):
            return [Prompt(self._chat.encode(request))]
        if request.prompt == [] or (isinstance(request.prompt, list) and [] in request.prompt):
            raise ApiError("the prompt is an empty list", "prompt")
        prompts = split_prompts(request.prompt)[0]
        if len(prompts) * request.n > MAX_CHOICES:
            raise ApiError(f"a request may ask for at most {MAX_CHOICES} texts", "prompt")
        with blaming("prompt", ValueError):
            encoded = [encode_prompt(each, Encoder(self._tokenizer), False, {}) for each in prompts]
        for token in chain.from_iterable(prompt.ids for prompt in encoded):
            if not 0 <= token < self._width:
                raise ApiError(f"the vocabulary has no token {token}", "prompt")
        return encoded

    def _budget(self, wanted: int, prompt_length: int) -> int:
        if prompt_length >= self.context:
            raise ApiError(
                f"the prompt has {prompt_length} tokens, and the context holds {self.context}",
                code="context_length_exceeded",
            )
        room = self.context - (0 if self._model.config.is_encoder_decoder else prompt_length)
        return min(wanted, room)
