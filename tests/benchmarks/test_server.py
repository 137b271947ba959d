"""One request through the server and the `openai` client, beside the same call of `generate`.

The difference is the server's cost. The tiny model makes it stand out; SmolLM2 puts it in scale.
"""

import re
import time

import pytest
import served

import cfgdecode


@pytest.fixture(scope="module", params=["random_model", "model"])
def served_model(request, tokenizer):
    model = request.getfixturevalue(request.param)
    with served.serving(model, tokenizer) as client:
        yield request.param, model, client


ROUTES = ["generate", "chat", "chat-streamed", "responses", "responses-streamed"]
TOOLS = [{"type": "function", "name": "judge", "parameters": served.VERDICT}]


def measure(benchmark, group, name, call):
    """Rounds are timed by the clock. `cpu_ms` has the client's and the server's CPU time."""
    benchmark.group, rounds = f"{group}: {name}", 10 if name == "model" else 100
    call()
    call()
    began = time.process_time()
    result = benchmark.pedantic(call, rounds=rounds)
    benchmark.extra_info["cpu_ms"] = 1000 * (time.process_time() - began) / rounds
    return result


def post(client, route, body):
    """The reply's content, or the arguments of its call."""
    body = {"model": served.MODEL, "extra_body": body}
    if route == "responses":
        [item] = client.responses.create(input=served.QUESTION, **body).output
        return item.content[0].text if item.type == "message" else item.arguments
    if route == "responses-streamed":
        events = client.responses.create(input=served.QUESTION, stream=True, **body)
        return "".join(event.delta for event in events if event.type.endswith(".delta"))
    is_streamed = route == "chat-streamed"
    reply = client.chat.completions.create(messages=served.QUESTION, stream=is_streamed, **body)
    parts = [c.choices[0].delta for c in reply] if is_streamed else [reply.choices[0].message]
    return "".join(
        part.tool_calls[0].function.arguments if part.tool_calls else part.content or ""
        for part in parts
    )


@pytest.mark.parametrize("route", ROUTES)
def test_request(benchmark, served_model, tokenizer, route):
    name, model, client = served_model

    def call():
        if route == "generate":
            return cfgdecode.generate(model, served.QUESTION, served.ISO_EBNF, tokenizer).text
        return post(client, route, {"guided_grammar": served.ISO_EBNF})

    assert re.fullmatch(served.ASSIGNMENT, measure(benchmark, "one request", name, call))


@pytest.mark.parametrize("route", ROUTES)
def test_tool_call(benchmark, served_model, tokenizer, route):
    name, model, client = served_model
    choice = {"tool_choice": "required", "parallel_tool_calls": False}
    grammar = cfgdecode.Grammar.from_tools(TOOLS, **choice)

    def call():
        if route == "generate":
            output = cfgdecode.generate(model, served.QUESTION, grammar, tokenizer)
            return output.value.tool_calls[0].arguments_json
        return post(client, route, {"tools": TOOLS, **choice})

    assert re.fullmatch(served.VERDICT_TEXT, measure(benchmark, "one tool call", name, call))
