"""Checks a request and compiles its grammar, so that mistakes are found before a reply starts."""

from dataclasses import dataclass
from itertools import chain, product
from threading import Event
from typing import Any, cast

from cfgdecode.decoding.prompts import Prompt, encode_prompt, split_prompts
from cfgdecode.errors import IncompleteOutput
from cfgdecode.frontends.tools.definitions import tools_by_name
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.generation import Generation
from cfgdecode.hosts.transformers.inputs import Encoder
from cfgdecode.server.chat import ChatTemplate
from cfgdecode.server.choices import Choice, Reading
from cfgdecode.server.constraints import ANSWER_KINDS, find_constraint
from cfgdecode.server.errors import ApiError, blaming
from cfgdecode.server.protocol import MAX_CHOICES, CompletionRequest, Request, TurnRequest
from cfgdecode.server.sampling import sampling_options
from cfgdecode.server.settings import Settings
from cfgdecode.server.unmeant_calls import ProseIsNoCall


@dataclass(frozen=True)
class Job:
    model_name: str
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
        names = self._vocabulary.token_names.items()
        self._special_names = {name for i, name in names if not self._vocabulary.token_bytes(i)}
        self._width: int = config.vocab_size

    def check_name(self, name: str | None) -> None:
        if name not in (None, self.name):
            message = f"this server has only the model {self.name!r}, not {name!r}"
            raise ApiError(message, "model", 404, "model_not_found")

    def prepare(self, request: Request, client_left: Event) -> Job:
        self.check_name(request.model)
        field, spec = find_constraint(request)
        with blaming(field):
            grammar = None if spec is None else spec.grammar(self._vocabulary)
        turn, adjust, custom_tools = None, None, set()
        if isinstance(request, TurnRequest):
            prompt, layout = self._chat.encode(request)
            prompts = [prompt]
            has_parts = request.tools or request.may_call_tools or not layout.is_plain
            if has_parts and (spec is None or spec.kind in ANSWER_KINDS):
                with blaming("tools"):
                    tools = tools_by_name(request.tools).values()
                if request.may_call_tools and not layout.writes_calls:
                    answer = grammar if layout.is_plain else None
                    with blaming(field):
                        adjust = ProseIsNoCall(self._vocabulary, answer)
                budget = self._budget(request, prompt)
                grammar = turn = self._chat.grammar(request, layout, grammar, budget)
                field = "tools" if request.may_call_tools else field
                custom_tools = {tool.name for tool in tools if tool.input_format is not None}
        else:
            prompts = self._prompts(cast(CompletionRequest, request))
        hidden = self._special_names if grammar is None and request.skip_special_tokens else ()
        is_free_completion = grammar is None and isinstance(request, CompletionRequest)
        continues_prompt = is_free_completion and not self._model.config.is_encoder_decoder
        reading = Reading(turn, custom_tools, request.stops, hidden, continues_prompt)
        choices: list[Choice] = []
        for prompt, copy in product(prompts, range(request.copies)):
            if client_left.is_set():
                break
            options = sampling_options(request, copy, self._width, adjust)
            with blaming(field):
                generation = self._generation(request, prompt, grammar, options)
            choices.append(Choice(len(choices), generation, reading))
        return Job(self.name, choices, sum(len(prompt.ids) for prompt in prompts))

    def _generation(
        self, request: Request, prompt: Prompt, grammar: Grammar | None, options: dict[str, Any]
    ) -> Generation:
        budget = self._budget(request, prompt)
        arguments = self._model, prompt, grammar, self._tokenizer, budget, request.on_limit
        with blaming(request.limit_field, IncompleteOutput):
            return Generation(*arguments, drafts=self._settings.drafts, **options)

    def _prompts(self, request: CompletionRequest) -> list[Prompt]:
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

    def _budget(self, request: Request, prompt: Prompt) -> int:
        wanted: int = getattr(request, request.limit_field) or self._settings.default_max_tokens
        prompt_length = len(prompt.ids)
        if prompt_length >= self.context:
            raise ApiError(
                f"the prompt has {prompt_length} tokens, and the context holds {self.context}",
                code="context_length_exceeded",
            )
        room = self.context - (0 if self._model.config.is_encoder_decoder else prompt_length)
        return min(wanted, room)
