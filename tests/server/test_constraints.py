"""Every way to ask for a constraint, through the `openai` client to the real model."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import openai.lib.streaming.chat
import pytest
import served
from served import MODEL, QUESTION, VERDICT, VERDICT_TEXT, matches

OLDER_TAG = {
    "type": "structural_tag",
    "structures": [{"begin": "<v>", "schema": VERDICT, "end": "</v>"}],
    "triggers": ["<v"],
    "at_least_one": True,
}
FIELDS = {
    "guided_grammar": ({"guided_grammar": served.ISO_EBNF}, matches(served.ASSIGNMENT)),
    "guided_json": ({"guided_json": served.Flag.model_json_schema()}, served.is_flag),
    "guided_regex": ({"guided_regex": "[0-9]{4}"}, matches("[0-9]{4}")),
    "guided_choice": ({"guided_choice": ["是", "否"]}, matches("是|否")),
    "grammar": ({"grammar": served.GBNF}, matches("(north|south)-[0-9]{2}")),
    "ebnf": ({"ebnf": served.GBNF}, matches("(north|south)-[0-9]{2}")),
    "regex": ({"regex": ""}, matches("")),
    "json_schema": ({"json_schema": json.dumps({"enum": [None, "x"]})}, matches('null|"x"')),
    "format-object": ({"response_format": {"type": "json_object"}}, served.is_object),
    "format-schema": (
        {"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": [None]}}}},
        matches(r"\[\s*null\s*\]"),
    ),
    "format-object-with-schema": (
        {"response_format": {"type": "json_object", "schema": {"const": True}}},
        matches("true"),
    ),
    "format-tag": (
        {"response_format": served.TAGGED_VERDICT},
        matches(f"<verdict>{VERDICT_TEXT}</verdict>"),
    ),
    "compact": (
        {"structured_outputs": {"json": VERDICT, "disable_any_whitespace": True}},
        matches('{"ok":(true|false)}'),
    ),
    **{
        name: ({"structured_outputs": constraint}, judge)
        for name, (constraint, judge) in served.STRUCTURED_OUTPUTS.items()
    },
}
TOOLS = [
    {"type": "function", "function": {"name": "judge", "parameters": VERDICT}},
    {"type": "function", "function": {"name": "wait"}},
]


@pytest.fixture(scope="module")
def client(model, tokenizer):
    with served.serving(model, tokenizer, default_max_tokens=60) as client:
        yield client


def chat(client, stream, messages=QUESTION, **options):
    """The one choice of a reply. The client's own accumulator puts a stream together."""
    if not stream:
        return client.chat.completions.create(model=MODEL, messages=messages, **options).choices[0]
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in client.chat.completions.create(
        model=MODEL, messages=messages, stream=True, **options
    ):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0]


def complete(client, stream, **options):
    reply = client.completions.create(model=MODEL, prompt="Answer:", stream=stream, **options)
    choices = [chunk.choices[0] for chunk in (reply if stream else [reply])]
    return "".join(choice.text for choice in choices), choices[-1].finish_reason


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("field", FIELDS)
def test_each_field_is_enforced(client, field, stream):
    body, judge = FIELDS[field]
    choice = chat(client, stream, extra_body=body)
    assert choice.finish_reason == "stop"
    assert judge(choice.message.content), choice.message.content


def test_eight_clients_at_once_each_get_their_own_grammar_beside_a_bad_one(client):
    def ask(number):
        if number == 8:
            with pytest.raises(openai.BadRequestError):
                complete(client, False, extra_body={"guided_grammar": served.BAD_GRAMMAR})
        body = {"guided_regex": f"{number}-[a-z]{{2}}"}
        return complete(client, number % 2 == 0, temperature=1, extra_body=body)

    with ThreadPoolExecutor(9) as pool:
        for number, (text, reason) in enumerate(pool.map(ask, range(9))):
            assert re.fullmatch(f"{number}-[a-z]{{2}}", text)
            assert reason == "stop"


def test_the_clients_parse_method_gives_an_instance(client):
    reply = client.chat.completions.parse(
        model=MODEL, messages=QUESTION, response_format=served.Flag
    )
    assert len(reply.choices[0].message.parsed.colours) >= 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_cut_off_text_says_so_unless_it_is_to_be_closed(client, stream):
    body = {"guided_regex": r"[a-z ]{30,}\."}
    assert complete(client, stream, max_tokens=2, extra_body=body)[1] == "length"
    body = {"guided_regex": r"[A-Za-z ]{3,}!", "on_limit": "close"}
    text, reason = complete(client, stream, max_tokens=4, extra_body=body)
    assert (text[-1], reason) == ("!", "stop")


@pytest.mark.parametrize(
    ("stream", "tool_choice"),
    [(False, "required"), (True, {"type": "function", "function": {"name": "judge"}})],
)
def test_a_tool_is_called_with_valid_arguments(client, stream, tool_choice):
    choice = chat(client, stream, tools=TOOLS, tool_choice=tool_choice, parallel_tool_calls=False)
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content or None) == ("tool_calls", None)
    schema = {"judge": VERDICT, "wait": {"const": {}}}[call.function.name]
    jsonschema.validate(json.loads(call.function.arguments), schema)
    assert tool_choice == "required" or call.function.name == "judge"


def test_tools_that_are_not_to_be_called_leave_room_for_a_constraint(client):
    choice = chat(client, False, tools=TOOLS, tool_choice="none", extra_body={"regex": "[0-9]"})
    assert choice.message.content.isdigit()


def test_the_older_structural_tag_is_enforced(client):
    text, _ = complete(client, False, max_tokens=30, extra_body={"response_format": OLDER_TAG})
    assert re.match(f"<v>{VERDICT_TEXT}</v>", text)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "param", "message"),
    [
        ({"guided_grammar": served.BAD_GRAMMAR}, "guided_grammar", "missing"),
        ({"guided_grammar": ""}, "guided_grammar", "no EBNF"),
        ({"guided_regex": r"\x04"}, "guided_regex", "cannot spell"),
        ({"guided_regex": "(" * 50_000}, "guided_regex", "nest|paren"),
        ({"guided_json": "{"}, "guided_json", "not JSON"),
        ({"guided_json": False}, "guided_json", "no "),
        ({"guided_choice": []}, "guided_choice", "no choices"),
        ({"guided_choice": "yes"}, "guided_choice", "valid list"),
        ({"regex": "a", "guided_choice": ["a"]}, "regex", "guided_choice and regex"),
        ({"regex": "a", "tools": TOOLS}, "regex", "tools and regex"),
        ({"regex": "a", "stop": "b"}, "stop", "cut a valid text"),
        ({"regex": "a{999}", "on_limit": "close"}, "max_tokens", "too small"),
        ({"structured_outputs": {}}, "structured_outputs", "needs one of"),
        ({"structured_outputs": {"lark": "x"}}, "structured_outputs.lark", "not supported"),
        (
            {"structured_outputs": {"json": {}, "whitespace_pattern": "x"}},
            "structured_outputs.json",
            "whitespace pattern",
        ),
        ({"response_format": {"type": "json_schema"}}, "response_format", "must be"),
        ({"response_format": {"type": "json_object", "shema": {}}}, "response_format", "must be"),
        ({"response_format": OLDER_TAG | {"lazy": True}}, "response_format", "'lazy'"),
        ({"response_format": served.TAGGED_VERDICT | {"lazy": True}}, "response_format", "'lazy'"),
        ({"tool_choice": "required"}, "tool_choice", "no tools"),
        ({"tools": TOOLS, "tool_choice": {"name": "nap"}}, "tool_choice", "nap"),
        ({"tools": TOOLS, "tool_choice": "always"}, "tool_choice", "must be"),
        ({"tools": [{"name": "f", "parameters": {"type": "text"}}]}, "tools", "tool 'f'"),
        (
            {"tools": TOOLS, "response_format": {"type": "json_object"}, "stop": "b"},
            "stop",
            "cut a valid text",
        ),
        ({"tools": [{"type": "web_search"}]}, "tools", r"tools\[0\]"),
        ({"guided_grammer": "x"}, "guided_grammer", "not supported"),
        ({"grammar": served.GBNF, "grammar_lazy": True}, "grammar_lazy", "not supported"),
    ],
)
def test_what_cannot_be_enforced_is_a_400(client, body, param, message, stream):
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        chat(client, stream, extra_body=body)
    assert (caught.value.type, caught.value.param) == ("invalid_request_error", param)


@pytest.mark.parametrize("module", ["private", ".private"])
def test_a_grammar_reads_no_file(client, tmp_path, monkeypatch, module):
    (tmp_path / "private.lark").write_text('WORD: "hidden"\n')
    monkeypatch.chdir(tmp_path)
    for grammar in (f"start: WORD\n%import {module}.WORD", str(tmp_path / "private.lark")):
        with pytest.raises(openai.BadRequestError):
            complete(client, False, extra_body={"guided_grammar": grammar})


def test_closing_among_many_costly_candidates_does_not_wedge_the_server(client):
    body = {"on_limit": "close", "top_k": 50000, "regex": "~|[^~].{100000}"}
    reply = client.completions.create(
        model=served.MODEL, prompt="Hi", max_tokens=3, temperature=1, extra_body=body
    )
    assert reply.choices[0].text == "~"
