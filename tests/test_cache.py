import copy
import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pydantic
import pytest

from cfgdecode import Error, Grammar, GrammarError, LimitExceeded, Vocabulary, cache, limits
from cfgdecode._core import byte_vocabulary
from cfgdecode.engine.masks import next_tokens
from cfgdecode.hosts.specs import Spec
from cfgdecode.tokenizers.token_list import TokenList

TOKENS = TokenList((*(bytes([byte]) for byte in range(256)), None, None), {}, (256,))


@pytest.fixture
def set_bound(monkeypatch):
    """Gives the test an empty cache, and a function that sets its bound in bytes."""
    monkeypatch.setattr(cache, "_entries", {})
    monkeypatch.setattr(cache, "CACHE_BYTES_FACTOR", 0)
    return lambda size: monkeypatch.setattr(cache, "MIN_BYTES", size)


class Blob:
    memory_bytes = 0

    def __init__(self, size=10_000):
        self.memory_bytes = size


def kept():
    return sorted(key[1] for key in cache._entries)


def vocabulary_of(tokenizer):
    return cache.cached_vocabulary(cache.cached_token_list(tokenizer), (2,))


def test_vocabularies_are_shared_by_content_and_not_by_name(tokenizer):
    twin = copy.deepcopy(tokenizer)
    twin.name_or_path = "another name"
    assert vocabulary_of(twin) is vocabulary_of(tokenizer)

    twin.name_or_path = tokenizer.name_or_path
    twin.add_tokens(["<added>"])
    assert vocabulary_of(twin).token_bytes(len(tokenizer)) == b"<added>"
    twin.add_special_tokens({"pad_token": "<added>"})
    assert vocabulary_of(twin).token_bytes(len(tokenizer)) is None


def test_schemas_are_found_by_content():
    schema = {"const": 1}
    assert cache.cached_grammar(schema) is cache.cached_grammar({"const": 1})
    schema["const"] = True
    assert cache.cached_grammar(schema).sample().strip() == "true"


def test_types_that_print_alike_are_told_apart():
    for field_type, text in [(int, '[{"x": 1}]'), (str, '[{"x": "a"}]')]:
        item = pydantic.create_model("Item", x=(field_type, ...))
        assert cache.cached_grammar(list[item]).accepts(text)


def test_a_function_is_never_called():
    calls = []
    with pytest.raises(Error):
        cache.cached_grammar(lambda *arguments: calls.append(arguments))
    assert calls == []


def test_a_schema_too_deep_to_print_is_read_all_the_same():
    schema = {}
    for _ in range(1200):
        schema = {"items": schema}
    assert cache.cached_grammar(schema).accepts("[[1]]")


def test_the_least_recently_used_entries_go_first(set_bound):
    set_bound(35_000)
    for name in "abcad":
        cache.cached(("blob", name), Blob)
    assert kept() == ["a", "c", "d"]


def test_an_entry_that_grew_is_measured_again(set_bound):
    set_bound(35_000)
    blobs = [cache.cached(("blob", name), Blob) for name in "abc"]
    blobs[1].memory_bytes *= 2
    for _ in range(2):
        cache.cached(("blob", "c"), Blob)
    assert kept() == ["b", "c"]


def test_the_bound_follows_cache_bytes(monkeypatch):
    monkeypatch.setattr(cache, "_entries", {})
    for mebibytes, count in [(48, 15), (32, 10), (0, 2)]:
        monkeypatch.setattr(limits, "cache_bytes", mebibytes << 20)
        for number in range(25):
            cache.cached(("blob", number), lambda: Blob(50 << 20))
        assert len(kept()) == count


def test_what_a_call_needs_stays_however_small_the_bound(set_bound):
    set_bound(0)
    constraint = Spec("regex", "a+").compile(TOKENS, (256,), 300)
    assert Spec("regex", "a+").compile(TOKENS, (256,), 300) is constraint
    grammar = weakref.ref(Spec("regex", "a+").grammar(constraint.vocabulary))
    assert Spec("regex", "b+").compile(TOKENS, (256,), 300).vocabulary is constraint.vocabulary
    assert grammar() is None


def test_many_small_grammars_are_let_go():
    first = Grammar.literal("first")
    cache.cached_constraint(first, byte_vocabulary())
    reference = weakref.ref(first)
    del first
    for number in range(cache.MAX_ENTRIES + 50):
        cache.cached_constraint(Grammar.literal(str(number)), byte_vocabulary())
    assert reference() is None


def test_one_trie_serves_all_end_tokens_and_widths(set_bound, monkeypatch):
    sources, build = [], Vocabulary.__init__

    def record(self, tokens, *rest, **options):
        sources.append(tokens)
        build(self, tokens, *rest, **options)

    monkeypatch.setattr(Vocabulary, "__init__", record)
    vocabularies = [
        cache.cached_vocabulary(TOKENS, ends, size)
        for size in (None, 257, 320)
        for ends in [(256,), (256, 257), (256, ord("a"))]
        if max(ends) < (size or 258)
    ]
    assert sum(not isinstance(source, Vocabulary) for source in sources) == 1
    for vocabulary in vocabularies:
        allowed = next_tokens(Grammar.from_regex("[ab]").compile(vocabulary).matcher())
        assert bytes(allowed.tolist()) == (b"b" if ord("a") in vocabulary.eos_token_ids else b"ab")


def test_shared_tables_are_counted_once(set_bound, tokenizer):
    tokens = cache.cached_token_list(tokenizer)
    first = cache.cached_vocabulary(tokens, (0,), 49216)
    set_bound(6 * tokens.memory_bytes + 4 * first.memory_bytes)
    for end in range(1, 12):  # These are special tokens.
        cache.cached_vocabulary(tokens, (end,), 49216)
    assert cache.cached_vocabulary(tokens, (0,), 49216) is first
    for end in range(1000, 1004):  # These are text, so each needs a trie of its own.
        cache.cached_vocabulary(tokens, (end,), 49216)
    assert cache.cached_vocabulary(tokens, (0,), 49216) is not first


@pytest.mark.parametrize(
    "build",
    [
        lambda: Grammar.from_choices([f"word {number}" for number in range(5000)]),
        lambda: Grammar.from_json_schema(
            {"properties": {f"key{n}": {"enum": [f"a{n}", [n]]} for n in range(200)}}
        ),
        lambda: Grammar.from_lark(
            "start: " + " ".join(f'("a{n}" | "b{n}" start)+' for n in range(60)), parser="lalr"
        ),
    ],
    ids=["choices", "schema", "lalr"],
)
def test_the_estimate_of_a_grammar_is_near_what_python_allocates(build):
    build()  # Imports, and parts that all grammars share.
    tracemalloc.start()
    try:
        grammar = build()
        gc.collect()
        before, estimate = tracemalloc.get_traced_memory()[0], grammar.memory_bytes
        del grammar
        gc.collect()
        freed = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert freed / 3 < estimate < freed * 3


def test_a_slow_build_blocks_nobody_and_the_first_value_stays(set_bound):
    started, may_finish = Event(), Event()

    def build_slowly():
        started.set()
        may_finish.wait(30)
        return Blob()

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(cache.cached, ("blob", "a"), build_slowly)
        started.wait(30)
        quick = cache.cached(("blob", "a"), Blob)
        assert not slow.done()
        may_finish.set()
        assert slow.result() is quick


def test_a_refusal_is_remembered_until_a_limit_changes(set_bound, monkeypatch):
    compiled, compile_grammar = [], Grammar.compile
    monkeypatch.setattr(Grammar, "compile", lambda *a: compiled.append(1) or compile_grammar(*a))
    monkeypatch.setattr(limits, "compile_work", 20_000)
    spec = Spec("regex", "(?=(a|b)*a(a|b){11}$)(a|b)*b(a|b){11}")
    for _ in range(3):
        with pytest.raises(LimitExceeded, match="compile_work"):
            spec.compile(TOKENS, (256,), 258)
    assert len(compiled) == 1
    monkeypatch.setattr(limits, "compile_work", 50_000_000)
    with pytest.raises(GrammarError):
        spec.compile(TOKENS, (256,), 258)
    assert len(compiled) == 2
