"""Merges the number keywords of several parts, and makes a terminal for the numbers allowed.

A number must fit both as the decimal that is written and as the float that a parser makes of it:
0.99999999999999999999 is below 1, but is read as 1.0.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import FRACTION, INTEGER, NUMBER, Internal, Part
from cfgdecode.frontends.schema.terminals import digits
from cfgdecode.frontends.schema.terminals.digits import MAX_DIGITS, MINUS
from cfgdecode.frontends.schema.terminals.spelling import regex

Bound = tuple[float, bool]  # A lower bound, and whether it is exclusive: greater is tighter.

_UNBOUNDED: Bound = (-math.inf, False)
_BOUNDS = {"minimum": (1, False), "exclusiveMinimum": (1, True)}
_BOUNDS |= {"maximum": (-1, False), "exclusiveMaximum": (-1, True)}
_INTEGER_RANGE_COST, _FLOAT_RANGE_COST = 80, 600
_MAX_DIVISOR = 2**31 - 1
_LONGEST_SPELLED_OUT: int = 10**80  # A greater maximum does not lengthen digit runs.


def exact(number: float) -> Fraction:
    """The number as the schema's author wrote it."""
    return Fraction(float.__repr__(number)) if isinstance(number, float) else Fraction(number)


_SMALLEST_FLOAT, _LARGEST_FLOAT = exact(math.ulp(0.0)), exact(sys.float_info.max)

# Up to 15 significant digits survive the trip through a float, so they keep their remainders.
_PRECISE = regex(r"[1-9][\d.]{0,15}|0\.0*(?:[1-9]\d{0,14})?")
_NO_TRAILING_ZERO = regex(r"\d*\.\d*[1-9]")


class Numbers(NamedTuple):
    """`high` is kept as the lower bound of the negated numbers, so both ends share their code."""

    low: Bound = _UNBOUNDED
    high: Bound = _UNBOUNDED
    step: Fraction | None = None
    avoided_steps: tuple[Fraction, ...] = ()
    excluded: tuple[float, ...] = ()

    def has(self, number: float) -> bool:
        return (
            (number, False) >= self.low
            and (-number, False) >= self.high
            and number not in self.excluded
            and not (self.step and exact(number) % self.step)
            and all(exact(number) % step for step in self.avoided_steps)
        )

    def is_empty(self, types: int) -> bool:
        """Whether there is evidently no such number of these types."""
        step = _lcm(self.step, Fraction(1)) if types & NUMBER == INTEGER else self.step
        if step and any(step % avoided == 0 for avoided in self.avoided_steps):
            return True
        if _UNBOUNDED in (self.low, self.high):
            return False
        if step:
            return _first_multiple(self.low, step) > -_first_multiple(self.high, step)
        (low, low_open), (high, high_open) = self.low, self.high
        return low > -high or (low == -high and (low_open or high_open))


def read_numbers(parts: Sequence[Part]) -> Numbers:
    bounds = {1: _UNBOUNDED, -1: _UNBOUNDED}
    step = None
    avoided: set[Fraction] = set()
    excluded: set[float] = set()
    for part in parts:
        for keyword, (sign, exclusive) in _BOUNDS.items():
            if keyword in part:
                bounds[sign] = max(bounds[sign], (sign * part[keyword], exclusive))
        if "multipleOf" in part:
            step = _lcm(step, exact(part["multipleOf"]))
        if Internal.NOT_MULTIPLE in part:
            avoided.add(exact(part[Internal.NOT_MULTIPLE]))
        if Internal.NOT_ENUM in part:
            excluded.update(key for key in part[Internal.NOT_ENUM] if isinstance(key, (int, float)))
    return Numbers(bounds[1], bounds[-1], step, tuple(sorted(avoided)), tuple(sorted(excluded)))


def lower_numbers(
    document: Document, parts: Sequence[Part], types: int, canonical: bool
) -> ir.Node:
    numbers = read_numbers(parts)
    cost = _FLOAT_RANGE_COST if types & FRACTION else _INTEGER_RANGE_COST
    document.spend_once((numbers, types), cost * (1 + len(numbers.excluded)), parts[-1])
    for step in (numbers.step, *numbers.avoided_steps):
        if step and _remainder_check(step).divisor > _MAX_DIVISOR:
            part = next(
                p for p in reversed(parts) if "multipleOf" in p or Internal.NOT_MULTIPLE in p
            )
            problem = f"without its decimal point, a step may be at most {_MAX_DIVISOR:,}"
            raise document.refuse(part, "multipleOf", problem)
    return number_terminal(numbers, types & NUMBER, canonical)


@lru_cache(maxsize=1024)
def number_terminal(numbers: Numbers, types: int, canonical: bool) -> ir.Node:
    """If `canonical`, each value has one spelling: no exponent, trailing zero or `-0`."""
    if numbers.is_empty(types):
        return ir.NOTHING
    if types == NUMBER and numbers == Numbers() and not canonical:
        return ir.Terminal(_any_number(), "number")
    avoided = numbers.avoided_steps + (Fraction(1),) * (types == FRACTION)
    checks = [_remainder_check(numbers.step)] if numbers.step else []
    whole_checks = checks if numbers.step and numbers.step.numerator > 1 else []
    is_plain = not (checks or avoided or canonical)

    def spell_integers(low: Fraction, high: Fraction | None) -> ir.Node:
        return _meet(digits.integers(int(low), math.floor(_cap(low, high))), whole_checks, avoided)

    def spell_floats(low: Fraction, high: Fraction | None) -> ir.Node:
        plain = digits.decimals(low, min(_cap(low, high), _LARGEST_FLOAT))
        if is_plain:
            return plain
        shapes = [_PRECISE, _NO_TRAILING_ZERO] if canonical else [_PRECISE]
        return _meet(plain, [*shapes, *checks], avoided)

    forms = []
    for low, high in _intervals(numbers):
        if types & INTEGER:
            for sign, least, most in _magnitudes(_first_integer(low), _first_integer(high), 1):
                forms.append(ir.sequence((sign, spell_integers(least, most))))
        if types & FRACTION:
            for sign, least, most in _magnitudes(_first_float(low), _first_float(high), 0):
                forms.append(ir.sequence((sign, spell_floats(least, most))))
                if is_plain:
                    forms.append(ir.sequence((sign, _with_exponent(numbers, sign, least, most))))
    pattern = ir.choice(forms)
    name = "integer" if types == INTEGER else "number"
    return pattern if pattern is ir.NOTHING else ir.Terminal(pattern, name)


def _with_exponent(
    numbers: Numbers, sign: ir.Node, low: Fraction, high: Fraction | None
) -> ir.Node:
    """The magnitudes from `low` to `high`, where the part before the exponent is in range too.

    Otherwise a model that wants 8.5 where the maximum is 1 would be led on to `8.5e-100`.
    """
    high = _LARGEST_FLOAT if high is None else min(high, _LARGEST_FLOAT)
    least, most = low, high
    if numbers.excluded:  # They cut the range into pieces, and this is only one of them.
        whole = _magnitudes(_first_float(numbers.low), _first_float(numbers.high), 0)
        least, most = next((a, b or _LARGEST_FLOAT) for s, a, b in whole if s is sign)
    mantissas = digits.ANY_MANTISSA if digits.needs_exponent(least, most) else (least, most)
    return digits.scientific(max(low, _SMALLEST_FLOAT), high, mantissas)


def spell_number(number: float, types: int, canonical: bool) -> list[str]:
    """The spellings of one number from an enum."""
    if isinstance(number, float):
        shortest = float.__repr__(number)
        if number != int(number):
            plain = format(Decimal(shortest), "f")
            return [plain] if canonical or plain == shortest else [plain, shortest]
        if exact(number) != number:  # Too large for its digits to be those of an equal integer.
            return [shortest]
    spellings = [str(int(number))]
    if types & FRACTION and not canonical and abs(number) <= 2**53:
        spellings.append(f"{spellings[0]}.0")
    elif isinstance(number, float) and "e" in shortest and types & FRACTION and not canonical:
        spellings.append(shortest)
    return spellings


def _any_number() -> ir.Node:
    """All of JSON's number syntax, except for the exponents that could overflow a float."""
    exponent = r"[Ee](?:-\d{1,3}|\+?0?\d{1,2})"
    usual = regex(rf"(?:0|[1-9]\d{{0,{MAX_DIGITS - 1}}})(?:\.\d{{1,{MAX_DIGITS}}})?(?:{exponent})?")
    huge = digits.scientific(Fraction(10**100), _LARGEST_FLOAT)
    return ir.Sequence((ir.optional(MINUS), ir.Choice((usual, huge))))


def _lcm(first: Fraction | None, second: Fraction) -> Fraction:
    if first is None:
        return second
    numerator = math.lcm(first.numerator, second.numerator)
    return Fraction(numerator, math.gcd(first.denominator, second.denominator))


def _remainder_check(step: Fraction) -> ir.MultipleOf:
    decimals = 0
    while step.denominator > 1:
        step, decimals = step * 10, decimals + 1
    return ir.MultipleOf(step.numerator, decimals)


def _meet(spellings: ir.Node, checks: Sequence[ir.Node], avoided: Sequence[Fraction]) -> ir.Node:
    if spellings is ir.NOTHING:
        return spellings
    node = ir.Intersection((spellings, *checks)) if checks else spellings
    return ir.Difference(node, ir.choice(map(_remainder_check, avoided))) if avoided else node


def _intervals(numbers: Numbers) -> Iterator[tuple[Bound, Bound]]:
    """The range, cut at each excluded value."""
    low = numbers.low
    for value in numbers.excluded:
        yield low, max(numbers.high, (-value, True))
        low = max(low, (value, True))
    yield low, numbers.high


def _first_multiple(bound: Bound, step: Fraction) -> int:
    steps = exact(bound[0]) / step
    return math.floor(steps) + 1 if bound[1] else math.ceil(steps)


def _first_integer(bound: Bound) -> Fraction | None:
    if bound == _UNBOUNDED:
        return None
    value, exclusive = bound
    as_read = math.floor(value) + 1 if exclusive else math.ceil(value)
    return Fraction(max(as_read, _first_multiple(bound, Fraction(1))))


def _first_float(bound: Bound) -> Fraction | None:
    """The least decimal that meets the lower bound both as written and when read as a float."""
    if bound[0] < -sys.float_info.max:
        return None
    if bound[0] >= sys.float_info.max:
        return _LARGEST_FLOAT + bound[1] + (bound[0] > sys.float_info.max)
    nearest = float(bound[0])
    while (nearest, False) < bound or (exact(nearest), False) < (exact(bound[0]), bound[1]):
        nearest = math.nextafter(nearest, math.inf)
    return exact(nearest)


def _cap(low: Fraction, high: Fraction | None) -> Fraction:
    """`high`, or the greatest number that the bound on digit runs allows in its place."""
    if high is not None and (high < _LONGEST_SPELLED_OUT or high < low * 100):
        return high
    places = max(MAX_DIGITS, len(str(int(low))) + 1)
    return Fraction(10**places) - Fraction(1, 10**MAX_DIGITS)


def _magnitudes(
    low: Fraction | None, negated_high: Fraction | None, least_negative: int
) -> Iterator[tuple[ir.Node, Fraction, Fraction | None]]:
    """A range cut at zero: each part's sign, and its least and greatest magnitude."""
    if negated_high is None or negated_high <= 0:
        high = None if negated_high is None else -negated_high
        yield ir.EMPTY, max(low or Fraction(0), Fraction(0)), high
    if low is None or low < 0:
        least = max(negated_high or Fraction(0), Fraction(least_negative))
        yield MINUS, least, None if low is None else -low
