"""`generate`: from a model, a prompt and a grammar to a text that is known to be in the grammar."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from itertools import chain, cycle, islice
from typing import Any

import torch
import transformers

from cfgdecode.cache import cached_token_list, cached_vocabulary
from cfgdecode.decoding.budget import check_budget
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.prompts import Prompt, encode_prompt, split_prompts
from cfgdecode.decoding.request import ON_LIMIT, OnLimit, Request, Transcript
from cfgdecode.decoding.rows import TokenRows
from cfgdecode.errors import LimitExceeded, VocabularyError
from cfgdecode.hosts.transformers.inputs import Encoder, model_inputs
from cfgdecode.hosts.transformers.models import load_model, load_tokenizer
from cfgdecode.hosts.transformers.options import effective_config, search_of, settle_options
from cfgdecode.hosts.transformers.processor import grammars_by_prompt
from cfgdecode.hosts.transformers.randomness import SeededDraws
from cfgdecode.tokenizers.vocabulary import Vocabulary, as_token_ids, check_width

# These would take a token that only repeats the prompt's end for a new one, and ban it or stop.
_TOKEN_RULES = ("stopping_criteria", "prefix_allowed_tokens_fn", "bad_words_ids", "suppress_tokens")


def generate(
    model: Any,
    prompt: Any,
    grammar: Any,
    tokenizer: Any = None,
    max_new_tokens: int = 256,
    on_limit: OnLimit = "raise",
    **options: Any,
) -> Any:
    """Have a transformers model, given by name or loaded, write a text of `grammar`.

    `prompt` is a string, chat messages or token ids. A list of prompts may come with a list of
    grammars, and gives a list of `Output`s, as `num_return_sequences` does; otherwise it is one.

    If the budget ends before the text, `on_limit` decides: "raise" raises `IncompleteOutput`,
    "close" steers to a valid end in time, and "truncate" returns what there is.

    `chat`, `template_options` and `seed` are as in `Generation`; other options go to transformers.
    """
    generation = Generation(model, prompt, grammar, tokenizer, max_new_tokens, on_limit, **options)
    outputs = generation.run()
    return outputs if generation.gives_list else outputs[0]


class Generation:
    """A call of `generate`, checked and compiled but not yet run.

    `chat` says whether a string prompt goes through the chat template as a user's message; by
    default it does if there is a template. `template_options` go to that template. `seed` makes
    sampling repeatable. `adjust` is a logits processor that is shown only the generated tokens.
    """

    def __init__(
        self,
        model: Any,
        prompt: Any,
        grammar: Any,
        tokenizer: Any = None,
        max_new_tokens: int = 256,
        on_limit: OnLimit = "raise",
        *,
        chat: bool | None = None,
        template_options: Mapping[str, Any] | None = None,
        seed: int | None = None,
        adjust: Callable[[TokenRows, torch.Tensor], torch.Tensor] | None = None,
        **options: Any,
    ) -> None:
        check_budget(max_new_tokens, on_limit, ON_LIMIT)
        prompts, is_batch = split_prompts(prompt)
        if isinstance(grammar, list | tuple) and len(grammar) not in (1, len(prompts)):
            raise ValueError(
                f"there are {len(grammar)} grammars for {len(prompts)} prompts; give one grammar, "
                "or one for each prompt. For a choice of strings, use Grammar.from_choices"
            )
        grammars = grammars_by_prompt(grammar)
        self._model, tokenizer = _load(model, tokenizer)
        self._draws = None if seed is None else SeededDraws(int(seed) % 2**64)
        self._adjust = adjust
        self._options = settle_options(self._model, options)
        self.vocabulary = self._vocabulary_of(tokenizer)
        ends = self.vocabulary.eos_token_ids
        self._options |= {"eos_token_id": list(ends), "pad_token_id": ends[0]}
        encoder = Encoder(tokenizer)
        encoded = [encode_prompt(p, encoder, chat, template_options or {}) for p in prompts]
        # A decoder after an encoder begins afresh, so there is no seam to heal.
        if self._model.config.is_encoder_decoder or any(map(self._options.get, _TOKEN_RULES)):
            encoded = [Prompt(prompt.ids) for prompt in encoded]
        self._check_prompt_tokens(encoded)

        config = effective_config(self._model, self._options)
        self.beams: int = config.num_beams or 1
        self._wanted: int = config.num_return_sequences or 1
        self.gives_list = is_batch or self._wanted > 1
        if self._wanted < self.beams:  # The best beam may be cut off where another is complete.
            self._options["num_return_sequences"] = self.beams
        self._request = Request(
            encoded,
            grammars * (len(prompts) // len(grammars)),
            self.vocabulary,
            self._fit_context(int(max_new_tokens), encoded),
            on_limit,
            search_of(config, self._options.get("assistant_model")),
            asked_for=max_new_tokens,
        )

    def run(
        self, on_text: Callable[[str], None] | None = None, keeps_space: bool = False
    ) -> list[Output]:
        """Run the model: all outputs for the first prompt, then all for the second, and so on.

        For a single text, `on_text` gets the characters that each token completes, which may be
        none. `keeps_space` is as in `Transcript`.
        """
        request, options = self._request, dict(self._options)
        if not request.prompts:
            return []
        # Ours comes last, so that no other processor can bring a forbidden token back.
        processors = [*(options.get("logits_processor") or ()), self._mask]
        options["logits_processor"] = transformers.LogitsProcessorList(processors)
        if self._draws is not None:
            options["stopping_criteria"] = [*(options.get("stopping_criteria") or ()), self._drawn]
        if (on_text or options.get("streamer")) and not self.gives_list:
            transcript = request.transcript(0, keeps_space)
            streamer = options.get("streamer")
            options["streamer"] = _Streamer(request.prompts[0], transcript, on_text, streamer)
        inputs = model_inputs(self._model, request.prompt_ids, options["pad_token_id"])
        try:
            sequences = self._model.generate(**inputs, **options, max_new_tokens=request.max_steps)
        finally:
            if self._draws is not None:
                self._draws.turn_off()
        return self._outputs(
            request.masker.rows.after_prompts(sequences.numpy(force=True)).tolist()
        )

    def _mask(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        masker, ids = self._request.masker, input_ids.numpy(force=True)
        if self._adjust is not None:
            scores = self._adjust(masker.rows.after_prompts(ids), scores)
        masked = masker(ids, scores)
        if self._draws is not None:
            self._draws.turn_on()
        return masked

    def _drawn(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        """A stopping criterion that stops nothing: it is called once the tokens are drawn."""
        if self._draws is not None:
            self._draws.turn_off()
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)

    def _outputs(self, rows: list[list[int]]) -> list[Output]:
        request, outputs = self._request, []
        copies = len(rows) // len(request.prompts)
        for index in range(len(request.prompts)):
            found = [request.output(index, row) for row in rows[index * copies :][:copies]]
            if self.beams > 1:
                # Short of finished beams, transformers makes up the number with any that it has.
                complete = [output for output in found if output.is_complete]
                found = list(islice(cycle(complete or found), self._wanted))
            outputs += found
        request.check_complete(outputs)
        return outputs

    def _vocabulary_of(self, tokenizer: Any) -> Vocabulary:
        tokens = cached_token_list(tokenizer)
        ends = self._options.get("eos_token_id")
        if ends is None:
            model_ends = self._model.generation_config.eos_token_id
            ends = [*as_token_ids(() if model_ends is None else model_ends), *tokens.eos_token_ids]
        vocabulary = cached_vocabulary(tokens, as_token_ids(ends))
        # The masker checks this too, but only after the model has read the prompt.
        width = getattr(self._model.get_output_embeddings(), "out_features", None)
        if width is not None:
            check_width(width, vocabulary.text_size, vocabulary.eos_token_ids)
        return vocabulary

    def _check_prompt_tokens(self, prompts: list[Prompt]) -> None:
        known = self._model.get_input_embeddings().num_embeddings
        for token in chain.from_iterable(prompt.ids for prompt in prompts):
            if not 0 <= token < known:
                raise VocabularyError(f"a prompt has token {token}, and the model has {known} ids")

    def _fit_context(self, budget: int, prompts: list[Prompt]) -> int:
        """A model with a table of positions crashes past its end; rotary ones only get worse."""
        config = self._model.config.get_text_config(decoder=True)
        positions: int | None = getattr(config, "max_position_embeddings", None)
        if positions is None or getattr(config, "rope_parameters", None):
            return budget
        longest = max((len(prompt.ids) for prompt in prompts), default=0)
        room = positions - (2 if self._model.config.is_encoder_decoder else longest)
        if longest > positions or room < 1:
            raise LimitExceeded(f"a prompt has {longest} tokens, and the model holds {positions}")
        return min(budget, room)


class _Streamer:
    """Passes a text to a callback or the user's streamer, as if its prompt were not healed."""

    def __init__(
        self,
        prompt: Prompt,
        transcript: Transcript,
        on_text: Callable[[str], None] | None,
        streamer: Any,
    ) -> None:
        self._transcript, self._on_text, self._streamer = transcript, on_text, streamer
        self._prompt: Prompt | None = prompt

    def put(self, token_ids: torch.Tensor) -> None:
        if self._prompt is not None:  # A streamer is given the prompt first.
            if self._streamer is not None:
                is_healed = self._transcript.sequence.seam is not None
                self._streamer.put(torch.tensor([self._prompt.ids]) if is_healed else token_ids)
            self._prompt = None
            return
        for token in token_ids.flatten().tolist():
            text = self._transcript.add(token)
            if text is not None and self._on_text is not None:
                self._on_text(text)
            if text is not None and self._streamer is not None:
                self._streamer.put(torch.tensor([token]))

    def end(self) -> None:
        if self._streamer is not None:
            self._streamer.end()


def _load(model: Any, tokenizer: Any) -> tuple[Any, Any]:
    if isinstance(model, str | os.PathLike):
        model = load_model(os.fspath(model))
    if not hasattr(model, "generate"):
        raise TypeError(
            f"model must be a name or a generative transformers model, not {type(model).__name__}"
        )
    if tokenizer is None:
        tokenizer = model.name_or_path
        if not tokenizer:
            raise ValueError("this model was not loaded by name, so pass its tokenizer")
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = load_tokenizer(os.fspath(tokenizer))
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise TypeError(
            f"generate needs a transformers tokenizer or its name, not {type(tokenizer).__name__}"
        )
    return model, tokenizer
