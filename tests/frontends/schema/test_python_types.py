import dataclasses
import datetime
import decimal
import enum
import functools
import ipaddress
import json
import pickle
import uuid
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field
from schema_checks import check, refusal
from typing_extensions import TypedDict

from cfgdecode import Grammar
from cfgdecode.frontends.schema import read_schema


class Colour(enum.Enum):
    RED = "红"
    GREEN = "grün"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    colours: set[Colour]


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    puppies: list["Dog"] = Field(alias="young", max_length=2)


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    cat: Cat


@dataclasses.dataclass
class Point:
    x: int


class Row(TypedDict):
    x: int


class Pair(NamedTuple):
    left: int
    right: str


@pytest.mark.parametrize(
    "annotation",
    [
        *(Cat, Dog, Open, Point, Row, Pair, Any, None, bytes, decimal.Decimal),
        *(set[int], frozenset[str], tuple[int, ...], int | list[float] | None),
        *(dict[Colour, bool], dict[int, str], dict[float, bool], dict[bool, int]),
        *(dict[uuid.UUID, int], dict[datetime.date, int], pydantic.RootModel[dict[str, int]]),
        *(datetime.datetime, datetime.timedelta, pydantic.NaiveDatetime, pydantic.UUID4),
        *(ipaddress.IPv4Address, pydantic.HttpUrl, pydantic.AnyUrl, pydantic.StrictInt),
        Annotated[Cat | Dog, Field(discriminator="kind")],
        Annotated[decimal.Decimal, Field(max_digits=5, decimal_places=2)],
        Annotated[decimal.Decimal, Field(max_digits=3, ge=1)],
        Annotated[float, Field(gt=0, lt=1)],
        Annotated[str, Field(pattern="^[a-c]+$", min_length=2)],
        dict[Annotated[str, Field(pattern="^k")], int],
    ],
    ids=str,
)
def test_samples_validate(annotation):
    grammar, adapter = Grammar.from_json_schema(annotation), pydantic.TypeAdapter(annotation)
    for seed in range(20):
        adapter.validate_json(grammar.sample(seed=seed))


def test_extra_keys_only_where_allowed():
    cat = {"colours": ["红", "grün"]}
    check(Cat, [cat], [cat | {"x": 1}, {"colours": ["红", "红"]}])
    check(Open, [{"cat": cat, "x": 1}], [{"cat": cat | {"x": 1}}])
    for annotation in (Point, Row):
        check(annotation, [{"x": 1}], [{"x": 1, "y": 2}])
    check(Cat.model_json_schema(), [cat | {"x": 1}], [])


def test_the_value_is_validated_and_survives_pickling():
    to_value = pickle.loads(pickle.dumps(read_schema(Cat, "flexible", "declared")[1]))
    assert to_value('{"colours": ["红"]}') == Cat(colours={Colour.RED})
    assert read_schema('{"type": "array"}', "flexible", "declared")[1]("[1]") == [1]


def test_an_adapter_will_do():
    check(pydantic.TypeAdapter(list[int]), [[1]], [["a"]])


def launch(count: int):
    raise AssertionError("a function is never called")


class Launcher:
    def __call__(self, count: int): ...


@pytest.mark.parametrize(
    "annotation",
    [
        *(launch, lambda count: count, Launcher().__call__, Launcher(), len, "".join),
        *(functools.partial(launch), functools.cache(launch), list[launch], dict[str, len]),
        *(Annotated[launch, "note"], pydantic.TypeAdapter(launch), pydantic.Json[launch]),
        pydantic.create_model("Plan", step=(launch, None)),
        pydantic.create_model("Plan", kind=(type, ...), step=(launch, ...)) | Row,
        dataclasses.make_dataclass("Plan", [("step", len)]),
        pydantic.create_model("Plan", step=(list[launch] | int, ...)),
        pydantic.create_model(
            "Plan",
            step=(
                Annotated[launch, pydantic.BeforeValidator(dict, json_schema_input_type=dict)],
                ...,
            ),
        ),
    ],
)
def test_a_function_is_not_a_grammar(annotation):
    assert "Grammar.from_tools" in refusal(annotation)


def test_a_model_that_is_used_twice_inside_json_does_not_count_as_recursion():
    model, value = int, 1
    for level in range(7):
        model = pydantic.create_model(f"Level{level}", a=(model, ...), b=(model, ...))
        value = {"a": value, "b": value}
    check(pydantic.Json[model], [json.dumps(value)], [json.dumps(value["a"])])


def test_a_float_step_after_a_validator_holds_for_large_integers():
    annotation = Annotated[int, pydantic.AfterValidator(abs), Field(multiple_of=1.5)]
    rounded = 3 * (2**53 + 1)
    with pytest.raises(pydantic.ValidationError):
        pydantic.TypeAdapter(annotation).validate_python(rounded)
    check(annotation, [3, 3 * 2**50], [4, rounded])
