"""Small vocabularies, and checks of every mask bit against a judge of whole texts."""

import itertools

import numpy as np

from cfgdecode import GrammarError, Vocabulary


def random_tokens(rng, alphabet, count=40, longest=4):
    """Every single byte, and pieces that may split a character. A few tokens occur twice."""
    tokens = [bytes([byte]) for byte in sorted(set("".join(alphabet).encode()))]
    while len(tokens) < count:
        text = "".join(rng.choices(alphabet, k=longest + 1)).encode()
        start = rng.randint(0, 1)
        tokens.append(text[start : start + rng.randint(2, longest)])
    tokens += rng.sample(tokens, 3)
    rng.shuffle(tokens)
    return tokens


def vocabulary_of(tokens, rng):
    """The size varies because a large vocabulary keeps token sets as lists, not as bitmaps."""
    return Vocabulary(tokens, [len(tokens)], size=len(tokens) + rng.choice([1, 5000]))


def allowed(matcher):
    mask = np.full((matcher.constraint.vocabulary.size + 31) // 32, -1, dtype="<i4")
    matcher.fill_mask(mask)
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()


def all_texts(alphabet, longest):
    return [
        "".join(chars)
        for length in range(longest + 1)
        for chars in itertools.product(alphabet, repeat=length)
    ]


def check_against_judge(grammar, is_valid, alphabet, rng, longest=5, walks=4, tokens=None):
    """A forbidden token must begin no short valid text; an allowed one must lead to a valid text.

    Returns whether the language has any text.
    """
    texts = all_texts(alphabet, longest)
    valid = [text.encode() for text in texts if is_valid(text)]
    rest_after = {}
    for data in sorted(valid, key=len):
        for length in range(len(data) + 1):
            rest_after.setdefault(data[:length], len(data) - length)
    tokens = tokens or random_tokens(rng, alphabet)
    try:
        constraint = grammar.compile(vocabulary_of(tokens, rng))
    except GrammarError:
        assert not valid
        return False
    valid_set = set(valid)
    assert [text for text in texts if grammar.accepts(text) != (text.encode() in valid_set)] == []
    checked = set()
    for _ in range(walks):
        matcher, data = constraint.matcher(), b""
        for _ in range(4):
            ids = allowed(matcher)
            assert (len(tokens) in ids) == matcher.can_end == (matcher.shortest_completion() == [])
            for token_id, token in enumerate(tokens):
                assert matcher.advance(token_id) == (token_id in ids), (data, token)
                if token_id not in ids:
                    assert data + token not in rest_after, (data, token)
                    continue
                if data + token not in checked:
                    checked.add(data + token)
                    rest = b"".join(tokens[i] for i in matcher.shortest_completion())
                    assert is_valid((data + token + rest).decode()), (data, token, rest)
                    assert len(rest) <= rest_after.get(data + token, len(rest)), (data, token, rest)
                matcher.rollback(1)
            choices = [i for i in ids if i < len(tokens)]
            if not choices:
                break
            token_id = min(rng.choices(choices, k=2), key=lambda i: len(tokens[i]))
            matcher.advance(token_id)
            data += tokens[token_id]
    return True
