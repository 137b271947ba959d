"""Tool calls: XGrammar's tags beside XGrammar, and formats from chat templates."""

import json

import pytest
from chat_templates import TEMPLATES, assistant, turn_of
from race import walk

from cfgdecode import Grammar

PROPERTIES = {"city": {"type": "string"}, "days": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
ARGUMENTS = {"city": "A town by the sea, " * 20, "days": 3}
TEMPLATE_NAMES = ["json", "raw", "Python", "braces", "elements"]
REPLIES = {
    "qwen_3": '<tool_call>\n{"name": "weather", "arguments": {"city": "Rome"}}\n</tool_call>',
    "qwen_3_coder": "<tool_call>\n<function=weather>\n<parameter=city>\nRome\n</parameter>\n"
    "</function>\n</tool_call>",
    "glm_4_7": "<tool_call>weather<arg_key>city</arg_key><arg_value>Rome</arg_value></tool_call>",
    "gemma_4": '<|tool_call>call:weather{city:<|"|>Rome<|"|>}<tool_call|>',
}


@pytest.mark.parametrize("name", ["cfgdecode", "xgrammar"])
@pytest.mark.parametrize("model", REPLIES)
def test_request_under_a_tag(benchmark, engines, encoding, name, model):
    """Each round has a new tag, since both engines keep what they have compiled."""
    tag = pytest.importorskip("xgrammar").get_model_structural_tag(model, TOOLS, "auto", "disabled")
    benchmark.group, engine, numbers = f"tag: {model}", engines(name), iter(range(10**9))

    def new_request():
        key = f"city{next(numbers)}"
        text = "Let me look that up." + REPLIES[model].replace("city", key)
        return (tag.model_dump_json().replace("city", key), encoding.encode_ordinary(text)), {}

    def request(source, tokens):
        return walk(engine, engine.compile("structural_tag", source), tokens)[0]

    assert benchmark.pedantic(request, setup=new_request, rounds=30, warmup_rounds=1)


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_deriving_a_format(benchmark, name):
    numbers = iter(range(10**9))  # A new comment keeps a template out of the caches.
    grammar = benchmark(
        lambda: Grammar.from_tools(TOOLS, format=f"{{# {next(numbers)} #}}{TEMPLATES[name]}")
    )
    assert grammar.accepts(turn_of(TEMPLATES[name], TOOLS, assistant("", [("weather", ARGUMENTS)])))


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_reading_a_reply_token_by_token(benchmark, encoding, name):
    grammar = Grammar.from_tools(TOOLS, format=TEMPLATES[name])
    text = turn_of(TEMPLATES[name], TOOLS, assistant("One moment.", [("weather", ARGUMENTS)]))
    pieces = [encoding.decode([token]) for token in encoding.encode_ordinary(text)]
    benchmark.extra_info["tokens"] = len(pieces)

    def read():
        reader = grammar.reader()
        deltas = [delta for piece in pieces for delta in reader.feed(piece)] + reader.finish()
        return "".join(text for kind, text in deltas if kind == "arguments")

    assert json.loads(benchmark(read)) == ARGUMENTS
