"""The `style`s of a structural tag's schemas. XGrammar is the judge where it is installed."""

import json
import pickle
from typing import Annotated

import jsonschema
import pydantic
import pytest
from chat_templates import TEMPLATES, assistant, turn_of
from judges import xgrammar_judge

from cfgdecode import Grammar, Vocabulary

NS = "]<]minimax[>["
KINDS = {str: "string", int: "number", float: "number", bool: "boolean", dict: "object"}
KINDS |= {list: "array", type(None): "null"}


def raw(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def entries(form):
    def write(arguments):
        return "".join(
            form.format(k=k, v=raw(v), type=KINDS[type(v)], string=json.dumps(isinstance(v, str)))
            for k, v in arguments.items()
        )

    return write


def minimax_m3(value):
    if not isinstance(value, dict | list):
        return raw(value)
    pairs = value.items() if isinstance(value, dict) else [("item", item) for item in value]
    return "".join(f"{NS}<{key}>{minimax_m3(inner)}{NS}</{key}>" for key, inner in pairs)


def cohere(value):
    def element(name, inner):
        kind = {str: "raw", dict: "dict", list: "list"}.get(type(inner), "json")
        return f'<cofl:value{name} type="{kind}">{cohere(inner)}</cofl:value>'

    if isinstance(value, dict):
        return "".join(element(f' name="{key}"', inner) for key, inner in value.items())
    return "".join(element("", item) for item in value) if isinstance(value, list) else raw(value)


def gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else raw(value)


WRITERS = {
    "json": raw,
    "qwen_xml": entries("<parameter={k}>\n{v}\n</parameter>\n"),
    "minimax_xml": entries('<parameter name="{k}">{v}</parameter>\n'),
    "minimax_m3_xml": minimax_m3,
    "deepseek_xml": entries(
        '<｜DSML｜parameter name="{k}" string="{string}">{v}</｜DSML｜parameter>'
    ),
    "deepseek_v4_1_xml": entries(
        '<｜DSML｜ parameter name="{k}" string="{string}">{v}</｜DSML｜ parameter>\n'
    ),
    "glm_xml": entries("<arg_key>{k}</arg_key><arg_value>{v}</arg_value>"),
    "cohere_xml": cohere,
    "kimi_k3_xml": entries(
        '<|open|>argument key="{k}" type="{type}"<|sep|>{v}<|close|>argument<|sep|>'
    ),
    "gemma": gemma,
}
INNER = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
PLAIN = {
    "text": {"type": "string"},
    "count": {"type": "integer", "minimum": 0, "maximum": 9},
    "pick": {"type": "string", "enum": ["a b", "7"]},
    "rows": {"type": "array", "items": INNER, "maxItems": 2},
}
CONSTRAINED = {
    "short": {"type": "string", "minLength": 2, "maxLength": 3},
    "day": {"type": "string", "format": "date"},
    "path": {"type": "string", "pattern": r'^["\\é]+$'},
}
GOOD = {"text": 'a < "b" \\\n', "count": 3, "pick": "7", "rows": [{"on": True}, {"on": False}]}
GOOD |= {"short": "é\n\\", "day": "2024-02-29", "path": '"\\é'}
BAD = [("count", 10), ("pick", "a"), ("rows", [{"on": 1}]), ("rows", [{"on": True}] * 3)]
BAD += [("short", "a"), ("short", "abcd"), ("day", "2023-02-29"), ("path", "a"), ("other", 1)]
each_style = pytest.mark.parametrize("style", WRITERS)


def record(properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def tag_of(schema, style, **fields):
    content = {"type": "json_schema", "json_schema": schema, "style": style, **fields}
    return {"format": {"type": "tag", "begin": "(", "content": content, "end": ")"}}


def styled(schema, style, **fields):
    grammar = Grammar.from_structural_tag(tag_of(schema, style, **fields))
    return lambda value: grammar.accepts(f"({WRITERS[style](value)})")


@each_style
def test_raw_strings_keep_their_constraints(style):
    accepts = styled(record(PLAIN | CONSTRAINED), style)
    assert accepts(GOOD)
    for key, value in BAD:
        assert not accepts(GOOD | {key: value}), (key, value)
    assert not accepts({key: GOOD[key] for key in PLAIN})


@each_style
def test_arguments_come_back_typed(style):
    tag = json.dumps(tag_of(record(PLAIN | CONSTRAINED), style))
    grammar = pickle.loads(pickle.dumps(Grammar.from_structural_tag(tag)))
    assert grammar.value_of(f"({WRITERS[style](GOOD)})") == [GOOD]


@each_style
def test_excludes_hold_in_values_and_keys_at_any_depth(style):
    deep = {"type": "array", "items": {"type": "string"}}
    schema = {
        "properties": {
            "a": {"type": "string"},
            "b": deep,
            "c": {"enum": ["no", "yes"]},
            "not": {"type": "null"},
        }
    }
    accepts = styled(schema, style, excludes=["no"])
    assert accepts({"a": "on", "b": ["n", "o"], "c": "yes"})
    assert not any(map(accepts, [{"a": "snow"}, {"b": ["snow"]}, {"c": "no"}, {"not": None}]))


@pytest.mark.parametrize("style", sorted(set(WRITERS) - {"minimax_m3_xml"}))
def test_the_schema_true_allows_any_arguments_but_nothing_else(style):
    assert styled(True, style)({"a": "x", "ab": [1, {"c": None}]})
    assert styled(True, style)({})
    grammar = Grammar.from_structural_tag(tag_of(True, style))
    entry = WRITERS[style]({"key": 1})
    assert not grammar.accepts(f"({entry.partition('key')[2]})")
    assert not grammar.accepts(f"({entry}{entry})")


TREE = record({"n": {"type": "integer"}, "kids": {"type": "array", "items": {"$ref": "#/$defs/t"}}})
MIXED = {
    "größe": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "a-b": {"enum": ["é", "true", 1]},
    "tree": {"$ref": "#/$defs/t"},
    "text": {"type": "string"},
}


@each_style
def test_a_whole_reply_with_reasoning_text_and_calls(style):
    schema = {"type": "object", "properties": MIXED, "$defs": {"t": TREE}}
    call = tag_of(schema, style)["format"] | {"begin": "<call=f>", "end": "</call>"}
    thought = {"type": "tag", "begin": "", "content": {"type": "any_text"}, "end": "</think>"}
    calls = {"type": "triggered_tags", "triggers": ["<call="], "tags": [call]}
    root = {"type": "sequence", "elements": [thought, calls]}
    grammar = Grammar.from_structural_tag({"format": root})
    values = [{"größe": None, "a-b": "true", "tree": {"n": 1, "kids": [{"n": 2, "kids": []}]}}, {}]
    values += [{"größe": "nul", "a-b": 1}]
    values += [{"text": text} for text in ("", "42", '{"a": 1}', '"q"', "a</", "\nx\n", "東京")]
    text = "Hm.</think>So." + "".join(f"<call=f>{WRITERS[style](v)}</call>" for v in values)
    assert grammar.value_of(text) == values
    assert not any(map(grammar.accepts, [text.replace("=f>", "=g>"), text.replace("kids", "k")]))
    for seed in range(10):
        for value in grammar.value_of(grammar.sample(seed)):
            jsonschema.validate(value, schema)


def test_a_tool_without_arguments_needs_no_properties_where_keys_are_written_twice():
    grammar = Grammar.from_structural_tag(tag_of({"type": "object"}, "minimax_m3_xml"))
    assert grammar.value_of("()") == [{}]


def test_a_schema_for_one_value_has_no_tag():
    grammar = Grammar.from_structural_tag(tag_of({"type": "string", "maxLength": 20}, "qwen_xml"))
    assert grammar.value_of('(a "b")') == ['a "b"']
    assert [grammar.accepts(t) for t in ['(a "b")', "(</parameter>)", f"({'a' * 21})"]] == [1, 0, 0]


@pytest.mark.parametrize("name", ["raw", "Python", "braces"])
def test_a_quote_is_written_as_the_format_writes_strings(name):
    class Cite(pydantic.BaseModel):
        words: Annotated[str, Grammar.quote('He said "so\\so"\nand it\'s true.')]

    tools = [{"name": "cite", "parameters": Cite}]
    grammar = Grammar.from_tools(tools, "required", TEMPLATES[name])
    for words, is_quote in [
        ('said "so\\so"\nand it\'s', True),
        ("aid", False),
        ("said and", False),
    ]:
        text = turn_of(TEMPLATES[name], None, assistant("", [("cite", {"words": words})]))
        assert grammar.accepts(text) == is_quote


@each_style
def test_these_writers_write_what_xgrammar_accepts(style):
    accepts = xgrammar_judge(
        "structural_tag", {"type": "structural_tag", **tag_of(record(PLAIN), style)}
    )
    assert accepts(f"({WRITERS[style]({key: GOOD[key] for key in PLAIN})})")


MODELS = [
    "llama",
    "kimi",
    "kimi_k3",
    "deepseek_r1",
    "deepseek_v3_1",
    "qwen_3_5",
    "qwen_3_coder",
    "mimo",
    "qwen_3",
    "harmony",
    "deepseek_v3_2",
    "minimax",
    "minimax_m3",
    "glm_4_7",
    "gemma_4",
    "deepseek_v4",
    "deepseek_v4_1",
    "cohere",
    "exaone",
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("reasoning", ["enabled", "disabled"])
def test_xgrammar_accepts_random_replies_to_its_own_tags(model, reasoning):
    tools = [{"type": "function", "function": {"name": "f", "parameters": record(PLAIN)}}]
    tag = pytest.importorskip("xgrammar").get_model_structural_tag(
        model, tools, "required", reasoning
    )
    grammar, accepts = Grammar.from_structural_tag(tag), xgrammar_judge("structural_tag", tag)
    for seed in range(8):
        text = grammar.sample(seed)
        assert accepts(text), text


def test_one_grammar_finds_the_special_tokens_of_each_vocabulary():
    grammar = Grammar.literal("=") + Grammar.from_structural_tag(tag_of(record(PLAIN), "gemma"))
    text = f"=({gemma({key: GOOD[key] for key in PLAIN})})".encode()
    as_token = [256 if byte == 0 else byte for byte in text.replace(b'<|"|>', b"\0")]
    for names, allowed in [({}, text), ({'<|"|>': 256}, as_token)]:
        tokens = [*(bytes([byte]) for byte in range(256)), None, None]
        matcher = grammar.compile(Vocabulary(tokens, [257], special_tokens=names)).matcher()
        for row in (text, as_token):
            assert (matcher.count_allowed([*row, 257]) == len(row) + 1) == (row is allowed)


def test_a_tag_with_tokens_as_markers_has_values():
    call = tag_of(record({"a": {"type": "string"}}), "glm_xml")["format"]
    call |= {"begin": {"type": "token", "token": "<c>"}, "end": {"type": "token", "token": "</c>"}}
    root = {"type": "token_triggered_tags", "trigger_tokens": ["<c>"], "tags": [call]}
    text = "".join(f"So <c>{WRITERS['glm_xml']({'a': word})}</c>" for word in "12")
    assert Grammar.from_structural_tag({"format": root}).value_of(text) == [{"a": "1"}, {"a": "2"}]
