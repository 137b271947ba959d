"""A mutated grammar must raise `GrammarError`, or keep the engine's promises.

The inputs are tiny, so `LimitExceeded` is a failure unless the test has lowered the limit or the
input holds a huge number.

CFGDECODE_FUZZ_SECONDS makes each test run that long, from the seed CFGDECODE_FUZZ_SEED.
"""

import contextlib
import itertools
import json
import os
import random
import re
import time
from importlib import resources
from pathlib import Path

import pytest
import yaml
from oracles.walks import allowed, random_tokens

import cfgdecode
from cfgdecode import Grammar, Vocabulary

pytestmark = [
    pytest.mark.filterwarnings("ignore::cfgdecode.GrammarWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
]

REPORTS = (Path(__file__).parent / "data" / "reports.jsonl").read_bytes().splitlines()
MORE = {
    "ebnf": [
        "[1] s ::= a+ - 'aa' | [^#x20-#x7E] EOF\n@terminals\na ::= [a-c] /* note */",
        '<s> ::= <n> | <n> "," <s>\n<n> ::= 0 | 1 | ε',
        's = 3 * "a", { t - "b" }, ? white space characters ? . t = "a" … "z" | "\\n" .',
        "<s> ::= [-] <d> { , <d> } | hot tea  ; a remark\n<d> ::= a..z | [0-9]+\n<d> ::= 0-9",
        "s = { w | ~'x' }-, '!' ; a remark\nw = [ l, { l } ] ; l = 'a' | 'b' ;",
    ],
    "gbnf": [
        'root ::= (<[256]> | . "\\x41"){1,3} root?',
        'root ::= TagDispatch(("ab", a.b), excludes=("x",))\na.b[lazy] ::= [\\w]{1, -1} (=("a"))',
        'root ::= Regex("a+", json_string=true) s\ns[max_chars=2] ::= Substring("a", "b") [^]',
        "root ::= TokenTagDispatch((256, a)) !<[1,5-9]>\na ::= Token(97) | ExcludeToken(98)",
    ],
    "abnf": [
        'a = 1*b [ %s"x" / %x30-39 ] ; a remark\nb = "ab" / 2( DIGIT a )\nb =/ %d97.98',
        'list = "(" 1#3item ")" 0<prose>\nitem = *2ALPHA / list / <any character except newline>',
    ],
}
SPICE = [*"()[]{}<>|&*+?-,;.:=^$#\\/'\"\n 019é\0\ud800", "::=", "(?", "{2,", "99999999999", "EOF"]
VALUES = [None, True, 0, -1, 2.5, 10**30, 1e-9, "", "#", "a", "(", "object", [], [{}], {}, ["a"]]
KEYWORDS = [
    *("not", "allOf", "oneOf", "if", "then", "$ref", "$id", "enum", "const", "required", "type"),
    *("items", "contains", "pattern", "format", "minimum", "multipleOf", "maxLength", "minItems"),
    *("uniqueItems", "propertyNames", "patternProperties", "minProperties", "additionalProperties"),
    *("dependentRequired", "unevaluatedProperties", "prefixItems", "$schema"),
]
TOKENS = [bytes([byte]) for byte in range(256)] + [None, None]
TOKENS += random_tokens(random.Random(0), 'abx01 ",:[]{}é\\\n', count=150)
VOCABULARY = Vocabulary(TOKENS, [257])


def corpus(syntax):
    cases = [case["grammar"] for case in map(json.loads, REPORTS) if case["syntax"] == syntax]
    files = resources.files("cfgdecode.grammars").iterdir()
    if syntax != "lark":  # Those take too long to load many times.
        cases += [file.read_text("utf-8") for file in files if file.name.endswith(syntax)]
    return cases + MORE.get(syntax, [])


def seeds(count):
    seconds = float(os.environ.get("CFGDECODE_FUZZ_SECONDS", "0"))
    deadline = time.process_time() + seconds
    for seed in itertools.count(int(os.environ.get("CFGDECODE_FUZZ_SEED", "0"))):
        if time.process_time() > deadline if seconds else (count := count - 1) < 0:
            print(f"stopped before seed {seed}")
            return
        yield seed


def mutated_text(rng, sources):
    text = rng.choice(sources)
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randint(0, len(text)), rng.choice(sources)
        offset = rng.randrange(len(other))
        insert = rng.choice(["", rng.choice(SPICE), other[offset : offset + rng.randint(1, 20)]])
        text = text[:start] + insert + text[start + rng.choice([0, 0, 1, 1, 5, 10**6]) :]
    return text


def mutated_schema(rng, sources):
    schema = json.loads(json.dumps(rng.choice(sources)))
    for _ in range(rng.randint(1, 3)):
        place, other = schema, json.loads(json.dumps(rng.choice(sources)))
        while rng.random() < 0.5 and (inner := [v for v in place.values() if isinstance(v, dict)]):
            place = rng.choice(inner)
        if rng.random() < 0.4:
            place.update(other)
        else:
            value = rng.choice([rng.choice(VALUES), rng.randint(0, 4), other, [other, dict(place)]])
            place[rng.choice([*place, *KEYWORDS])] = json.loads(json.dumps(value))
    return json.dumps(schema)


def mutant(rng, syntax, sources):
    source = (mutated_schema if syntax == "json_schema" else mutated_text)(rng, sources)
    options = rng.choice(
        {
            "ebnf": [{}, {"skip": " +"}],
            "json_schema": [{}, {"key_order": "any", "whitespace": "compact"}],
            "lark": [{}, {"parser": "lalr"}, {"lexer": "dynamic_complete"}, {"lexer": "basic"}],
        }.get(syntax, [{}])
    )
    try:
        grammar = getattr(Grammar, f"from_{syntax}")(source, **options)
        return source, grammar, grammar.compile(VOCABULARY)
    except cfgdecode.GrammarError:
        return source, None, None
    except cfgdecode.VocabularyError:
        assert syntax == "gbnf" and re.search(
            "<|Token", source
        )  # It names a token that does not exist.
        return source, None, None
    except cfgdecode.LimitExceeded as error:
        if asks_for_a_huge_count(source):
            return source, None, None
        error.add_note(ascii((source, options)))
        raise


def asks_for_a_huge_count(source):
    return bool(re.search(r"\d{5}|e\+", source))


@contextlib.contextmanager
def told(*notes, may_reach_limit=False):
    """Attach `notes` to a failure, so that it can be reproduced."""
    try:
        yield
    except BaseException as error:
        if may_reach_limit and isinstance(error, cfgdecode.LimitExceeded):
            return
        error.add_note(ascii(notes))
        raise


SYNTAXES = ["ebnf", "abnf", "gbnf", "regex", "json_schema", "lark"]


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_front_end(syntax):
    sources, compiled = corpus(syntax), 0
    for seed in seeds(300):
        rng = random.Random(seed)
        with told(seed):
            source, _, constraint = mutant(rng, syntax, sources)
        if constraint is None or asks_for_a_huge_count(source):
            continue
        compiled += 1
        with told(seed, source):
            matcher, ids = constraint.matcher(), []
            while len(ids) < 6 and (choices := [i for i in allowed(matcher) if i != 257]):
                ids.append(rng.choice(choices))
                assert matcher.advance(ids[-1])
            ids += matcher.shortest_completion()
            assert constraint.matcher().count_allowed([*ids, 257]) == len(ids) + 1
            # A token given by its id need not be text.
            if syntax == "gbnf" and re.search(r"<\[|Token", source):
                continue
            text = b"".join(TOKENS[i] for i in ids).decode()
            if syntax == "json_schema":
                json.loads(text)
            elif syntax == "regex" and not re.search(r"\\[pPz]|\\[xu]\{|\[:|\(\?<\w", source):
                assert re.fullmatch(source, text)
    assert compiled > 10


def test_yaml_files(tmp_path):
    sources = [yaml.safe_dump(schema) for schema in corpus("json_schema")]
    sources.append("$defs: {a: &a {$ref: 'b.yaml#/items'}}\nitems: {<<: *a, enum: [!!int 1, ~]}")
    (tmp_path / "b.yaml").write_text("items: {type: [integer, null], not: {$ref: a.yaml}}")
    read = 0
    for seed in seeds(300):
        source = mutated_text(random.Random(seed), sources)
        (tmp_path / "a.yaml").write_bytes(source.encode(errors="surrogatepass"))
        is_huge = asks_for_a_huge_count(source)
        with (
            told(seed, source, may_reach_limit=is_huge),
            contextlib.suppress(cfgdecode.GrammarError),
        ):
            json.loads(Grammar.from_file(tmp_path / "a.yaml").sample(seed))
            read += 1
    assert read > 10


def test_matcher_calls(monkeypatch):
    sources, steps = {syntax: corpus(syntax) for syntax in SYNTAXES}, 0
    roomy = cfgdecode.limits.step_work
    for seed in seeds(300):
        rng = random.Random(seed)
        monkeypatch.setattr(cfgdecode.limits, "cache_bytes", rng.choice([1 << 18, 1 << 24]))
        syntax = rng.choice(SYNTAXES)
        source, grammar, constraint = mutant(rng, syntax, sources[syntax])
        is_huge = asks_for_a_huge_count(source)
        sequences = [(constraint.matcher(), [])] if constraint else []
        for _ in range(30 * len(sequences)):
            matcher, history = rng.choice(sequences)
            step_work = rng.choice([50, 2000, roomy])
            monkeypatch.setattr(cfgdecode.limits, "step_work", step_work)
            with told(seed, source, may_reach_limit=step_work < roomy or is_huge):
                call(rng, matcher, history, sequences)
                steps += 1
        monkeypatch.setattr(cfgdecode.limits, "step_work", roomy)
        for matcher, history in sequences:
            with told(seed, source, may_reach_limit=is_huge):
                fresh = grammar.compile(VOCABULARY).matcher()
                assert all(map(fresh.advance, history))
                assert allowed(matcher) == allowed(fresh)
    assert steps > 1000


def call(rng, matcher, history, sequences):
    roll = rng.random()
    if roll < 0.07:
        sequences.append((matcher.fork(), list(history)))
    elif roll < 0.15:
        count = rng.randint(0, min(len(history), 3))
        matcher.rollback(count)
        del history[len(history) - count :]
    elif roll < 0.3:
        ids = rng.choice([matcher.forced_tokens, matcher.shortest_completion])()
        assert matcher.count_allowed(ids) == len(ids)
    else:
        choices = allowed(matcher)
        token = rng.choice(choices) if roll < 0.8 else rng.randrange(len(TOKENS))
        assert matcher.advance(token) == (token in choices)
        history += [token] * (token in choices)
