"""One batch through transformers' own loop, for the models and options that ours cannot serve."""

from typing import Any

import torch
import transformers

from cfgdecode.decoding.masker import Masker
from cfgdecode.decoding.request import Request
from cfgdecode.hosts.transformers.inputs import model_inputs
from cfgdecode.hosts.transformers.options import effective_config
from cfgdecode.hosts.transformers.randomness import SeededDraws


def call_generate(
    model: Any, request: Request, options: dict[str, Any], draws: SeededDraws | None
) -> tuple[list[list[int]], int]:
    """The generated tokens of each row, and the number of passes."""
    watcher = _Watcher(request.masker, draws, options.get("streamer"), options["pad_token_id"])
    processors = [*options["logits_processor"], watcher.scored]
    options = options | {"logits_processor": transformers.LogitsProcessorList(processors)}
    criteria = [watcher.drawn] * (draws is not None) + [watcher.chosen] * request.search.explores
    options["stopping_criteria"] = [*(options.get("stopping_criteria") or ()), *criteria]
    mode = effective_config(model, options).get_generation_mode(options.get("assistant_model"))
    if is_assisted := mode == "assisted_generation":
        options["streamer"] = watcher
    inputs = model_inputs(model, request.prompt_ids, options["pad_token_id"])
    try:
        sequences = model.generate(**inputs, **options, max_new_tokens=request.max_steps)
    finally:
        if draws is not None:
            draws.turn_off()
    rows = [
        watcher.without_padding(prompt, row) if request.search.explores else row
        for prompt, row in watcher.rows_of(sequences)
    ]
    return rows, watcher.puts - 1 if is_assisted else watcher.steps


class _Watcher:
    """Counts steps, and keeps `draws` on from a step's scores until its tokens are drawn.

    Under beams or an assistant, it also notes which of the scored tokens were really chosen.
    An assistant's tokens are scored too, but a streamer gets the prompt and then one put per pass.
    """

    def __init__(self, masker: Masker, draws: SeededDraws | None, streamer: Any, pad: int) -> None:
        self._masker, self._draws, self._streamer, self._pad = masker, draws, streamer, pad
        self._ended: set[tuple[int, ...]] = set()
        self.steps = self.puts = 0

    def rows_of(self, input_ids: torch.Tensor) -> list[tuple[int, list[int]]]:
        rows = self._masker.rows
        return rows.with_prompts(rows.after_prompts(input_ids.numpy(force=True)))

    def without_padding(self, prompt: int, row: list[int]) -> list[int]:
        """A beam that a criterion ended is padded with an end token, which it never chose."""
        end = row.index(self._pad) if self._pad in row else len(row)
        return row if (prompt, *row[: end + 1]) in self._ended else row[:end]

    def scored(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.steps += 1
        if self._draws is not None:
            self._draws.turn_on()
        return scores

    def drawn(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        """A stopping criterion that stops nothing."""
        if self._draws is not None:
            self._draws.turn_off()
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)

    def chosen(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        """Another such criterion. Unlike a processor, it sees the last token of each beam."""
        if self._masker.rows.sequences:  # Until then, the masker has not seen the prompts.
            rows = self.rows_of(input_ids)
            self._ended |= {(prompt, *row) for prompt, row in rows if row[-1:] == [self._pad]}
            if self._masker.log is not None:
                self._masker.log.settle(rows)
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)

    def put(self, token_ids: torch.Tensor) -> None:
        self.puts += 1
        if self._streamer is not None:
            self._streamer.put(token_ids)

    def end(self) -> None:
        if self._streamer is not None:
            self._streamer.end()
