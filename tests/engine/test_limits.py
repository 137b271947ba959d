"""Hostile input, limits, interrupts, threads and processes."""

import itertools
import pickle
import random
import signal
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import pytest
from oracles.walks import allowed, random_tokens

import cfgdecode
from cfgdecode import Grammar, LimitExceeded, Vocabulary, limits

READERS = [
    (Grammar.from_ebnf, "a = ", "("),
    (Grammar.from_gbnf, "root ::= ", "("),
    (Grammar.from_lark, "start: ", "("),
    (Grammar, "start: ", "["),
    (Grammar.from_regex, "", "("),
    (Grammar.from_json_schema, '{"enum": ', "["),
]
TOKENS = random_tokens(random.Random(0), 'ab1,"[] é', count=400)


def vocabulary():
    return Vocabulary(TOKENS, [len(TOKENS)])


@pytest.mark.parametrize("read, opening, bracket", READERS)
def test_oversized_and_unfinished_input(read, opening, bracket):
    for text in (opening + bracket * 200_000, opening + '"a" ' * 25_000_000, opening + bracket):
        with pytest.raises(cfgdecode.Error):
            read(text).compile(vocabulary())


def test_deep_nesting_is_refused_and_a_long_chain_is_not():
    with pytest.raises(LimitExceeded, match="nested"):
        Grammar.from_regex("(?=a)" + "(a(" * 2000 + "b" + ")*)?" * 2000).accepts("a")
    chain = "".join(f'r{n} ::= "[" r{n + 1} "]" | r{n + 1}\n' for n in range(20_000))
    grammar = Grammar(f'root ::= r0\n{chain}r20000 ::= "a" root?')
    assert allowed(grammar.compile(vocabulary()).matcher())
    assert pickle.loads(pickle.dumps(grammar)).accepts("[[aa]]")


@pytest.mark.parametrize("work", [1, 10, 30, 100, 200, 300])
def test_a_step_past_its_limit_changes_nothing(work, monkeypatch):
    grammar = Grammar.from_json_schema({"items": {"type": "string"}, "uniqueItems": True})
    matcher, roomy = (grammar.compile(vocabulary()).matcher() for _ in range(2))
    rng, refusals = random.Random(work), 0
    for byte in '["a", "é1", "aa"]'.encode():
        with monkeypatch.context() as patch:
            patch.setattr(limits, "step_work", work)
            for _ in range(rng.randint(1, 3)):
                try:
                    allowed(matcher)
                except LimitExceeded as error:
                    assert "limits.step_work" in str(error)
                    refusals += 1
        assert allowed(matcher) == allowed(roomy)
        assert all(each.advance(TOKENS.index(bytes([byte]))) for each in (matcher, roomy))
    assert refusals


def test_a_compile_past_its_limit_leaves_the_vocabulary_whole(monkeypatch):
    shared, grammar = vocabulary(), Grammar.from_lark('start: /[ab]+/ ("," start)?\n%ignore " "')
    Grammar.from_regex("a").compile(shared)
    with monkeypatch.context() as patch:
        for work in range(0, 400, 7):
            patch.setattr(limits, "compile_work", work)
            with pytest.raises(LimitExceeded, match=r"limits\.compile_work"):
                grammar.compile(shared)
    expected = allowed(grammar.compile(vocabulary()).matcher())
    assert allowed(grammar.compile(shared).matcher()) == expected


ENDLESS_WORK = """
import signal
import cfgdecode
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
cfgdecode.limits.compile_work = 2**60
# Two ways to say one thing; proving that takes 2**40 states.
grammar = cfgdecode.Grammar.from_regex(r"(?![ab]*a[ab]{40}$)(a|b)*a[ab]{20}[ab]{20}")
print("working", flush=True)
try:
    grammar.accepts("a")
except KeyboardInterrupt:
    print(cfgdecode.Grammar.from_regex("a+").accepts("aa"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_interrupts_long_work():
    command = [sys.executable, "-c", ENDLESS_WORK]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "working\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "True\n"
        finally:
            process.kill()


def walk(grammar, shared, seed):
    rng, matcher, masks = random.Random(seed), grammar.compile(shared).matcher(), []
    while len(masks) < 25 and not matcher.is_finished:
        masks.append(allowed(matcher))
        matcher.advance(rng.choice(masks[-1]))
    return masks


@pytest.mark.parametrize("cache_bytes", [1 << 26, 150_000])
def test_threads_get_the_same_masks_as_one(cache_bytes, monkeypatch):
    lark = 'start: "[" item* "]"\nitem: /[ab]+/ | /1+/ "," | start\n%ignore " "'
    grammars = [
        Grammar.from_lark(lark),
        Grammar.from_lark(lark, parser="lalr"),
        *(Grammar.from_regex(f"([^,]{{1,{n}}},)+") for n in range(2, 6)),
        Grammar.from_json_schema({"type": "array", "items": {"type": "string", "maxLength": 5}}),
    ]
    jobs = list(itertools.product(grammars, range(24)))
    alone = vocabulary()
    expected = [walk(grammar, alone, seed) for grammar, seed in jobs]
    monkeypatch.setattr(limits, "cache_bytes", cache_bytes)
    shared, interval = vocabulary(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda job: walk(job[0], shared, job[1]), jobs)) == expected
    finally:
        sys.setswitchinterval(interval)


SLOW_TO_WALK = ".*[aeiou].{8}"


def in_every_pause(work, interruption):
    """Runs `interruption` wherever another thread could get in, and returns what `work` does."""
    sys.setprofile(
        lambda frame, event, _: (
            event == "call" and frame.f_code is nullcontext.__enter__.__code__ and interruption()
        )
    )
    try:
        return work()
    finally:
        sys.setprofile(None)


def test_steps_in_the_pauses_of_a_long_step_change_no_mask(load_tokenizer):
    patterns = [r"(?:[^ ]{1,9} ){1,30}", r"(?=.*\d)(?=.*[A-Z]).{8,20}", SLOW_TO_WALK, "[^e]+x?"]
    patterns += [f".*[{vowels}].{{7}}" for vowels in ("aei", "eou", "ist")]
    grammars = [Grammar.from_regex(pattern) for pattern in patterns]
    grammars.append(
        Grammar.from_json_schema({"format": "email", "maxLength": 30, "type": "string"})
    )
    alone, shared = (Vocabulary.from_tokenizer(load_tokenizer("gpt2")) for _ in "12")

    def masks(constraint, seed):
        rng, matcher, found = random.Random(seed), constraint.matcher(), []
        while len(found) < 3 and not matcher.is_finished:
            found.append(allowed(matcher))
            matcher.advance(rng.choice(found[-1]))
        return found

    constraints, results = [grammar.compile(shared) for grammar in grammars], []
    jobs = iter(itertools.product(range(6), range(len(grammars))))

    def run_next():
        for seed, index in itertools.islice(jobs, 1):
            results.append((index, seed, masks(constraints[index], seed)))

    for index, constraint in enumerate(constraints):
        results.append((index, 99, in_every_pause(partial(masks, constraint, 99), run_next)))
    assert len(results) > len(grammars) + 3, "too few steps were long enough to pause"
    for index, seed, found in results:
        assert found == masks(grammars[index].compile(alone), seed)


def test_a_matcher_refuses_a_second_thread(load_tokenizer):
    real = Vocabulary.from_tokenizer(load_tokenizer("gpt2"))
    matcher = Grammar.from_regex(SLOW_TO_WALK).compile(real).matcher()
    with pytest.raises(RuntimeError, match="one thread at a time"):
        in_every_pause(lambda: allowed(matcher), lambda: allowed(matcher))


def test_a_vocabulary_keeps_no_grammar_alive():
    shared = vocabulary()
    constraint = Grammar.from_regex("[ab]+,").compile(shared)
    allowed(constraint.matcher())
    reference = weakref.ref(constraint)
    del constraint
    assert reference() is None


TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}


@pytest.mark.parametrize(
    "grammar, text",
    [
        (Grammar.builtin("arithmetic"), "(1+2)*3"),
        (Grammar.from_lark('start: "a" | "[" start "]"', parser="lalr"), "[[a]]"),
        (Grammar.from_json_schema(list[int]), "[1, 2]"),
        (Grammar.from_regex("a+") | Grammar.from_json_schema({"type": "integer"}), "12"),
        (Grammar.from_json_schema({"type": "null"}).with_reasoning(), "<think>a</think>null"),
        (Grammar.from_tools([TOOL]), "Hello"),
    ],
)
def test_grammars_pickle(grammar, text):
    assert grammar.accepts(text)
    copy = pickle.loads(pickle.dumps(grammar))
    assert copy.value_of(text) == grammar.value_of(text)
    assert [copy.sample(seed) for seed in range(5)] == [grammar.sample(seed) for seed in range(5)]


def test_vocabularies_and_constraints_pickle():
    original = Vocabulary(
        [b"a", None, b" a"], [5, 3], 40, special_tokens={"<s>": 1}, drops_leading_space=True
    )
    constraint = Grammar('root ::= "a"? <s>?').compile(original)
    copy = pickle.loads(pickle.dumps(constraint))
    assert copy.vocabulary.size == 40
    assert allowed(copy.matcher()) == [0, 1, 2, 3, 5]


def run_alone(program):
    """What a program prints in a process of its own, which may not hang."""
    command = [sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, check=True, text=True, timeout=120).stdout


def test_forks_share_their_history():
    program = """
        import resource, cfgdecode
        vocabulary = cfgdecode.Vocabulary([b"a"], [1])
        forks = [cfgdecode.Grammar.from_regex("a*").compile(vocabulary).matcher()]
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for _ in range(10_000):
            forks.append(forks[-1].fork())
            forks[-1].advance(0)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
        last = forks.pop()
        for _ in range(1_000_000):  # Freeing this chain must not recurse.
            last.advance(0)
            last = last.fork()
        del last, forks
    """
    assert int(run_alone(program)) < 60_000  # In KiB. Copies would take 400,000.


def test_a_process_forked_during_a_first_use_can_use_the_engine():
    program = """
        import os, signal, threading
        from cfgdecode import Grammar
        inside, forked = threading.Event(), threading.Event()

        class Slow(Grammar):
            def compile(self, vocabulary):
                inside.set()
                forked.wait()
                return super().compile(vocabulary)

        threading.Thread(target=Slow.literal("a").accepts, args=["a"]).start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(not Grammar.literal("b").accepts("b"))
        forked.set()
        print(os.wait()[1])
    """
    assert run_alone(program) == "0\n"


def test_all_the_probes_of_a_schema_share_one_limit(monkeypatch):
    monkeypatch.setattr(limits, "compile_work", 100_000)
    names = {f"name{number}": {} for number in range(200)}
    patterns = {f"^[^{number}]*x": {"type": "null"} for number in range(60)}
    with pytest.raises(LimitExceeded, match="the schema's patterns"):
        Grammar.from_json_schema({"properties": names, "patternProperties": patterns})


def test_the_search_for_why_nothing_matches_has_one_limit(monkeypatch):
    monkeypatch.setattr(limits, "compile_work", 100_000)
    grammar = Grammar.from_ebnf("s = " + "t, " * 400 + "EOF, t; t = 'a' | '(', t, ')';")
    with pytest.raises(cfgdecode.GrammarError, match="the cause was not found"):
        grammar.accepts("")


@pytest.mark.parametrize(
    ("read", "layout"),
    [
        (Grammar.from_regex, "{}"),
        (Grammar.from_ebnf, "s = /{}/;"),
        (Grammar.from_lark, "start: /{}/"),
        (Grammar.from_json_schema, '{{"pattern": "{}"}}'),
    ],
)
def test_building_character_classes_has_a_limit(read, layout, monkeypatch):
    monkeypatch.setattr(limits, "compile_work", 100_000)
    first = 0x12000 + 100 * len(layout)  # Classes are cached, so each case has its own.
    classes = "".join(f"[a-{chr(first + number)}]" for number in range(20))
    with pytest.raises(LimitExceeded, match="compile_work"):
        read(layout.format(f"(?i){classes}"))


def test_an_option_of_another_syntax_is_named():
    with pytest.raises(cfgdecode.GrammarError, match=r"parser is not an option.*from_ebnf"):
        Grammar('s = "a";', parser="lalr")
