"""Reasoning, content and calls, on both routes. A script says what the model wants to write."""

import copy
import json
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import openai
import pydantic
import pytest
import served
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.responses import Response, ResponseStreamEvent
from served import MODEL, QUESTION, VERDICT, scripted

EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
FIELDS = {"to": {"type": "string"}, "sum": {"type": "number"}}
PAY = {"type": "function", "name": "pay", "parameters": {"properties": FIELDS}}
PAID = ("pay", '{"to": "A \\"B\\"", "sum": 0.10}')
CALLS = {
    "SMOLLM": f'<tool_call>{{"name": "pay", "arguments": {PAID[1]}}}</tool_call>',
    "JSON_CALLS": f'<act>{{"name": "pay", "arguments": {PAID[1]}}}</act>',
    "RAW_CALLS": '<act=pay><arg=to>A "B"</arg><arg=sum>0.10</arg></act>',
}
THOUGHTS = {"SMOLLM": "", "JSON_CALLS": "<muse>Hm, so.</muse>", "RAW_CALLS": "Hm, so.</muse>"}
REASONERS = ["JSON_CALLS", "RAW_CALLS"]
ROUTES = ["chat", "chat-stream", "responses", "responses-stream"]
PAIRS = [
    ("JSON_CALLS", "chat"),
    ("JSON_CALLS", "responses-stream"),
    ("RAW_CALLS", "responses"),
    ("RAW_CALLS", "chat-stream"),
    ("SMOLLM", "responses-stream"),
    ("SMOLLM", "chat"),
]
# llguidance reads a lazy repeat as a greedy one, and takes terminals that may be empty.
SAYING = 'start: "say " QUOTED ("\\n" QUOTED)* END\nQUOTED: /"[a-zé\\\\]+?"/\nEND: /!*/'


class Turn(NamedTuple):
    reasoning: str = ""
    content: str = ""
    calls: tuple = ()
    is_cut_off: bool = False


@pytest.fixture(scope="module")
def client_with(random_model, tokenizer):
    @cache
    def client_with(template):
        own = copy.copy(tokenizer)
        own.chat_template = getattr(served, template, tokenizer.chat_template)
        return stack.enter_context(served.serving(random_model, own, default_max_tokens=99))

    with ExitStack() as stack:
        yield client_with


@pytest.fixture
def ask(client_with, random_model, tokenizer):
    def ask(template, route, script, **options):
        client = client_with(template)
        read = chat if route.startswith("chat") else respond
        with scripted(random_model, tokenizer, script):
            return read(client, route.endswith("stream"), **options)

    return ask


def nested(tool):
    """A tool or a tool choice as the chat route takes it."""
    fields = {key: value for key, value in tool.items() if key != "type"}
    if "format" in fields:
        grammar = {key: fields["format"][key] for key in ("syntax", "definition")}
        fields["format"] = {"type": "grammar", "grammar": grammar}
    return {"type": tool["type"], tool["type"]: fields}


def chat(
    client, stream, tools=(), tool_choice="auto", schema=None, effort=None, limit=None, **body
):
    reply = client.chat.completions.create(
        model=MODEL,
        messages=QUESTION,
        tools=[*map(nested, tools)],
        tool_choice=tool_choice if isinstance(tool_choice, str) else nested(tool_choice),
        response_format=schema and {"type": "json_schema", "json_schema": {"schema": schema}},
        reasoning_effort=effort,
        max_tokens=limit,
        stream=stream,
        extra_body=body,
    )
    if stream:
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
    choice = reply.choices[0].model_dump(warnings=False)
    message = choice["message"]
    called = [call[call["type"]] for call in message["tool_calls"] or ()]
    calls = tuple((call["name"], call.get("arguments", call.get("input"))) for call in called)
    assert choice["finish_reason"] in ("length", "tool_calls" if calls else "stop")
    is_cut_off = choice["finish_reason"] == "length"
    return Turn(message.get("reasoning_content", ""), message["content"] or "", calls, is_cut_off)


def respond(client, stream, schema=None, effort=None, limit=None, **body):
    text = schema and {"format": {"type": "json_schema", "name": "verdict", "schema": schema}}
    reply = client.responses.create(
        model=MODEL,
        input=QUESTION,
        text=text,
        reasoning={"effort": effort},
        max_output_tokens=limit,
        stream=stream,
        extra_body=body,
    )
    response = check_events(list(reply)) if stream else Response.model_validate(reply.to_dict())
    assert response.status == "incomplete" or response.output[-1].type != "reasoning"
    thoughts = [item.content[0].text for item in response.output if item.type == "reasoning"]
    assert bool(thoughts) == bool(response.usage.output_tokens_details.reasoning_tokens)
    calls = tuple((item.name, text_of(item)) for item in response.output if hasattr(item, "name"))
    return Turn("".join(thoughts), response.output_text, calls, response.status == "incomplete")


def text_of(item):
    if item.type in ("message", "reasoning"):
        return item.content[0].text
    return item.arguments if item.type == "function_call" else item.input


def check_events(events):
    """Each event has the client's required fields, and together they build the final output."""
    events = [EVENT.validate_python(event.to_dict()) for event in events]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    response = events[-1].response
    expected = ["created", "in_progress"]
    for index, item in enumerate(response.output):
        own = [event for event in events if getattr(event, "output_index", None) == index]
        deltas = [event.delta for event in own if event.type.endswith(".delta")]
        assert "".join(deltas) == text_of(item)
        assert (own[0].item.id, own[-1].item) == (item.id, item)
        assert all(event.item_id == item.id for event in own[1:-1])
        stem = {
            "reasoning": "reasoning_text",
            "message": "output_text",
            "function_call": "function_call_arguments",
            "custom_tool_call": "custom_tool_call_input",
        }[item.type]
        names = [*[f"{stem}.delta"] * len(deltas), f"{stem}.done"]
        if stem.endswith("text"):
            names = ["content_part.added", *names, "content_part.done"]
        expected += ["output_item.added", *names, "output_item.done"]
    assert [event.type for event in events] == [
        f"response.{e}" for e in [*expected, response.status]
    ]
    assert len({item.id for item in response.output}) == len(response.output)
    return response


@pytest.mark.parametrize(("template", "route"), PAIRS)
def test_reasoning_content_and_calls_come_apart(ask, template, route):
    script = f"{THOUGHTS[template]}A <b> helps.{CALLS[template] * 2}"
    turn = ask(template, route, script, tools=[PAY], limit=150)
    assert turn == Turn(THOUGHTS[template] and "Hm, so.", "A <b> helps.", (PAID, PAID))


@pytest.mark.parametrize("template", CALLS)
def test_arguments_are_sent_as_they_are_written(client_with, random_model, tokenizer, template):
    request = {"model": MODEL, "messages": QUESTION, "tools": [PAY], "stream": True}
    script = THOUGHTS[template] + CALLS[template].replace("A ", "one two three four ")
    client = client_with(template)
    with scripted(random_model, tokenizer, script):
        deltas = [chunk.choices[0].delta for chunk in client.chat.completions.create(**request)]
    first, *others = [call for delta in deltas for call in delta.tool_calls or ()]
    assert (first.function.name, first.type, len(first.id)) == ("pay", "function", 9)
    assert {(call.index, call.id, call.function.name) for call in others} == {(0, None, None)}
    assert {" two", " three"} <= {call.function.arguments for call in others}


@pytest.mark.parametrize("route", ROUTES)
def test_a_call_that_is_cut_off_is_never_given_as_finished(ask, tokenizer, route):
    script = CALLS["JSON_CALLS"] * 2
    limit = len(tokenizer.encode(script[: script.rindex("sum")]))
    turn = ask("JSON_CALLS", route, script, tools=[PAY], limit=limit)
    begun = [] if route == "chat" else [("pay", PAID[1].partition("sum")[0])]
    assert turn == Turn(calls=(PAID, *begun), is_cut_off=True)


@pytest.mark.parametrize("route", ["chat", "responses-stream"])
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('So.<act>{"name": "pa', Turn(content="So.")),
        ("So. <ac", Turn(content="So. <ac")),  # It is not a marker yet.
        ("<muse>Hm</mus", Turn("Hm")),
    ],
)
def test_a_marker_that_is_cut_off_is_not_text(ask, tokenizer, route, script, expected):
    limit = len(tokenizer.encode(script))
    turn = ask("JSON_CALLS", route, script, tools=[PAY | {"async": False}], limit=limit)
    assert turn == expected._replace(is_cut_off=True)


def test_reasoning_leaves_a_constrained_answer_half_of_the_budget(ask):
    turn = ask("RAW_CALLS", "chat", "so " * 60, schema=VERDICT, limit=60, on_limit="close")
    assert len(turn.reasoning.split()) == 30
    assert json.loads(turn.content).keys() == {"ok"}


def test_prose_is_not_turned_into_a_call(ask, tokenizer):
    call, bias = CALLS["SMOLLM"], {tokenizer.convert_tokens_to_ids("<"): 50}
    options = {"tools": [PAY], "logit_bias": bias, "limit": 150, "on_limit": "close"}
    assert ask("SMOLLM", "chat", f"{call}\nIt is paid.", **options) == Turn(calls=(PAID,))
    assert ask("SMOLLM", "chat", f"{call}\n{call}", **options) == Turn(calls=(PAID, PAID))
    assert not ask("SMOLLM", "chat", "It is paid.", schema=VERDICT, **options).calls
    assert ask("SMOLLM", "chat", call, schema=VERDICT, **options) == Turn(calls=(PAID,))


def test_the_schema_of_a_tool_that_cannot_be_called_need_not_be_enforceable(ask):
    tool = PAY | {"parameters": {"properties": {"a": {"$ref": "other.json"}}}}
    assert ask("JSON_CALLS", "chat", "Yes.", tools=[tool], tool_choice="none") == Turn("", "Yes.")


def test_only_the_item_that_was_cut_off_is_incomplete(client_with, random_model, tokenizer):
    client = client_with("JSON_CALLS")
    with scripted(random_model, tokenizer, THOUGHTS["JSON_CALLS"] + CALLS["JSON_CALLS"]):
        reply = client.responses.create(model=MODEL, input="Pay", tools=[PAY], max_output_tokens=28)
    statuses = [(item.type, item.status) for item in reply.output]
    assert statuses == [("reasoning", "completed"), ("function_call", "incomplete")]
    assert reply.incomplete_details.reason == "max_output_tokens"


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("template", REASONERS)
def test_a_model_thinks_before_a_structured_answer(ask, template, route):
    turn = ask(template, route, THOUGHTS[template] + '{"ok": true}', schema=VERDICT)
    assert turn == Turn("Hm, so.", '{"ok": true}')


@pytest.mark.parametrize("template", REASONERS)
def test_free_text_has_its_reasoning_apart(ask, template):
    assert ask(template, "chat", THOUGHTS[template] + "Yes.") == Turn("Hm, so.", "Yes.")
    turn = ask(template, "responses-stream", THOUGHTS[template].replace(".", " so" * 9), limit=9)
    assert (turn.reasoning[:6], turn.content, turn.is_cut_off) == ("Hm, so", "", True)


def test_a_grammar_describes_the_whole_turn(ask):
    text = "<muse>Hm</muse>7"
    assert ask("JSON_CALLS", "chat", text, regex="<muse>.*</muse>[0-9]") == Turn(content=text)


@pytest.mark.parametrize("route", ["chat", "responses"])
@pytest.mark.parametrize("template", REASONERS)
def test_an_effort_of_none_leaves_no_reasoning(ask, template, route):
    options = {"schema": VERDICT, "effort": "none", "on_limit": "close"}
    turn = ask(template, route, THOUGHTS[template] + '{"ok": true}', **options)
    assert turn.reasoning == ""
    assert json.loads(turn.content).keys() == {"ok"}


def test_a_low_effort_bounds_the_reasoning(ask):
    script = "so " * 140 + "</muse>Yes."
    turns = [ask("RAW_CALLS", "chat", script, effort=e, limit=150) for e in ("minimal", "high")]
    assert [len(turn.reasoning.split()) for turn in turns] == [128, 140]


@pytest.mark.parametrize(("template", "route"), PAIRS[::2])
def test_tools_and_a_format_give_calls_or_a_valid_answer(ask, template, route):
    def turn(text, **options):
        script = THOUGHTS[template] + text
        return ask(template, route, script, tools=[PAY], schema=VERDICT, **options)[1:3]

    assert turn(CALLS[template]) == ("", (PAID,))
    assert turn('{"ok": false}') == ('{"ok": false}', ())
    content, calls = turn("I would rather chat.", on_limit="close")
    assert (content == "" and calls) or (not calls and json.loads(content).keys() == {"ok"})


@pytest.mark.parametrize("route", ["chat", "chat-stream", "responses-stream"])
def test_a_stop_string_ends_only_content(ask, route):
    def turn(text):
        script = THOUGHTS["JSON_CALLS"] + text + CALLS["JSON_CALLS"]
        return ask("JSON_CALLS", route, script, tools=[PAY], stop=["so", "sum"])

    assert turn("It is s") == Turn("Hm, so.", "It is s", (PAID,))
    assert turn("It is solved.") == Turn("Hm, so.", "It is ")
    assert turn("solved") == Turn("Hm, so.")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("text", ["muse < two", "<<é🙂 x"])
def test_log_probabilities_are_those_of_the_content(
    client_with, random_model, tokenizer, stream, text
):
    request = {"model": MODEL, "messages": QUESTION, "tools": [PAY], "logprobs": True}
    client = client_with("JSON_CALLS")
    with scripted(
        random_model, tokenizer, "<muse>muse</muse>" * ("muse" in text) + text + CALLS["JSON_CALLS"]
    ):
        reply = client.chat.completions.create(**request, stream=stream, stop="< three")
        choices = [chunk.choices[0] for chunk in (reply if stream else [reply])]
    listed = [token for choice in choices for token in choice.logprobs.content]
    assert b"".join(bytes(token.bytes) for token in listed).decode() == text


def custom(syntax, definition):
    grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
    return {"type": "custom", "name": "talk", "format": grammar}


@pytest.mark.parametrize(("template", "route"), PAIRS[:4])
def test_a_custom_tool_gets_its_text_without_escapes(ask, template, route):
    text = 'say "é"\n"a\\b"!'
    arguments = json.dumps({"input": text}, ensure_ascii=False)
    call = {
        "JSON_CALLS": f'<act>{{"name": "talk", "arguments": {arguments}}}</act>',
        "RAW_CALLS": f"<act=talk><arg=input>{text}</arg></act>",
    }[template]
    script = THOUGHTS[template] + call + CALLS[template]
    turn = ask(template, route, script, tools=[PAY, custom("lark", SAYING)], limit=150)
    assert turn == Turn("Hm, so.", "", (("talk", text), PAID))


@pytest.mark.parametrize(("template", "route"), PAIRS[1::2])
def test_a_custom_tools_grammar_overrules_the_model(ask, template, route):
    options = {"tools": [PAY, custom("regex", r'"\\\t')], "effort": "none", "on_limit": "close"}
    turn = ask(template, route, "No.", tool_choice={"type": "custom", "name": "talk"}, **options)
    assert turn == Turn(calls=(("talk", '"\\\t'),))


@pytest.mark.parametrize("route", ["chat", "responses"])
@pytest.mark.parametrize(
    ("tool", "message"),
    [
        (custom("lark", "start: missing"), "missing"),
        (custom("lark", "start: WORD\n%import private.WORD"), "private"),
        (custom("lark", "start: WORD\n%import .private.WORD"), "private"),
        (custom("regex", "(a"), "talk"),
        (custom("ebnf", "a = 'a';"), "lark"),
        (PAY | {"parameters": {"properties": {"a": {"$ref": "private.json"}}}}, "private"),
    ],
)
def test_a_bad_tool_is_a_400_and_no_file_is_read(ask, tmp_path, monkeypatch, route, tool, message):
    (tmp_path / "private.lark").write_text('WORD: "hidden"\n')
    (tmp_path / "private.json").write_text("{}")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        ask("JSON_CALLS", route, "", tools=[tool])
    assert caught.value.param == "tools"


def test_a_format_that_cannot_be_derived_refuses_tools_and_nothing_else(ask):
    with pytest.raises(openai.BadRequestError, match="chat template") as caught:
        ask("LOSSY_CALLS", "chat", "", tools=[PAY])
    assert caught.value.param == "tools"
    script = "<muse>Hm</muse>Yes."
    assert ask("LOSSY_CALLS", "chat", script, tools=[PAY], tool_choice="none") == Turn("Hm", "Yes.")
