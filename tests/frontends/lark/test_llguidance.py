"""llguidance's dialect, with llguidance as the judge."""

import itertools
import json
import random
import warnings

import pytest
from oracles.llguidance_grammars import ALPHABET, SPECIAL, judge_of, matcher_of, random_grammar
from oracles.walks import all_texts, allowed, check_against_judge, random_tokens

from cfgdecode import Grammar, GrammarError, GrammarWarning, Vocabulary

BYTES = Vocabulary([bytes([byte]) for byte in range(256)], [256], special_tokens=SPECIAL)
PATCH = """
start: "*** Begin Patch" LF hunk+ "*** End Patch" LF?
hunk: "*** Add File: " path LF ("+" /(.*)/ LF)+ -> add
    | "*** Update File: " path LF (("@@" | "@@ " /(.+)/) LF | ("+" | "-" | " ") /(.*)/ LF)*
path: /(.+)/
%import common.LF
"""
TOOLS = r"""
start: call* TEXT
TEXT: /(.|\n)*/
head[lazy]: TEXT "<f"
call: head "=" %json {"type": "integer", "minimum": 5} ">"
"""
THINKING = r"""
start: SPACE? /<think>/ (PROSE)* end PROSE
PROSE: /(.|\n)+/ & ~/(?s:.*)(<\/think>|<think>)(?s:.*)/
end[capture, lazy]: /(.|\n)*<\/think>/
SPACE: /[ \n]{1,8}/
"""


def mutated(rng, text, alphabet):
    start = rng.randint(0, len(text))
    return text[:start] + rng.choice(["", *alphabet]) + text[start + rng.randint(0, 1) :]


def texts_around(grammar, rng, texts=()):
    texts = [*texts, *(grammar.sample(seed) for seed in range(12))]
    texts = [text for text in texts if text.isascii()]  # Else llguidance looks one byte ahead.
    return texts + [mutated(rng, text, ALPHABET + text) for text in texts for _ in range(6)]


@pytest.mark.parametrize("seed", range(4))
def test_random_grammars_agree_with_llguidance(seed):
    rng, accepted = random.Random(seed), 0
    for _ in range(30):
        text = random_grammar(rng, recursive=False)
        judge, short = judge_of(text), list(all_texts(ALPHABET, 3))
        try:
            grammar = Grammar.from_lark(text, dialect="llguidance")
            grammar.accepts("")
        except GrammarError as error:
            assert "no text matches" in str(error) and not any(map(judge, short)), text
            continue
        for sample in short + texts_around(grammar, rng):
            accepted += (is_valid := judge(sample))
            assert grammar.accepts(sample) == is_valid, (text, sample)
    assert accepted > 500


def test_random_masks_agree_with_llguidance():
    rng, checked = random.Random(0), 0
    tokens = random_tokens(rng, ALPHABET)
    for _ in range(25):
        text = random_grammar(rng, recursive=False)
        if any(map(judge := judge_of(text), all_texts(ALPHABET, 3))):
            grammar = Grammar.from_lark(text, dialect="llguidance")
            checked += bool(check_against_judge(grammar, judge, ALPHABET, rng, 4, tokens=tokens))
    assert checked > 10


def loaded(text):
    """The grammar, and whether it was said that it may differ from llguidance."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        grammar = Grammar.from_lark(text, dialect="llguidance")
    return grammar, any("may compete" in str(each.message) for each in caught)


@pytest.mark.parametrize("recursive", ["nested", True])
def test_random_recursive_grammars_agree_with_llguidance(recursive):
    """The exception is a parse that is lost in a long text, and then there is a warning."""
    rng, compared, warned, wider = random.Random(0), 0, 0, 0
    for _ in range(50):
        text = random_grammar(rng, recursive)
        judge, short = judge_of(text), list(all_texts(ALPHABET, 3))
        if valid := list(filter(judge, short)):
            grammar, is_warned = loaded(text)
            assert list(filter(grammar.accepts, short)) == valid, text
            samples = texts_around(grammar, rng, valid[:20])
            assert all(map(grammar.accepts, filter(judge, samples))), text
            is_wider = not all(map(judge, filter(grammar.accepts, samples)))
            assert is_warned or not is_wider, text
            compared, warned, wider = compared + 1, warned + is_warned, wider + is_wider
    assert compared > 25 and wider <= 1 and warned < compared / 3


DEEP = 'start: x "a" "b" | y "ab" "1"\nx: "(" x? ")"\ny: "(" y? ")"'
NUMBER, LIST = '%json {"type": "integer"}', '%json {"type": "array", "maxItems": 1}'


@pytest.mark.parametrize(
    "rules, text, pair",
    [
        (DEEP, "(" * 9 + ")" * 9 + "ab", '"a" may compete with "ab"'),
        (DEEP.replace('"("', "<t>"), [257] * 9 + [*b")" * 9, *b"ab"], '"a" may compete with "ab"'),
        (f'start: {NUMBER} "1"', "11", '%json may compete with "1"'),
        (f'start: r "1"\nr: "(" r ")" | {NUMBER}', "11", '%json may compete with "1"'),
        (f"start: {LIST} | W\nW: /.+!/", "[]", "%json may compete with W"),
    ],
    ids=range(5),
)
def test_a_grammar_that_differs_from_llguidance_says_so(rules, text, pair):
    with pytest.warns(GrammarWarning, match=pair):
        matcher = Grammar.from_lark(rules, dialect="llguidance").compile(BYTES).matcher()
    tokens = text.encode() if isinstance(text, str) else text
    assert all(map(matcher.advance, [*tokens, 256])) and not judge_of(rules)(text)


@pytest.mark.parametrize(
    "rules",
    [
        DEEP.replace('"ab"', '"b"'),
        'start: e\ne: e ("<" | "<=") t | t\nt: "(" e ")" | "-" t | /[a-z]+/\n%ignore " "',
        f'start: "[" {NUMBER} "]" | "a" {LIST} "1"',
        'start: %json {"anyOf": [{"type": "object"}, {"type": ["array"]}]} | /[a-z].*/',
    ],
    ids=range(4),
)
def test_an_exact_grammar_gets_no_warning(rules):
    assert not loaded(rules)[1]


@pytest.mark.parametrize(
    "inner",
    [LIST, *(f'%lark {{\nstart: "[" "]"\n{x}\n}}' for x in ("", '%ignore " "', '%ignore "_"'))],
    ids=range(4),
)
@pytest.mark.parametrize("rule", ['"a" X "b"', '"a" (X | "b")+', '"a" r\nr: X r? | "b"'])
def test_ignored_text_beside_an_embedded_grammar(inner, rule):
    rules = f'start: {rule.replace("X", inner)}\n%ignore "_"\n'
    grammar, judge = Grammar(rules), judge_of(rules)
    pieces = itertools.product(["", " ", "_"], ["[]", "b"], ["", " ", "_"], ["", "[]", "b"])
    texts = ["a" + "".join(each) for each in pieces]
    valid = list(filter(grammar.accepts, texts))
    assert valid == list(filter(judge, texts)) != []
    assert all(grammar.parse(text).data == "start" for text in valid)


@pytest.mark.parametrize(
    "rules",
    [
        # The called rule can still read on when its caller does.
        'start: e "a" "b"\ne: "1" e? "ab"?',
        'start: w w* | start "b"{1,3}\nw[suffix=/1+/]: /[ab]+/',
        # Ignored text comes once, whichever rule has read it.
        'start: e "b"\ne: "a" e?\n%ignore " "\n%llguidance {"ignore_once": true}',
        # Another parse is in another call.
        'start: x "a" "b" | y "ab" "1"\nx: "1" x? " "\ny: "1" y? " "',
        'start: "a"{,2} | x\nx: "a"+ x{2} | "1"\n%ignore " "',
        'start: x "1"\nx: x? E "a"{2} | "b" x "b"\nE: /a*/\n%ignore " "',
        # A name reads on through the start of a word that it must not be.
        'start: N+\nN: /[ab]+/ & ~"aa" & ~"aab"',
        # Another parse calls a rule while this one reads on.
        'start: A start "a" | A* | B\nA: /[a1]b/\nB: /(ab)+/',
        # One text counts as two names, and each reads on as far as the other.
        'start: A | B "b" | A A\nA: /a.*b/\nB: /.+/\n%ignore " "',
        'start: ("a" "b"?){2,600} "1" | "1" start',
    ],
    ids=range(10),
)
def test_lexemes_compete_across_recursive_rules(rules):
    grammar, judge = loaded(rules)[0], judge_of(rules)
    texts = list(all_texts(ALPHABET, 5))
    assert list(filter(grammar.accepts, texts)) == list(filter(judge, texts)) != []


@pytest.mark.parametrize(
    "text, examples",
    [
        (PATCH, ["*** Begin Patch\n*** Add File: a b\n+x\n+\n*** End Patch\n"]),
        (PATCH, ["*** Begin Patch\n*** Update File: a\n@@ f\n-x\n \n@@\n+y\n*** End Patch"]),
        (TOOLS, ["a<f=7>b", "a<f=4>b", "a<f", "<f=5><f=6>"]),
        (THINKING, ["<think>a</think>b", "<think>a</think>b</think>c", " <think><think></think>a"]),
        ('start: w "<e>!"\nw[stop="<e>"]: /.*/', ["a<e>!", "<e>!", "a<e><e>!"]),
        ('start: w "b"\nw[stop="<e>", stop_capture="x"]: /.*/', ["a<e>b", "ab"]),
        ('start: w "1"\nw[stop=""]: /a+/', ["aa1"]),
        ('start: "a" DIGITS\nDIGITS: /^[0-9]{2}$/', ["a11"]),
        ('start: "a" %lark {\nstart: "x" "y"\n%ignore " "\n} "b"\n%ignore "1"', ["ax y1b"]),
        ('start: x "a" | "1"\nx: %lark { start: /a+b?/\n}', ["aba", "aa"]),
        ('start: S{1,2} "."\nS: %regex {"substring_chunks": ["ab", "", "1 "]}', ["ab1 .", "a."]),
        ('start: %regex {\n"substring_chars": "ab1a"} " "', ["b1a ", "aa "]),
        ('start: "a" ~"b"\n%llguidance {}', ["a", "ab", "abb"]),
        (r'start: "\u0061\/\x62"i "\\x41"{1}', [r"A/B\x41", "A/BA"]),
        (r"start: /a(?i)b[[:alpha:]--a]\x{31}/ | /[a-c~~b-d]+/", ["aBb1", "aBa1", "ad", "b"]),
        ("%llguidance {}\nstart: /[a-c]+?/", ["abc"]),
        ("start: /a\n b # c\n/x /1{ 2 }/\n%llguidance {}", ["ab11"]),
        ("start: (C | S){1}\n%import common.C_COMMENT -> C\n%import common.ESCAPED_STRING -> S",
         ["/* a */", "/* */ */", '"a"b"', '"\\""']),
        ('start: e{1}\ne: e "+" t | t\nt: /[0-9]+/ | "(" e ")"\n%ignore " "', ["1 + (2) ", " 1"]),
        ('all-of[capture]: "a" | "b"', ["a"]),
        ('start: "a"{1}\nunused: undefined', ["a"]),
    ],
    ids=range(21),
)  # fmt: skip
def test_features_are_detected_and_agree_with_llguidance(text, examples):
    grammar, judge = Grammar(text), judge_of(text.replace("all-of", "start"))
    assert judge(examples[0])
    for sample in texts_around(grammar, random.Random(0), examples * 5):
        assert grammar.accepts(sample) == judge(sample), sample


@pytest.mark.parametrize(
    "regex",
    [r"\w", r"\s", r"\d", r"(?i)[h-k]", r"(?i)İ", r"(?i)[^s]", r"[\W&&[^\x00-\x20]]", r"[]\-a-]"],
)
def test_classes_are_those_of_rust(regex):
    text = f"start: /{regex}/"
    grammar, judge = Grammar.from_lark(text, dialect="llguidance"), judge_of(text)
    characters = [*map(chr, range(0x370)), *"\u0660\u2003\u200d\u203f\u212a\u2160\u4e00"]
    assert [char for char in characters if grammar.accepts(char) != judge(char)] == []


@pytest.mark.parametrize("tokens", ["<t>", "<[257]>", "<[97,257-258]>", "<[^0-97,99-256,258]>"])
def test_special_tokens(tokens):
    text = f'start: (/[c-z]+/)* {tokens} "1" | "2" <u> /.*/ <t>'
    constraint, judge = Grammar(text).compile(BYTES), judge_of(text)
    middles = [[n] for n in (97, 98, 257, 258)]
    samples = [[*start, *middle, 49] for start in (b"", b"xy") for middle in middles]
    for sample in [*samples, [50, 258, 60, 257], [50, 257, 257], [*b"<t>1"]]:
        matcher = constraint.matcher()
        assert all(map(matcher.advance, [*sample, 256])) == judge(sample), sample
    assert any(map(judge, samples))


@pytest.mark.parametrize("mode", ["auto", "required"])
def test_tool_calls_behind_special_tokens(mode):
    call = '<[257]> SPACE? "{}" <[258]> SPACE? %json {{"type": "{}"}} SPACE?'
    calls = f"(({call.format('f', 'object')}) | ({call.format('fg', 'array')}))+"
    body = "content | (content? calls)" if mode == "auto" else "calls"
    text = f"start: {body}\ncalls: {calls}\ncontent: (/(.|\\n)+/)+\nSPACE: /[ \\n]{{1,8}}/"
    constraint, judge = Grammar(text).compile(BYTES), judge_of(text)
    pieces = [b"hi", [257], b" f", [258], b'{"a": 1} ', [257], b"fg", [258], b" [2]"]
    verdicts = set()
    for start, skipped, end in itertools.product(range(2), range(10), range(10)):
        sample = [id for n in range(start, min(end, 9)) if n != skipped for id in pieces[n]]
        verdicts.add(is_valid := judge(sample))
        assert all(map(constraint.matcher().advance, [*sample, 256])) == is_valid, sample
    assert verdicts == {True, False}


def test_a_special_token_ends_free_text_where_its_name_stands_for_it():
    assert Grammar(r'start: <think> /(.|\n)*/ </think> "a"').accepts("<think>hm</think>a")


def test_larks_own_dialect_is_the_default():
    text = 'start: "a" "b"\n%ignore " "'
    assert Grammar(text).accepts(" ab ")
    assert not Grammar(text, dialect="llguidance").accepts(" ab ")
    assert Grammar("start: /<|<=/", dialect="llguidance").accepts("<=")


def test_define():
    grammar = Grammar("start: (ID data){2}", define={"ID": "[a-z]+", "data": {"type": "array"}})
    assert grammar.accepts("a[]bc[1]") and not grammar.accepts("a[]")


def test_what_is_not_exact_is_warned_of():
    with pytest.warns(GrammarWarning, match="temperature is ignored"):
        assert Grammar("start: x\nx[temperature=0.7]: /a+/").accepts("aa")
    layout = {"whitespace_flexible": False}
    compact = Grammar(f"start: %json {json.dumps({'x-guidance': layout})}")
    assert compact.accepts("[1,2]") and not compact.accepts("[1, 2]")
    with pytest.warns(GrammarWarning, match="separators are ignored"):
        spaced = Grammar(f"start: %json {json.dumps({'x-guidance': {'item_separator': ', '}})}")
    assert spaced.accepts("[1, 2]")


@pytest.mark.parametrize(
    "layout",
    [
        {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
        {"whitespace_pattern": " ?"},
    ],
)
def test_layouts_of_json(layout):
    text = f"start: %json {json.dumps({'x-guidance': layout})}"
    texts = [
        "[1,2]",
        "[1, 2]",
        "[ 1 , 2]",
        "[1,\n2]",
        "[1,  2]",
        '{"a": 1}',
        '{"a":1}',
        '{"a" : 1}',
    ]
    assert list(filter(Grammar(text).accepts, texts)) == list(filter(judge_of(text), texts)) != []


@pytest.mark.parametrize(
    "text, expected",
    [
        ('start: x::0\nx::_ : "a" %if is_zero(_)', "parametric rules"),
        ('start: a\nmyRule: "a"', "all in lower case"),
        ('%llguidance {"allow_invalid_utf8": true}\nstart: /./', "always UTF-8"),
        ("start: @other", "another grammar"),
        ('start: %int_ranges {"min": 1}', "%int_ranges is not supported"),
        ('start: %json {"type": }', "column 23: %json must be followed by JSON"),
        ('start: %json {"type": "thing"}', "column 8: in this schema"),
        ("start: A\nA: %json {}", "cannot be part of a terminal"),
        ("start: A\nA: <t>", "cannot be part of a terminal"),
        ("start[max_tokens=9]: %json {}", "cannot be part of a terminal"),
        ('start: %regex {"words": "a"}', "substring_words"),
        ("start: <[5-2]>", "token ids are written"),
        ('start[lazzy]: "a"', "unknown attribute 'lazzy'"),
        ('start[lazy]: x\nx: "a"', "only terminals"),
        ('start[stop="a", suffix="b"]: /.*/', "both stop and suffix"),
        ("start[stop]: /.*/", "stop takes a string"),
        ("start[max_tokens=0]: /.*/", "positive integer"),
        ('start: "a" & "b"', "only in a terminal"),
        ('start: A\nA: "a" A?', "recursive"),
        ('start: A\nA.2: "a"', "no priorities"),
        ('start: t{"a"}\nt{x}: x', "no templates"),
        ("start: /a(?=b)/", "no lookaround"),
        (r"start: /\ba/", "no word boundaries"),
        ("start: /(a/", "never closed"),
        ("start: /[b-a]/", "must go up"),
        (r'start: "\d"', "escapes of JSON"),
        ("start: day-nam\nday-name: /a/", "did you mean 'day-name'"),
        ('start: "a" start', "can never finish"),
    ],
)
def test_errors(text, expected):
    with pytest.raises(GrammarError, match=expected):
        Grammar.from_lark(text, dialect="llguidance")


@pytest.mark.parametrize("dialect", ["lark", "llguidance"])
def test_a_stray_rule_is_not_the_start_rule(dialect):
    text = 'expr: expr "+" t | t\nt: "1" | "(" expr ")"\nws: " "'
    with pytest.raises(GrammarError, match="'expr' comes first, and no rule uses 'ws'"):
        Grammar.from_lark(text, dialect=dialect)
    assert Grammar.from_lark('t: "1"\nsum: t "+" t', dialect=dialect).accepts("1+1")


@pytest.mark.parametrize("regex", ['".*?"', "a+?", "a??b", "a{1,2}?", r"[\]]\\*?"])
def test_an_empty_terminal_does_not_make_a_lazy_repeat_greedy(regex):
    text = f"start: S E\nS: /{regex}/\nE: /x*/"
    with pytest.raises(GrammarError, match=r'(?s)E can match no text.*lazy.*dialect="llguidance"'):
        Grammar(text)
    Grammar(text, dialect="llguidance")


@pytest.mark.parametrize("regex", [r"a\*?", "a[*?]?", r"a\p{L}?", "(?:a)?", "a[[:digit:]+?]?"])
def test_an_optional_part_is_not_a_lazy_repeat(regex):
    assert Grammar(f"start: S E\nS: /{regex}/\nE: /-*/").accepts("a-")


def test_a_terminal_that_could_only_be_empty_is_refused():
    text = 'start: "<n>" T "</n>"\nT: /.*/'
    with pytest.raises(GrammarError, match=r'T takes as much text as it can.*the "</n>"'):
        Grammar(text)
    assert Grammar(text, dialect="llguidance").accepts("<n></n>")
    assert Grammar(text.replace(".*", "[^<]*")).accepts("<n>hi</n>")


def test_an_empty_terminal_beside_ignored_text_warns_of_the_dialect():
    text = 'start: "a" B\nB: "b"?\n%import common.WS\n%ignore WS'
    with pytest.warns(GrammarWarning, match="no ignored text at the start or the end"):
        assert Grammar(text).accepts("a b")
    assert not Grammar(text, dialect="llguidance").accepts(" a b")


def test_a_rule_in_angle_brackets_is_not_a_special_token():
    with pytest.raises(GrammarError, match="write expr without brackets"):
        Grammar.from_lark('start: <expr> "+" <expr>\nexpr: "1"')
    Grammar.from_lark('start: <think> think\nthink: "1"')


@pytest.mark.parametrize(
    "rules",
    [
        'start: t "1" "a"?\nt[max_tokens=3]: /[ab ]*/',
        'start: t "1" | u "11"\nt[max_tokens=2]: /[ab]+/\nu: /a+ */',
        'start: t "1" /a+/\nt[max_tokens=4, stop="1"]: /[ab 1]*/',
        'start: t "1"\nt[max_tokens=1]: /b+/ | "a"',
    ],
    ids=range(4),
)
def test_max_tokens_agrees_with_llguidance_token_by_token(rules):
    rng = random.Random(0)
    tokens = (*(bytes([byte]) for byte in range(256)), b"ab", b"aa ", b"bbb", b" a")
    constraint = Grammar(rules).compile(Vocabulary(tokens, [len(tokens)]))
    for _ in range(30):
        ours, theirs = constraint.matcher(), matcher_of(rules, tokens)
        for _ in range(8):
            mask = [id for id, bias in enumerate(theirs.compute_logit_bias()) if bias]
            assert sorted(allowed(ours)) == mask
            if (token := rng.choice(mask)) == len(tokens):
                break
            assert ours.advance(token) and theirs.consume_token(token)


@pytest.mark.parametrize("rule", ['suffix="END"]: /.*/', "lazy]: /.*END/", ']: /[a ]*/ "END"'])
def test_a_terminal_that_runs_out_of_tokens_is_finished(rule):
    grammar = Grammar(f'start: t "a"\nt[max_tokens=500{"," * (rule[0] != "]")}{rule}')
    matcher = grammar.compile(Vocabulary([b"a ", b"END", b"a"], [3])).matcher()
    assert all(map(matcher.advance, [0] * 500))
    assert list(allowed(matcher)) == [1]
    assert all(map(matcher.advance, [1, 2, 3]))


def test_max_tokens_ends_a_terminal_that_would_swallow_the_next():
    grammar = Grammar('start: t "b"\nt[max_tokens=2]: /.*/')
    matcher = grammar.compile(Vocabulary([b"a", b"b"], [2])).matcher()
    assert all(map(matcher.advance, [0, 0])) and list(allowed(matcher)) == [1]


@pytest.mark.parametrize("count", [30, 3000])
def test_a_long_source_of_substrings(count):
    words = [f"w{number}" for number in range(count)]
    source = json.dumps({"substring_words": " ".join(words)})
    grammar = Grammar(f'start: (%regex {source} ";")+\n%ignore "_"')
    assert grammar.accepts("w7 w8;_;w29;") and not grammar.accepts("w7 w9;")


def test_the_error_for_a_swallowed_terminal_gives_advice_in_this_dialect():
    with pytest.raises(GrammarError, match=r'swallows the "!".*suffix=') as error:
        Grammar('start: /.+/ "!"', dialect="llguidance").accepts("")
    assert "dynamic_complete" not in str(error.value)
    assert Grammar('start: text\ntext[suffix="!"]: /.+/').accepts("a!")


def test_the_error_for_an_anchor_names_the_dialect_that_reads_it():
    with pytest.raises(GrammarError, match='pass dialect="llguidance"'):
        Grammar("start: /^[a-z]+/")
    assert Grammar("start: /^[a-z]+/", dialect="llguidance").accepts("ab")
