"""Every type and constraint that Pydantic ships is enforced or refused."""

import collections
import dataclasses
import enum
import ipaddress
import json
import math
import os
import pathlib
import re
import typing
import uuid
import zoneinfo
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated as A
from typing import Any, Literal, NamedTuple

import annotated_types as at
import pydantic as p
import pydantic.networks
import pydantic.types
import pytest
from pydantic import AliasChoices, AliasPath, Field, StringConstraints
from pydantic.alias_generators import to_snake
from pydantic.experimental.pipeline import validate_as
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import core_schema
from schema_checks import refusal, spell
from typing_extensions import TypeAliasType, TypedDict

from cfgdecode import Grammar, GrammarError

SEEDS = 25
SAME = p.AfterValidator(lambda value: value)
TWO = Field(min_length=2)
INDIA = timezone(timedelta(hours=5, minutes=30))
UUID = "123e4567-e89b-42d3-a456-426614174000"


def model(config=None, **fields):
    fields = {name: f if isinstance(f, tuple) else (f, ...) for name, f in fields.items()}
    return p.create_model("Order", __config__=config, **fields)


def configured(annotation, **config):
    return p.TypeAdapter(annotation, config=config)


def alias(*args):
    return Field(validation_alias=AliasPath(*args))


def from_core(schema):
    return A[Any, p.GetPydanticSchema(lambda source, handler: schema)]


class Plain(enum.Enum):
    ONE = 1
    WORD = "a"
    PAIR = (1, 2)
    DAY = date(2020, 1, 1)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(p.BaseModel, extra="allow"):
    kind: Literal["cat", "lion"] = Field("cat", alias="Kind")


class Dog(p.BaseModel, frozen=True):
    kind: Literal["dog"] = Field("dog", alias="Kind")


class FirstItem(p.BaseModel, frozen=True):
    value: bool = Field(validation_alias=AliasPath("values", 0))


class Lamp(p.BaseModel, frozen=True):
    on: bool = False


class Tree(p.BaseModel):
    name: str = "a"
    kids: list["Tree"]


class Extras(p.BaseModel, extra="allow"):
    __pydantic_extra__: dict[A[str, Field(pattern="^x")], date]
    a: int


class Pair(NamedTuple):
    left: date
    right: int = 0


class Row(TypedDict, total=False):
    a: typing.Required[A[int, Field(alias="A")]]
    b: time


@dataclasses.dataclass
class Point:
    x: int
    scale: dataclasses.InitVar[int] = 1
    hidden: int = dataclasses.field(default=0, init=False)


Short = TypeAliasType("Short", list[str])

# Each row is a type, and ordinary values that a model must be able to write for it.
ENFORCED = [
    (datetime, "2024-05-01T10:30:00", "2024-05-01 10:30", "2024-05-01", "2024-05-01T10:30:00.5Z"),
    (A[datetime, p.Strict()], "2024-05-01T10:30+0530"),
    (p.AwareDatetime, "2024-05-01 10:30-07:00"),
    (p.NaiveDatetime, "2024-05-01T10:30"),
    (time, "10:30", "10:30:15", "10:30:00.25+01:00"),
    (p.PastDate, "1999-12-31", str(date.today() - timedelta(1))),
    (p.PastDatetime, "1999-12-31T10:30", (datetime.now(UTC) - timedelta(0, 60)).isoformat()),
    (A[date, Field(gt="2020-02-28", le=date(2020, 3, 2))], "2020-02-29", "2020-03-02"),
    (A[datetime, Field(gt=date(2020, 1, 1), lt=datetime(2020, 1, 2))], "2020-01-01 00:01+09:00"),
    (
        A[datetime, at.Interval(ge=datetime(2020, 1, 1, tzinfo=INDIA), lt=datetime(2020, 1, 2))],
        *("2019-12-31T18:30Z", "2020-01-01"),
    ),
    (A[datetime, SAME, Field(ge=datetime(2020, 1, 1, tzinfo=UTC))], "2020-01-01T02:00+02:00"),
    (A[datetime, SAME, Field(le=datetime(2020, 1, 1))], "2020-01-01T00:00:00"),
    (A[time, Field(ge=time(9), lt=time(17, 30))], "09:00", "17:29:59.9"),
    (A[time, Field(gt=time(1, tzinfo=INDIA), lt=time(3, tzinfo=UTC))], "02:00Z"),
    (from_core(core_schema.time_schema(tz_constraint=3600)), "10:30+01:00"),
    (from_core(core_schema.time_schema(microseconds_precision="error")), "10:30:00.123456"),
    (timedelta, "PT1H5S", "P1Y2D", "PT1.5H", "-P1D", "1:30:00", "2 days, 1:30:00", "3 days", 90),
    (A[timedelta, Field(ge=timedelta(0), le=timedelta(seconds=0.5))], "PT0S", 0),
    (A[timedelta, p.Strict()], "PT0.5S"),
    (A[timedelta, Field(gt=timedelta(0))], "PT0.5S", "P2W", "P1DT2H", "P1Y6M", "2 days", 1),
    (
        A[timedelta, Field(ge=timedelta(minutes=15), le=timedelta(hours=26))],
        *("PT1H30M", "PT90M", "PT1.5H", "P1D", "P1DT2H", "01:30:00", 900),
    ),
    (A[timedelta, Field(gt=timedelta(days=-2), lt=timedelta(seconds=-1.5))], "-P1D", "-PT1.6S"),
    (A[int, SAME, Field(gt=1.5, le=40, multiple_of=3)], 3, 39),
    (A[int, p.BeforeValidator(int), Field(ge=0, le=math.inf)], 0),
    (A[int | None, SAME, Field(gt=1)], 2),
    (A[int | float, Field(gt=1, lt=2)], 1.5),
    (A[Literal[1, 2, "a"], Field(gt=1)], 2),
    (A[float, Field(gt=10**20 - 10**5, lt=1e20)],),
    (A[float, Field(multiple_of=0.01)], 19.99, 1234567.89),
    (A[float, SAME, Field(multiple_of=0.5, allow_inf_nan=False)], 2.5),
    (at.IsFinite[float], 1.5),
    (at.IsNotNan[float], 1.5),
    (Decimal, 1.5, "1.50"),
    (A[Decimal, Field(gt=Decimal("0.1"), le=Decimal("0.3"))], 0.3, "0.25"),
    (A[Decimal, Field(max_digits=5, decimal_places=2, ge=0)], 999.99, "19.90", 0),
    (A[Decimal, Field(max_digits=2, decimal_places=2)], 0.25),
    (A[Decimal, Field(multiple_of=Decimal("0.00005"))], "0.15"),
    (A[Decimal, SAME, Field(max_digits=3, ge=0.1)], 12.5),
    (Fraction, "1/3", 2, "0.5"),
    (A[Fraction, Field(gt=0.1, le=Fraction(1, 3))], 0.25),
    (complex, "1+2j", 3),
    (A[complex, p.Strict()], "(1-2j)"),
    (Plain, 1, "a"),
    (A[Level, p.Strict()], 2),
    (Literal[Level.LOW, b"a", None], 1, None),
    (A[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=3)], "a b"),
    (A[str, StringConstraints(strip_whitespace=True, pattern=r"^\s?a")], "ab"),
    (A[str, StringConstraints(to_upper=True, pattern="^[a-c]+$")], "abc"),
    (A[str, StringConstraints(to_upper=True), SAME, Field(pattern="^[a-cA-C]$")], "A"),
    (A[str, StringConstraints(to_upper=True), SAME, Field(max_length=2)], "ab"),
    (A[str, StringConstraints(ascii_only=True)], "abc"),
    (A[str, SAME, Field(pattern=r"^\W+$", max_length=3)], "!?"),
    (A[str, p.AfterValidator(len), Field(ge=0)], "abc"),
    (A[str, Field(pattern=r"^[[:alpha:]]\w\d$")], "aé1"),
    (A[str, Field(pattern=re.compile(r"^(?=.*\d)[a-c\d]{2}$", re.I))], "A1"),
    (configured(A[str, Field(pattern=r"^a++\W")], regex_engine="python-re"), "aa!"),
    (configured(A[str, Field(pattern=r"^[x[:alpha:]]$")], regex_engine="python-re"), "a]"),
    (at.LowerCase[str], "é 1"),
    (at.UpperCase[str], "A-1"),
    (at.IsDigit[str], "007"),
    (at.IsAscii[str], "a b"),
    (configured(dict[str, pathlib.Path], str_max_length=2, str_min_length=1), {"a": "bc"}),
    (model({"str_max_length": 1}, a=Short, b=Short, c=Tree), {"a": [], "b": [], "c": {"kids": []}}),
    (A[bytes, Field(min_length=2, max_length=4)], "abcd", "éé"),
    (configured(A[bytes, Field(min_length=2, max_length=4)], val_json_bytes="base64"), "YWI="),
    (configured(A[bytes, Field(max_length=2)], val_json_bytes="hex"), "aF00"),
    (p.Base64Bytes, "aGVsbG8=", "+/8="),
    (p.Base64UrlBytes, "-_8="),
    (p.Base64Str, "aGVsbG8="),
    (A[p.Base64Bytes, Field(min_length=2, max_length=4)], "YWI="),
    (A[p.SecretStr, Field(min_length=2, max_length=3)], "abc"),
    (p.Secret[date], "2020-01-01"),
    (uuid.UUID, UUID, UUID.replace("-", "")),
    (p.UUID4, UUID),
    (p.ByteSize, 5, "1.5 MiB", "2KB"),
    (A[p.ByteSize, Field(le=100)], 100),
    (re.Pattern, "^a+$"),
    (zoneinfo.ZoneInfo, "Europe/Rome"),
    (os.PathLike[str], "a/b.txt"),
    (p.IPvAnyAddress, "10.0.0.1", "::1"),
    (p.IPvAnyInterface, "10.0.0.1/8", "fe80::1/64"),
    (p.IPvAnyNetwork, "10.0.0.0/8", "2001:db8::/32"),
    (ipaddress.IPv4Network, "172.16.0.0/12", "10.0.0.1", "0.0.0.0/0"),
    (configured(ipaddress.IPv6Network, strict=True), "fe80::/10", "::/0", "::1/128"),
    (p.AnyUrl, "https://a.org/x?y=1#z", "mailto:a@b.org", "s3://bucket/key", "file:///tmp/a"),
    (A[p.AnyUrl, p.Strict()], "https://a.org"),
    (p.HttpUrl, "http://10.0.0.1:8080", "https://de.wikipedia.org/wiki/München"),
    (A[p.HttpUrl, Field(max_length=20)], "https://a.org/b%20c", "http://A.org:8000"),
    (A[p.HttpUrl, Field(min_length=16, max_length=20)], "https://a.org/bc"),
    (A[p.AnyUrl, p.UrlConstraints(max_length=16, host_required=True)], "ftp://a.org"),
    (p.PostgresDsn, "postgresql://me:secret@a:5432,b:5433/db"),
    (p.Json, '[1, {"a": null}]'),
    (p.Json[list[A[int, Field(ge=1)]]], "[1, 2]"),
    (p.Json[dict[str, date]], '{"a\\"": "2020-01-01"}'),
    (p.Json[Tree], '{"kids": [{"name": "b", "kids": []}]}'),
    (p.Json[p.Json[A[str, Field(pattern=r"\ba")]]], json.dumps('"a"')),
    (p.JsonValue, {"a": [1]}),
    (Hashable, "a", 1),
    (A[Sequence[int], Field(min_length=1, max_length=2)], [1]),
    (Iterable[int], [1]),
    (A[collections.deque[int], Field(max_length=1)], [1]),
    (collections.Counter[str], {"a": 1}),
    (A[collections.defaultdict[str, list[int]], Field(min_length=1)], {"a": [1]}),
    (configured(collections.defaultdict[str, int], strict=True), {"a": 1}),
    (collections.OrderedDict[str, int], {"a": 1}),
    (A[tuple[int, ...], TWO], [1, 2]),
    (tuple[()], []),
    (Pair, ["2020-01-01"], ["2020-01-01", 1]),
    (set[Any], [1, "a"]),
    (set[tuple[int, int]], [[1, 2]]),
    (frozenset[Dog], [{}]),
    (A[set[Any], TWO], [1, "a"]),
    (A[set[tuple[bool, float]], TWO], [[True, 1], [True, 2]]),
    (A[set[Lamp], TWO], [{"on": True}, {"on": False}]),
    (A[set[A[float, Field(ge=2**53 - 2)]], TWO],),
    (A[set[Literal[1, True, 2]], TWO], [1, 2]),
    (A[set[A[str, StringConstraints(to_lower=True, pattern="^[aAb]$")]], TWO], ["a", "b"]),
    (A[set[A[time, Field(le=time(0, 0, 1))]], TWO], ["00:00:00", "00:00:01"]),
    (A[set[A[timedelta, Field(ge=timedelta(0), le=timedelta(0, 1))]], TWO], ["PT0S", "PT1S"]),
    (A[set[A[Decimal, Field(ge=1, le=2, decimal_places=0)]], TWO], [1, 2]),
    (A[set[p.HttpUrl], TWO], ["https://a.org/", "https://a.org/b"]),
    (A[set[int | str | None], TWO], [1, "1"]),
    (A[dict[A[float, Field(ge=0, le=1)], int], TWO], {"0": 1, "0.5": 2}),
    (Mapping[A[int, Field(gt=0, lt=10)], int], {"9": 1}),
    (dict[Level, int], {"1": 1}),
    (dict[int | None, int], {"1": 1}),
    (dict[Decimal, int], {"1.5": 1}),
    (dict[datetime, int], {"2020-01-01 10:30": 1}),
    (model(a=(int, alias("x", "y")), b=(str, alias("x", "z", 1))), {"x": {"y": 1, "z": [0, "a"]}}),
    (model(a=(int, alias("x", -1)), b=(list, Field(alias="x"))), {"x": [1, 2]}),
    (model(a=(int, Field(validation_alias=AliasChoices(AliasPath("x", 0), "y")))), {"y": 1}),
    (model(a=(int, Field(0, validation_alias=AliasChoices("a", "b"))), b=int | str), {"b": 1}),
    (model({"validate_by_alias": False, "validate_by_name": True}, a=(int, alias("x"))), {"a": 1}),
    (model({"alias_generator": str.upper, "strict": True}, a=date), {"A": "2020-01-01"}),
    (model(a=(int, Field(None, validate_default=True))), {"a": 1}),
    (model(a=(SkipJsonSchema[Callable], len), b=SkipJsonSchema[int]), {"b": 1}),
    (A[Cat | Dog, Field(discriminator="kind")], {"Kind": "lion", "x": 1}, {"Kind": "dog"}),
    (Extras, {"a": 1, "x1": "2020-01-01"}),
    (Row, {"A": 1, "b": "10:30"}),
    (Point, {"x": 1, "scale": 2}),
    (p.RootModel[list[date]], ["2020-01-01"]),
    (list[p.OnErrorOmit[int]], [1]),
    (int | Callable, 1),
    (typing.NewType("Id", int), 1),
    (A[int, p.WithJsonSchema({"type": "string"})], 1),
    (A[int, p.PlainValidator(int), p.WithJsonSchema({"enum": ["1"]})], "1"),
    (A[int, p.BeforeValidator(len, json_schema_input_type=str)], "abc"),
    (A[type[int], p.BeforeValidator(type, json_schema_input_type=int)], 1),
    (A[str, p.AfterValidator(to_snake)], "aB"),
    (A[int, validate_as(int).gt(1)], 2),
]

REFUSED = [
    (p.FutureDate, "future"),
    (p.FutureDatetime, "future"),
    (p.FilePath, "which files exist"),
    (p.NewPath, "which files exist"),
    (p.ImportString, "would import"),
    (p.types.PaymentCardNumber, "check digit"),
    (re.Pattern[bytes], "Pattern"),
    (type[int], "takes no JSON"),
    (Callable, "takes no JSON"),
    (Literal[Plain.WORD], "derive from str"),
    (dict[Literal[1], int], "none of these values"),
    (dict[tuple[int, int], int], "a JSON key is a string"),
    (set[list[int]], "hashable"),
    (set[Cat], "hashable"),
    (A[set[bool | int], TWO], "equal values"),
    (A[set[FirstItem], TWO], "AliasPath of value"),
    (A[set[ipaddress.IPv6Address], TWO], "equal values"),
    (A[pathlib.Path, TWO], "min_length=2"),
    (A[str, Field(gt="a")], "gt='a'"),
    (A[float, SAME, Field(multiple_of=0.1)], "before the validator"),
    (A[timedelta, Field(multiple_of=timedelta(1))], "multiple_of"),
    (A[date, Field(gt=date(2020, 1, 1), lt=date(2020, 1, 2))], "no date"),
    (at.IsNan[float], "NaN"),
    (p.Json[A[set[int], TWO]], "inside Json"),
    (A[str, Field(pattern=re.compile(r"(a)\1"))], "back-reference"),
    (A[str, validate_as(str).str_contains("a")], "predicate_func cannot be enforced"),
    (from_core({"type": "int", "parity": "odd"}), "parity='odd'"),
    (from_core(core_schema.chain_schema([{"type": "str"}, {"type": "int"}])), "second validation"),
]


def check_samples(annotation):
    grammar = Grammar.from_json_schema(annotation)
    for seed in range(SEEDS):
        grammar.value_of(grammar.sample(seed))
    return grammar


def name_of(row):
    """The same in every process, so without any address."""
    return re.sub(r"typing\.|pydantic\.\w+\.| at 0x\w+|\w+=None,? ?", "", str(row[0]))[:70]


@pytest.mark.filterwarnings("ignore::FutureWarning")  # From `re`, of a sampled regex.
@pytest.mark.parametrize("row", ENFORCED, ids=name_of)
def test_samples_validate_and_ordinary_values_pass(row):
    grammar = check_samples(row[0])
    for text in map(spell, row[1:]):
        grammar.value_of(text)
        assert grammar.explain(text) is None


@pytest.mark.parametrize("row", REFUSED, ids=name_of)
def test_a_refusal_names_the_field_and_the_cause(row):
    message = refusal(model(total=row[0]))
    assert message.startswith(("Order.total", "Cat", "FirstItem"))
    assert row[1] in message


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", [*p.types.__all__, *p.networks.__all__])
def test_all_that_pydantic_exports_is_enforced_or_refused(name):
    try:
        check_samples(getattr(p.types, name, None) or getattr(p.networks, name))
    except GrammarError:
        assert not name.endswith(("Url", "Dsn", "Int", "Float")) and not name.startswith("UUID")


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (p.AwareDatetime, ["2024-05-01T10:30:00", "2024-05-01"]),
        (p.NaiveDatetime, ["2024-05-01T10:30:00Z"]),
        (p.PastDate, [str(date.today() + timedelta(1))]),
        (ipaddress.IPv4Network, ["10.0.0.1/8", "172.17.0.0/12"]),
        (model(a=(int, Field(None, validate_default=True))), [{}]),
        (A[int, Field(json_schema_extra={"maximum": 3})], [4]),
        (model(a=(str, Field(json_schema_extra={"enum": ["x"]}))), [{"a": "y"}]),
        (p.SkipValidation[int], ["a"]),
        (int | SkipJsonSchema[None], [None]),
    ],
)
def test_values_that_are_kept_out(annotation, values):
    grammar = Grammar.from_json_schema(annotation)
    assert [value for value in values if grammar.accepts(spell(value))] == []


@pytest.mark.parametrize("zone", [None, UTC, INDIA])
@pytest.mark.parametrize("operator", ["gt", "ge", "lt", "le"])
@pytest.mark.parametrize("kind", [datetime, time])
def test_bounds_on_moments_are_exact(kind, operator, zone):
    bound = datetime(2020, 1, 1, 0, 30, tzinfo=zone)
    limit = Field(**{operator: bound if kind is datetime else bound.timetz()})
    adapter = p.TypeAdapter(A[kind, limit])
    grammar = Grammar.from_json_schema(adapter)
    for other in (None, UTC, INDIA, timezone(timedelta(hours=-8))):
        centre = bound.astimezone(other) if zone and other else bound.replace(tzinfo=other)
        for seconds in (-86400, -60, -1e-6, 0, 1e-6, 60, 86400):
            value = centre + timedelta(seconds=seconds)
            for precision in ("minutes", "auto"):
                text = spell(
                    (value if kind is datetime else value.timetz()).isoformat(timespec=precision)
                )
                assert grammar.accepts(text) == is_valid(adapter, text), text


def is_valid(adapter, text):
    try:
        adapter.validate_json(text)
    except p.ValidationError:
        return False
    return True


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"^\W$", r"^\d\D?$", r"\s", r"^.$", r"(?s)^.$", r"a$", r"(?m)^a$", r"\Aa|b\z", r"a++b"),
        *(r"\ba\b", r"a\B", r"\<a", r"a\b{end}", r"\b{start-half}!", r"(?-u:\w\b)", r"^a{ 2 }"),
        *(r"[[:alpha:]]", r"^[[:^digit:]]+$", r"[\w--\d]", r"[a-z&&[^a]]", r"[a-b~~b-k]", r"[]a]"),
        *(r"(?i)k", r"(?i)i", r"(?i)[^k]", r"a(?i)b|k", r"((?i)a)b", r"\x{e9}|\x21", r"\pL\P{Lu}"),
        *("(?x) a # b\n [ b ] +", r"(?<n>a)(?P<m>b)??", r"^(?:ab)*?$", r"^a{1,}\!", r"[:a]", "a|"),
    ],
)
def test_patterns_mean_what_they_mean_to_pydantic(pattern):
    adapter = p.TypeAdapter(A[str, Field(pattern=pattern)])
    grammar = Grammar.from_json_schema(adapter)
    alphabet = ["", *"abABkKİé1٣²!] \n\r\x1c\u0301\u212a"]
    for text in (spell(a + b + c) for a in alphabet for b in alphabet for c in ("", "b")):
        assert grammar.accepts(text) == is_valid(adapter, text), text
