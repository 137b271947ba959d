"""What the model thought of each token: its chance, its rivals, and what the mask took away.

A step's scores are seen before its token is chosen, and are too large to keep. So they stay *open*
only until the host shows which tokens followed them. A step is known by the tokens before it, as
a row is. If a draft's scores and then the model's come for the same step, the later ones count.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfgdecode.cache import cached
from cfgdecode.decoding.prompts import Seam
from cfgdecode.engine.masks import best_tokens
from cfgdecode.tokenizers.vocabulary import Vocabulary

Scores = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Token:
    """A token at one place in a text.

    `logprob` is the model's own, and `constrained_logprob` is that among the allowed tokens alone.
    `bytes` is empty for an end token. `text` shows the bytes, or the name of an end token.
    """

    id: int
    text: str
    bytes: bytes
    logprob: float
    constrained_logprob: float

    def __repr__(self) -> str:
        return f"Token({self.text!r}, logprob={self.logprob:.3f})"


@dataclass(frozen=True, slots=True)
class Step:
    """The choice of one `token`, which completes the characters `text` at `position`.

    `wanted` is the model's first choice, and `masked` is the chance of all the forbidden tokens.
    `alternatives` are the likeliest allowed tokens.
    """

    token: Token
    wanted: Token
    masked: float
    alternatives: tuple[Token, ...]
    text: str = ""
    position: int = 0

    @property
    def is_overruled(self) -> bool:
        return self.wanted.constrained_logprob == -np.inf

    def __repr__(self) -> str:
        wanted = f", wanted={self.wanted.text!r}" if self.is_overruled else ""
        return f"Step({self.token!r}, position={self.position}{wanted}, masked={self.masked:.3f})"


def alternatives_asked_for(logprobs: Any, top_logprobs: Any) -> int | None:
    """How many alternatives each step is to have, or None if no steps are to be recorded."""
    if logprobs not in (True, False, None):
        raise ValueError(f"logprobs must be True or False, not {logprobs!r}; see top_logprobs")
    if not isinstance(top_logprobs, int | np.integer) or top_logprobs < 0:
        raise ValueError(f"top_logprobs must be an integer of at least 0, not {top_logprobs!r}")
    return int(top_logprobs) if logprobs or top_logprobs else None


def log_total(scores: Scores) -> float:
    """The logarithm of the sum of the exponentials, which turns `scores` into log-probabilities."""
    best = float(scores.max())
    return best if best == -np.inf else best + float(np.log(np.exp(scores - best).sum()))


def tokens_beginning_with(text: bytes, vocabulary: Vocabulary) -> NDArray[np.intp]:
    def find() -> NDArray[np.intp]:
        pieces = map(vocabulary.token_bytes, range(vocabulary.text_size))
        return np.flatnonzero([piece is not None and piece.startswith(text) for piece in pieces])

    return cached(("tokens beginning with", text, vocabulary), find)


class StepLog:
    """The steps of all rows of a batch. `before` is a row's generated tokens up to a step."""

    def __init__(self, vocabulary: Vocabulary, alternatives: int) -> None:
        self._vocabulary, self._alternatives = vocabulary, alternatives
        # Keys are hashes, as the tokens themselves would take memory quadratic in a text's length.
        self._open: dict[int, _OpenStep] = {}
        self._open_lengths: set[int] = set()
        self._settled: dict[tuple[int, int], Step] = {}

    def open(
        self, prompt: int, before: Sequence[int], scores: Any, masked: Any, seam: Seam | None
    ) -> None:
        """Note a row's scores without and with its mask, each a NumPy array or a torch tensor."""
        lead = seam.text if seam is not None and not before else b""
        step = _OpenStep(_copy(scores), _copy(masked), lead, self._vocabulary, self._alternatives)
        self._open[hash((prompt, *before))] = step
        self._open_lengths.add(len(before))

    def settle(self, rows: list[tuple[int, list[int]]]) -> None:
        """Keep only the steps that `rows` took. Each is a prompt's number and generated tokens."""
        for prompt, row in rows:
            for length in self._open_lengths:
                key = hash((prompt, *row[:length]))
                if length < len(row) and key in self._open:
                    self._settled[key, row[length]] = self._open[key].taking(row[length])
        self._open.clear()
        self._open_lengths.clear()

    def step(self, prompt: int, before: Sequence[int], token: int) -> Step:
        key = hash((prompt, *before))
        return self._open[key].taking(token) if key in self._open else self._settled[key, token]


class _OpenStep:
    """`lead` is the healed end of the prompt. It is given, so chances are conditional on it."""

    def __init__(
        self, scores: Scores, masked: Scores, lead: bytes, vocabulary: Vocabulary, alternatives: int
    ) -> None:
        if lead:
            possible = tokens_beginning_with(lead, vocabulary)
            scores, given = np.full_like(scores, -np.inf), scores[possible]
            scores[possible] = given
        self._scores, self._masked, self._lead, self._vocabulary = scores, masked, lead, vocabulary
        self._total, self._allowed = log_total(scores), log_total(masked)
        wanted, best_allowed = int(scores.argmax()), int(masked.argmax())
        # In 16 bits ties are common, and the mask overrules nothing if it allows one of the best.
        first = self._token(best_allowed if scores[best_allowed] == scores[wanted] else wanted)
        best = best_tokens(masked[None], alternatives)[0] if alternatives else []
        lost = -float(np.expm1(self._allowed - self._total)) if self._allowed < self._total else 0.0
        self._step = Step(first, first, lost, tuple(map(self._token, best)))

    def taking(self, token: int) -> Step:
        return replace(self._step, token=self._token(token))

    def _token(self, token: int) -> Token:
        vocabulary = self._vocabulary
        name = vocabulary.token_names.get(token, "")
        piece = vocabulary.token_bytes(token) if token < vocabulary.size else None
        piece = (piece or name.encode()).removeprefix(self._lead)
        text = piece.decode(errors="backslashreplace")
        return Token(
            token,
            text,
            b"" if token in vocabulary.eos_token_ids else piece,
            float(self._scores[token]) - self._total,
            float(self._masked[token]) - self._allowed,
        )


def _copy(scores: Any) -> Scores:
    """Hosts overwrite their buffers."""
    array = scores if isinstance(scores, np.ndarray) else scores.float().numpy(force=True)
    return np.array(array, dtype=np.float32)
