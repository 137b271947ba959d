"""What the model is told of a chat with tools."""

import copy
import json

import pytest
import served

from cfgdecode.server.chat import ChatTemplate
from cfgdecode.server.errors import ApiError
from cfgdecode.server.protocol import ChatRequest
from cfgdecode.server.responses.request import ResponsesRequest

FUNCTION = {"name": "weather", "description": "Looks outside.", "parameters": {"type": "object"}}
CALL = {"name": "weather", "arguments": '{"city": "Rome"}'}
CHAT = {
    "tools": [{"type": "function", "function": FUNCTION}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Is it warm?"}]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "a1b2c3d4e", "type": "function", "function": CALL}],
        },
        {"role": "tool", "tool_call_id": "a1b2c3d4e", "content": "31 degrees"},
    ],
}


def prompt(tokenizer, body, kind=ChatRequest):
    request = kind.parse(json.dumps(body).encode())
    return tokenizer.decode(ChatTemplate(tokenizer, None).encode(request)[0].ids)


@pytest.mark.parametrize("name", ["smollm", "tekken"])
def test_tools_calls_and_results_reach_the_prompt(load_tokenizer, name):
    text = prompt(load_tokenizer(name), CHAT)
    for part in ("Looks outside.", "Is it warm?", '{"city": "Rome"}', "31 degrees"):
        assert text.count(part) == 1


def with_template(tokenizer, template):
    tokenizer = copy.copy(tokenizer)
    tokenizer.chat_template = template
    return tokenizer


@pytest.mark.parametrize("template", ["JSON_CALLS", "RAW_CALLS"])
def test_a_responses_items_give_the_prompt_of_the_same_chat(tokenizer, template):
    tokenizer = with_template(tokenizer, getattr(served, template))
    custom = {"name": "note", "input": 'say "warm"'}
    items = [
        {"role": "developer", "content": "Be kind."},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Warm?"}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "I must look."}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "One moment."}]},
        {"type": "function_call", "call_id": "a", "id": "fc_1", "status": "completed", **CALL},
        {"type": "custom_tool_call", "call_id": "b", **custom},
        {"type": "function_call_output", "call_id": "a", "output": "31 degrees"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Noted."},
    ]
    tools = [{"type": "function", **FUNCTION}, {"type": "custom", "name": "note"}]
    body = {"instructions": "Be brief.", "input": items, "tools": tools}
    calls = [{"id": "a", "function": CALL}, {"id": "b", "type": "custom", "custom": custom}]
    turn = {"reasoning_content": "I must look.", "content": "One moment.", "tool_calls": calls}
    messages = [
        {"role": "system", "content": "Be brief.\n\nBe kind."},
        {"role": "user", "content": "Warm?"},
        {"role": "assistant", **turn},
        {"role": "tool", "tool_call_id": "a", "content": "31 degrees"},
        {"role": "tool", "tool_call_id": "b", "content": "Noted."},
    ]
    tools = [*CHAT["tools"], {"type": "custom", "custom": {"name": "note"}}]
    text = prompt(tokenizer, body, ResponsesRequest)
    assert text == prompt(tokenizer, {"messages": messages, "tools": tools})
    for part in ("I must look.", "One moment.", "Rome", "say ", "weather: 31", "note: Noted."):
        assert text.count(part) == 1


@pytest.mark.parametrize(
    ("effort", "expected"),
    [(None, "|"), ("none", "False|"), ("minimal", "True|low"), ("medium", "True|high")],
)
def test_an_effort_becomes_the_nearest_that_the_template_takes(tokenizer, effort, expected):
    check = "{{ raise_exception('') if reasoning_effort not in [nothing, 'low', 'high'] }}"
    tokenizer = with_template(tokenizer, check + "{{ thinking }}|{{ reasoning_effort }}")
    assert prompt(tokenizer, CHAT | {"reasoning_effort": effort}) == expected


def test_a_template_gets_its_variables_and_may_refuse_a_chat(tokenizer):
    template = "{{ raise_exception('too sad') if mood == 'sad' }}Be {{ mood }}"
    tokenizer = with_template(tokenizer, template)
    assert prompt(tokenizer, CHAT | {"chat_template_kwargs": {"mood": "glad"}}) == "Be glad"
    for variables, message in [({"mood": "sad"}, "too sad"), ({"chat_template": "x"}, "variable")]:
        with pytest.raises(ApiError, match=message):
            prompt(tokenizer, CHAT | {"chat_template_kwargs": variables})


def test_an_image_is_refused(tokenizer):
    message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    with pytest.raises(ApiError, match=r"messages\.0\.content\.0\.type: .*'text'"):
        prompt(tokenizer, {"messages": [message]})


@pytest.mark.parametrize("name", ["smollm", "tekken"])
@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
def test_every_shape_of_tool_is_described_alike(load_tokenizer, name, key):
    tool = {"name": "weather", "description": "Looks outside.", key: FUNCTION["parameters"]}
    tokenizer = load_tokenizer(name)
    assert prompt(tokenizer, CHAT | {"tools": [tool]}) == prompt(tokenizer, CHAT)
    with pytest.raises(ApiError, match='unknown key "args"'):
        prompt(tokenizer, CHAT | {"tools": [tool | {"args": {}}]})


def test_a_tool_format_that_the_model_cannot_be_told_of_is_refused(tokenizer):
    with pytest.raises(ValueError, match="does not describe tools"):
        ChatTemplate(tokenizer, "llama3")
