"""A request's sampling fields as options of transformers' `generate`."""

from collections.abc import Callable
from typing import Any

import torch

from cfgdecode.decoding.rows import TokenRows
from cfgdecode.server.errors import ApiError
from cfgdecode.server.protocol import Request

_LEAST_TEMPERATURE = 1e-5  # A lower one can overflow the scores, and acts as greedy anyway.

Adjust = Callable[[TokenRows, torch.Tensor], torch.Tensor]


def sampling_options(
    request: Request, choice: int, vocabulary_size: int, adjust: Adjust | None
) -> dict[str, Any]:
    """A field that the request leaves out keeps the model's own setting.

    `adjust` changes the scores before the request's bias and penalties do.
    """
    names = {"temperature", "top_p", "top_k", "min_p", "repetition_penalty"}
    options = request.model_dump(include=names, exclude_none=True)
    if request.temperature is not None and request.temperature < _LEAST_TEMPERATURE:
        options["temperature"] = 0
    if request.top_k is not None:
        options["top_k"] = min(max(request.top_k, 0), vocabulary_size)
    if request.seed is not None:
        options["seed"] = request.seed + choice
    if request.alternatives is not None:
        options |= {"logprobs": True, "top_logprobs": request.alternatives}
    for token in request.logit_bias:
        if not 0 <= token < vocabulary_size:
            raise ApiError(f"the vocabulary has no token {token}", "logit_bias")
    if request.logit_bias or request.frequency_penalty or request.presence_penalty:
        adjust = _Adjustments(request, adjust)
    return options | {"adjust": adjust, "num_beams": 1, "num_return_sequences": 1}


class _Adjustments:
    """OpenAI's bias and penalties for one sequence. The penalties do not count the prompt."""

    def __init__(self, request: Request, before: Adjust | None) -> None:
        self._before = before
        self._frequency, self._presence = request.frequency_penalty, request.presence_penalty
        self._ids = torch.tensor(list(request.logit_bias), dtype=torch.long)
        self._biases = torch.tensor(list(request.logit_bias.values()))

    def __call__(self, generated: TokenRows, scores: torch.Tensor) -> torch.Tensor:
        if self._before:
            scores = self._before(generated, scores)
        tokens = torch.tensor(generated[0], device=scores.device)
        counts = torch.bincount(tokens, minlength=scores.shape[1])
        penalized = scores - self._frequency * counts - self._presence * (counts > 0)
        return penalized.index_add_(1, self._ids.to(scores.device), self._biases.to(scores)[None])
