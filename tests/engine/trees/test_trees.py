"""The shape of the tree in each syntax, and texts that are deep, long or ambiguous."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from enum import Enum

import lark
import pytest
from lark.indenter import PythonIndenter

import cfgdecode
from cfgdecode import Grammar, GrammarError, LimitExceeded, ParseError

LET = """
start: "let" NAME "=" value [note]
?value: NUMBER -> number | "(" value ")" | _pair
_pair: NAME "," NAME
note: "!"+
%import common (CNAME, NUMBER, WS)
%ignore WS
NAME: CNAME
"""
SUM = "sum ::= NUMBER (sign NUMBER)* end\nsign ::= '+' | '-'\nend ::= ';'?\nNUMBER ::= [0-9]+"
TAG = {"type": "tag", "begin": "<a>", "content": {"type": "json_schema"}, "end": "</a>"}
TOOL = {"name": "f", "parameters": {"type": "object", "properties": {"x": {"type": "integer"}}}}


def shown(tree):
    if isinstance(tree, lark.Tree):
        return f"{tree.data}({' '.join(map(shown, tree.children))})"
    return repr(tree if tree is None else str(tree))


def llguidance(text):
    return Grammar.from_lark(text, dialect="llguidance")


CASES = {
    "iso": (
        lambda: Grammar('a list = item, { ? whitespace ?, item } ; item = "x" | "yz" ;'),
        "x  yz",
        "a_list(item('x') '  ' item('yz'))",
    ),
    "names that would collide": (
        lambda: Grammar('root ::= a-b a_b\na-b ::= "1"\na_b ::= "2"'),
        "12",
        "root(a-b('1') a_b('2'))",
    ),
    "skip": (
        lambda: Grammar(SUM, skip=r"\s+"),
        " 12 - 3 ",
        "sum(NUMBER('12') sign('-') NUMBER('3') end())",
    ),
    "a word under skip": (
        lambda: Grammar('s = w, "=", w ; w = l, { l } ; l = "a" | ... | "z" ;', skip=" "),
        "ab = c",
        "s(w(l('a') l('b')) '=' w(l('c')))",
    ),
    "exception": (
        lambda: Grammar('s = w, "f" ; w = (l, { l }) - "i" ; l = "a" | ... | "z" ;'),
        "iff",
        "s(w(l('i') l('f')) 'f')",
    ),
    "one or more": (
        lambda: Grammar('s = { x }- ; x = [ "a" ] ;'),
        "aa",
        "s(x('a') x('a'))",
    ),
    "one or more of a defined part": (
        lambda: Grammar("s = { x }- ;", define={"x": Grammar.from_regex("(?P<g>a)?").capture("c")}),
        "aa",
        "s(x(c(g('a'))) x(c(g('a'))))",
    ),
    "lookahead": (
        lambda: Grammar('s ::= (a | b) "x"? "y"?\na ::= "k" &"x"\nb ::= "k"\n<?TOKENS?>'),
        "ky",
        "s(b('k') 'y')",
    ),
    "bnf": (
        lambda: Grammar("<n> ::= <d> | <n><d>\n<d> ::= 0 | 1"),
        "10",
        "n(n(d('1')) d('0'))",
    ),
    "abnf": (
        lambda: Grammar.from_abnf('line = "get" SP 1#code\ncode = 2DIGIT\n'),
        "GeT 12, 34",
        "line('GeT' SP(' ') code(DIGIT('1') DIGIT('2')) ',' ' ' code(DIGIT('3') DIGIT('4')))",
    ),
    "gbnf": (
        lambda: Grammar('root ::= <think> w+\nw ::= [a-z]+ " "?'),
        "<think>ab cd",
        "root('<think>' w('ab' ' ') w('cd'))",
    ),
    "xgrammar": (
        lambda: Grammar('root ::= TagDispatch(("<n>", n))\nn ::= Regex("[0-9]+x")'),
        "a<n>12xb",
        "root('a' '<n>' n('12x') 'b')",
    ),
    "a lazy rule": (
        lambda: Grammar('root ::= a .*\na[lazy] ::= c* "#"\nc ::= [a-z#]'),
        "b#c#",
        "root(a(c('b') '#') 'c#')",
    ),
    "regex": (
        lambda: Grammar.from_regex(r"(?P<year>\d+)-(?:\d+)(?P<rest>x(?P<y>y)?)"),
        "2020-01xy",
        "start(year('2020') '-01' rest('x' y('y')))",
    ),
    "choices": (lambda: Grammar.from_choices(["a", "ab"]), "ab", "start('ab')"),
    "the empty text": (lambda: Grammar.literal(""), "", "start()"),
    "schema": (
        lambda: Grammar.from_json_schema({"type": "object"}),
        '{"a": [-1.5e3, null], "b\\"": {}}',
        "object('{' pair(string('\"a\"') ': ' array('[' number('-1.5e3') ', ' null('null') ']'))"
        " ', ' pair(string('\"b\\\\\"\"') ': ' object('{' '}')) '}')",
    ),
    "a set": (
        lambda: Grammar.from_json_schema(set[int]) | Grammar.from_regex(".*"),
        "[1,1]",
        "start('[1,1]')",
    ),
    "define": (
        lambda: Grammar("s = id, data ;", define={"id": "[0-9]+:", "data": {"type": "boolean"}}),
        "12:true",
        "s(id('12:') data(true('true')))",
    ),
    "composed": (
        lambda: Grammar('root ::= "a"').repeat(separator=",").with_reasoning(),
        "<think>hm</think>\na,a",
        "start('<think>' 'hm' '</think>' '\\n' root('a') ',' root('a'))",
    ),
    "structural tag": (
        lambda: Grammar.from_structural_tag(
            {"format": {"type": "triggered_tags", "triggers": ["<a"], "tags": [TAG]}}
        ),
        "hi <a>1</a>",
        "start('hi ' tag('<a>' json_schema(number('1')) '</a>'))",
    ),
    "llguidance's lexer reads on": (
        lambda: llguidance('start: (key | name)+\nkey: "if"\nname: /[a-z]+/\n%ignore " "'),
        "ifx if",
        "start(name('ifx') key('if'))",
    ),
    "llguidance's nested grammars": (
        lambda: llguidance(
            'start: <s> a b\na: %json {}\nb: %lark {\nstart: "x"+\n%ignore "-"\n}\n%ignore " "'
        ),
        "<s>truex-x",
        "start('<s>' a(true('true')) b(start('x' 'x')))",
    ),
    "lark in a larger grammar": (
        lambda: Grammar.literal("> ") + Grammar(LET) + Grammar.literal("."),
        "> let a = (1) .",
        "start('> ' start('a' number('1') None) '.')",
    ),
    "lark with grammars in define": (
        lambda: Grammar(
            'start: x "," Y\n%ignore " "', define={"x": int, "Y": Grammar.literal("y")}
        ),
        "1 , y",
        "start(x(number('1')) Y('y'))",
    ),
    "lark with regexes in define": (
        lambda: Grammar(
            "start: X y\n%declare X", parser="lalr", define={"X": r"\p{Lu}/", "y": "[0-9]"}
        ),
        "É/1",
        "start('É/' y('1'))",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_shape(case):
    make, text, expected = CASES[case]
    grammar = make()
    assert shown(grammar.parse(text)) == expected
    assert shown(pickle.loads(pickle.dumps(grammar)).parse(text)) == expected
    for node in grammar.parse(text).iter_subtrees():
        assert 0 <= node.meta.start_pos <= node.meta.end_pos <= len(text)


def test_a_tool_call_holds_its_arguments():
    text = '<tool_call>\n{"name": "f", "arguments": {"x": 1}}\n</tool_call>'
    [call] = Grammar.from_tools([TOOL]).parse(text).find_data("tool_call")
    assert [shown(pair) for pair in call.find_data("pair")] == [
        "pair(string('\"x\"') ': ' number('1'))"
    ]


def test_positions_count_characters_and_leave_out_skipped_text():
    tree = Grammar(SUM, skip=r"[\s無]+").parse("無\n 12 -\n3 ")
    first, _, last, end = tree.children
    assert (tree.meta.start_pos, tree.meta.end_pos) == (3, 9)
    assert (first.meta.line, first.meta.column, first.meta.end_column) == (2, 2, 4)
    assert (last.children[0].line, last.children[0].column) == (3, 1)
    assert (end.meta.start_pos, end.meta.end_pos, end.meta.empty) == (9, 9, True)


@pytest.mark.parametrize("parser", ["earley", "lalr"])
@pytest.mark.parametrize("text", ["let a = (1)", " let a=b,c !!\n"])
def test_larks_tree_has_larks_positions(parser, text):
    ours = Grammar(LET, parser=parser).parse(text)
    theirs = lark.Lark(LET, parser=parser, propagate_positions=True).parse(text)
    assert ours == theirs
    assert [vars(node.meta) for node in ours.iter_subtrees()] == [
        vars(node.meta) for node in theirs.iter_subtrees()
    ]


def test_lark_with_an_indenter_and_an_import(tmp_path, monkeypatch):
    class Local(PythonIndenter):  # Pickle cannot find this class.
        tab_len = 2

    (tmp_path / "words.lark").write_text("WORD: /[a-z]+/")
    text = r"""
start: line+
line: WORD _NEWLINE | WORD ":" _NEWLINE _INDENT line+ _DEDENT
_NEWLINE: /(\r?\n[\t ]*)+/
%import .words.WORD
%declare _INDENT _DEDENT
"""
    (tmp_path / "outline.lark").write_text(text)
    monkeypatch.chdir(tmp_path)
    grammar = Grammar.from_file("outline.lark", parser="lalr", postlex=Local())
    monkeypatch.undo()
    tree = pickle.loads(pickle.dumps(grammar)).parse("a:\n\tb\n  c\nd\n")
    assert shown(tree) == "start(line('a' line('b') line('c')) line('d'))"
    (tmp_path / "words.lark").unlink()
    with pytest.raises(GrammarError, match=r"words\.lark"):
        grammar.parse("a\n")


def test_lark_is_not_left_to_expand_too_many_options():
    grammar = Grammar("start: " + " ".join(f'"k{n};"?' for n in range(40)))
    with pytest.raises(LimitExceeded, match="lark_alternatives"):
        grammar.parse("k1;")


@pytest.mark.parametrize(
    "rules, text, expected",
    [
        ('root ::= a | b\na ::= "x"\nb ::= "x"', "x", "root(a('x'))"),
        ('root ::= a a\na ::= "x"*', "xx", "root(a('x' 'x') a())"),
        ('root ::= a*\na ::= "x"?', "x", "root(a('x'))"),
        ('root ::= root | "x"', "x", "root('x')"),
        (
            'root ::= "if" root ("else" root)? | "x"',
            "ififxelsex",
            "root('if' root('if' root('x') 'else' root('x')))",
        ),
        (
            'root ::= root "-" root | [0-9]',
            "1-2-3",
            "root(root('1') '-' root(root('2') '-' root('3')))",
        ),
        (
            'root ::= root a | root b | "x"\na ::= "y"\nb ::= "y"',
            "xyy",
            "root(root(root('x') a('y')) a('y'))",
        ),
    ],
)
def test_the_documented_choice_between_parses(rules, text, expected):
    assert shown(Grammar(rules).parse(text)) == expected


LONG = 5000


@pytest.mark.parametrize(
    "rules, unit, ending, nodes",
    [
        ('root ::= "a" root | ""', "a", "", LONG + 1),
        ('root ::= r "b"\nr ::= "" | [ab] r', "a", "b", LONG + 2),
        ('root ::= "a" " "* | "a," root " "*', "a,", "a", LONG + 1),
        ('root ::= "a" " "* | "a" " "* "," root " "*', "a  ,", "a", LONG + 1),
        ('root ::= "a" w | "a" w "," root w\nw ::= | [ \\n] w', "a\n,", "a", 4 * LONG + 2),
        ('root ::= "a" | root "a"', "a", "", LONG),
        ('root ::= root root | "a"', "a", "", 2 * LONG - 1),
        ('root ::= "a" root "b" | ""', "a", "b" * LONG, LONG + 1),
        ('root ::= (x | x x){0,1000000}\nx ::= "a"', "a", "", LONG + 1),
        ('root ::= ("a"*)* "b" | ("a"+)+', "a", "", 1),
        ('start: "a" start | "a"', "a", "", LONG),
        ('%llguidance {}\nstart: "a" | "a" start', "a", "", LONG),
    ],
    ids=lambda value: str(value)[:40],
)
def test_work_is_linear(rules, unit, ending, nodes, monkeypatch):
    grammar = Grammar(rules)
    monkeypatch.setattr(cfgdecode.limits, "step_work", 600 * LONG)
    assert len(list(grammar.parse(unit * LONG + ending).iter_subtrees())) == nodes


@pytest.mark.parametrize(
    "rules",
    [
        's ::= "<" (c* - (c* ">" c*)) ">"\nc ::= [#x20-#x7F]',
        'start: "<" w\nw[capture, suffix=">"]: /.*/',
    ],
    ids=["exception", "suffix"],
)
def test_a_part_is_read_again_only_as_far_as_its_end(rules, monkeypatch):
    rest = "x" * 100_000  # As a literal, it is read in one step.
    grammar = Grammar(rules) + Grammar.literal(rest)
    monkeypatch.setattr(cfgdecode.limits, "step_work", 100_000)
    assert "".join(grammar.parse(f"<ab>{rest}").scan_values(bool)) == f"<ab>{rest}"


def test_many_choices_are_looked_up_in_their_order(monkeypatch):
    words = [f"w{n}" for n in range(LONG)]
    grammar = Grammar.from_choices(["w1,w2", *words, "w3,w4", ""]).repeat(separator=",")
    monkeypatch.setattr(cfgdecode.limits, "step_work", 600 * LONG)
    assert grammar.parse(",".join(words)).children[::2] == ["w0", "w1,w2", *words[3:]]
    assert grammar.parse("w7,").children == ["w7", ","]


def test_too_much_ambiguity_is_refused(monkeypatch):
    grammar = Grammar('root ::= x "b" | x "c"\nx ::= x x | "a"')
    monkeypatch.setattr(cfgdecode.limits, "step_work", 600 * LONG)
    with pytest.raises(LimitExceeded, match="ambiguous"):
        grammar.parse("a" * 300 + "c")


def test_deep_json_and_a_long_chain_of_rules():
    assert (
        len(list(Grammar.from_json_schema({}).parse("[" * LONG + "]" * LONG).iter_subtrees()))
        == LONG
    )
    chain = "root ::= r0\n" + "".join(f'r{n} ::= r{n + 1} "b"?\n' for n in range(1500))
    grammar = pickle.loads(pickle.dumps(Grammar(chain + 'r1500 ::= "a"')))
    assert len(list(grammar.parse("ab").iter_subtrees())) == 1502


def test_a_part_that_is_used_very_many_times_is_compiled_once():
    grammar = Grammar.from_regex("a?")
    for _ in range(40):
        grammar = (Grammar.literal("(") + grammar) | (Grammar.literal("[") + grammar)
    assert len(grammar.parse("([" * 20 + "a").children) == 41


@pytest.mark.parametrize(
    "grammar",
    [
        lambda: Grammar('root ::= "[1" "]"'),
        lambda: Grammar('start: "[1" "]"'),
        lambda: Grammar('start: "[1" "]"', parser="lalr"),
        lambda: Grammar.from_regex(r"\[1]"),
        lambda: Grammar.from_json_schema(tuple[Enum("One", {"one": 1})], "compact"),
    ],
    ids=["gbnf", "earley", "lalr", "regex", "schema"],
)
@pytest.mark.parametrize("text", ["[1", "[1,2]", "[1\ud800"])
def test_a_text_outside_the_grammar_is_explained(grammar, text):
    for read in (grammar().parse, grammar().captures):
        with pytest.raises(ParseError, match=r"line 1, column 3: .* expected '\]'"):
            read(text)


def test_bad_arguments():
    with pytest.raises(ParseError, match="column 1"):
        Grammar.from_regex(".").parse("\ud800")
    with pytest.raises(TypeError, match="must be a str, not bytes"):
        Grammar.literal("a").parse(b"a")
    with pytest.raises(GrammarError, match="given by id"):
        Grammar.token(5).parse("a")


def test_threads_share_a_grammar():
    grammar = Grammar.builtin("json")
    texts = [json.dumps({"k": list(range(count))}) for count in range(0, 400, 10)]
    with ThreadPoolExecutor(4) as pool:
        trees = list(pool.map(grammar.parse, texts))
    assert ["".join(tree.scan_values(bool)) for tree in trees] == texts
