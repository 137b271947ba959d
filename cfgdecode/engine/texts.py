"""Tests a whole text against a grammar, explains a mismatch, and samples random texts.

These use the same engine as generation does, on a vocabulary of single bytes.
"""

import random

from cfgdecode._core import Constraint, Matcher
from cfgdecode.engine.masks import next_tokens

MAX_EXPECTED = 12
MAX_FREE_BYTES = 120  # After at most this many, a sample takes the shortest completion.


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")  # No grammar accepts the bytes of a surrogate.


def accepts(on_bytes: Constraint, text: str) -> bool:
    return on_bytes.matcher().can_end_after(_encode(text))


def explain(on_bytes: Constraint, text: str) -> str | None:
    if accepts(on_bytes, text):
        return None
    matcher, data = on_bytes.matcher(), _encode(text)
    good = data[: matcher.count_allowed(data)].decode("utf-8", "ignore")
    all(map(matcher.advance, good.encode()))
    line_start = good.rfind("\n") + 1
    column, line = len(good) - line_start, good.count("\n") + 1
    shown_start = max(line_start, len(good) - 60)
    excerpt = text[shown_start : len(good) + 30].partition("\n")[0].replace("\t", " ")
    found = repr(text[len(good)]) if len(good) < len(text) else "the end of the text"
    return (
        f"line {line}, column {column + 1}: found {found}, but expected {_expected(matcher)}\n"
        f"  {excerpt}\n  {' ' * (len(good) - shown_start)}^"
    )


def _next_bytes(matcher: Matcher) -> list[int]:
    return [token for token in next_tokens(matcher).tolist() if token < 256]


def _expected(matcher: Matcher) -> str:
    """List the next characters, each with the text that it forces. Long runs become ranges."""
    words: list[str] = []
    runs: list[list[int]] = []
    for byte in _next_bytes(matcher):
        matcher.advance(byte)
        word = (bytes([byte]) + matcher.forced_bytes()).decode("utf-8", "ignore")[:30]
        matcher.rollback(1)
        if len(word) > 1 or byte >= 0x80:
            words.append(repr(word) if word else "a non-ASCII character")
        elif runs and runs[-1][-1] == byte - 1:
            runs[-1].append(byte)
        else:
            runs.append([byte])
    for run in runs:
        characters = [repr(chr(byte)) for byte in run]
        words += [f"{characters[0]} to {characters[-1]}"] if len(run) > 4 else characters
    words = [*dict.fromkeys(words), *["the end of the text"] * matcher.can_end]
    if len(words) > MAX_EXPECTED:
        words[MAX_EXPECTED - 1 :] = [f"one of {len(words) - MAX_EXPECTED + 1} more"]
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def sample(on_bytes: Constraint, seed: int | None) -> str:
    rng = random.Random(seed)
    matcher, data = on_bytes.matcher(), bytearray()
    free_bytes = rng.randint(1, MAX_FREE_BYTES)
    while len(data) < free_bytes and not (matcher.can_end and rng.random() < 0.1):
        choices = _next_bytes(matcher)
        if not choices:
            break
        data.append(rng.choices(choices, _weights(choices))[0])
        matcher.advance(data[-1])
    return (data + bytes(matcher.shortest_completion())).decode()


def _weights(choices: list[int]) -> list[float]:
    """Favour printable characters, and keep the many letters from crowding out punctuation."""
    letters = sum(chr(byte).isalpha() for byte in choices if byte < 0x80)
    return [
        0.02 if not 0x20 <= byte < 0x7F and byte != 0x0A
        else min(1, 8 / letters) if chr(byte).isalpha()
        else 1
        for byte in choices
    ]  # fmt: skip
