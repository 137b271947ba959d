"""Sets of tokens that a grammar names by id: ranges, and every token but some."""

import pytest
from oracles.walks import allowed

from cfgdecode import Grammar, GrammarError, Vocabulary, VocabularyError, ir

# Token 4 is special, 5 ends the text, and 6 and 7 only pad the mask.
VOCABULARY = Vocabulary([b"a", b"b", b"ab", b"c"], [5], size=8, special_tokens={"<s>": 4, "<e>": 5})


def matcher(*tokens, negated=False):
    node = ir.Sequence((ir.Tokens(tokens, negated=negated), ir.Text("c")))
    return Grammar._from_ir(node).compile(VOCABULARY).matcher()


@pytest.mark.parametrize(
    ("tokens", "negated", "expected"),
    [
        ((0, range(2, 5)), False, [0, 2, 3, 4]),
        ((), True, [0, 1, 2, 3, 4]),
        ((range(1, 3), "<s>"), True, [0, 3]),
    ],
)
def test_the_first_mask_is_the_set(tokens, negated, expected):
    assert sorted(allowed(matcher(*tokens, negated=negated))) == expected


@pytest.mark.parametrize("negated", [False, True])
@pytest.mark.parametrize("token", [range(3, 9), range(10**30), "<absent>"])
def test_tokens_must_be_in_the_vocabulary(token, negated):
    with pytest.raises(VocabularyError):
        matcher(token, negated=negated)


def test_any_other_token_needs_a_vocabulary():
    with pytest.raises(GrammarError, match="vocabulary"):
        Grammar._from_ir(ir.Tokens((), negated=True)).accepts("a")
