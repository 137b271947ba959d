"""Structural tags, with XGrammar, whose notation they are, as the judge where it is installed."""

import itertools
import json

import pytest
import regex

from cfgdecode import Error
from cfgdecode.cache import cached_vocabulary
from cfgdecode.hosts.specs import Spec
from cfgdecode.tokenizers.token_list import TokenList

ALPHABET = "<a>1"
START, END = 256, 257
TOKENS = TokenList(
    (*(bytes([byte]) for byte in range(256)), None, None), {"<|s|>": START, "<|e|>": END}, (END,)
)


def part(kind, **fields):
    return {"type": kind, **fields}


def tag(begin, content=None, end=">"):
    return part("tag", begin=begin, content=content or part("regex", pattern="1"), end=end)


A, TEXT = part("const_string", value="a"), part("any_text")
SWITCHES = [
    {"at_least_one": one, "stop_after_first": first}
    for one, first in itertools.product([False, True], repeat=2)
]
NESTED, EITHER = part("grammar", grammar='root ::= "<" root? ">"'), [tag("<a"), tag("<")]
FORMATS = {  # By a regex for the same texts.
    "a+(<1>)?": part(
        "sequence", elements=[part("plus", content=A), part("optional", content=tag("<"))]
    ),
    "a*|(<(?1)?>)": part("or", elements=[part("star", content=A), NESTED]),
    "a{2,3}": part("repeat", min=2, max=3, content=A),
    "a{2,}": part("repeat", min=2, max=-1, content=A),
    "((?!aa|<1).)*": part("any_text", excludes=["aa", "<1"]),
    ".{0,2}": part("any_text", max_chars=2),
    "<(a?[<1])*a?(>|aa)": tag("<", TEXT, [">", "aa"]),
    "<1+>": tag("<", part("json_schema", json_schema={"type": "integer"})),
    "a([a1]|<1)*>": tag("a", part("triggered_tags", triggers=["<"], tags=[tag("<", end="")])),
    "((?!<<a|11|><).|<<a1)*": part(
        "triggered_tags", triggers=["<<a"], tags=[tag("<<a", end="")], excludes=["11", "><"]
    ),
    "((?!aa|<a).|aa1>|<a1)*": part(
        "triggered_tags", triggers=["aa", "<a"], tags=[tag("aa"), tag("<a", end="")]
    ),
    "((?!<|a>).|<a|a>1>)*": part("dispatch", rules=[["<", A], ["a>", tag("")]]),
    "((?!<|11).)*(<a)?": part("dispatch", rules=[["<", A]], loop=False, excludes=["11"]),
}
TRIGGERED = ["([^<]|<a?1>)*", "[^<]*(<a?1>)?", "<a?1>([^<]|<a?1>)*", "<a?1>"]
SEPARATED = ["(1>(a1>)*)?", "(1>)?", "1>(a1>)*", "1>"]
for switches, triggered, separated in zip(SWITCHES, TRIGGERED, SEPARATED, strict=True):
    FORMATS[triggered] = part("triggered_tags", triggers=["<"], tags=EITHER, **switches)
    FORMATS[separated] = part("tags_with_separator", tags=[tag("")], separator="a", **switches)
TEXTS = ["".join(text) for n in range(7) for text in itertools.product(ALPHABET, repeat=n)]


def spec_of(root):
    return Spec("structural_tag", json.dumps({"type": "structural_tag", "format": root}))


def takes(root, *pieces):
    ids = [i for piece in pieces for i in (piece.encode() if isinstance(piece, str) else [piece])]
    matcher = spec_of(root).compile(TOKENS, (END,), 258).matcher()
    return matcher.count_allowed([*ids, END]) == len(ids) + 1


@pytest.mark.parametrize("pattern", FORMATS)
def test_a_format_accepts_the_texts_of_its_regex(pattern):
    grammar = spec_of(FORMATS[pattern]).grammar(cached_vocabulary(TOKENS, (END,), 258))
    assert [*filter(grammar.accepts, TEXTS)] == [*filter(regex.compile(pattern).fullmatch, TEXTS)]


@pytest.mark.parametrize("pattern", FORMATS)
def test_xgrammar_accepts_the_same_texts(pattern):
    xgrammar = pytest.importorskip("xgrammar")
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    compiled = compiler.compile_structural_tag(spec_of(FORMATS[pattern]).text)
    judge = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
    for text in TEXTS:
        judge.reset()
        is_accepted = judge.accept_string(text) and judge.is_terminated()
        assert is_accepted == bool(regex.fullmatch(pattern, text)), text


def test_a_trigger_must_lead_to_a_whole_tag():
    root = part("triggered_tags", triggers=["<f="], tags=[tag("<f=a>", end="</f>")])
    assert takes(root, "x <f <<f=a>1</f> y <f=a>1</f>")
    assert not any(takes(root, text) for text in ["<f=b>1</f>", "<f=a>2</f>", "<f=a>1", "x<f="])


def test_a_special_tokens_name_in_a_string_stands_for_the_token():
    root = part("triggered_tags", triggers=["<|s|>"], tags=[tag("<|s|>go")])
    assert takes(root, "x", START, "go1>y")
    assert not takes(root, "x<|s|>go1>y")
    assert not takes(root, "x", START, "y")


@pytest.mark.parametrize("separator", ["", "<|s|>"])
def test_an_end_token_ends_the_text(separator):
    tags = [tag("a", end="!"), tag("b", end="!<|e|>")]
    root = part("tags_with_separator", tags=tags, separator=separator)
    between = [START] if separator else []
    assert takes(root, "a1!", *between, "b1!")
    assert not takes(root, "b1!", *between, "a1!")
    matcher = spec_of(root).compile(TOKENS, (END,), 258).matcher()
    assert matcher.count_allowed([*b"b1!", START]) == 3


def test_tokens_can_be_triggers():
    opener, closer = part("token", token="<|s|>"), part("token", token="!")
    tagged = tag(opener, part("any_tokens", max_tokens=2), closer)
    root = part("token_triggered_tags", trigger_tokens=[START], tags=[tagged], exclude_tokens=["z"])
    assert takes(root, "x", START, "ab!y")
    assert not any(takes(root, *p) for p in [(START, "abc!"), (START, "a"), ("z",)])
    root = part("token_dispatch", rules=[[ord("<"), A]], loop=False)
    assert [takes(root, text) for text in ["x<a", "x", "x<b", "<ax"]] == [True, True, False, False]


def nested(depth):
    return part("optional", content=nested(depth - 1)) if depth else A


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (part("regexp"), "no structural tag format 'regexp'"),
        (5, "no structural tag format 5"),
        (part("regex"), "needs 'pattern'"),
        (part("regex", pattern=1), "must be str"),
        (part("any_text", max_words=5), "'max_words' .* cannot be enforced"),
        (part("any_text", excludes=[""]), "empty string"),
        (part("json_schema", json_schema={}, style="yaml"), "no style 'yaml'"),
        (part("triggered_tags", triggers=["b"], tags=[tag("a")]), "exactly one trigger"),
        (part("dispatch", rules=["a"]), "a trigger and a format"),
        (part("repeat", min=3, max=2, content=A), "from 3 to 2"),
        (part("token", token="<|x|>"), "no token"),
        (part("token", token=10**30), "outside"),
        (part("or", elements=[]), "no text"),
        (part("sequence", elements=[part("any_tokens")] * 20_000), "too many"),
        (part("dispatch", rules=[[f"<{n}>", A] for n in range(1000)]), "too many"),
        (nested(200), "nested"),
    ],
)
def test_a_mistake_is_named(root, message):
    with pytest.raises(Error, match=message):
        takes(root)


def test_free_text_holds_special_tokens_that_cannot_spell_a_stop():
    assert takes(tag("<", TEXT, "!"), "<a", START, START, "b!")
    assert not takes(tag("<", TEXT, "!"), "<a", END, "b!")
    for stop in ["<|s|>", "|s", "<|s|>a", "a<", ">a"]:
        assert not takes(part("any_text", excludes=[stop]), "a", START, "a"), stop


def test_text_ends_after_its_tokens():
    root = tag("<", part("any_text", max_tokens=2), "!")
    assert [takes(root, text) for text in ["<!", "<ab!", "<abc!"]] == [True, True, False]
    assert [takes(tag("<", part("any_text", max_tokens=0)), t) for t in ["<>", "<a>"]] == [1, 0]
