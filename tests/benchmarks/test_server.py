"""One request through the server and the `openai` client, beside the same call of `generate`.

The difference is the server's cost. The tiny model makes it stand out; SmolLM2 puts it in scale.
"""

import re

import pytest
import served

import cfgdecode


@pytest.fixture(scope="module", params=["random_model", "model"])
def served_model(request, tokenizer):
    model = request.getfixturevalue(request.param)
    with served.serving(model, tokenizer) as client:
        yield request.param, model, client


@pytest.mark.parametrize("route", ["generate", "whole", "streamed"])
def test_request(benchmark, served_model, tokenizer, route):
    name, model, client = served_model
    body = {"guided_grammar": served.ISO_EBNF}
    request = {"model": served.MODEL, "messages": served.QUESTION, "extra_body": body}

    def generate():
        return cfgdecode.generate(model, served.QUESTION, served.ISO_EBNF, tokenizer).text

    def whole():
        return client.chat.completions.create(**request).choices[0].message.content

    def streamed():
        chunks = client.chat.completions.create(**request, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    benchmark.group = f"one request: {name}"
    call = {"generate": generate, "whole": whole, "streamed": streamed}[route]
    text = benchmark.pedantic(call, warmup_rounds=2, rounds=10 if name == "model" else 100)
    assert re.fullmatch(served.ASSIGNMENT, text)
