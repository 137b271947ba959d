"""Each feature through the engine's own calls, beside llguidance where it has the feature."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import workloads
from engines import EOS, SIZE, text_tokens
from race import walk

import cfgdecode
from cfgdecode import Grammar, Vocabulary

BOTH = pytest.mark.parametrize("name", ["cfgdecode", "llguidance"])
BUILT_IN = Path(__file__).parents[2] / "grammars"
RECORD = {
    "type": "object",
    "properties": {word: {"type": "string"} for word in workloads.WORDS[::100]},
    "required": workloads.WORDS[::100],
    "additionalProperties": False,
}
RECORD_TEXT = json.dumps(dict.fromkeys(RECORD["required"], "a few words"))
SOURCES = {
    "json_schema": json.dumps(RECORD),
    "gbnf": (workloads.GRAMMARS / "json.gbnf").read_text(),
    "lark": (workloads.GRAMMARS / "sql.lark").read_text(),
    "regex": r"([A-Z][^.\n]{10,200}\. ){2,5}",
    "ebnf": (BUILT_IN / "pascal_full.ebnf").read_text(),
}


def first_mask(engine, constraint):
    engine.start(constraint)[0]()
    return engine.mask.any()


@BOTH
@pytest.mark.parametrize("syntax", SOURCES)
def test_first_mask(benchmark, engines, name, syntax):
    if (name, syntax) == ("llguidance", "ebnf"):
        pytest.skip("llguidance reads no EBNF")
    benchmark.group, engine = f"first mask: {syntax}", engines(name)
    assert benchmark(lambda: first_mask(engine, engine.compile(syntax, SOURCES[syntax])))


def test_first_mask_of_python(benchmark, engines):
    engine, text = engines("cfgdecode"), (BUILT_IN / "python.lark").read_text()
    assert benchmark.pedantic(
        lambda: first_mask(engine, engine.compile("lark", text, parser="lalr", postlex={})),
        rounds=3,
    )


def time_unseen_texts(benchmark, engine, constraint, texts, encoding):
    """Each round is one new text, after a third of them as a warm-up."""
    rounds = [encoding.encode_ordinary(text) for text in texts]
    benchmark.extra_info["tokens a round"] = np.mean(list(map(len, rounds[len(rounds) // 3 :])))
    unseen, verdicts = iter(rounds), []
    benchmark.pedantic(
        lambda: verdicts.append(walk(engine, constraint, next(unseen))[0]),
        warmup_rounds=len(rounds) // 3,
        rounds=len(rounds) - len(rounds) // 3,
    )
    assert all(verdicts)


def test_python_with_indentation(benchmark, engines, encoding):
    engine, grammar = engines("cfgdecode"), Grammar.builtin("python")
    blocks = [f"{b}\n" for source in workloads.library_sources(60) for b in source.split("\n\n\n")]
    texts = [b for b in blocks if b.startswith("def ") and len(b) < 800 and grammar.accepts(b)]
    time_unseen_texts(benchmark, engine, grammar.compile(engine.vocabulary), texts, encoding)


@pytest.mark.parametrize(
    "name, parser", [("cfgdecode", "earley"), ("cfgdecode", "lalr"), ("llguidance", "earley")]
)
def test_sql(benchmark, engines, encoding, name, parser):
    benchmark.group, engine, rng = "SQL query", engines(name), random.Random(1)
    source = SOURCES["lark"].replace('"(" (query | expr) ")"', '"(" expr ")"')
    texts = [workloads.sql_query(rng) for _ in range(60)]
    time_unseen_texts(
        benchmark, engine, engine.compile("lark", source, parser=parser), texts, encoding
    )


@pytest.mark.parametrize("items", ["enum", "string", "integer"])
def test_unique_items(benchmark, engines, encoding, items):
    engine, rng = engines("cfgdecode"), random.Random(0)
    values = range(10_000) if items == "integer" else workloads.WORDS
    item = {"enum": values} if items == "enum" else {"type": items}
    source = json.dumps({"type": "array", "items": item, "uniqueItems": True})
    texts = [json.dumps(rng.sample(values, 30)) for _ in range(30)]
    time_unseen_texts(benchmark, engine, engine.compile("json_schema", source), texts, encoding)


@pytest.mark.parametrize("count", [12, 120])
def test_independent_dependencies(benchmark, engines, encoding, count):
    engine, rng = engines("cfgdecode"), random.Random(0)
    needs = {word: [f"{word}_detail"] for word in workloads.WORDS[:count]}
    constraint = engine.compile("json_schema", json.dumps({"dependentRequired": needs}))
    picks = [rng.sample(list(needs), 10) for _ in range(30)]
    texts = [json.dumps({k: 1 for word in pick for k in (word, *needs[word])}) for pick in picks]
    time_unseen_texts(benchmark, engine, constraint, texts, encoding)


def test_keys_in_any_order(benchmark, engines, encoding):
    engine, rng, keys = engines("cfgdecode"), random.Random(0), RECORD["required"]
    constraint = engine.compile("json_schema", json.dumps(RECORD), key_order="any")
    texts = [json.dumps(dict.fromkeys(rng.sample(keys, len(keys)), "text")) for _ in range(30)]
    time_unseen_texts(benchmark, engine, constraint, texts, encoding)


@pytest.mark.parametrize("count", [1, 200])
def test_tool_call(benchmark, engines, encoding, count):
    """The whole request: the grammar, free text, and one call."""
    engine, names = engines("cfgdecode"), workloads.WORDS[:count]
    parameters = [{"type": "object", "properties": {n: {"type": "string"}}} for n in names]
    tools = [
        {"type": "function", "function": {"name": f"get_{name}", "parameters": schema}}
        for name, schema in zip(names, parameters, strict=True)
    ]
    call = json.dumps({"name": f"get_{names[-1]}", "arguments": {names[-1]: "Paris"}})
    tokens = encoding.encode_ordinary(f"Let me look that up.\n<tool_call>\n{call}\n</tool_call>")
    assert benchmark(
        lambda: walk(engine, Grammar.from_tools(tools).compile(engine.vocabulary), tokens)[0]
    )


@pytest.fixture
def halfway(engines, encoding, name):
    """A matcher halfway through a record, and the tokens that it has taken."""
    handle = engines(name).compile("json_schema", SOURCES["json_schema"])
    matcher = handle.matcher() if name == "cfgdecode" else handle
    text = RECORD_TEXT[: RECORD_TEXT.index(', "', len(RECORD_TEXT) // 2) + 3]
    tokens = encoding.encode_ordinary(text)
    assert all(map(matcher.advance if name == "cfgdecode" else matcher.consume_token, tokens))
    return matcher, tokens


@BOTH
def test_fork(benchmark, halfway, name):
    benchmark.group, matcher = "fork", halfway[0]
    assert benchmark(matcher.fork if name == "cfgdecode" else matcher.deep_copy) is not matcher


@BOTH
def test_rollback_and_retake(benchmark, halfway, name):
    benchmark.group, (matcher, tokens) = "rollback and retake 5 tokens", halfway
    advance = matcher.advance if name == "cfgdecode" else matcher.consume_token

    def again():
        matcher.rollback(5)
        return all(map(advance, tokens[-5:]))

    assert benchmark(again)


@BOTH
def test_forced_tokens(benchmark, halfway, name):
    benchmark.group, matcher = "forced tokens", halfway[0]
    assert benchmark(matcher.forced_tokens if name == "cfgdecode" else matcher.compute_ff_tokens)


@pytest.mark.parametrize("name", ["cfgdecode"])
def test_shortest_completion(benchmark, halfway):
    """What closing within a budget asks of the engine, for each candidate token."""
    assert benchmark(halfway[0].shortest_completion)


@BOTH
def test_fill_256_rows(benchmark, halfway, name):
    benchmark.group, matcher = "fill 256 rows", halfway[0]
    mask = np.zeros((256, SIZE // 32), np.int32)
    if name == "cfgdecode":
        benchmark(cfgdecode.fill_masks, [matcher.fork() for _ in range(256)], mask)
    else:
        from llguidance import LLExecutor
        from llguidance.numpy import fill_next_token_bitmask_par

        rows = [(matcher.deep_copy(), row) for row in range(256)]
        benchmark(fill_next_token_bitmask_par, LLExecutor(1), rows, mask)
    assert mask.any(axis=1).all()


@pytest.mark.parametrize("syntax", ["gbnf", "json_schema"])
def test_accepts_a_megabyte(benchmark, syntax):
    rng = random.Random(0)
    text = json.dumps([workloads.json_value(rng) for _ in range(5000)])
    assert len(text) > 1_000_000
    source = SOURCES["gbnf"] if syntax == "gbnf" else {}
    read = getattr(Grammar, f"from_{syntax}")
    assert benchmark.pedantic(lambda: read(source).accepts(text), rounds=3)


@BOTH
def test_vocabulary(benchmark, encoding, name):
    """From a tiktoken encoding to the engine's own vocabulary."""
    benchmark.group = "vocabulary: Llama 3"
    if name == "cfgdecode":
        made = benchmark(lambda: Vocabulary(text_tokens(encoding), [EOS], SIZE)).size
    else:
        read = pytest.importorskip("llguidance.tiktoken").lltokenizer_from_encoding
        made = benchmark(read, encoding, n_vocab=SIZE, eos_token=EOS).vocab_size
    assert made == SIZE


@BOTH
def test_vocabulary_from_tokenizer(benchmark, tokenizer, name):
    benchmark.group = "vocabulary: SmolLM2's tokenizer"
    if name == "cfgdecode":
        made = benchmark(Vocabulary.from_tokenizer, tokenizer).size
    else:
        made = benchmark(pytest.importorskip("llguidance.hf").from_tokenizer, tokenizer).vocab_size
    assert made == len(tokenizer)


@BOTH
def test_request_on_llama4(benchmark, name):
    """A schema's compile and every mask of one text, on 202,048 tokens."""
    from llama_models.llama4.tokenizer import Tokenizer

    benchmark.group, tokenizer = "request: Llama 4", Tokenizer.get_instance()
    tokens = tokenizer.model.encode_ordinary(RECORD_TEXT)
    mask = np.zeros((tokenizer.model.n_vocab + 31) // 32, np.int32)
    if name == "cfgdecode":
        vocabulary = Vocabulary.from_tokenizer(tokenizer.model, tokenizer.eot_id)

        def request():
            matcher = Grammar.from_json_schema(RECORD).compile(vocabulary).matcher()
            return all(matcher.fill_mask(mask) or matcher.advance(token) for token in tokens)
    else:
        read = pytest.importorskip("llguidance.tiktoken").lltokenizer_from_encoding
        from llguidance import LLMatcher

        vocabulary = read(tokenizer.model, eos_token=tokenizer.eot_id)

        def request():
            matcher = LLMatcher(vocabulary, LLMatcher.grammar_from_json_schema(RECORD))
            fill, address = matcher.unsafe_compute_mask_ptr, mask.ctypes.data
            return all(fill(address, mask.nbytes) or matcher.consume_token(t) for t in tokens)

    assert benchmark(request)


@BOTH
def test_import(benchmark, name):
    """A new interpreter, with NumPy, which any user of masks needs."""
    pytest.importorskip(name)
    benchmark.group, command = "import", [sys.executable, "-c", f"import numpy, {name}"]
    assert benchmark.pedantic(subprocess.call, (command,), rounds=5, warmup_rounds=1) == 0
