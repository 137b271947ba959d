"""A matcher for servers that step many requests in one loop, where an exception ends them all."""

import logging
from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

from cfgdecode._core import Matcher
from cfgdecode.engine.masks import allow_only
from cfgdecode.errors import Error

_logger = logging.getLogger(__name__)


class GuardedMatcher:
    """Turns a failed step, such as `LimitExceeded`, into a rejected token.

    A host aborts only the request whose token is rejected, but has no way to hear of a failure
    while a mask is filled. So after a failure the mask allows one decoy token, which is rejected
    when it arrives. The decoy is never an end token, which SGLang would report as a success.

    Tokens that a host sends after the end are counted and otherwise ignored.
    """

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._vocabulary = matcher.constraint.vocabulary
        self._surplus = 0
        self.failure: Error | None = None

    @property
    def is_finished(self) -> bool:
        return self._matcher.is_finished

    def advance(self, token: int) -> bool:
        if self._matcher.is_finished:
            self._surplus += 1
            return True
        if self.failure is None and 0 <= token < self._vocabulary.size:
            try:
                return self._matcher.advance(token)
            except Error as error:
                self._fail(error)
        return False

    def advance_all(self, tokens: Sequence[int]) -> bool:
        """Takes all of `tokens`, or else changes nothing."""
        failure = self.failure
        for count, token in enumerate(tokens):
            if not self.advance(token):
                self.rollback(count)
                self.failure = failure
                return False
        return True

    def count_allowed(self, tokens: Sequence[int]) -> int:
        """How many of `tokens` are allowed, up to an end token. A failure here is forgotten."""
        failure, count = self.failure, 0
        while count < len(tokens) and not self.is_finished and self.advance(tokens[count]):
            count += 1
        self._matcher.rollback(count)
        self.failure = failure
        return count

    def fill_mask(self, mask: Any, row: int) -> None:
        """`mask` is a CPU tensor."""
        if self.failure is None:
            try:
                return self._matcher.fill_mask(mask, row)
            except Error as error:
                self._fail(error)
        vocabulary = self._vocabulary
        # A special token is best, since hosts leave it out of the text.
        tokens = chain(vocabulary.special_tokens.values(), range(vocabulary.size))
        decoy = next(token for token in tokens if token not in vocabulary.eos_token_ids)
        allow_only(mask.numpy()[row], [decoy])

    def rollback(self, count: int) -> None:
        surplus = min(count, self._surplus)
        self._matcher.rollback(count - surplus)
        self._surplus -= surplus
        if count > surplus:  # The failure was on a draft that is now withdrawn.
            self.failure = None

    def reset(self) -> None:
        self._matcher.reset()
        self._surplus, self.failure = 0, None

    def fork(self) -> Self:
        twin = type(self)(self._matcher.fork())
        twin._surplus, twin.failure = self._surplus, self.failure
        return twin

    def _fail(self, error: Error) -> None:
        _logger.error("cfgdecode cannot continue a text: %s", error)
        self.failure = error
