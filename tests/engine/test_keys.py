"""Sets and objects: no key comes twice, and running out of keys is no dead end."""

import random
import re
from itertools import permutations

import pytest
from oracles.walks import all_texts, allowed, check_against_judge, random_tokens, vocabulary_of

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


@pytest.mark.parametrize("seed", range(12))
def test_a_wide_object_offers_exactly_its_unused_keys(seed, any_cache):
    rng = random.Random(seed)
    names = list(
        dict.fromkeys("".join(rng.choices("aab", k=rng.randint(1, 9))) for _ in range(400))
    )
    required = rng.sample(names, rng.choice([0, 3, 60]))
    order = ir.KEY_ORDERS[seed % 3]
    schema = {"properties": {name: {"const": 10 ** rng.randrange(4)} for name in names}}
    schema |= {"type": "object", "required": required, "additionalProperties": False}
    schema |= {"maxProperties": len(required) + 5} if seed % 4 == 3 else {}
    entries = {name: f'"{name}":{own["const"]}' for name, own in schema["properties"].items()}
    tokens = [b"{", b"}", b",", b":", b"0", b"1", *random_tokens(rng, 'aab"', 60, 6)]
    tokens += [b'":', b'a":1', b'b":10', b'"ab":100', b'ba":1000']
    grammar = Grammar.from_json_schema(schema, whitespace="compact", key_order=order)
    matcher = grammar.compile(vocabulary_of(tokens, rng)).matcher()

    def write(text):
        assert all(matcher.advance(tokens.index(char.encode())) for char in text)

    unused, written, mark = names, [], "{"
    for _ in range(30):
        due = [name for name in unused if name in required]
        offered = unused[: unused.index(due[0]) + 1] if due and order != "any" else unused
        if len(written) + len(due) == schema.get("maxProperties"):
            offered = [name for name in offered if name in due]
        if not offered:
            break
        write(mark)
        entry = entries[name := rng.choice(offered)]
        for length, char in enumerate(entry[: len(name) + 2]):
            fitting = [other for other in offered if entries[other].startswith(entry[:length])]
            rests = [entries[other][length:].encode() for other in fitting]
            ids = [i for i, token in enumerate(tokens) if any(r.startswith(token) for r in rests)]
            assert [i for i in allowed(matcher) if tokens[i] != b"}"] == ids
            write(char)
        write(entry[len(name) + 2 :])
        written.append(name)
        start = unused.index(name) if order == "declared" else 0
        unused, mark = [other for other in unused[start:] if other != name], ","
    rest = b"".join(tokens[i] for i in matcher.shortest_completion())
    assert len(rest) == 1 + sum(1 + len(entries[name]) for name in unused if name in required)


@pytest.mark.parametrize("seed", range(20))
def test_a_set_of_long_numbers_or_names(seed, any_cache):
    """Keys of a bounded length, which can mostly go on past all the earlier ones."""
    rng = random.Random(seed)
    longest = rng.randint(3, 7)
    key = rng.choice([f"[01]{{1,{longest}}}", f"[01]{{{longest}}}", f"(?=.*1)[01]{{2,{longest}}}"])
    texts = {text for text in all_texts("01", longest) if re.fullmatch(key, text)}
    members = ir.Members((), ((ir.FullMatch(read_regex(key)), ir.EMPTY),), ir.Text(","), 1)
    tokens = random_tokens(rng, "0101,", 60, rng.choice([2, 3, 8]))
    matcher = Grammar._from_ir(members).compile(vocabulary_of(tokens, rng)).matcher()

    def can_go_on(text):
        *done, last = text.split(",")
        unused = texts.difference(done)
        return len(unused) + len(done) == len(texts) and any(t.startswith(last) for t in unused)

    text = ""
    for _ in range(40):
        ids = [i for i, token in enumerate(tokens) if can_go_on(text + token.decode())]
        assert [i for i in allowed(matcher) if i < len(tokens)] == ids, text
        if ids:
            matcher.advance(token := rng.choice(ids))
            text += tokens[token].decode()
