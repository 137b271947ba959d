"""Never run: mypy checks it in CI, and pyright gives the same types."""

from collections.abc import Sequence
from typing import Any, Literal, assert_type

import pydantic

import cfgdecode
from cfgdecode import Grammar, Output, agenerate, astream, generate, rank, stream


class City(pydantic.BaseModel):
    name: str


CHAT: list[dict[str, Any]] = [{"role": "user", "content": "Hi"}]


def values() -> None:
    assert_type(generate("model", "Hi", City).value, City)
    assert_type(generate("model", CHAT, list[City], temperature=0.5).value, list[City])
    assert_type(generate("model", [1, 2], int, None, 9, "close").value, int)
    grammar = Grammar.from_json_schema(City, whitespace="compact")
    assert_type(generate("model", "Hi", grammar.with_reasoning()).value, City)
    assert_type(generate("model", "Hi", grammar + grammar).value, Any)
    assert_type(generate("model", "Hi", grammar | grammar).value, Any)
    assert_type(generate("model", "Hi", grammar.repeat()).value, Any)
    assert_type(generate("model", "Hi", {"type": "string"}), Output[Any])
    assert_type(generate("model", "Hi", Literal["a", "b"]).value, Any)
    assert_type(generate("model", "Hi", Grammar.from_regex("a")), Output[Any])
    assert_type(generate("model", "Hi", City, logprobs=True).logprobs, list[float])
    assert_type(stream("model", "Hi", City).output, Output[City] | None)
    assert_type(cfgdecode.__version__, str)


def batches(prompts: Sequence[str]) -> None:
    assert_type(generate("model", prompts, City), list[Output[City]])
    assert_type(generate("model", [CHAT, CHAT], City), list[Output[City]])
    assert_type(generate("model", [[1], [2]], "s = 'a';"), list[Output[Any]])
    assert_type(generate("model", ["a", "b"], [City, None]), list[Output[Any]])
    assert_type(generate("model", "Hi", City, num_return_sequences=3), list[Output[City]])
    assert_type(generate("model", ("a", "b"), Grammar.from_regex("a")), list[Output[Any]])
    assert_type(rank("model", CHAT, ["a"]), dict[str, float])
    assert_type(rank("model", prompts, ["a"]), list[dict[str, float]])


async def awaited() -> None:
    assert_type(await agenerate("model", "Hi", City), Output[City])
    assert_type(await agenerate("model", ["a", "b"], City), list[Output[City]])
    async with astream("model", "Hi", City) as pieces:
        async for piece in pieces:
            assert_type(piece, str)
    assert_type(pieces.output, Output[City] | None)
