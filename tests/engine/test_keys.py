"""Sets and objects: no key comes twice, and running out of keys is no dead end."""

import random
import re
from itertools import permutations

import pytest
from oracles.walks import check_against_judge, random_tokens

from cfgdecode import Grammar, ir, limits
from cfgdecode.frontends.regex.reader import read_regex

KEYS = ["a", "a|b", "a+", "[ab]{1,2}", "b|ab|aa", "[a-z]+", "ab?", "a*b"]
LISTED = ["1", "11", "1b", "1ba", "1bb", "11a"]


@pytest.mark.parametrize("seed", range(300))
def test_members_agree_with_a_direct_check(seed, monkeypatch):
    if seed % 20 == 0:
        monkeypatch.setattr(limits, "cache_bytes", 0)
    rng = random.Random(seed)
    key, rest = rng.choice(KEYS), rng.choice(["", "", "1"])
    listed = {entry: rng.random() < 0.3 for entry in rng.sample(LISTED, rng.randint(0, 4))}
    low, high = rng.randint(0, 3), rng.choice([None, None, 3])
    order = rng.choice(ir.KEY_ORDERS)
    passable = {index for index in range(len(listed)) if rng.random() < 0.3}
    unlisted = [(key, rest)]
    if seed % 4 == 3:
        unlisted = [(key.replace("z", "b"), rest), (rng.choice(["c", "c+"]), "")]
    needed = [
        (rng.randrange(len(unlisted)), rng.choice(["", "1", "1?", "11"]))
        for _ in range(rng.choice([0, 0, 1, 1, 2]))
    ]

    def is_in_order(entries):
        names = list(listed)
        ranks = [names.index(e) if e in listed else len(listed) for e in entries]
        if order == "required":
            return all(
                name in entries[:place]
                for place, rank in enumerate(ranks)
                for index, name in enumerate(names[:rank])
                if listed[name] and index not in passable
            )
        if not any(listed.values()):
            ranks = [rank for rank in ranks if rank < len(listed)]
        return order == "any" or ranks == sorted(ranks)

    def fit_their_patterns(entries):
        wanted = [f"(?:{unlisted[index][0]}){own}" for index, own in needed]
        free = "|".join(f"(?:{pattern}){own}" for pattern, own in unlisted)
        return any(
            all(map(re.fullmatch, wanted, picks))
            and all(e in picks or re.fullmatch(free, e) for e in entries)
            for picks in permutations(entries, len(needed))
        )

    def is_valid(text):
        entries = text.split(",") if text else []
        keys = [e if e in listed else e.rstrip("1") for e in entries]
        return (
            low <= len(entries) <= (high or len(entries))
            and len(set(keys)) == len(entries)
            and fit_their_patterns([e for e in entries if e not in listed])
            and all(entry in entries for entry in listed if listed[entry])
            and is_in_order(entries)
        )

    def as_entry(text):
        """An entry that begins with a literal is offered through a trie of the keys."""
        cut = rng.randint(1, len(text))
        tail = ir.Repeat(ir.NOTHING) if cut == len(text) else ir.Text(text[cut:])
        return rng.choice([ir.Text(text), *[ir.Sequence((ir.Text(text[:cut]), tail))] * 3])

    members = ir.Members(
        tuple((as_entry(entry), is_required) for entry, is_required in listed.items()),
        tuple((read_regex(pattern), ir.Text(own)) for pattern, own in unlisted),
        ir.Text(","),
        low,
        high,
        order,
        passable,
        tuple((index, read_regex(own)) for index, own in needed),
    )
    alphabet = "ab1," if len(unlisted) == 1 else "abc1,"
    tokens = random_tokens(rng, alphabet + ",", count=70, longest=6)
    check_against_judge(Grammar._from_ir(members), is_valid, alphabet, rng, 5, tokens=tokens)


@pytest.mark.parametrize("seed", range(30))
def test_entries_without_a_key_may_repeat(seed):
    rng = random.Random(seed)
    needed = sorted(rng.choices(["a", "b", "[ab]b?"], k=rng.randint(0, 3)))
    low, high = rng.randint(0, 3), rng.choice([None, 2, 3])

    def is_valid(text):
        entries = text.split(",") if text else []
        return low <= len(entries) <= (high or len(entries)) and any(
            all(map(re.fullmatch, needed + ["a|bb?"] * len(entries), order))
            for order in permutations(entries)
            if len(order) >= len(needed)
        )

    unlisted = ((ir.EMPTY, read_regex("a|bb?")),)
    rests = tuple((0, read_regex(pattern)) for pattern in needed)
    members = ir.Members((), unlisted, ir.Text(","), low, high, needed=rests)
    check_against_judge(Grammar._from_ir(members), is_valid, "ab,", rng, 6)


@pytest.mark.parametrize("seed", range(10))
def test_any_name_but_these(seed):
    rng = random.Random(seed)
    names = {"".join(rng.choices("abé", k=rng.randint(1, 3))) for _ in range(4)}
    others = ir.Difference(read_regex("[^,]+,"), ir.choice(ir.Text(f"{n},") for n in names))

    def is_valid(text):
        *parts, last = text.split(",")
        return not last and all(part and part not in names for part in parts)

    tokens = random_tokens(rng, "abé,", count=70) + [bytes([b]) for b in range(0x63, 0x7F)]
    grammar = Grammar._from_ir(ir.Repeat(ir.Terminal(others)))
    assert check_against_judge(grammar, is_valid, "abé,", rng, tokens=tokens)


def test_a_class_of_keys_with_one_text_of_each_length():
    schema = {"patternProperties": {"[^_]": {"type": "string"}}, "dependentRequired": {"a": ["b"]}}
    grammar = Grammar.from_json_schema({"type": "object", **schema})
    assert grammar.accepts('{"__": 1, "_": 2, "c": "x"}')
    assert not grammar.accepts('{"c": 1}')
    assert not grammar.accepts('{"a": "x"}')
