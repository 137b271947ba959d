import json
import random

import pytest

from cfgdecode import Error
from cfgdecode.decoding.partial import partial_value

SCALARS = [None, True, False, 0, -12, 3.5e-7, 10**30, "", "room 12", 'a"\\', "é🦀\n", "-1e", "tru"]


def random_value(draw, depth):
    if depth == 0 or draw.random() < 0.3:
        return draw.choice(SCALARS)
    items = [random_value(draw, depth - 1) for _ in range(draw.randrange(4))]
    return items if draw.random() < 0.5 else {f'k"{i}': item for i, item in enumerate(items)}


def begins(part, whole):
    """Whether `whole` only adds to the end of `part`."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return [*part] == [*whole][: len(part)] and begins([*part.values()], [*whole.values()])
    if isinstance(part, list) and isinstance(whole, list):
        last = len(part) - 1
        return not part or (part[:last] == whole[:last] and begins(part[last], whole[last]))
    return whole.startswith(part) if isinstance(part, str) else repr(part) == repr(whole)


def test_a_partial_value_only_ever_grows():
    draw = random.Random(0)
    for _ in range(200):
        value = random_value(draw, 3)
        text = json.dumps(value, ensure_ascii=draw.random() < 0.5, indent=draw.choice([None, 1]))
        parts = [partial_value(text[:end], False) for end in range(len(text) + 1)]
        for part, later in zip(parts, [*parts[1:], value], strict=True):
            assert part is None or begins(part, later), text
        assert partial_value(text, True) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" ", None),
        ("12", None),
        ('"room 12', "room 12"),
        ('{"a": 1, "b', {"a": 1}),
        ('{"a": [1, 23', {"a": [1]}),
        ('{"a": [true', {"a": [True]}),
        ('[{"a": "x\\u00', [{"a": "x"}]),
    ],
)
def test_it_has_all_that_is_known(text, value):
    assert partial_value(text, False) == value


@pytest.mark.parametrize(("text", "is_complete"), [("PROGRAM", False), ("2024-01-05", True)])
def test_other_text_is_an_error(text, is_complete):
    with pytest.raises(Error, match="not JSON"):
        partial_value(text, is_complete)
