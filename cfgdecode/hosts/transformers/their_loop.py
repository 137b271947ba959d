"""One batch through transformers' own loop, for the models and options that ours cannot serve."""

from typing import Any

import torch
import transformers

from cfgdecode.decoding.request import Request
from cfgdecode.hosts.transformers.inputs import model_inputs
from cfgdecode.hosts.transformers.options import effective_config
from cfgdecode.hosts.transformers.randomness import SeededDraws


def call_generate(
    model: Any, request: Request, options: dict[str, Any], draws: SeededDraws | None
) -> tuple[list[list[int]], int]:
    """The generated tokens of each row, and the number of passes."""
    watcher = _Watcher(draws, options.get("streamer"))
    processors = [*options["logits_processor"], watcher.scored]
    options = options | {"logits_processor": transformers.LogitsProcessorList(processors)}
    if draws is not None:
        options["stopping_criteria"] = [*(options.get("stopping_criteria") or ()), watcher.drawn]
    mode = effective_config(model, options).get_generation_mode(options.get("assistant_model"))
    if is_assisted := mode == "assisted_generation":
        options["streamer"] = watcher
    inputs = model_inputs(model, request.prompt_ids, options["pad_token_id"])
    try:
        sequences = model.generate(**inputs, **options, max_new_tokens=request.max_steps)
    finally:
        if draws is not None:
            draws.turn_off()
    rows = request.masker.rows.after_prompts(sequences.numpy(force=True)).tolist()
    return rows, watcher.puts - 1 if is_assisted else watcher.steps


class _Watcher:
    """Counts steps, and keeps `draws` on from a step's scores until its tokens are drawn.

    An assistant's tokens are scored too, but a streamer gets the prompt and then one put per pass.
    """

    def __init__(self, draws: SeededDraws | None, streamer: Any) -> None:
        self._draws, self._streamer = draws, streamer
        self.steps = self.puts = 0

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

    def put(self, token_ids: torch.Tensor) -> None:
        self.puts += 1
        if self._streamer is not None:
            self._streamer.put(token_ids)

    def end(self) -> None:
        if self._streamer is not None:
            self._streamer.end()
