import random

import numpy as np

from cfgdecode import Grammar, Vocabulary
from cfgdecode.decoding.rows import Rows
from cfgdecode.decoding.sequence import Sequence

VOCABULARY = Vocabulary([b"(", b")", b"x"], eos_token_ids=3)


def state(matcher):
    return matcher and (matcher.is_finished, matcher.shortest_completion())


def replayed(constraint, tokens):
    matcher = constraint.matcher()
    for token in tokens:
        if not matcher.is_finished and not matcher.advance(token):
            return None
    return matcher


def test_following_shuffled_and_rewound_rows_equals_replaying_them():
    grammars = ['root ::= "(" root ")" | "x"', 'root ::= "(" root "x" ")" | "x"']
    constraints = [Grammar.from_gbnf(text).compile(VOCABULARY) for text in grammars]
    rng, rows, batch = random.Random(0), Rows(list(map(Sequence, constraints))), [[]] * 6
    rows.replay(np.zeros((6, 0), dtype=np.int64))
    for _ in range(500):
        kept = rng.randint(0, len(batch[0])) if rng.random() < 0.2 else len(batch[0])
        parents = [rng.choice(batch[row // 3 * 3 :][:3])[:kept] for row in range(6)]
        batch = [[*parent, rng.choice([0, 0, 0, 1, 2, 3])] for parent in parents]
        assert rows.follow(np.array(batch))
        for row, tokens in enumerate(batch):
            assert state(rows.sequences[row].matcher) == state(
                replayed(constraints[row // 3], tokens)
            )
