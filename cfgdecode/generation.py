"""`generate`: from a model, a prompt and a grammar to a text that is known to be in the grammar."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import chain, cycle, islice
from typing import Any

import torch
import transformers

from cfgdecode.cache import cached_constraint, cached_token_list, cached_vocabulary
from cfgdecode.errors import LimitExceeded, VocabularyError
from cfgdecode.hosts.masker import Masker, Search
from cfgdecode.hosts.models import load_model, load_tokenizer
from cfgdecode.hosts.options import effective_config, settle_options
from cfgdecode.hosts.outputs import ON_LIMIT, OnLimit, check_budget, cut_off, read_output
from cfgdecode.hosts.prompts import encode_prompt, pad_batch, split_prompts
from cfgdecode.hosts.transformers import grammars_by_prompt
from cfgdecode.output import Output
from cfgdecode.vocabulary import Vocabulary, as_token_ids, check_width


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
    sampling repeatable, by seeding torch's global generator.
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
        **options: Any,
    ) -> None:
        check_budget(max_new_tokens, on_limit, ON_LIMIT)
        prompts, is_batch = split_prompts(prompt)
        if isinstance(grammar, list | tuple) and len(grammar) not in (1, len(prompts)):
            raise ValueError(
                f"there are {len(grammar)} grammars for {len(prompts)} prompts; give one, or one "
                "a prompt. For a choice of strings, use Grammar.from_choices"
            )
        grammars = grammars_by_prompt(grammar)
        self._grammars = grammars * (len(prompts) // len(grammars))
        self._model, tokenizer = _load(model, tokenizer)
        self._on_limit, self._seed = on_limit, seed
        self._options = settle_options(self._model, options)
        self.vocabulary = self._vocabulary_of(tokenizer)
        ends = self.vocabulary.eos_token_ids
        self._options |= {"eos_token_id": list(ends), "pad_token_id": ends[0]}
        self._prompts = [encode_prompt(p, tokenizer, chat, template_options or {}) for p in prompts]
        self._check_prompt_tokens()
        self._budget = self._fit_context(int(max_new_tokens))

        config = effective_config(self._model, self._options)
        self.beams: int = config.num_beams or 1
        self._wanted: int = config.num_return_sequences or 1
        self.gives_list = is_batch or self._wanted > 1
        if self._wanted < self.beams:  # The best beam may be cut off where another is complete.
            self._options["num_return_sequences"] = self.beams
        constraints = [cached_constraint(g, self.vocabulary) for g in self._grammars]
        search = Search.from_config(config, self._options.get("assistant_model"))
        close_within = self._budget if on_limit == "close" else None
        self._masker = Masker(constraints, self.vocabulary, search, close_within, "close")

    def run(self, streamer: Any = None) -> list[Output]:
        """Run the model: all outputs for the first prompt, then all for the second, and so on."""
        if not self._prompts:
            return []
        model, options = self._model, dict(self._options)
        processor = _Processor(self._masker)
        # Ours comes last, so that no other processor can bring a forbidden token back.
        processors = [*(options.get("logits_processor") or ()), processor]
        options["logits_processor"] = transformers.LogitsProcessorList(processors)
        if streamer is not None:
            options["streamer"] = streamer
        if self._seed is not None:
            torch.manual_seed(self._seed)
        sequences = model.generate(**self._inputs(), **options, max_new_tokens=self._budget)
        rows = sequences[:, processor.prompt_length :].tolist()
        copies = len(rows) // len(self._prompts)
        outputs = []
        for index in range(len(self._prompts)):
            found = [
                self._output(index, row) for row in rows[index * copies : (index + 1) * copies]
            ]
            if self.beams > 1:
                # Short of finished beams, transformers makes up the number with any that it has.
                complete = [output for output in found if output.is_complete]
                found = list(islice(cycle(complete or found), self._wanted))
            for output in found:
                if not output.is_complete and self._on_limit != "truncate":
                    which = f"the text for prompt {index}" if len(self._prompts) > 1 else "the text"
                    raise cut_off(output, self._budget, which)
            outputs += found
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

    def _check_prompt_tokens(self) -> None:
        known = self._model.get_input_embeddings().num_embeddings
        for token in chain.from_iterable(self._prompts):
            if not 0 <= token < known:
                raise VocabularyError(f"a prompt has token {token}, and the model has {known} ids")

    def _fit_context(self, budget: int) -> int:
        """A model with a table of positions crashes past its end; rotary ones only get worse."""
        config = self._model.config.get_text_config(decoder=True)
        positions: int | None = getattr(config, "max_position_embeddings", None)
        if positions is None or getattr(config, "rope_parameters", None):
            return budget
        longest = max(map(len, self._prompts), default=0)
        room = positions - (2 if self._model.config.is_encoder_decoder else longest)
        if longest > positions or room < 1:
            raise LimitExceeded(f"a prompt has {longest} tokens, and the model holds {positions}")
        return min(budget, room)

    def _inputs(self) -> dict[str, torch.Tensor]:
        model = self._model
        has_encoder = model.config.is_encoder_decoder
        inputs = pad_batch(self._prompts, self._options["pad_token_id"], on_left=not has_encoder)
        config = model.generation_config
        if has_encoder and config.forced_bos_token_id is not None:  # Not part of the text.
            start = [config.decoder_start_token_id, config.forced_bos_token_id]
            inputs["decoder_input_ids"] = torch.tensor([start] * len(self._prompts))
        return {name: tensor.to(model.device) for name, tensor in inputs.items()}

    def _output(self, index: int, row: list[int]) -> Output:
        grammar, prompt_tokens = self._grammars[index], len(self._prompts[index])
        return read_output(row, grammar, self._masker, index, prompt_tokens)


class _Processor(transformers.LogitsProcessor):
    """Serves a single call, so its first `input_ids` are the prompts."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.prompt_length: int | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        if self.prompt_length is None:
            self.prompt_length = input_ids.shape[1]
        return self._masker(input_ids[:, self.prompt_length :].numpy(force=True), scores)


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
