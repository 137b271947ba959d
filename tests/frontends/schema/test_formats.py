import datetime
import ipaddress
import json
import re
import uuid

import pydantic
import pytest
from schema_checks import check, spell

from cfgdecode import Grammar
from cfgdecode.frontends.schema.terminals.formats import FORMATS

EXAMPLES = {
    "date": (["2024-02-29", "2000-02-29"], ["1900-02-29", "2023-04-31", "2023-1-01"]),
    "time": (["23:59:59Z", "08:30:00.25-05:00"], ["24:00:00Z", "08:30:00", "08:30:00+24:00"]),
    "date-time": (["1999-12-31T23:59:59Z"], ["1999-12-31 23:59:59Z", "1999-12-31T23:59Z"]),
    "duration": (["P1Y2M3DT4H5M6S", "PT90M", "P2W"], ["P", "PT", "P1H", "1D"]),
    "email": (["a.b+c@d-e.org", '"a b"@c', "a@[10.0.0.1]"], ["a", "a b@c", "@c", "a@"]),
    "idn-email": (["用户@example.com"], ["用户"]),
    "hostname": (["localhost", "a-b.c1.de", "a" * 63], ["a_b", "a..b", "", "a:80"]),
    "idn-hostname": (["example.com"], ["a b"]),
    "ipv4": (["0.0.0.0", "255.1.20.199"], ["256.1.1.1", "01.1.1.1", "1.1.1"]),
    "ipv6": (["::", "1::8", "1:2:3:4:5:6:7:8", "::ffff:1.2.3.4"], [":", "1::2::3", "12345::"]),
    "uri": (["https://u@h:80/a%20b?q=1#f", "urn:a:b", "http://[::1]/"], ["/a", "a b:c", "a:%2"]),
    "uri-reference": (["", "../a?b", "//host", "a:b"], ["://", "a b", "#a#b", "é"]),
    "iri": (["http://例え.jp/é"], ["例え"]),
    "iri-reference": (["é/b"], ["a\\b"]),
    "uri-template": (["/users/{id}{?a,b*}", "{x:3}"], ["/{id", "{}"]),
    "uuid": (["123e4567-e89b-12d3-A456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
    "json-pointer": (["", "/a~0b/~1/"], ["a", "/~2"]),
    "relative-json-pointer": (["0", "12/a", "1#"], ["/a", "-1"]),
    "regex": ([r"^(?:a|[b-f\d]){2,10}\.$", "(a(b))+?"], ["(", "*", "[z-a]", "a{3,2}", "\\"]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_examples(name):
    good, bad = EXAMPLES[name]
    check({"format": name}, [*good, 5], bad)
    clearly_bad = [] if name == "regex" else bad[-1:]  # No regex tells what is not a regex.
    check({"not": {"type": "string", "format": name}}, clearly_bad, good)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "parse"),
    [
        ("date", datetime.date.fromisoformat),
        ("time", pydantic.TypeAdapter(datetime.time).validate_strings),
        ("date-time", pydantic.TypeAdapter(datetime.datetime).validate_strings),
        ("duration", pydantic.TypeAdapter(datetime.timedelta).validate_strings),
        ("ipv4", ipaddress.IPv4Address),
        ("ipv6", ipaddress.IPv6Address),
        ("uuid", uuid.UUID),
        ("regex", re.compile),
    ],
)
def test_samples_parse(name, parse):
    grammar = Grammar.from_json_schema({"type": "string", "format": name})
    for seed in range(60):
        parse(json.loads(grammar.sample(seed=seed)))


def test_the_calendar():
    grammar = Grammar.from_json_schema({"format": "date"})
    days = [(2023, month, day) for month in range(14) for day in range(33)]
    for year, month, day in [*days, *((year, 2, 29) for year in range(2401))]:
        try:
            exists = bool(datetime.date(year, month, day))
        except ValueError:
            exists = False
        assert grammar.accepts(spell(f"{year:04}-{month:02}-{day:02}")) == exists


def test_hostname_lengths():
    longest = ".".join(["a" * 63] * 3 + ["a" * 61])
    check({"format": "hostname"}, [longest], [longest + "a", "a" * 64, "-a", "a-"])


def test_a_disputed_string_passes_neither_way():
    leap_second = "2016-12-31T23:59:60Z"
    check({"format": "date-time"}, [], [leap_second])
    check({"not": {"format": "date-time"}}, ["soon"], [leap_second])


def test_formats_combine():
    check({"oneOf": [{"format": "date"}, {"format": "date-time"}]}, ["2020-01-01"], ["x", 1])
    check({"format": "date", "pattern": "^20"}, ["2020-01-01"], ["1920-01-01", "20"])
    check({"format": "email", "maxLength": 5}, ["a@b.c"], ["ab@c.d"])


def test_an_unknown_format_is_an_annotation():
    check({"type": "string", "format": "postcode"}, ["anything"], [1])
