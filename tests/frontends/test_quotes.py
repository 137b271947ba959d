"""Quotes against slices of their source, and quoted fields against `json` and `re`."""

import gc
import json
import pickle
import random
import re
from itertools import accumulate, combinations
from typing import Annotated, Literal

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    Json,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from cfgdecode import Grammar, GrammarError, LimitExceeded, ir
from cfgdecode._core import byte_vocabulary


def slices(source, cuts=None):
    return {source[i:j] for i, j in combinations(cuts or range(len(source) + 1), 2)} - {""}


def language(grammar):
    """Every text that the masks allow. No path may come to a dead end."""
    constraint = grammar.compile(byte_vocabulary())
    found, pending = set(), [b""]
    while pending:
        text = pending.pop()
        matcher = constraint.matcher()
        assert all(map(matcher.advance, text))
        longer = [text + bytes([b]) for b in range(256) if matcher.count_allowed([b])]
        if grammar.accepts(text.decode(errors="replace")):
            found.add(text.decode())
        else:
            assert longer, text
        pending += longer
    return found


def spell(text):
    return json.dumps(text, ensure_ascii=False)


@pytest.mark.parametrize("seed", range(5))
def test_each_unit_gives_exactly_its_slices(seed):
    rng = random.Random(seed)
    words = rng.choices(["a", "ab", "é", "b1", "ba"], k=7)
    chunks = [word + rng.choice([" ", "\n", "  "]) for word in words]
    source = "".join(chunks)
    spans = [word.span() for word in re.finditer(r"\S+", source)]
    by_word = {source[start:end] for start, _ in spans for _, end in spans if start < end}
    by_chunk = slices(source, [0, *accumulate(map(len, chunks))])
    assert language(Grammar.quote(source)) == by_word
    assert language(Grammar.quote(source, by="character")) == slices(source)
    assert language(Grammar.quote(source, by=chunks)) == by_chunk
    assert language(Grammar.quote(chunks)) == by_chunk
    assert language(Grammar.quote(source, by=words)) == by_word


@pytest.mark.parametrize(
    ("source", "accept", "reject"),
    [
        ('Say "hi, Bo." Go', ["hi", "hi, Bo", '"hi, Bo."', 'Bo." Go'], [", Bo", "i, Bo", "Say "]),
        ("Jo's dog can't go", ["Jo", "Jo's", "can't"], ["dog can", "t go"]),
        ("cost $1,200.50, net", ["$1,200.50", "1,200.50"], ["$1", "200", "1,200"]),
        ("cafe\u0301 👩‍👧 🇫🇷🇩🇪", ["cafe\u0301", "👩‍👧", "🇩🇪"], ["cafe", "👩", "🇷🇩"]),
        ("我用GPT4写了3.5页。好", ["用", "GPT4", "写了3.5页", "页。好"], ["PT4", "3", "。好"]),
        ("コーヒーを飲む", ["コーヒー", "飲む"], ["コヒ"]),
        ("서울에서 왔다", ["서울", "서울에서 왔다"], [" 왔다"]),
        ("น้ำดีมาก", ["น้ำ", "ดีมาก"], ["น", "ด"]),
        ("नमस्ते दुनिया।", ["नमस्ते", "दुनिया।"], ["नम"]),
    ],
)
def test_words(source, accept, reject):
    grammar = Grammar.quote(source)
    assert [text for text in accept if not grammar.accepts(text)] == []
    assert [text for text in reject if grammar.accepts(text)] == []


@pytest.mark.parametrize(
    ("sentences", "gap"),
    [
        (["Dr. Lee paid 3.5 at a.com, e.g. today.", "Why?!", "it is\nwrapped...", "End"], " "),
        (["Title", "First line.", "Second line"], "\r\n"),
        (["a heading", "a paragraph"], "\n\n"),
        (["今天很好。", "GPT4呢？", "好!", "3.5元"], ""),
        (["ठीक है।", "चलो।"], " "),
        (["น้ำดี", "มาก"], " "),
    ],
)
def test_sentences(sentences, gap):
    runs = {gap.join(sentences[i:j]) for i, j in combinations(range(len(sentences) + 1), 2)}
    assert language(Grammar.quote(f" {gap.join(sentences)}\n", by="sentence")) == runs


def test_a_sentence_may_leave_out_its_bullet_and_quotation_marks():
    expected = {start + "Go now." + end for start in ('- "', '"', "") for end in ('"', "")}
    assert language(Grammar.quote('- "Go now."', by="sentence")) == expected
    assert Grammar.quote("他说：“好。”我走了。", by="sentence").accepts("我走了。")


@pytest.mark.parametrize("bullet", ["+ ", "•\t", "12) ", "(a) ", "[3] "])
def test_a_sentence_may_leave_out_its_number(bullet):
    assert language(Grammar.quote(bullet + "Go.", by="sentence")) == {bullet + "Go.", "Go."}


@pytest.mark.parametrize("marks", [["[1]"], ["[2, 3]", "[citation needed]"], ["”", ")"], ["_"]])
def test_a_sentence_ends_before_and_after_its_footnotes(marks):
    source = f"It rose.{''.join(marks)} It fell."
    firsts = set(accumulate(marks, initial="It rose."))
    assert language(Grammar.quote(source, by="sentence")) == {*firsts, "It fell.", source}


@pytest.mark.parametrize(
    ("source", "by", "message"),
    [
        ("", "character", "nothing to quote"),
        (" \n", "word", "nothing to quote"),
        (" \n", "sentence", "nothing to quote"),
        ("a", [], "nothing to quote"),
        ("a", "words", 'by must be "word"'),
        ("a", [1], 'by must be "word"'),
        (b"a", "word", "must be a string"),
        (["a", "b"], "sentence", "Grammar.any_of"),
        ("a b", ["a", "c"], "chunk 1, 'c', is not in the source at all"),
        ("a b", ["b", "a"], "after the chunks before it"),
        ("a\ud800", "word", "half a surrogate pair at index 1"),
    ],
)
def test_bad_input(source, by, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.quote(source, by)


def test_a_source_counts_against_the_length_limit(monkeypatch):
    monkeypatch.setattr("cfgdecode.limits.text_length", 3)
    with pytest.raises(LimitExceeded, match="text_length"):
        Grammar.quote("four")


def test_a_quote_is_a_grammar_like_any_other():
    quote = Grammar.quote("one two three")
    grammar = Grammar.from_ebnf('cited = "<", part, {" … ", part}, ">";', define={"part": quote})
    assert pickle.loads(pickle.dumps(grammar)).accepts("<one … two three>")
    assert not grammar.accepts("<one three>")
    assert Grammar.quote("word " * 10_000).memory_bytes > 100_000


SOURCE = 'a"B\\ é\n\x01山 1'


@pytest.mark.parametrize(
    ("constraint", "holds"),
    [
        (Field(), bool),
        (Field(max_length=3), lambda text: len(text) <= 3),
        (Field(min_length=4, max_length=5), lambda text: 4 <= len(text) <= 5),
        (Field(pattern=r"\\|\d"), re.compile(r"\\|\d").search),
        (WithJsonSchema({"type": "string"}), bool),
        (AfterValidator(str), bool),
    ],
    ids=range(6),
)
def test_a_field_is_escaped_and_keeps_its_other_constraints(constraint, holds):
    quote = Grammar.quote(SOURCE, by="character")
    expected = {spell(text) for text in slices(SOURCE) if holds(text)}
    for annotated in (Annotated[str, quote, constraint], Annotated[str, constraint, quote]):
        assert language(Grammar.from_json_schema(annotated)) == expected


def test_what_is_written_survives_stripping_and_a_change_of_case():
    quote = Grammar.quote("a B c", by="character")
    field = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True), quote]
    assert language(Grammar.from_json_schema(field)) == {'"a"', '"c"'}


def test_a_model_with_quotes():
    quote = Grammar.quote("Ann met Bo")

    class Fact(BaseModel):
        who: Annotated[str, quote] = Field(max_length=3)
        maybe: Annotated[str | None, quote]
        others: set[Annotated[str, quote]]
        label: Annotated[Literal["Bo", "Cy"], quote]

    fact = {"who": "Ann", "maybe": None, "others": ["met Bo", "Bo"], "label": "Bo"}
    grammar = Grammar.from_json_schema(Fact)
    assert grammar.value_of(spell(fact)).others == {"met Bo", "Bo"}
    assert grammar.accepts(spell(fact)) and grammar.accepts(spell(fact | {"maybe": "met"}))
    assert not grammar.accepts(spell(fact | {"others": ["Bo", "Bo"]}))
    for wrong in ({"who": "Ann met"}, {"who": "An"}, {"maybe": "Cy"}, {"label": "Cy"}):
        assert not grammar.accepts(spell(fact | wrong))
        with pytest.raises(ValidationError):
            Fact.model_validate(fact | wrong)
    assert Fact.model_json_schema()["properties"]["who"]["type"] == "string"


def test_json_inside_a_string_is_escaped_twice():
    field = Json[Annotated[str, Grammar.quote('a"', by="character")]]
    assert language(Grammar.from_json_schema(field)) == {spell(spell(s)) for s in slices('a"')}


def test_any_regular_grammar_constrains_a_string():
    grammar = Grammar.quote("x y") + Grammar.from_regex(r'^"(?!b)[ab]$') | Grammar('s = "\\n";')
    expected = {spell(text) for text in ('x"a', 'y"a', 'x y"a', "\n")}
    assert language(Grammar.from_json_schema(Annotated[str, grammar])) == expected


@pytest.mark.parametrize(
    ("annotated", "message"),
    [
        (lambda: Annotated[int, Grammar.quote("1")], "constrains a str, and not this type"),
        (lambda: Annotated[list[str], Grammar.quote("a")], "constrains a str, and not this type"),
        (lambda: Annotated[str, Grammar.builtin("arithmetic")], "inside a string"),
        (lambda: Annotated[str, Grammar.token(1)], "inside a string"),
        (lambda: Annotated[str, Grammar.quote("a b"), Field(min_length=4)], "no text"),
    ],
    ids=range(5),
)
def test_fields_that_are_refused(annotated, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_json_schema(annotated()).compile(byte_vocabulary())


def test_a_field_may_still_hold_a_grammar():
    adapter = TypeAdapter(list[Grammar], config={"arbitrary_types_allowed": True})
    assert adapter.validate_python([quote := Grammar.quote("a")]) == [quote]


def test_the_front_end_does_not_keep_old_sources():
    for number in range(20):
        Grammar.from_json_schema(Grammar.quote(f"forgotten {number}"))
    gc.collect()
    kept = [o for o in gc.get_objects() if type(o) is ir.Excerpt and b"forgotten" in o.text]
    assert len(kept) <= 4


@pytest.mark.parametrize("seed", range(12))
def test_constraints_on_a_repetitive_source_leave_no_dead_end(seed):
    rng = random.Random(seed)
    source, low = "".join(rng.choices('aaab"é', k=20)) + "ab", rng.randint(0, 2)
    pattern, high = rng.choice(["b", "ab$", "^a+b", "b|é.a"]), rng.choice([None, 3, 9])
    field = Field(min_length=low, max_length=high, pattern=pattern)
    grammar = Grammar.from_json_schema(Annotated[str, field, Grammar.quote(source, "character")])
    fitting = [text for text in slices(source) if low <= len(text) <= (high or len(text))]
    assert language(grammar) == {spell(text) for text in fitting if re.search(pattern, text)}


def test_a_rare_pattern_and_a_set_fit_the_limits_on_a_long_source():
    words = [f"w{n:o}" for n in range(5_000)]
    quote = Grammar.quote(" ".join([*words, "9"]))
    assert Grammar.from_json_schema(Annotated[str, quote, Field(pattern="9")]).sample(0)[-2] == "9"
    assert Grammar.from_json_schema(set[Annotated[str, quote]]).accepts('["w1 w2", "w1"]')
