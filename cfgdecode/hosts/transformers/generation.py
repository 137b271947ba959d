"""`generate`: from a model, a prompt and a grammar to a text that is known to be in the grammar."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import cycle, islice
from operator import itemgetter
from typing import Any, Literal, overload

import torch
import transformers
from tqdm.auto import tqdm

from cfgdecode.cache import cached_token_list, cached_vocabulary
from cfgdecode.decoding.batches import BATCH_SIZE, by_length, check_batch_size
from cfgdecode.decoding.budget import check_budget
from cfgdecode.decoding.drafts import Habits, PassCosts
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.prompts import Prompt, encode_prompt, split_prompts
from cfgdecode.decoding.request import (
    ON_LIMIT,
    OnLimit,
    OnToken,
    Request,
    Stopped,
    Transcript,
    reporter,
)
from cfgdecode.decoding.rows import TokenRows
from cfgdecode.decoding.steps import Step, alternatives_asked_for
from cfgdecode.decoding.types import Batch, OnePrompt, TypedGrammar
from cfgdecode.grammar import Value
from cfgdecode.hosts.transformers.abilities import Abilities, abilities_for
from cfgdecode.hosts.transformers.inputs import Encoder, check_tokens, fit_context
from cfgdecode.hosts.transformers.loop import Loop
from cfgdecode.hosts.transformers.models import load_both
from cfgdecode.hosts.transformers.options import (
    effective_config,
    names_rows,
    needs_one_batch,
    search_of,
    settle_options,
    suits_own_loop,
)
from cfgdecode.hosts.transformers.processor import LogitsProcessor, grammars_by_prompt
from cfgdecode.hosts.transformers.randomness import SeededDraws
from cfgdecode.hosts.transformers.row import Row
from cfgdecode.hosts.transformers.their_loop import call_generate
from cfgdecode.tokenizers.vocabulary import Vocabulary, as_token_ids, check_width

# These would take a token that only repeats the prompt's end for a new one, and ban it or stop.
_TOKEN_RULES = ("stopping_criteria", "prefix_allowed_tokens_fn", "bad_words_ids", "suppress_tokens")
_SEED_STEP = 0x9E3779B97F4A7C15  # Between the rows of a batch, so that near seeds share no row.


# fmt: off
@overload
def generate(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: Literal[1] = ..., **options: Any,
) -> Output[Value]: ...
@overload
def generate(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: Literal[1] = ..., **options: Any,
) -> Output: ...
@overload
def generate(
    model: Any, prompt: Batch, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> list[Output[Value]]: ...
@overload
def generate(
    model: Any, prompt: Batch, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> list[Output]: ...
@overload
def generate(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: int, **options: Any,
) -> list[Output[Value]]: ...
@overload
def generate(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: int, **options: Any,
) -> list[Output]: ...
# fmt: on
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

    `chat`, `template_options`, `reasoning`, `seed`, `drafts`, `batch_size`, `progress`, `logprobs`
    and `top_logprobs` are as in `Generation`; other options go to transformers.
    """
    generation = Generation(model, prompt, grammar, tokenizer, max_new_tokens, on_limit, **options)
    outputs = generation.run()
    return outputs if generation.gives_list else outputs[0]


class Generation:
    """A call of `generate`, checked and compiled but not yet run.

    `chat` says whether a string prompt goes through the chat template as a user's message; by
    default it does if there is a template. `template_options` go to that template. `seed` makes
    sampling repeatable. `adjust` is a logits processor that is shown only the generated tokens.
    `reasoning` makes a reasoning model think first, or not; by default it may before JSON or calls.

    With `drafts`, one pass of the model verifies many guessed tokens. At most `batch_size` texts
    are written at once. `progress` shows a bar; by default a batch has one on a terminal.

    `logprobs` records `Output.steps`, each with up to `top_logprobs` alternatives.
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
        reasoning: bool | None = None,
        seed: int | None = None,
        drafts: bool = True,
        batch_size: int | None = None,
        progress: bool | None = None,
        logprobs: bool = False,
        top_logprobs: int = 0,
        adjust: Callable[[TokenRows, torch.Tensor], torch.Tensor] | None = None,
        **options: Any,
    ) -> None:
        check_budget(max_new_tokens, on_limit, ON_LIMIT)
        check_batch_size(batch_size)
        alternatives = alternatives_asked_for(logprobs, top_logprobs)
        self._is_stopped = False
        prompts, is_batch = split_prompts(prompt)
        if isinstance(grammar, list | tuple) and len(grammar) not in (1, len(prompts)):
            raise ValueError(
                f"there are {len(grammar)} grammars for {len(prompts)} prompts; give one grammar, "
                "or one for each prompt. For a choice of strings, use Grammar.from_choices"
            )
        self.grammars = grammars_by_prompt(grammar)
        self._model, tokenizer = load_both(model, tokenizer)
        self._seed, self._adjust = None if seed is None else int(seed) % 2**64, adjust
        self._drafts, self._batch_size, self._progress = drafts, batch_size, progress
        self._options = settle_options(self._model, options)
        self.vocabulary = self._vocabulary_of(tokenizer)
        ends = self.vocabulary.eos_token_ids
        self._options |= {"eos_token_id": list(ends), "pad_token_id": ends[0]}
        encoder = Encoder(tokenizer)
        grammars = self.grammars * (len(prompts) // len(self.grammars))
        encoded = [
            encode_prompt(each, encoder, chat, template_options or {}, own, reasoning)
            for each, own in zip(prompts, grammars, strict=True)
        ]
        # A decoder after an encoder begins afresh, so there is no seam to heal.
        if self._model.config.is_encoder_decoder or any(map(self._options.get, _TOKEN_RULES)):
            encoded = [replace(prompt, is_continued=False) for prompt in encoded]
        check_tokens(self._model, [prompt.ids for prompt in encoded])
        longest = max((len(prompt.ids) for prompt in encoded), default=0)

        config = effective_config(self._model, self._options)
        self.beams: int = config.num_beams or 1
        self._wanted: int = config.num_return_sequences or 1
        self.gives_list = is_batch or self._wanted > 1
        if self._wanted < self.beams:  # The best beam may be cut off where another is complete.
            self._options["num_return_sequences"] = self.beams
        self._request = Request(
            encoded,
            grammars,
            self.vocabulary,
            fit_context(self._model, int(max_new_tokens), longest),
            on_limit,
            search_of(config, self._options.get("assistant_model")),
            asked_for=max_new_tokens,
            top_logprobs=alternatives,
        )
        self._keeps_batch = len(prompts) * self._wanted > 1 and needs_one_batch(self._options)
        processors = self._options.get("logits_processor") or ()
        self._suits_own_loop = suits_own_loop(config, self._options) and not (
            self._request.search.explores
            or self._keeps_batch
            or (self._wanted > 1 and not config.do_sample)  # transformers refuses that.
            or any(isinstance(each, LogitsProcessor) for each in processors)  # It needs its call.
        )

    def run(
        self,
        on_text: Callable[[str], None] | None = None,
        keeps_space: bool = False,
        on_step: Callable[[Step], None] | None = None,
    ) -> list[Output]:
        """Run the model: all outputs for the first prompt, then all for the second, and so on.

        For a single text, `on_text` gets the characters that each token completes, which may be
        none. With `logprobs`, `on_step` is called just before. `keeps_space` is as in `Transcript`.
        """
        on_token = reporter(on_text, on_step) if on_text or on_step else None
        request, count = self._request, len(self._request.prompts)
        if not count:
            return []
        length = max(map(len, request.prompt_ids)) + request.max_steps
        abilities = abilities_for(self._model, length) if self._suits_own_loop else None
        if abilities is None:
            finished = self._run_in_transformers(on_token, keeps_space)
        else:
            finished = self._run_in_own_loop(abilities, on_token, keeps_space)
        if self._progress or (self._progress is None and count > 1):
            hidden = False if self._progress else None  # With None, it shows only on a terminal.
            finished = tqdm(finished, total=count * self._wanted, unit="text", disable=hidden)
        outputs = [output for _, output in sorted(finished, key=itemgetter(0))]
        request.check_complete(outputs)
        return outputs

    def stop(self) -> None:
        """Make `run` raise `Stopped` at its next token. Any thread may call it."""
        self._is_stopped = True

    def _run_in_own_loop(
        self, abilities: Abilities, on_token: OnToken | None, keeps_space: bool
    ) -> Iterator[tuple[int, Output]]:
        """Each output with its place among all, as it is finished."""
        model, request, size = self._model, self._request, self._batch_size or BATCH_SIZE
        costs, habits = abilities.costs, abilities.habits.setdefault(self.vocabulary, Habits())
        # In 16 bits, a tree's shape changes the rounding. A seed must not depend on earlier calls.
        is_fixed = self._seed is not None and model.dtype.itemsize < 4
        if is_fixed:
            costs, habits = PassCosts(), Habits()
        loop = Loop(model, abilities.calling_now(model), costs, times_passes=not is_fixed)
        first_seed = self._seed
        if first_seed is None and request.search.samples and self.gives_list:
            # Rows draw in an order that depends on their drafts, so they cannot share a generator.
            first_seed = int(torch.randint(2**62, ()))

        def new_row(place: int) -> Row:
            part, generator = request.part([place // self._wanted]), None
            options = self._options_for(part, on_token, keeps_space) | {"num_return_sequences": 1}
            if first_seed is not None:
                seed = (first_seed + place * _SEED_STEP) % 2**64
                generator = torch.Generator(model.device).manual_seed(seed)
            is_watched = self._adjust is not None
            return Row(
                model, part, options, habits if self._drafts else None, generator, is_watched
            )

        for batch in by_length(
            range(len(request.prompts) * self._wanted),
            lambda place: len(request.prompt_ids[place // self._wanted]),
            # Padding is never read here, but it is in the cache and costs attention.
            lambda lengths, length: len(lengths) < size and length <= 1.5 * lengths[0] + 64,
        ):
            places = {new_row(place): place for place in batch}
            for row in loop.run([*places]):
                yield places[row], row.request.output(0, row.written, row.passes)

    def _run_in_transformers(
        self, on_token: OnToken | None, keeps_space: bool
    ) -> Iterator[tuple[int, Output]]:
        request, count = self._request, len(self._request.prompts)
        if self._keeps_batch:
            size = self._batch_size or count
            if size < count and (name := names_rows(self._options)):
                raise ValueError(f"{name} goes by each row's place, so leave out batch_size")
            batches = [[*range(count)][start : start + size] for start in range(0, count, size)]
        else:
            size = (self._batch_size or BATCH_SIZE) // max(self.beams, self._wanted)
            batches = by_length(
                range(count),
                lambda index: len(request.prompt_ids[index]),
                lambda lengths, length: len(lengths) < size and length <= 1.1 * lengths[0] + 16,
            )
        draws = None if self._seed is None else SeededDraws(self._seed)
        for batch in batches:
            part = request.part(batch)
            options = self._options_for(part, on_token, keeps_space)
            rows, passes = call_generate(self._model, part, options, draws)
            copies = len(rows) // len(batch)
            for i, index in enumerate(batch):
                found = [part.output(i, row, passes) for row in rows[i * copies :][:copies]]
                if self.beams > 1:
                    # Short of finished beams, transformers makes up the number with any others.
                    complete = [output for output in found if output.is_complete]
                    found = list(islice(cycle(complete or found), self._wanted))
                yield from enumerate(found, index * self._wanted)

    def _options_for(
        self, part: Request, on_token: OnToken | None, keeps_space: bool
    ) -> dict[str, Any]:
        def mask(input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
            if self._is_stopped:
                raise Stopped
            ids = input_ids.numpy(force=True)
            if self._adjust is not None:
                scores = self._adjust(part.masker.rows.after_prompts(ids), scores)
            return part.masker(ids, scores)

        options = dict(self._options)
        # Ours comes last, so that no other processor can bring a forbidden token back.
        processors = [*(options.get("logits_processor") or ()), mask]
        options["logits_processor"] = transformers.LogitsProcessorList(processors)
        if (on_token or options.get("streamer")) and not self.gives_list:
            transcript, streamer = part.transcript(0, keeps_space), options.get("streamer")
            options["streamer"] = _Streamer(part.prompts[0], transcript, on_token, streamer)
        return options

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


class _Streamer:
    """Passes a text to a callback or the user's streamer, as if its prompt were not healed."""

    def __init__(
        self,
        prompt: Prompt,
        transcript: Transcript,
        on_token: OnToken | None,
        streamer: Any,
    ) -> None:
        self._transcript, self._on_token, self._streamer = transcript, on_token, streamer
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
            if text is not None and self._on_token is not None:
                self._on_token(text, self._transcript)
            if text is not None and self._streamer is not None:
                self._streamer.put(torch.tensor([token]))

    def end(self) -> None:
        if self._streamer is not None:
            self._streamer.end()
