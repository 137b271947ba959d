"""XGrammar's additions to GBNF. Where XGrammar is installed, it is the oracle."""

import json
import random
import re

import pytest
from judges import xgrammar_judge
from oracles.walks import allowed

from cfgdecode import Grammar, GrammarError, GrammarWarning, Vocabulary
from cfgdecode.hosts.specs import Spec

# Token 3 ends the text, and tokens 4 and 5 are special.
VOCABULARY = Vocabulary([b"a", b"b", b"ab"], [3], special_tokens={"<s>": 4, "<t>": 5}, size=6)


@pytest.fixture(scope="module")
def xgrammar():
    return pytest.importorskip("xgrammar")


def compare(rng, source, accepts, alphabet, count):
    """Compare on samples and their mutants, and return how many of them XGrammar accepts."""
    grammar, accepted = Grammar(source), 0
    for seed in range(count):
        text = grammar.sample(seed)
        start = rng.randint(0, len(text))
        insert = "".join(rng.choices(alphabet, k=rng.randint(0, 2)))
        noise = "".join(rng.choices(alphabet, k=rng.randint(0, 5)))
        for each in (text, text[:start] + insert + text[start + rng.randint(0, 2) :], noise):
            expected = accepts(each)
            assert grammar.accepts(each) == expected, (source, each)
            accepted += expected
    return accepted


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ('root ::= a [xy]\na ::= "a" (=("x" [0-9]*))', ["ax", "ay"], ["a", "axx"]),
        ('root ::= a.b{1, -1} a.a\na.b ::= "x"\na ::= "y"', ["xxy!y"], ["y!y"]),
        (r'root ::= "\e\0\?" [^\0-\x1f] [^] [\d\s]', ["\x1b\0?0\n7"], ["\x1b\0?\t\n7"]),
        (r'root ::= "\x1F600" Regex("a")', ["😀a"], ["\x1f600a"]),
        (r'root ::= (("\xe9a" [b]{0, -1}))', ["éab"], ["\u0e9ab"]),
        (r'root ::= Regex("^\\d.$") Regex("k", flags="i")', ["1\nK"], ["٣ak", "1a\u212a"]),
        (r'root ::= Regex("a.*", json_string=true)', ["aé"], ['a"', "a\\n", "a\n"]),
        ('root ::= Regex ("a")\nRegex ::= "x"', ["xa"], ["a"]),
        ('root ::= Substring("a ", "b ", "c")', ["", "b c", "a b "], ["a c", "b"]),
        (
            'root ::= TagDispatch(\n ("<f>", f), # calls\n excludes=("!",)\n) "!"\nf ::= [0-9]',
            ["!", "a<f>1b<f>2<f!"],
            ["<f>!", "a!b!", "<f>x!"],
        ),
        (
            'root ::= TagDispatch(("ab", f), loop_after_dispatch=false)\nf ::= "1"',
            ["xa", "aab1"],
            ["ab1x", "ab"],
        ),
        ('root ::= a "1"\na[lazy, capture="a]"] ::= [a-z#]* "#"', ["b#1"], ["a#b#1"]),
        ("root ::= a\na[max_chars=2] ::= [a-z]*", ["", "ab"], ["abc"]),
        ('root ::= a a\na[max_chars=1] ::= ("a" | "b")*', ["", "ab"], ["abb"]),
        ('root ::= a\na[max_chars=2] ::= "a"+ "." "!"*', ["a.", "aaa."], ["a.!"]),
    ],
)
@pytest.mark.parametrize("read", [Grammar, Grammar.from_gbnf])
def test_language(read, text, good, bad):
    grammar = read(text)
    assert [each for each in good if not grammar.accepts(each)] == []
    assert [each for each in bad if grammar.accepts(each)] == []


@pytest.mark.parametrize(
    ("body", "prefix", "expected"),
    [
        ("<[0,4-5]>", [], [0, 4, 5]),
        ("!<[1]>", [], [0, 2, 4, 5]),
        ("<[^0-1,5]>", [], [2, 4]),
        ("<[*]>", [], [0, 1, 2, 4, 5]),
        ("!<s>", [], [0, 1, 2, 5]),
        ('!<[1]>* <[1]> "a"', [0, 4, 1], [0]),
        ('n "a"\nt ::= Token(1)\nn[max_tokens=2] ::= ("" | (t n))', [1], [0, 1]),
        ('n "a"\nt ::= Token(1)\nn[max_tokens=2] ::= ("" | (t n))', [1, 1], [0]),
        ("Token(1, 4)", [], [1, 4]),
        ("ExcludeToken(0, 5)", [], [1, 2, 4]),
        ('TokenTagDispatch((4, b), excludes=(1,))\nb ::= "b"', [0, 5], [0, 2, 3, 4, 5]),
        ('TokenTagDispatch((4, b), excludes=(1,))\nb ::= "b"', [0, 4], [1]),
        ('TagDispatch(("<s>", b))\nb ::= "b"', [0, 4], [1]),
    ],
)
def test_tokens(body, prefix, expected):
    matcher = Grammar(f"root ::= {body}").compile(VOCABULARY).matcher()
    assert all(map(matcher.advance, prefix))
    assert sorted(allowed(matcher)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('root[lasy] ::= "a"', "did you mean 'lazy'"),
        ('root[max_chars=x] ::= "a"', r"written \[lazy\]"),
        ('root[lazy] ::= "(" root ")" | "a"', "'root' is recursive"),
        ('root ::= Regex("a(")', "column 10: in the regex.*never closed"),
        ('root ::= Regex("a", json=true)', "is written Regex"),
        ('root ::= Regex("a"', "closing"),
        ('root ::= TagDispatch(("a", "b"))', "is written TagDispatch"),
        ('root ::= TagDispatch(("", root))', "must not be empty"),
        ('root ::= TagDispatch(("a", missing))', "'missing' is not defined"),
        ("root ::= <[9-5]>", "token ids are written"),
    ],
)
def test_problem(text, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_gbnf(text)


@pytest.mark.parametrize("high", [1, 2, 5])
@pytest.mark.parametrize(
    "body", ["[ab]*", '[ab]+ "b"?', 'Regex("(a|b)*")', 'TagDispatch(excludes=("!",))']
)
def test_max_tokens_agrees_with_xgrammar_token_by_token(xgrammar, body, high):
    rng, tokens = random.Random(high), [b"a", b"b", b"ab", b"bbb", b"!", b"a!", b"<"]
    source = f'root ::= "<" text "!" "a"?\ntext[max_tokens={high}] ::= {body}'
    info = xgrammar.TokenizerInfo([*tokens, b"</s>"], stop_token_ids=[7])
    compiled = xgrammar.GrammarCompiler(info, max_threads=1).compile_grammar(source)
    constraint = Grammar(source).compile(Vocabulary(tokens, [7]))
    mask = xgrammar.allocate_token_bitmask(1, 8)
    for _ in range(15):
        ours, theirs, token = constraint.matcher(), xgrammar.GrammarMatcher(compiled), None
        while token != 7:
            theirs.fill_next_token_bitmask(mask)
            expected = [id for id in range(8) if int(mask[0, 0]) >> id & 1]
            assert sorted(allowed(ours)) == expected
            token = rng.choice(expected)
            assert ours.advance(token) and theirs.accept_token(token)


@pytest.mark.parametrize("rule", ["[max_chars=4]: /(ab|c)+/", '[max_chars=3]: ("a" "b"?)*'])
def test_a_printed_loop_can_have_a_budget(xgrammar, rule):
    theirs = xgrammar.Grammar.from_lark(f'start: t "!"\nt{rule}')
    assert (
        compare(random.Random(0), str(theirs), xgrammar_judge("grammar", theirs), "abc!", 20) >= 20
    )


def test_a_temperature_is_ignored_with_a_warning():
    with pytest.warns(GrammarWarning, match="temperature is ignored"):
        assert Grammar('root[temperature=0.7] ::= "a"').accepts("a")


LITERALS = ['"a"', '"b"', '"ab"', r'"\n"', r'"\xe9"', r'"\""', "[ab]", r"[^\0-a]", "[^]", '""']
REGEXES = ["a+b", "[ab]{1,2}", "^.a$", r"\\w\\S", "(a|é)?b", r"[^a\\s]"]
TAGS = ["ab", "ba", "aa", "é"]


# These can end anywhere. Otherwise XGrammar keeps to a budget or not, depending on other parses.
# It also loses the budget of a loop over a group, such as `("a" | "b")*`, if that rule comes twice.
SHORT = ["[ab]*", "[abé]*", "[^a]*", 'Regex("a*b?")']
CHUNKS = ['"a"', '"bb"', '"ab"', '"é"', '""', r'"\n"']


def random_body(rng, names, depth):
    def item():
        roll = rng.random()
        if roll < 0.15 and depth:
            return f"({random_body(rng, names, depth - 1)})"
        if roll < 0.45 and names:
            return rng.choice(names)
        return rng.choice(LITERALS)

    def sequence():
        suffixes = ["", "", "", "", "*", "+", "?", "{2}", "{0, 2}", "{1, -1}"]
        return " ".join(item() + rng.choice(suffixes) for _ in range(rng.randint(1, 3)))

    return " | ".join(sequence() for _ in range(rng.randint(1, 2)))


def random_grammar(rng):
    def regex():
        options = rng.choice(["", "", ", json_string=true", ', flags="i"', ', flags="s"'])
        return f'Regex("{rng.choice(REGEXES)}"{options})'

    *tags, excluded = rng.sample(TAGS, rng.randint(1, 3))
    pairs = "".join(f'("{tag}", {rng.choice(["r.1", "part"])}), ' for tag in tags)
    excludes = rng.choice(["", f'"{excluded}",'])
    loops = rng.choice(["true", "false"])
    # XGrammar errs where one lazy rule or dispatch follows another, so each comes only once.
    head, free = rng.choice(["", "lazy"]), rng.choice(["", "free"])
    first, last = (random_body(rng, ["r.1", "part", "short", "some"], 1) for _ in range(2))
    rules = [
        f"root ::= {head} ({first}) {free} ({last})",
        f'r.1 ::= "b" | "a" r.1 {random_body(rng, ["part"], 1)}',
        f'part ::= {rng.choice([regex(), random_body(rng, [], 1) + """ (="a")"""])}',
        f"free ::= TagDispatch({pairs}loop_after_dispatch={loops}, excludes=({excludes}))",
        f"lazy[lazy] ::= {regex()}",
        f'short[capture="x", max_chars={rng.randint(1, 3)}] ::= {rng.choice(SHORT)}',
        f"some ::= Substring({', '.join(rng.choices(CHUNKS, k=rng.randint(1, 5)))})",
    ]
    return "\n".join(rules)


@pytest.mark.parametrize("seed", range(4))
def test_random_grammars_agree_with_xgrammar(xgrammar, seed):
    rng, accepted = random.Random(seed), 0
    for _ in range(25):
        source = random_grammar(rng)
        accepted += compare(rng, source, xgrammar_judge("grammar", source), 'aabbA\n"é', 10)
    assert 250 <= accepted < 700


SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "pattern": r"^[0-9]+\w?$"},
        "é": {"enum": ["a\\b", "😀", 1.5, None]},
        "when": {"type": "string", "format": "date-time"},
        "sizes": {"type": "array", "items": {"type": "integer", "minimum": -3}, "maxItems": 200},
        "rest": {"anyOf": [{"$ref": "#"}, {"type": "string", "maxLength": 3}, {}]},
    },
    "required": ["id"],
}
CALL = {"begin": "<f=a>", "content": {"type": "json_schema", "json_schema": SCHEMA}, "end": "</f>"}
FORMATS = [
    {"type": "triggered_tags", "triggers": ["<f="], "tags": [CALL], "excludes": ["!"]},
    {"type": "tag", "begin": "<t>", "content": {"type": "any_text", "max_chars": 3}, "end": "</t>"},
    {"type": "json_schema", "json_schema": SCHEMA, "style": "qwen_xml"},
    {"type": "tags_with_separator", "tags": [CALL], "separator": "\n"},
]


@pytest.mark.parametrize("index", range(len(FORMATS) + 1))
def test_what_xgrammar_prints_reads_back(xgrammar, index):
    if index == len(FORMATS):
        theirs = xgrammar.Grammar.from_json_schema(SCHEMA)
    else:
        tag = {"type": "structural_tag", "format": FORMATS[index]}
        theirs = xgrammar.Grammar.from_structural_tag(tag)
    assert (
        compare(random.Random(0), str(theirs), xgrammar_judge("grammar", theirs), '<f=>"1, }!', 25)
        >= 25
    )


def test_a_tag_that_holds_printed_grammars(xgrammar):
    """vLLM builds Cohere's tool calls so: a printed grammar per tool, with its rules renamed."""
    rules = str(xgrammar.Grammar.from_json_schema(SCHEMA))
    for name in re.findall(r"(\w+) ::=", rules):
        rules = re.sub(rf"\b{name}\b", f"get-time{name}", rules)
    source = f'root ::= ws "[" get-timeroot ws "]"\n    ws ::= (" " | "\\n")*\n    {rules}'
    call = {"begin": "<a>", "content": {"type": "grammar", "grammar": source}, "end": "</a>"}
    tag = {"format": {"type": "triggered_tags", "triggers": ["<a>"], "tags": [call]}}
    grammar = Spec("structural_tag", json.dumps(tag)).grammar(VOCABULARY)
    assert grammar.accepts('So: <a> [{"id": "12", "é": null}]</a>')
    assert not grammar.accepts('So: <a> [{"id": "x"}]</a>')
