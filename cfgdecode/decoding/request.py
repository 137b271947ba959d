"""One call of a host's `generate`: what to show the model, and what to make of its tokens."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Literal, Self, get_args

from cfgdecode.cache import cached_constraint
from cfgdecode.decoding.masker import Masker, Search
from cfgdecode.decoding.output import FinishReason, Output
from cfgdecode.decoding.prompts import Prompt, find_seam, fit_to_turn
from cfgdecode.decoding.sequence import Sequence
from cfgdecode.decoding.steps import Step, StepLog
from cfgdecode.engine.masks import next_tokens
from cfgdecode.engine.trees.scope import Generated
from cfgdecode.errors import IncompleteOutput
from cfgdecode.frontends.tools.replies import ReplyReader
from cfgdecode.grammar import Grammar
from cfgdecode.tokenizers.vocabulary import TextDecoder, Vocabulary

OnLimit = Literal["raise", "close", "truncate"]
ON_LIMIT = get_args(OnLimit)


class Transcript:
    """Picks out of a row's tokens those that belong to its text, and decodes them as they come."""

    def __init__(
        self,
        start: Sequence,
        vocabulary: Vocabulary,
        keeps_space: bool = False,
        find_step: Callable[[list[int], int], Step] | None = None,
        reader: ReplyReader | None = None,
    ) -> None:
        """With `keeps_space`, a space that opens the text stays, whatever the tokenizer.

        With `find_step`, there is one of `steps` for each of `token_ids`. With a `reader`, the text
        is only the answer in a turn.
        """
        self.sequence = Sequence(start.constraint, start.budget, seam=start.seam)
        self.token_ids: list[int] = []
        self.steps: list[Step] = []
        self.has_ended = False
        self._find_step, self.reader = find_step, reader
        self._repeated: list[int] = []  # The token that only put the prompt's end back, if any.
        self._ends = vocabulary.eos_token_ids
        self._decoder = TextDecoder(vocabulary, start.seam.text if start.seam else b"", keeps_space)

    @property
    def is_over(self) -> bool:
        return self.has_ended or self.sequence.left == 0

    def add(self, token: int) -> str | None:
        """The characters that `token` completes; None if it is padding or repeats the prompt."""
        if self.is_over:
            return None
        is_own = not self.sequence.repeats_prompt(token)
        self.sequence.advance(token)
        text = self._decoder.feed([token])
        if not is_own:
            self._repeated = [token]
            return None
        self.has_ended = token in self._ends
        if self.reader is not None:
            deltas = self.reader.finish(text) if self.is_over else self.reader.feed(text)
            text = "".join(delta.text for delta in deltas if delta.kind == "content")
        if self._find_step is not None:
            self.steps.append(self._step(self._find_step, token, text))
        self.token_ids.append(token)
        return text

    def _step(self, find: Callable[[list[int], int], Step], token: int, text: str) -> Step:
        step = find(self._repeated + self.token_ids, token)
        if self.steps:
            position = self.steps[-1].position + len(self.steps[-1].text)
            return replace(step, text=text, position=position)
        # The model may have repeated the prompt's end only because its first choice was forbidden.
        if self._repeated and (hidden := find([], self._repeated[0])).is_overruled:
            step = replace(step, wanted=hidden.wanted, masked=hidden.masked)
        return replace(step, text=text)


OnToken = Callable[[str, Transcript], None]  # It gets what `add` returned, unless that was None.


class Stopped(Exception):
    """Unwinds a run that nobody waits for any more."""


def reporter(
    on_text: Callable[[str], None] | None, on_step: Callable[[Step], None] | None
) -> OnToken:
    def report(text: str, transcript: Transcript) -> None:
        if on_step is not None and transcript.steps:
            on_step(transcript.steps[-1])
        if on_text is not None:
            on_text(text)

    return report


class Request:
    """The host gives its model `prompt_ids`, and takes up to `max_steps` tokens under `masker`."""

    def __init__(
        self,
        prompts: list[Prompt],
        grammars: list[Grammar | None],
        vocabulary: Vocabulary,
        budget: int,
        on_limit: OnLimit,
        search: Search,
        asked_for: int = 0,  # The user's budget, if the model's context may have cut it down.
        top_logprobs: int | None = None,  # The alternatives in each step. None records no steps.
    ) -> None:
        self.vocabulary, self.search = vocabulary, search
        self._budget, self._on_limit, self._top_logprobs = budget, on_limit, top_logprobs
        starts = []
        self._is_context_full = budget < asked_for
        shared: dict[object, Sequence] = {}  # Planning is slow, and most prompts plan alike.
        for prompt, grammar in zip(prompts, grammars, strict=True):
            constraint = cached_constraint(
                grammar and fit_to_turn(grammar, prompt, budget), vocabulary
            )
            seam = constraint and find_seam(prompt, constraint)
            key = constraint, seam and seam.token
            if key not in shared:
                shared[key] = Sequence(constraint, budget, on_limit == "close", seam)
            starts.append(shared[key])
        self._take(prompts, grammars, starts, None)

    def part(self, indices: list[int]) -> Self:
        """A request for some of the prompts, with a masker of its own."""
        part = copy(self)
        part._take(
            [self.prompts[i] for i in indices],
            [self._grammars[i] for i in indices],
            [self._starts[i] for i in indices],
            indices if len(self.prompts) > 1 else None,
        )
        return part

    def _take(
        self,
        prompts: list[Prompt],
        grammars: list[Grammar | None],
        starts: list[Sequence],
        numbers: list[int] | None,
    ) -> None:
        self.prompts, self._grammars, self._starts = prompts, grammars, starts
        pairs = zip(prompts, self._starts, strict=True)
        self.prompt_ids = [prompt.ids[:-1] if start.seam else prompt.ids for prompt, start in pairs]
        self.max_steps = self._budget + any(start.seam for start in self._starts)
        mode = "close" if self._on_limit == "close" else "cut"
        log = None if self._top_logprobs is None else StepLog(self.vocabulary, self._top_logprobs)
        self.masker = Masker(starts, self.vocabulary, self.search, mode, numbers, log)

    def transcript(self, index: int, keeps_space: bool = False) -> Transcript:
        log = self.masker.log
        find_step = None if log is None else partial(log.step, index)
        grammar, whole = self._grammars[index], self._whole_turn(index)
        reader = whole.reader() if grammar and whole and whole._answer is grammar else None
        return Transcript(self._starts[index], self.vocabulary, keeps_space, find_step, reader)

    def _whole_turn(self, index: int) -> Grammar | None:
        grammar = self._grammars[index]
        return grammar and fit_to_turn(grammar, self.prompts[index], self._budget)

    def output(self, index: int, row: list[int], passes: int) -> Output:
        """Checks `row`, which was generated for prompt `index`, against its grammar afresh."""
        transcript = self.transcript(index)
        grammar = self._grammars[index] if transcript.reader else self._whole_turn(index)
        pieces = [piece for piece in map(transcript.add, row) if piece is not None]
        text = "".join(pieces)
        matcher = transcript.sequence.matcher
        is_complete = grammar is None or (matcher is not None and matcher.can_end)
        reason: FinishReason = "stop" if transcript.has_ended and is_complete else "length"
        names, ends = self.vocabulary.special_tokens, self.vocabulary.eos_token_ids
        if is_complete and matcher is not None:
            if self.masker.was_steered(index, row):
                reason = "closed"
            elif len(next_tokens(matcher)) == len(ends):  # Nothing could follow.
                reason = "stop"
            elif self._on_limit == "close" and transcript.sequence.left == 0:
                reason = "closed"
        to_value = str if grammar is None else grammar.value_of
        prompt_tokens = len(self.prompts[index].ids)
        output = Output(
            text, reason, is_complete, transcript.token_ids, prompt_tokens, to_value, passes
        )
        output._steps = None if self.masker.log is None else transcript.steps
        if reader := transcript.reader:
            reader.finish()
            output.text, output.reasoning = reader.reply.content, reader.reply.reasoning
        elif grammar and grammar._turn:
            (reader := grammar.reader()).finish(text)
            output.reasoning = reader.reply.reasoning
        generated = Generated(transcript.token_ids, pieces, names, ends)
        output._reading = partial(grammar._read, output.text, generated) if grammar else None
        return output

    def check_complete(self, outputs: list[Output]) -> None:
        """`outputs` has equally many for each prompt."""
        for place, output in enumerate(outputs):
            if not output.is_complete and self._on_limit != "truncate":
                which = "the text"
                if len(self.prompts) > 1:
                    which += f" for prompt {place * len(self.prompts) // len(outputs)}"
                raise IncompleteOutput(f"{which} {self._fault(output)}", output.text, outputs)

    def _fault(self, output: Output) -> str:
        if len(output.token_ids) < self._budget:
            return f"was stopped unfinished, after {len(output.token_ids)} tokens"
        if self._is_context_full:
            cause = f"the {self._budget} tokens that the model's context holds; shorten the prompt"
        else:
            cause = f"its budget of {self._budget} tokens; raise max_new_tokens"
        return f'is unfinished after {cause}, or pass on_limit="close"'
