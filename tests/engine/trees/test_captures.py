"""Captures in each syntax, and the tree and the captures of an `Output`."""

import pickle

import judges
import llguidance
import pytest
from oracles.llguidance_grammars import _tokenizer

import cfgdecode
from cfgdecode import Grammar, GrammarError

CITY = '{"name": "Rome", "size": "large"}'
STOPPED = [
    ('start: a "x"\na[capture, suffix="ÉND", stop_capture="s"]: /.*/', "hÉ ÉNDx"),
    ('start: a "x"\na[capture="q", suffix=/[0-9]D/, stop_capture="s"]: /[a-z]*/', "ab1Dx"),
    ('start: (w ",")+\nw[capture="word"]: /[a-z]+/ n "."\nn[capture]: /[0-9]+/', "ab1.,d22.,"),
    ('start: a "x"\na[capture, lazy]: /.*;/', "b;x"),
]


def grouped(pairs):
    captures = {}
    for name, data in pairs:
        captures.setdefault(name, []).append(data.decode())
    return captures


@pytest.mark.parametrize("text, sample", STOPPED, ids=range(len(STOPPED)))
def test_captures_equal_llguidances(text, sample):
    matcher = llguidance.LLMatcher(_tokenizer(), llguidance.grammar_from("lark", text))
    assert matcher.consume_tokens(list(sample.encode()))
    assert Grammar(text).captures(sample) == grouped(matcher.get_captures())


@pytest.mark.parametrize("text, sample", STOPPED, ids=range(len(STOPPED)))
def test_captures_of_a_grammar_that_xgrammar_prints_equal_its_own(text, sample):
    xgrammar = pytest.importorskip("xgrammar")
    theirs = xgrammar.Grammar.from_lark(text)
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    matcher = xgrammar.GrammarMatcher(compiler.compile_grammar(theirs))
    assert matcher.accept_string(sample)
    assert Grammar(str(theirs)).captures(sample) == grouped(matcher.get_captures())


def test_a_stop_that_the_grammar_goes_on_with_is_not_captured():
    grammar = Grammar('start: w "." "!"\nw[capture, stop="."]: /.*/')
    assert grammar.captures("ab.!") == {"w": ["ab"]}
    assert grammar.captures(".!") == {"w": [""]}


def test_a_rule_keeps_its_node_and_nested_captures_come_as_they_begin():
    grammar = Grammar('root ::= p\np[capture="list"] ::= "(" p* ")"\nq[capture] ::= "x"')
    assert grammar.captures("(()(()))") == {"list": ["(()(()))", "()", "(())", "()"]}
    assert grammar.parse("()").children[0].data == "p"


def test_the_value_of_a_part_is_typed():
    city = Grammar.from_json_schema(judges.City).capture("city")
    note = Grammar.from_regex("(?P<mark>!)?").capture("note")
    grammar = Grammar.until(": ") + city.repeat(1, separator="; ") + note
    for each in (grammar, pickle.loads(pickle.dumps(grammar))):
        captures = each.captures(f"Oú: {CITY}; {CITY}")
        assert captures == {"city": [CITY, CITY], "mark": [], "note": [""]}
        first = pickle.loads(pickle.dumps(captures["city"][0]))
        assert first.value == judges.City(name="Rome", size="large") == city.value_of(CITY)
        assert (first.start_pos, first.end_pos) == (4, 4 + len(CITY))
        assert type(captures["note"][0].value) is str


def test_a_captured_rule_that_is_a_schema_has_its_data():
    grammar = Grammar('start: a b\na[capture]: %json {"type": "array"}\nb[capture]: "1"')
    captures = grammar.captures("[1]1")
    assert (captures["a"][0].value, captures["b"][0].value) == ([1], "1")


def test_the_schema_decides_which_alternative_is_captured():
    small = Grammar.from_json_schema({"type": "integer", "maximum": 9}).capture("small")
    even = Grammar.from_json_schema({"type": "integer", "multipleOf": 2}).capture("even")
    assert (small | even).repeat(separator=" ").captures("8 10") == {"small": ["8"], "even": ["10"]}


def test_a_capture_leaves_its_part_and_the_language_as_they_are():
    part = Grammar('start: "a"+', parser="lalr")
    assert part.capture("x").capture("y").captures("aa") == {"x": ["aa"], "y": ["aa"]}
    assert part.capture("x").accepts("a") and not part.capture("x").accepts("b")
    assert part.captures("aa") == {}


@pytest.mark.parametrize("parser", ["earley", "lalr"])
@pytest.mark.parametrize("rules", ['start: "a"+', '?start: "a" x\nx: "a"', 'start: x x?\nx: "a"+'])
def test_a_capture_leaves_out_ignored_text_at_its_edges(rules, parser):
    grammar = Grammar(rules + '\n%ignore " "', parser=parser)
    assert grammar.capture("c").captures(" a a ") == {"c": ["a a"]}


def test_a_type_in_define_keeps_its_value_under_its_own_capture():
    city = Grammar.from_json_schema(judges.City).capture("typed")
    captures = Grammar("start: data\ndata[capture]: city", define={"city": city}).captures(CITY)
    assert captures["typed"][0].value == judges.City(**captures["data"][0].value)


def test_groups_in_define_are_captured_but_not_those_of_a_schema():
    inner = {"type": "string", "pattern": "^(?<no>a)$"}
    grammar = Grammar("s = d, e ;", define={"d": "(?P<n>[0-9])x", "e": inner})
    assert grammar.captures('1x"a"') == {"n": ["1"]}


@pytest.mark.parametrize(
    "make", [lambda: Grammar.literal("a").capture(""), lambda: Grammar('start[capture=1]: "a"')]
)
def test_a_capture_needs_a_name(make):
    with pytest.raises(GrammarError, match="a name"):
        make()


@pytest.fixture
def generate(random_model, tokenizer):
    def run(grammar, **options):
        return cfgdecode.generate(random_model, "Hi", grammar, tokenizer, **options)

    return run


def test_an_output_is_parsed_once_and_can_be_pickled(generate):
    grammar = Grammar.from_regex("(?P<digit>[0-9]){3}")
    output = generate(grammar)
    assert pickle.loads(pickle.dumps(output)).captures == {"digit": list(output.text)}
    assert output.tree is output.tree
    assert output.tree == grammar.parse(output.text)


def test_an_output_knows_its_tokens(generate, tokenizer):
    word = tokenizer.convert_tokens_to_ids("hello")
    grammar = Grammar(f"root ::= a b{{4}} <|im_end|>\na ::= <[{word}]>\nb[capture] ::= !<[0-99]>")
    output = generate(grammar)
    assert output.tree.children[0].children == ["hello"]
    assert len(output.captures["b"]) == 4
    assert "hello" + "".join(output.captures["b"]) == output.text


@pytest.mark.parametrize(
    "text",
    [
        "root ::= a b\na[capture, max_tokens=3] ::= [a-z ]+\nb[max_tokens=4] ::= [a-z ]*",
        "start: a b\na[capture, max_tokens=3]: /[a-z ]+/\nb[max_tokens=4]: /[a-z ]+/",
    ],
    ids=["xgrammar", "llguidance"],
)
def test_an_outputs_capture_keeps_to_its_token_limit(generate, tokenizer, text):
    output = generate(Grammar(text))
    assert len(output.token_ids) > 4
    assert output.captures == {"a": [tokenizer.decode(output.token_ids[:3])]}


def test_an_output_without_a_tree_says_why(generate):
    cut = generate(Grammar.from_regex("[0-9]{50}"), max_new_tokens=2, on_limit="truncate")
    with pytest.raises(cfgdecode.IncompleteOutput, match="cut off"):
        assert cut.tree
    with pytest.raises(cfgdecode.Error, match="without a grammar"):
        assert generate(None, max_new_tokens=2).captures
