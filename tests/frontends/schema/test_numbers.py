import json
import random
import sys
from decimal import Decimal
from fractions import Fraction

import pytest
from schema_checks import check, check_texts, refusal

from cfgdecode import Grammar, Vocabulary

BYTES = Vocabulary([bytes([byte]) for byte in range(256)], [256])
BOUNDS = {
    "minimum": lambda value, bound: value >= bound,
    "maximum": lambda value, bound: value <= bound,
    "exclusiveMinimum": lambda value, bound: value > bound,
    "exclusiveMaximum": lambda value, bound: value < bound,
}


def random_number(rng):
    whole = rng.choice([0, 1, 9, 10, 99, 100, 255, 1000, rng.randrange(10**6), 2**63 - 1])
    fraction = rng.choice([0.5, 0.05, 0.999, round(rng.random(), 3), rng.random()])
    size = rng.choice([whole, whole, whole + fraction, fraction * 10.0 ** rng.randint(-30, 30)])
    return rng.choice([size, size, -size]) or 0


def neighbours(number):
    yield from (number, -number or 0, number * 10, number / 10 or 0, number * (1 + 1e-15) or 0)
    yield from (int(number) + step for step in (-1, 0, 1))
    yield from (number + step for step in (-0.5, -1e-3, 1e-3, 0.5))


def compare_range(seed):
    rng = random.Random(seed)
    low, high = sorted([random_number(rng), random_number(rng)])
    bounds = {rng.choice(["minimum", "exclusiveMinimum"]): low}
    bounds[rng.choice(["maximum", "exclusiveMaximum"])] = high
    bounds = dict(rng.sample(sorted(bounds.items()), rng.choice([1, 2, 2])))
    kind = rng.choice(["integer", "number"])
    grammar = Grammar.from_json_schema({"type": [kind, "null"], **bounds})

    def is_valid(text):
        """Both as a parser reads it, and as it is written."""
        return (kind == "number" or text.lstrip("-").isdigit()) and all(
            BOUNDS[keyword](json.loads(text), bound)
            and BOUNDS[keyword](Fraction(text), Fraction(repr(bound)))
            for keyword, bound in bounds.items()
        )

    for text in map(json.dumps, [*neighbours(low), *neighbours(high)]):
        mantissa, has_exponent, _ = text.partition("e")
        if has_exponent and not is_valid(mantissa):
            assert is_valid(text) or not grammar.accepts(text), (kind, bounds, text)
            text = format(Decimal(text), "f") if kind == "number" else text
        if len(text) <= 24:
            assert grammar.accepts(text) == is_valid(text), (kind, bounds, text)
    for text in (grammar.sample(seed=n) for n in range(8)):
        assert text == "null" or is_valid(text), (kind, bounds, text)


def test_random_ranges():
    for seed in range(150):
        compare_range(seed)


@pytest.mark.parametrize(("low", "high"), [(0, 0), (7, 123), (-120, -9), (-11, 100), (19, 91)])
def test_every_integer_near_a_range(low, high):
    outside = [*range(-150, low), *range(high + 1, 1100)]
    check({"type": "integer", "minimum": low, "maximum": high}, range(low, high + 1), outside)


def test_syntax():
    accept = ["0", "-0.0", "12.50", "1E5", "2.5e-07", "15e+3", repr(sys.float_info.max), "5e-324"]
    reject = ["01", "1.", ".5", "+1", "1e", "-", "NaN", "Infinity", "1e999", "1.8e308"]
    check_texts({"type": "number"}, accept, reject)
    check_texts({"type": "integer"}, ["0", "-12", str(2**64)], ["-0", "1.0", "1e2", "00"])


def test_digit_runs_are_bounded_unless_a_bound_needs_more():
    check_texts({"type": "number"}, ["9" * 24 + "." + "9" * 24], ["9" * 25, "0." + "9" * 25])
    check({"type": "integer", "minimum": 10**30}, [10**30, 10**31], [10**30 - 1, 10**40])
    check({"type": "integer", "maximum": 2**128}, [2**128], [2**128 + 1])


def test_a_decimal_may_not_round_out_of_bounds():
    check_texts({"exclusiveMaximum": 1}, ["0.9999999999999999"], ["0.99999999999999999"])
    check_texts({"exclusiveMinimum": 0}, ["5e-324", "0.000001"], ["1e-324", "0.000", "-0.0"])
    check_texts({"maximum": 2**63 - 1}, [str(2**63 - 1)], [f"{2**63 - 1}.0"])
    check_texts({"not": {"type": "integer"}}, ["1.5"], ["1.0", "1.00000000000000000001", "1e0"])


def test_trailing_zeros_at_a_bound():
    schema = {"minimum": 0.5, "maximum": 2.25}
    check_texts(schema, ["0.5", "0.500", "2.2", "2.250", "2.0", "2", "2e0"], ["2.2501", "0.49"])


@pytest.mark.parametrize(
    ("bounds", "wanted"),
    [
        ({"minimum": 0, "maximum": 1}, "8.5"),
        ({"minimum": 0, "maximum": 1}, "1.5"),
        ({"maximum": 5}, "7"),
        ({"exclusiveMinimum": 0, "exclusiveMaximum": 1}, "1"),
        ({"minimum": -1, "maximum": 100}, "-2.5"),
        ({"minimum": 100}, "8.5"),
        ({"maximum": 5, "not": {"const": 2}}, "7"),
    ],
)
def test_an_exponent_cannot_rescue_a_number_that_is_out_of_range(bounds, wanted):
    matcher = Grammar.from_json_schema({"type": "number", **bounds}).compile(BYTES).matcher()
    assert matcher.count_allowed(f"{wanted}e".encode()) <= len(wanted)


def test_exponents_remain_where_they_are_harmless_or_needed():
    check_texts({"minimum": 0, "maximum": 1}, ["1e-05", "0.000025"], ["2.5e-05"])
    check_texts({"minimum": 0}, ["2.5e-05", "6.02e23"], [])
    check_texts({"minimum": 0, "not": {"const": 2}}, ["1.5e3", "3e-1"], ["2e0"])
    check_texts({"minimum": 1e-40, "maximum": 1e-30}, ["8.5e-35"], ["8.5e-30"])
    check_texts({"maximum": -1e100}, ["-8.5e200"], ["-8.5e99"])


def test_multiples_are_exact_decimals():
    check_texts({"multipleOf": 0.01}, ["0.07", "19.990", "-3", "0"], ["0.075", "1e-3"])
    check({"type": "integer", "multipleOf": 1.5}, [0, 3, -6], [1, 1.5, 4])
    check({"allOf": [{"multipleOf": 4}, {"multipleOf": 6}]}, [12, 24.0], [4, 6, 18])
    check({"multipleOf": 2, "not": {"multipleOf": 3}}, [2, -4], [6, 0, 3])


def test_a_step_too_large_is_refused():
    assert '"multipleOf" at #/multipleOf' in refusal({"multipleOf": 2**31})


def test_listed_numbers():
    check_texts({"enum": [1, 2.5, 1e-7]}, ["1", "1.0", "2.5", "1e-07", "0.0000001"], ["true", "2"])
    check_texts({"type": "integer", "enum": [1.0, 2.5]}, ["1"], ["1.0", "2.5"])
    check_texts({"const": 1e300}, ["1e+300"], ["1e+299"])
    check_texts(
        {"not": {"const": 2}}, ["1", "2.5", "3"], ["2", "2.0", "2e0", "2.00000000000000001"]
    )


@pytest.mark.parametrize("low, high", [(1.2e-24, 1.8e-24), (1.2345671e-20, 1.2345679e-20)])
def test_a_range_that_is_finer_than_the_last_decimal_place_gets_an_exponent(low, high):
    schema = {"type": "number", "minimum": low, "maximum": high}
    check(schema, [low, high], [low * 0.99, high * 1.01, 0])
