"""Responses and agents' tool loops, through their own clients. `client` has the real model."""

import asyncio
import re

import openai
import pydantic
import pytest
import served
from served import MODEL, Colour, Flag

ASK = "What colour is the sky?"


class Answer(pydantic.BaseModel):
    colour: Colour


@pytest.fixture(scope="module")
def client(model, tokenizer):
    with served.serving(model, tokenizer, default_max_tokens=60) as client:
        yield client


@pytest.fixture(scope="module")
def quick(random_model, tokenizer):
    with served.serving(random_model, tokenizer, default_max_tokens=60) as client:
        yield client


def test_parse_and_stream_give_an_instance(client):
    request = {"model": MODEL, "input": ASK, "text_format": Answer, "metadata": {"run": "7"}}
    parsed = client.responses.parse(**request)
    assert isinstance(parsed.output_parsed, Answer)
    assert (parsed.status, parsed.metadata) == ("completed", {"run": "7"})
    with client.responses.stream(**request) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        streamed = stream.get_final_response()
    assert len(deltas) > 1
    assert "".join(deltas) == parsed.output_text
    assert (streamed.output_parsed, streamed.usage) == (parsed.output_parsed, parsed.usage)


def test_a_custom_tool_is_called_and_its_items_can_be_sent_back(quick):
    grammar = {"type": "grammar", "syntax": "lark", "definition": served.LARK}
    tools = [{"type": "custom", "name": "move", "format": grammar}]
    items = [{"role": "user", "content": "Move to 3, 4."}]
    choice = {"type": "custom", "name": "move"}
    first = quick.responses.create(
        model=MODEL, input=items, tools=tools, tool_choice=choice, extra_body={"on_limit": "close"}
    )
    [call] = first.output
    assert re.fullmatch(r"\([0-9],[0-9]\)", call.input)
    items += [call, {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "Done."}]
    second = quick.responses.create(model=MODEL, input=items, tools=tools, max_output_tokens=2)
    assert second.usage.input_tokens > first.usage.input_tokens + len(call.input)


def test_the_other_routes_constraints_work_here_too(quick):
    body = {"guided_json": Flag.model_json_schema(), "on_limit": "close"}
    assert served.is_flag(
        quick.responses.create(model=MODEL, input=ASK, extra_body=body).output_text
    )
    [item] = quick.responses.create(model=MODEL, input=ASK, extra_body={"regex": ""}).output
    assert item.content[0].text == ""


@pytest.mark.parametrize(
    ("body", "param", "message"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores no responses"),
        ({"store": True}, "store", "stores no responses"),
        ({"background": True}, "background", "not supported"),
        ({"n": 2}, "n", "not supported"),
        ({"input": []}, "input", "at least 1"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input.0", "an item must be"),
        (
            {"input": [{"type": "function_call_output", "output": ""}]},
            "input.0.call_id",
            "required",
        ),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file", "file_url": "a"}]}]},
            "input.0.content.0.type",
            "input_text",
        ),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format", "text.format must be"),
        ({"text": {"format": {"type": "json_schema", "schema": False}}}, "text.format", "no "),
        ({"reasoning": {"effort": "some"}}, "reasoning.effort", "'low'"),
        ({"tools": [{"type": "web_search"}]}, "tools", r"tools\[0\]"),
        ({"tool_choice": {"type": "custom", "name": "nap"}}, "tool_choice", "nap"),
        ({"regex": "1{99}", "on_limit": "close"}, "max_output_tokens", "too small"),
    ],
)
def test_a_mistake_is_named_as_this_route_names_it(quick, body, param, message):
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        quick.responses.create(model=MODEL, input=ASK, extra_body=body)
    assert caught.value.param == param


@pytest.mark.parametrize(
    ("route", "stream", "kind"), [("responses", True, Answer), ("chat", False, str)]
)
def test_an_agent_of_openais_sdk_calls_a_tool_and_answers(client, route, stream, kind):
    import agents

    agents.set_tracing_disabled(True)
    looked_at = []

    @agents.function_tool
    def look(thing: str) -> str:
        """Gives the colour of a thing."""
        looked_at.append(thing)
        return "green"

    async def run():
        async with openai.AsyncOpenAI(base_url=client.base_url, api_key="key") as own:
            kinds = {"responses": agents.OpenAIResponsesModel}
            model = kinds.get(route, agents.OpenAIChatCompletionsModel)(MODEL, own)
            # The SDK goes back to "auto" after a call.
            settings = agents.ModelSettings(tool_choice="required")
            agent = agents.Agent(
                "Painter", tools=[look], model=model, model_settings=settings, output_type=kind
            )
            if not stream:
                return await agents.Runner.run(agent, ASK, max_turns=2)
            result = agents.Runner.run_streamed(agent, ASK, max_turns=2)
            async for _ in result.stream_events():
                pass
            return result

    answer = asyncio.run(run()).final_output
    assert isinstance(answer, kind)
    assert "green" in str(answer)
    assert len(looked_at) == 1


@pytest.mark.parametrize(("route", "stream"), [("responses", False), ("chat", True)])
def test_langchain_calls_a_tool_and_answers(client, route, stream):
    import langsmith
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    @tool
    def look(thing: str) -> str:
        """Gives the colour of a thing."""
        return "green"

    options = {"use_responses_api": route == "responses", "streaming": stream}
    model = ChatOpenAI(model=MODEL, base_url=str(client.base_url), api_key="key", **options)
    with langsmith.tracing_context(enabled=False):
        turn = model.bind_tools([look], tool_choice="any").invoke(ASK)
        [call] = turn.tool_calls
        answer = model.bind_tools([look]).invoke([ASK, turn, look.invoke(call)])
    assert "green" in answer.text
    assert not answer.tool_calls
