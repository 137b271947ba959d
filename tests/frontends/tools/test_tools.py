import datetime
import functools
import json
import subprocess
import sys
from typing import Annotated

import jsonschema
import pydantic
import pytest
from mistral_common.protocol.instruct.messages import AssistantMessage
from mistral_common.protocol.instruct.tool_calls import FunctionCall
from mistral_common.protocol.instruct.tool_calls import ToolCall as MistralCall

import cfgdecode
from cfgdecode import Grammar, GrammarError, Reply, ToolCall, Vocabulary
from cfgdecode.frontends.tools.definitions import describe_tools

SCHEMAS = {
    "weather": {
        "type": "object",
        "properties": {"city": {"$ref": "#/$defs/it"}},
        "required": ["city"],
        "additionalProperties": False,
        "$defs": {"it": {"type": "string"}},
    },
    "add": {
        "properties": {"terms": {"type": "array", "items": {"$ref": "#/$defs/it"}}},
        "required": ["terms"],
        "additionalProperties": False,
        "$defs": {"it": {"type": "integer"}},
    },
    "now": None,
}
TOOLS = [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in SCHEMAS.items()]
CALLS = [
    ToolCall("weather", {"city": "</tool_call>; [TOOL_CALLS]{"}),
    ToolCall("add", {"terms": [1, 2]}),
    ToolCall("now", {}),
]
FORMATS = ["hermes", "llama3", "mistral", "mistral_args"]


CITY = {
    "type": "object",
    "properties": {"days": {"type": "integer"}, "city": {"type": "string"}},
    "required": ["city"],
}
STRAY_KEYS = ["args", "arguments", "schema", "params", "properties", "paramaters", "signature"]


class McpTool(pydantic.BaseModel):
    name: str
    description: str | None = None
    inputSchema: dict
    outputSchema: dict | None = None


class Forecast(pydantic.BaseModel):
    days: int = 1
    city: str


def forecast(*, days: int = 1, city: str):
    """Looks outside."""
    raise AssertionError("a tool is never called")


class Station:
    async def forecast(self, key: str, days: int = 1, *, city: "str"):
        raise AssertionError("a tool is never called")


def written(format, calls):
    """The calls as the models' chat templates write them."""
    objects = [{"name": call.name, "arguments": call.arguments} for call in calls]
    if format == "hermes":
        return "\n".join(f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in objects)
    if format == "llama3":
        texts = [json.dumps({"name": call.name, "parameters": call.arguments}) for call in calls]
        return "<|python_tag|>" + "; ".join(texts)
    if format == "mistral":
        return "[TOOL_CALLS]" + json.dumps(objects)
    return "".join(f"[TOOL_CALLS]{call.name}[ARGS]{json.dumps(call.arguments)}" for call in calls)


def check_calls(reply):
    for call in reply.tool_calls:
        jsonschema.validate(call.arguments, SCHEMAS[call.name] or {"const": {}})


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("options", "accepted"),
    [
        ({}, {"talk", "talk, call", "weather", "add", "all"}),
        ({"parallel_tool_calls": False}, {"talk", "talk, call", "weather", "add"}),
        ({"tool_choice": "required"}, {"weather", "add", "all"}),
        ({"tool_choice": "none"}, {"talk"}),
        ({"tool_choice": {"type": "function", "function": {"name": "add"}}}, {"add"}),
        (
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": TOOLS[1:]}},
            {"talk", "add"},
        ),
    ],
)
def test_tool_choice_decides_what_may_be_written(format, options, accepted):
    grammar = Grammar.from_tools(TOOLS, format=format, **options)
    replies = {
        "talk": Reply("It is <b>{sunny}</b>.", []),
        "talk, call": Reply("Let me look. ", CALLS[:1]),
        "weather": Reply("", CALLS[:1]),
        "add": Reply("", CALLS[1:2]),
        "all": Reply("", CALLS),
    }
    for name, reply in replies.items():
        text = reply.content + (written(format, reply.tool_calls) if reply.tool_calls else "")
        assert grammar.accepts(text) == (name in accepted), name
        assert grammar.value_of(text) == reply


@pytest.mark.parametrize("format", FORMATS)
def test_free_text_cannot_stand_in_for_a_call_that_was_opened(format):
    grammar = Grammar.from_tools(TOOLS, format=format)
    wrong_calls = [ToolCall("nope", {}), ToolCall("add", {"terms": ["x"]}), ToolCall("weather", {})]
    texts = [written(format, [call]) for call in wrong_calls] + [written(format, CALLS)[:-1]]
    for text in texts:
        assert not grammar.accepts(text)
        assert not grammar.accepts("Well. " + text)


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "name": "forecast", "parameters": CITY, "strict": True},
        {"name": "forecast", "input_schema": CITY, "cache_control": {"type": "ephemeral"}},
        {"type": "custom", "name": "forecast", "input_schema": CITY | {"nullable": True}},
        {"name": "forecast", "inputSchema": CITY, "outputSchema": {"type": "object"}},
        McpTool(name="forecast", inputSchema=CITY),
        {"type": "function", "function": {"name": "forecast", "parameters": Forecast}},
        forecast,
        functools.partial(Station().forecast, key="secret"),
    ],
)
def test_each_shape_of_tool_keeps_its_arguments(tool):
    grammar = Grammar.from_tools([tool], "required")
    good = [{"city": "Rome"}, {"days": 2, "city": "Rome"}, {"city": "Rome", "days": 2}]
    for arguments in [*good, {}, None, {"city": 1}, {"city": "Rome", "key": "a"}]:
        text = written("hermes", [ToolCall("forecast", arguments)])
        assert grammar.accepts(text) == (arguments in good), arguments
    (described,) = describe_tools([tool])
    assert set(described["function"]["parameters"]["properties"]) == {"days", "city"}


def test_a_signature_is_held_to_its_types():
    def book(when: datetime.time, seats: Annotated[int, pydantic.Field(le=4)], **wishes: bool): ...

    grammar = Grammar.from_tools([book], "required")
    good = {"when": "19:30", "seats": 2, "window": True}
    for arguments in (good, good | {"when": "7pm"}, good | {"seats": 5}, good | {"window": 1}):
        text = written("hermes", [ToolCall("book", arguments)])
        assert grammar.accepts(text) == (arguments is good)


def test_a_schema_may_allow_other_arguments():
    tool = {"name": "f", "parameters": CITY | {"additionalProperties": True}}
    assert Grammar.from_tools([tool]).accepts(
        written("hermes", [ToolCall("f", {"city": "", "a": 1})])
    )


def test_only_python_tools_import_pydantic():
    tool = {"name": "f", "input_schema": CITY}
    code = f"import sys, cfgdecode; cfgdecode.Grammar.from_tools([{tool}]); print(*sys.modules)"
    assert "pydantic" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_a_llama_reply_that_opens_with_a_brace_is_a_call():
    grammar = Grammar.from_tools(TOOLS, format="llama3")
    text = written("llama3", CALLS).removeprefix("<|python_tag|>")
    assert grammar.accepts(text)
    assert grammar.value_of(text) == Reply("", CALLS)
    assert not grammar.accepts(' {"name": "nope", "parameters": {}}')


@pytest.mark.parametrize("format", FORMATS)
def test_random_replies_have_valid_calls(format):
    grammar = Grammar.from_tools(TOOLS, "required", format)
    for seed in range(25):
        reply = grammar.value_of(grammar.sample(seed))
        assert reply.tool_calls
        check_calls(reply)


@pytest.mark.parametrize("name", ["mistral-v3", "tekken"])
def test_calls_encoded_by_mistrals_library_are_allowed(load_tokenizer, name):
    tokenizer = load_tokenizer(name)
    functions = [FunctionCall(name=call.name, arguments=call.arguments) for call in CALLS[1:]]
    message = AssistantMessage(
        tool_calls=[MistralCall(id="a1B2c3D4e", function=f) for f in functions]
    )
    ids = tokenizer.tokenizer.instruct_tokenizer.encode_assistant_message(message, False)
    vocabulary, grammar = (
        Vocabulary.from_tokenizer(tokenizer),
        Grammar.from_tools(TOOLS, format="mistral"),
    )
    assert grammar.compile(vocabulary).matcher().count_allowed(ids) == len(ids)
    assert grammar.value_of(vocabulary.decode(ids)) == Reply("", CALLS[1:])


def test_llamas_tag_is_its_special_token(load_tokenizer):
    encoding = load_tokenizer("llama3")
    ids = encoding.encode(written("llama3", CALLS) + "<|eom_id|>", allowed_special="all")
    grammar = Grammar.from_tools(TOOLS, "required", "llama3")
    assert grammar.compile(Vocabulary.from_tokenizer(encoding)).matcher().count_allowed(ids) == len(
        ids
    )


def test_a_real_model_reasons_and_then_calls(model):
    grammar = Grammar.from_tools(TOOLS, "required").with_reasoning(max_chars=10)
    output = cfgdecode.generate(model, "Weather in Rome?", grammar, None, 50, "close")
    assert output.value.tool_calls
    check_calls(output.value)


@pytest.mark.parametrize(
    ("tools", "options", "message"),
    [
        (TOOLS, {"format": "chatml"}, "there are hermes"),
        (TOOLS, {"tool_choice": "add"}, "tool_choice must be"),
        (TOOLS, {"tool_choice": {"function": {"name": "nope"}}}, "'nope', which is not among"),
        (TOOLS[0], {}, "must be a list"),
        (TOOLS * 2, {}, "two tools are named"),
        ([], {"tool_choice": "required"}, "no tools"),
        ([{"type": "web_search"}], {}, r"tools\[0\]"),
        ([{"name": "a{"}], {}, "letters, digits"),
        ([{"name": "f", "parameters": {"type": "string"}}], {}, "schema for an object"),
        ([{"name": "f", "parameters": {"$ref": "#/missing"}}], {}, "parameters of tool 'f'"),
        *(([{"name": "f", key: CITY}], {}, f'unknown key "{key}"') for key in STRAY_KEYS),
        ([{"name": "f", "parameters": CITY, "required": ["days"]}], {}, 'unknown key "required"'),
        ([{"function": {"name": "f"}, "args": CITY}], {}, 'unknown key "args"'),
        ([{"name": "f", "parameters": CITY, "input_schema": CITY}], {}, "keep one"),
        ([{"type": "custom", "name": "f", "parameters": CITY}], {}, "must be a function, or like"),
        ([{"type": "custom", "name": "f", "format": {"type": "json"}}], {}, "format of tool 'f'"),
        ([{"name": "f", "parameters": CITY["properties"]}], {}, 'belong under "properties"'),
        ([{"name": "f", "parameters": {"items": {"type": "array"}}}], {}, '"items" seems to be'),
        ([{"name": "f", "parameters": {"type": "object", "a": "string"}}], {}, '"a" seems to be'),
        ([{"name": "f", "parameters": {"city": str}}], {}, 'no keyword "city"'),
        ([{"name": "f", "parameters": []}], {}, "not a list"),
        ([{"name": "f", "parameters": list[int]}], {}, "schema for an object"),
        ([lambda city: city], {}, "letters, digits"),
        ([{"name": "f", "parameters": lambda *cities: 0}], {}, r"cannot have \*args"),
        ([len], {}, "no signature"),
    ],
)
def test_mistakes_are_named(tools, options, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_tools(tools, **options)


@pytest.mark.parametrize("read", [describe_tools, Grammar.from_tools])
def test_a_string_in_place_of_a_schema_is_never_evaluated(read, capsys):
    with pytest.raises(GrammarError, match="must be a schema for an object, not a str"):
        read([{"name": "f", "parameters": "print('evaluated') or int"}])
    assert capsys.readouterr().out == ""


LINKED = {"properties": {"next": {"$ref": "#"}}}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    "parameters",
    [
        LINKED,
        LINKED | {"type": ["object", "null"]},
        LINKED | {"type": "object", "nullable": True},
        {"$schema": DRAFT_7, "$ref": "#/definitions/it", "definitions": {"it": LINKED}},
    ],
)
def test_only_the_outermost_value_of_the_arguments_must_be_an_object(parameters):
    grammar = Grammar.from_tools([{"name": "f", "parameters": parameters}], format="mistral_args")
    assert grammar.accepts('[TOOL_CALLS]f[ARGS]{"next": {"next": null}}')
    assert not grammar.accepts("[TOOL_CALLS]f[ARGS]null")


def test_a_format_that_is_not_a_name_is_refused():
    with pytest.raises(GrammarError, match="no tool format"):
        Grammar.from_tools(TOOLS, format=["hermes"])


@pytest.mark.parametrize(
    "head",
    [
        " to=functions.add<|channel|>commentary json",
        "<|channel|>commentary to=functions.add <|constrain|>json",
    ],
)
def test_harmony_names_a_tool_before_or_after_the_channel(head):
    grammar = Grammar.from_tools(TOOLS, format="harmony")
    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    text = f'{thought}{head}<|message|>{{"terms": [1, 2]}}'
    assert grammar.accepts(text)
    assert grammar.value_of(text) == Reply("", CALLS[1:2], "Hm.")
    assert not grammar.accepts(text.replace("add", "sum"))
