"""Formats that are derived from chat templates, judged by what those templates render."""

import json
import pickle
import random
import re

import jsonschema
import pytest
from chat_templates import (
    END,
    FORGETS_REASONING,
    HERMES_LIKE,
    MARKER,
    TAGGED,
    TEMPLATES,
    assistant,
    template,
    turn_of,
)

from cfgdecode import Grammar, GrammarError, Reply, ToolCall, Vocabulary

WORDS = {"type": "array", "items": {"type": "string"}}
STOP = {"type": "object", "properties": {"at": {"type": "string"}, "late": {"type": "boolean"}}}
SCHEMAS = {
    "trip": {
        "properties": {
            "to": {"type": "string", "minLength": 2, "maxLength": 30},
            "code": {"type": "string", "pattern": "^[0-9]{3}$"},
            "days": {"type": "integer", "minimum": 1},
            "note": {"type": ["string", "null"]},
            "mode": {"enum": ["7", "rail", 8]},
            "stops": {"type": "array", "items": STOP},
            "tags": WORDS | {"uniqueItems": True},
        },
        "required": ["to"],
    },
    "trip_back": {"properties": {"why": {"type": "string"}}},
}
TOOLS = [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in SCHEMAS.items()]
CALLS = [
    ("trip", {"to": "12", "code": "007", "days": 3, "note": None, "mode": "7"}),
    ("trip_back", {}),
    ("trip", {"to": 'a <b>\n"it\'s" \\ 東京', "stops": [{"at": "1", "late": True}], "mode": 8}),
    ("trip", {"to": "Rome", "note": "no null", "tags": ["a", "b c"], "stops": []}),
    ("trip_back", {"why": "\n  indented\n"}),
]
each_template = pytest.mark.parametrize("name", TEMPLATES)


def rendered(name, content="", calls=(), reasoning=""):
    message = assistant(content, calls, reasoning, as_text=name == "arguments as text")
    return turn_of(TEMPLATES[name], TOOLS, message)


def streamed(grammar, text, size=1):
    """The reply, as the deltas of a reader that is given `size` characters at a time."""
    reader = grammar.reader()
    deltas = [d for n in range(0, len(text), size) for d in reader.feed(text[n : n + size])]
    texts, calls = {"content": "", "reasoning": ""}, []
    for kind, piece in deltas + reader.finish():
        if kind in texts:
            texts[kind] += piece
        elif kind == "name":
            calls.append([piece, ""])
        else:
            calls[-1][1] += piece
    return texts["content"], calls, texts["reasoning"]


def check_reading(grammar, text):
    reply = grammar.value_of(text)
    calls = [[call.name, call.arguments_json] for call in reply.tool_calls]
    assert streamed(grammar, text) == (reply.content, calls, reply.reasoning), text
    return reply


@each_template
def test_rendered_calls_are_accepted_and_come_back_typed(name):
    grammar = Grammar.from_tools(TOOLS, "required", TEMPLATES[name])
    for calls in [*([call] for call in CALLS), *[CALLS] * (name != "single")]:
        text = rendered(name, calls=calls)
        assert grammar.explain(text) is None
        assert check_reading(grammar, text) == Reply("", [ToolCall(*call) for call in calls])


@each_template
def test_invalid_calls_are_rejected_even_after_free_text(name):
    grammar = Grammar.from_tools(TOOLS, "auto", TEMPLATES[name])
    wrong = [{"to": "x"}, {"to": "x" * 31}, {}, {"to": "Rome", "other": 1}]
    wrong += [{"to": "Rome", key: value} for key, value in [("code", "12"), ("days", 0)]]
    wrong += [{"to": "Rome", "mode": "air"}, {"to": "Rome", "tags": ["a", "a"]}]
    for call in [("nope", {}), *(("trip", arguments) for arguments in wrong)]:
        assert not grammar.accepts(rendered(name, "", [call])), call
        assert not grammar.accepts(rendered(name, "Well.", [call])), call


@each_template
def test_text_and_reasoning_come_apart(name):
    grammar = Grammar.from_tools(TOOLS, format=TEMPLATES[name])
    reasoning = "Hm,\n\nyes." * (name in ("may reason", "must reason", "channels"))
    for calls in [[], *[CALLS[:1]] * (name != "single")]:
        text = rendered(name, "A <b> {c}.", calls, reasoning)
        assert grammar.explain(text) is None
        expected = Reply("A <b> {c}.", [ToolCall(*call) for call in calls], reasoning)
        assert check_reading(grammar, text) == expected


@each_template
def test_random_replies_have_valid_arguments(name):
    grammar = Grammar.from_tools(TOOLS, "required", TEMPLATES[name])
    for seed in range(20):
        reply = check_reading(grammar, grammar.sample(seed))
        assert reply.tool_calls
        for call in reply.tool_calls:
            jsonschema.validate(call.arguments, SCHEMAS[call.name])


@each_template
def test_markers_are_the_vocabularys_special_tokens(name):
    names = sorted(set(MARKER.findall(TEMPLATES[name])))
    ids = {marker: 256 + n for n, marker in enumerate(names)}
    tokens = [*(bytes([byte]) for byte in range(256)), *[None] * len(ids)]
    vocabulary = Vocabulary(tokens, [ids[END]], special_tokens=ids)
    grammar = pickle.loads(pickle.dumps(Grammar.from_tools(TOOLS, "required", TEMPLATES[name])))
    matcher = (grammar | Grammar.literal("no")).compile(vocabulary).matcher()

    def takes(text):
        pieces = re.split(f"({MARKER.pattern})", text + END)
        row = [i for p in pieces for i in ([ids[p]] if p in ids else p.encode())]
        return matcher.count_allowed(row) == len(row)

    assert all(takes(rendered(name, calls=[call])) for call in CALLS)
    assert not takes(rendered(name, calls=[("trip", {"to": "Rome", "tags": ["a", "a"]})]))
    spelled = rendered(name, calls=CALLS[:1]).encode()
    assert (matcher.count_allowed(spelled) == len(spelled)) == (b"<|" not in spelled)


@each_template
@pytest.mark.parametrize("style", ["[{}]", "<<{}>>", "¿{}?"])
def test_no_marker_is_known_by_its_name(name, style):
    def renamed(text):
        return MARKER.sub(lambda found: style.format(found[0][2:-2][::-1].upper()), text)

    grammar = Grammar.from_tools(TOOLS, "required", renamed(TEMPLATES[name]))
    text = renamed(rendered(name, calls=CALLS[2:3]))
    assert grammar.explain(text) is None
    assert grammar.value_of(text) == Reply("", [ToolCall(*CALLS[2])])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("braces", "{{ v|tojson }}", "{{ v if v is none else v|tojson }}"),  # It writes None.
        ("elements", "li>", "x:list-item>"),
    ],
)
def test_a_templates_own_words_are_taken(name, old, new):
    source = TEMPLATES[name].replace(old, new)
    grammar = Grammar.from_tools(TOOLS, "required", source)
    text = turn_of(source, TOOLS, assistant("", CALLS))
    assert grammar.explain(text) is None
    assert grammar.value_of(text).tool_calls == [ToolCall(*call) for call in CALLS]


def test_a_template_that_refuses_tools_still_has_its_reasoning():
    source = "{{ raise_exception('no') if tools }}" + TEMPLATES["must reason"]
    assert Grammar.from_tools([], format=source).value_of("Hm.<|/mull|>So.") == Reply(
        "So.", [], "Hm."
    )


def test_a_template_that_cannot_render_two_calls_gets_one():
    grammar = Grammar.from_tools(TOOLS, "required", TEMPLATES["single"])
    call = rendered("single", calls=CALLS[:1])
    assert not any(grammar.accepts(call + between + call) for between in ["", "\n", "; "])


def test_a_template_that_sorts_keys_lets_them_come_in_any_order():
    text = rendered("braces", calls=CALLS[:1])
    assert text.index("code") < text.index("to:")
    in_order = {"name": "trip", "arguments": {"code": "007", "to": "Rome"}}
    unsorted = Grammar.from_tools(TOOLS, format=TEMPLATES["json"])
    assert not unsorted.accepts(f"<|use|>{json.dumps(in_order)}<|/use|>")


def test_a_type_is_settled_by_later_arguments():
    cases = [{"a": {"type": kind}, "b": {"const": kind}} for kind in ("integer", "string")]
    schema = {"oneOf": [{"properties": case, "required": ["a", "b"]} for case in cases]}
    tools = [{"name": "f", "parameters": schema}]
    grammar = Grammar.from_tools(tools, format=TEMPLATES["raw"])
    for arguments in ({"a": 1, "b": "integer"}, {"a": "1", "b": "string"}):
        text = rendered("raw", calls=[("f", arguments)])
        assert check_reading(grammar, text).tool_calls == [ToolCall("f", arguments)]


@pytest.mark.parametrize("name", sorted(set(TEMPLATES) - {"elements"}))
def test_other_keys_are_allowed_once_each(name):
    schema = {"properties": {"a": WORDS, "more": {"type": "object"}}, "additionalProperties": True}
    grammar = Grammar.from_tools([{"name": "f", "parameters": schema}], "required", TEMPLATES[name])
    arguments = {"a": ["x"], "ab": 1, "cd": "x y", "more": {"New York": [1.5, {"k": "v"}]}}
    text = rendered(name, calls=[("f", arguments)])
    assert check_reading(grammar, text).tool_calls == [ToolCall("f", arguments)]
    assert grammar.accepts(text)
    assert not grammar.accepts(text.replace("cd", "ab"))


@each_template
@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (
            {"syntax": "lark", "definition": 'start: "(" start* ")" | /[a"\\\\\\n<]/'},
            '(a("\\\n)<)',
            "(a",
        ),
        ({"syntax": "regex", "definition": r"\d+/[^!]*"}, "12/ a'\n", "12"),
    ],
    ids=["lark", "regex"],
)
def test_a_custom_tool_takes_a_text_of_its_grammar(name, grammar, good, bad):
    tool = {"type": "custom", "name": "run", "format": {"type": "grammar", **grammar}}
    turn = Grammar.from_tools([tool], {"type": "custom", "name": "run"}, TEMPLATES[name])
    if name == "raw with Python":  # Its second kind of string is not used for an input.
        good = good.replace("<", "")
    text = rendered(name, calls=[("run", {"input": good})])
    if name == "Python":  # Nor is its second kind of quote.
        text = text.replace('"12/ a\'\\n"', "'12/ a\\'\\n'")
    assert turn.explain(text) is None
    assert not turn.accepts(rendered(name, calls=[("run", {"input": bad})]))
    assert turn.value_of(text).tool_calls == [ToolCall("run", {"input": good})]
    assert streamed(turn, text)[1] == [["run", good]]


def test_a_custom_tools_input_cannot_hold_the_marker_that_ends_it():
    grammar = {"syntax": "lark", "definition": "start: /./*"}
    tool = {
        "type": "custom",
        "custom": {"name": "run", "format": {"type": "grammar", "grammar": grammar}},
    }
    turn = Grammar.from_tools([tool], "required", TEMPLATES["raw"])
    assert turn.accepts(rendered("raw", calls=[("run", {"input": "a</ar>b"})]))
    assert not turn.accepts(rendered("raw", calls=[("run", {"input": "a</arg>b"})]))


@pytest.mark.parametrize("name", ["single", "may reason", "must reason", "channels"])
def test_an_answer_takes_the_place_of_free_text(name):
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    grammar = Grammar.from_tools(TOOLS, format=TEMPLATES[name], answer=schema)
    answer, reasoning = '{"name": "<|use|><|/mull|><|done|>"}', "Hm." * (name != "single")
    text = rendered(name, answer, reasoning=reasoning)
    assert grammar.accepts(text)
    assert check_reading(grammar, text) == Reply(answer, [], reasoning)
    assert grammar.accepts(rendered(name, calls=CALLS[:1], reasoning=reasoning))
    assert not grammar.accepts(rendered(name, "Text.", reasoning=reasoning))


@pytest.mark.parametrize("name", ["single", "may reason", "must reason"])
def test_an_answer_is_read_as_its_grammar_matched_it(name):
    call = re.escape(rendered("single", calls=[("trip_back", {})]))
    answer = Grammar.from_regex(rf"\n{{2}}a|b\n|<\|mull\|>c|{call}")
    grammar = Grammar.from_tools(TOOLS, "none", TEMPLATES[name], answer=answer)
    for seed in range(60):
        reply = check_reading(grammar, grammar.sample(seed))
        assert answer.accepts(reply.content)
        assert not reply.tool_calls


@pytest.mark.parametrize(
    ("name", "reasoning", "options", "accepted"),
    [
        ("may reason", None, {}, {"block", "empty block", "none"}),
        ("may reason", True, {}, {"block", "empty block"}),
        ("may reason", False, {}, {"empty block", "none"}),
        ("must reason", None, {}, {"block", "empty block", "rest", "closer"}),
        ("must reason", False, {}, {"closer"}),
        ("must reason", None, {"thinking": False}, {"none"}),
    ],
)
def test_the_prompt_and_the_caller_decide_on_reasoning(name, reasoning, options, accepted):
    grammar = Grammar.from_tools(
        [], format=TEMPLATES[name], answer=int, reasoning=reasoning, template_options=options
    )
    starts = {"block": "<|mull|>\nHm.\n<|/mull|>\n\n", "empty block": "<|mull|>\n\n<|/mull|>\n\n"}
    starts |= {"none": "", "rest": "Hm.<|/mull|>", "closer": "\n<|/mull|>\n"}
    assert {kind for kind, start in starts.items() if grammar.accepts(start + "7")} == accepted


def test_a_block_that_no_past_turn_shows_is_closed_too():
    grammar = Grammar.from_tools(TOOLS, "required", FORGETS_REASONING)
    call = rendered("json", calls=CALLS[:1])
    assert not grammar.accepts(call)
    assert grammar.value_of("Hm.\n</mull>\n\n" + call) == Reply("", [ToolCall(*CALLS[0])], "Hm.")


@each_template
def test_a_reader_takes_a_text_that_is_cut_off_or_garbled(name):
    grammar = Grammar.from_tools(TOOLS, format=TEMPLATES[name])
    text, rng = rendered(name, calls=CALLS[2:3]), random.Random(0)
    [[_, whole]] = streamed(grammar, text)[1]
    for end in range(0, len(text), 3):
        for _, arguments in streamed(grammar, text[:end], 7)[1]:
            assert whole.startswith(arguments)
        streamed(grammar, text[:end] + "".join(rng.sample(text, 9)) + text[end:], 7)


def test_a_raw_string_is_passed_on_before_it_ends():
    text = rendered("raw", calls=[("trip_back", {"why": 'a "long" story'})])
    deltas = Grammar.from_tools(TOOLS, format=TEMPLATES["raw"]).reader().feed(text.split("ory")[0])
    assert deltas == [("name", "trip_back"), ("arguments", '{"why": "a \\"long\\" st')]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (template("", listing=""), "knows nothing of tools"),
        (template(""), "does not render calls"),
        ("{% if %}", "TemplateSyntaxError"),
        (template("<|use|>{{ f.arguments|tojson }}"), "do not have the tool's name"),
        (template(TAGGED.replace("v if v is string", "v|e if v is string")), "misreads"),
        (template(TAGGED.replace("{{ k }}", "{{ k|lower }}")), "does not match"),
        (template("<|use|>{{ f.name }} {{ f.arguments.values()|join(' ') }}"), "no known kind"),
        (template(**HERMES_LIKE, prompt="Let me think:"), "its prompt ends in"),
    ],
    ids=range(8),
)
def test_what_cannot_be_derived_is_refused(source, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_tools(TOOLS, format=source)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("elements", {"properties": {"a": {"type": "object"}}}, "repeats each key"),
        ("raw", {"properties": {"a>b": {}}}, "no way to write the key 'a>b'"),
        ("braces", {"properties": {"a": {"items": STOP, "uniqueItems": True}}}, "uniqueItems"),
        ("typed elements", {"properties": {"a": {"items": STOP, "uniqueItems": True}}}, "unique"),
    ],
)
def test_a_schema_that_a_format_cannot_write_is_refused(name, parameters, message):
    with pytest.raises(GrammarError, match=f"tool 'f'.*{message}"):
        Grammar.from_tools([{"name": "f", "parameters": parameters}], format=TEMPLATES[name])


def test_unique_objects_are_enforced_where_they_are_written_as_json():
    schema = {"properties": {"a": {"type": "array", "items": STOP, "uniqueItems": True}}}
    grammar = Grammar.from_tools([{"name": "f", "parameters": schema}], format=TEMPLATES["raw"])
    for other in "xy":
        text = rendered("raw", calls=[("f", {"a": [{"at": "x"}, {"at": other}]})])
        assert grammar.accepts(text) == (other == "y")
