"""What a generation returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from typing import Any, Generic, Literal

from lark import Token, Tree

from cfgdecode.decoding.steps import Step
from cfgdecode.engine.trees.reader import Capture, Reading
from cfgdecode.errors import Error, IncompleteOutput
from cfgdecode.grammar import Value

FinishReason = Literal["stop", "closed", "length"]


@dataclass
class Output(Generic[Value]):
    """One generated text.

    `finish_reason` is "stop" if the model ended it, "closed" if it was steered to an end within
    the budget, and "length" if the budget ran out. `is_complete` says that it is in the grammar.
    `token_ids` includes the end token, if there was one. `passes` counts the model's runs.
    `reasoning` is what a reasoning model wrote before its answer.
    """

    text: str
    finish_reason: FinishReason
    is_complete: bool
    token_ids: list[int]
    prompt_tokens: int
    to_value: InitVar[Callable[[str], Any]]
    passes: int = field(default=0, compare=False)
    reasoning: str = ""

    def __post_init__(self, to_value: Callable[[str], Any]) -> None:
        self._to_value = to_value
        self._parsed: list[Value] = []  # A list, since the value may be None.
        self._steps: list[Step] | None = None
        self._reading: Reading | Callable[[], Reading] | None = None

    @property
    def value(self) -> Value:
        """The text as its grammar means it: JSON data, an instance of a type, a `Reply`, or itself.

        It is parsed on first use, so a validator that rejects it does not cost the text.
        """
        if not self.is_complete:
            raise IncompleteOutput("the text was cut off, so it has no value", self.text, [self])
        if not self._parsed:
            self._parsed.append(self._to_value(self.text))
        return self._parsed[0]

    @property
    def tree(self) -> Tree[Token]:
        """The text's tree, as `Grammar.parse` gives it. It is parsed on first use."""
        return self._read().tree

    @property
    def captures(self) -> dict[str, list[Capture]]:
        """The text's named parts, as `Grammar.captures` gives them."""
        return self._read().captures

    def _read(self) -> Reading:
        if not self.is_complete:
            raise IncompleteOutput(
                "the text was cut off, so it cannot be parsed", self.text, [self]
            )
        if self._reading is None:
            raise Error("this text was generated without a grammar, so it cannot be parsed")
        if callable(self._reading):
            self._reading = self._reading()
        return self._reading

    @property
    def steps(self) -> list[Step]:
        """How each of `token_ids` was chosen."""
        if self._steps is None:
            raise Error("no probabilities were recorded for this text; pass logprobs=True")
        return self._steps

    @property
    def logprobs(self) -> list[float]:
        """The model's own log-probability of each of `token_ids`, without the grammar."""
        return [step.token.logprob for step in self.steps]

    @property
    def overruled(self) -> list[Step]:
        """The steps at which the model's first choice was forbidden."""
        return [step for step in self.steps if step.is_overruled]

    def __repr__(self) -> str:
        text = self.text if len(self.text) <= 120 else f"{self.text[:90]}...{self.text[-27:]}"
        ending = f"finish_reason={self.finish_reason!r}, is_complete={self.is_complete}"
        return f"Output(text={text!r}, {ending})"

    def __str__(self) -> str:
        return self.text
