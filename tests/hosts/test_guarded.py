import pytest
import torch

from cfgdecode import DeadEnd, Grammar, Vocabulary
from cfgdecode.engine.masks import allowed_ids
from cfgdecode.hosts.guarded import GuardedMatcher

A, AB, C, END = range(4)


@pytest.fixture
def matcher():
    """After the token `a`, no token fits: `b` only comes inside `ab`."""
    vocabulary = Vocabulary([b"a", b"ab", b"c"], END)
    return GuardedMatcher(Grammar.from_regex("abc").compile(vocabulary).matcher())


def allowed(matcher):
    mask = torch.full((2, 1), -1, dtype=torch.int32)
    matcher.fill_mask(mask, 1)
    return allowed_ids(mask[1].numpy()).tolist()


def test_a_failed_mask_leads_to_a_rejected_token_until_it_is_rolled_back(matcher):
    assert matcher.advance(A)
    [decoy] = allowed(matcher)
    assert decoy != END
    assert isinstance(matcher.failure, DeadEnd)
    assert not matcher.advance(decoy)
    matcher.rollback(1)
    assert matcher.count_allowed([AB, C]) == 2


def test_tokens_after_the_end_can_be_rolled_back(matcher):
    assert all(map(matcher.advance, [AB, C, END, A, A]))
    matcher.rollback(2)
    assert matcher.is_finished
    matcher.rollback(2)
    assert allowed(matcher) == [C]


@pytest.mark.parametrize(
    ("draft", "count"), [([AB, C, END, END], 3), ([AB, -1], 1), ([AB, 99], 1), ([C], 0)]
)
def test_a_draft_is_checked_and_not_taken(matcher, draft, count):
    assert matcher.count_allowed(draft) == count
    assert allowed(matcher) == [A, AB]
