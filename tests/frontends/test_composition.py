import itertools
import re

import judges
import pytest

import cfgdecode
from cfgdecode import Grammar, GrammarError, Vocabulary, VocabularyError

A, B = Grammar.literal("a"), Grammar.literal("b")
TEXTS = ["".join(text) for n in range(7) for text in itertools.product("ab,", repeat=n)]
CITY = '{"name": "Rome", "size": "large"}'


@pytest.mark.parametrize(
    ("build", "pattern"),
    [
        (lambda: A + B | B, "ab|b"),
        (lambda: 'root ::= "b"*' + A + (Grammar.from_regex("a*$") | "s = ',';") + B, "b*a(a*|,)b"),
        (lambda: Grammar.from_lark("start: /a+/") + B, "a+b"),
        (lambda: Grammar.sequence(), ""),
        (lambda: (A | B).repeat(2, 3), "[ab]{2,3}"),
        (lambda: A.repeat(separator=","), "(a(,a)*)?"),
        (lambda: A.repeat(2, 3, ","), "a(,a){1,2}"),
        (lambda: A.repeat(0, 1, ","), "a?"),
        (lambda: A.repeat(0, 0, ","), ""),
        (lambda: Grammar.until("ab") + A, "((?!ab).)*aba"),
        (lambda: Grammar.until("aba"), "((?!aba).)*aba"),
        (lambda: Grammar.until("aa", max_chars=2), "((?!aa).){0,2}aa"),
    ],
)
def test_compositions_agree_with_re(build, pattern):
    expected = [text for text in TEXTS if re.fullmatch(pattern, text)]
    assert list(filter(build().accepts, TEXTS)) == expected


def test_a_schema_and_a_regex_inside_a_grammar():
    grammar = Grammar('line = id, ": ", city;', define={"id": "[0-9]+", "city": judges.City})
    assert grammar.accepts(f"12: {CITY}")
    assert not grammar.accepts('12: {"name": "Rome"}')


def test_the_alternative_that_matches_gives_the_value():
    grammar = Grammar.any_of(Grammar.literal("1"), judges.City, {"type": "integer"})
    assert [grammar.value_of(text) for text in ("1", CITY, "2")] == [
        "1",
        judges.City(name="Rome", size="large"),
        2,
    ]


@pytest.mark.parametrize(
    ("options", "block", "is_valid"),
    [
        ({}, "<think>Is 1 < 2?</think>\n\n", True),
        ({}, "", False),
        ({}, "<think>never closed ", False),
        ({}, "<think>a</think>b</think>", False),
        ({"optional": True}, "", True),
        ({"start": None}, "the prompt opened it</think>", True),
        ({"max_chars": 3}, "<think>abc</think>", True),
        ({"max_chars": 3}, "<think>abcd</think>", False),
    ],
)
def test_reasoning_comes_before_the_answer(options, block, is_valid):
    grammar = Grammar.from_json_schema(judges.City).with_reasoning(**options)
    assert grammar.accepts(block + CITY) == is_valid
    if is_valid:
        assert grammar.value_of(block + CITY).name == "Rome"


def test_an_answer_keeps_the_newlines_that_it_needs():
    assert Grammar.literal("\nx").with_reasoning().value_of("<think></think>\n\nx") == "\nx"


@pytest.mark.parametrize("spelling", [None, b"</t>"], ids=["special", "added"])
def test_a_trigger_is_a_token_where_the_vocabulary_has_one(spelling):
    tokens = [b"a", b"</", b"t>", spelling]
    vocabulary = Vocabulary(tokens, eos_token_ids=4, special_tokens={"</t>": 3})
    matcher = (Grammar.until("</t>") + A).compile(vocabulary).matcher()
    assert matcher.count_allowed([0, 1, 3, 0, 4]) == 5
    assert matcher.count_allowed([0, 1, 2, 0, 4]) == (5 if spelling else 2)


def test_a_real_model_reasons_up_to_a_special_token(model):
    answer = Grammar.from_json_schema({"type": "boolean"})
    grammar = answer.with_reasoning("<jupyter_start>", "<jupyter_output>", max_chars=20)
    output = cfgdecode.generate(model, "Is 2 + 2 = 4?", grammar)
    assert re.fullmatch(r"(?s)<jupyter_start>.{0,20}<jupyter_output>\s*(true|false)", output.text)
    assert output.token_ids[0] == 11
    assert output.value is output.text.endswith("true")


def test_mistakes_are_named():
    with pytest.raises(VocabularyError, match="<missing>"):
        Grammar.token("<missing>").compile(Vocabulary([b"a"], 1))
    with pytest.raises(GrammarError, match=r"Grammar\.literal"):
        A + " and "
    for build in (Grammar.any_of, Grammar.token, lambda: Grammar.until(""), lambda: A.repeat(2, 1)):
        with pytest.raises(GrammarError):
            build()


def test_a_large_bound_on_free_text_costs_no_search():
    grammar = Grammar.until("</x>", max_chars=1_000_000)
    assert grammar.accepts("a</x>")
    assert not grammar.accepts("a</x></x>")
