"""Patterns for the decimal spellings of the numbers in an inclusive range that is not negative."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, lru_cache

from cfgdecode import ir

MAX_DIGITS = 24
"""The most digits on each side of the point. 64-bit integers and printed floats need 20."""

DIGIT = ir.Chars(((ord("0"), ord("9")),))
POINT, MINUS, ZERO = ir.Text("."), ir.Text("-"), ir.Text("0")
E = ir.Chars(((ord("E"), ord("E")), (ord("e"), ord("e"))))
PLUS = ir.optional(ir.Text("+"))
ANY_FRACTION = ir.Sequence((POINT, ir.Repeat(DIGIT, 1, MAX_DIGITS)))
_SCALE: int = 10**MAX_DIGITS

Range = tuple[Fraction, Fraction]
ANY_MANTISSA: Range = (Fraction(1), 10 - Fraction(1, _SCALE))


@cache
def digit(first: int, last: int) -> ir.Node:
    return ir.Chars(((ord("0") + first, ord("0") + last),))


def _run(prefix: str, first: int, last: int, low: int, high: int) -> ir.Node:
    """`prefix`, a digit from `first` to `last`, then `low` to `high` digits."""
    return ir.sequence(
        (
            ir.Text(prefix) if prefix else ir.EMPTY,
            digit(first, last),
            ir.Repeat(DIGIT, low, high) if high else ir.EMPTY,
        )
    )


def _cover(low: str, high: str) -> Iterator[tuple[str, int, int]]:
    """Splits the digit strings from `low` to `high`, of one length, by how they begin.

    Each piece is a prefix and a range for the next digit, after which any digits may follow.
    """
    fork = next((i for i in range(len(low)) if low[i] != high[i]), len(low) - 1)
    low_end = max(len(low.rstrip("0")) - 1, fork)
    high_end = max(len(high.rstrip("9")) - 1, fork)
    pieces = [(low[:fork], int(low[fork]) + (low_end > fork), int(high[fork]) - (high_end > fork))]
    pieces += [(low[:i], int(low[i]) + (i < low_end), 9) for i in range(fork + 1, low_end + 1)]
    pieces += [(high[:i], 0, int(high[i]) - (i < high_end)) for i in range(fork + 1, high_end + 1)]
    return (piece for piece in pieces if piece[1] <= piece[2])


@lru_cache(maxsize=1024)
def integers(low: int, high: int) -> ir.Node:
    if low > high:
        return ir.NOTHING
    first, last = str(low), str(high)
    spans, runs = [], []
    if len(first) == len(last):
        spans.append((first, last))
    else:
        shortest, longest = len(first), len(last)  # The lengths at which every number fits.
        if first.rstrip("0") != "1":
            spans.append((first, "9" * shortest))
            shortest += 1
        if last.strip("9"):
            spans.append(("1".ljust(longest, "0"), last))
            longest -= 1
        if shortest <= longest:
            runs.append(_run("", 1, 9, shortest - 1, longest - 1))
    for start, stop in spans:
        for prefix, least, most in _cover(start, stop):
            rest = len(start) - len(prefix) - 1
            runs.append(_run(prefix, least, most, rest, rest))
    return ir.choice(runs)


@lru_cache(maxsize=1024)
def _fractions(low: int, high: int) -> ir.Node:
    """A point and digits, worth `low` to `high` units of the last place."""
    runs = []
    stems: dict[str, None] = {}
    for prefix, least, most in _cover(f"{low:0{MAX_DIGITS}}", f"{high:0{MAX_DIGITS}}"):
        runs.append(_run(prefix, least, most, 0, MAX_DIGITS - len(prefix) - 1))
        if least == 0 and prefix:  # Stopping early is the same as going on with zeros.
            stems[prefix.rstrip("0")] = None
    for stem in stems:
        zeros = ir.Repeat(ZERO, 0 if stem else 1, MAX_DIGITS - len(stem))
        runs.append(ir.sequence((ir.Text(stem) if stem else ir.EMPTY, zeros)))
    return ir.sequence((POINT, ir.choice(runs)))


def decimals(low: Fraction, high: Fraction) -> ir.Node:
    """Numbers with a point and no exponent."""
    first, first_part = divmod(math.ceil(low * _SCALE), _SCALE)
    last, last_part = divmod(math.floor(high * _SCALE), _SCALE)
    if (first, first_part) > (last, last_part):
        return ir.NOTHING
    edges = []
    if first == last:
        return ir.Sequence((ir.Text(str(first)), _fractions(first_part, last_part)))
    if first_part:
        edges.append(ir.Sequence((ir.Text(str(first)), _fractions(first_part, _SCALE - 1))))
        first += 1
    if last_part < _SCALE - 1:
        edges.append(ir.Sequence((ir.Text(str(last)), _fractions(0, last_part))))
        last -= 1
    return ir.choice([ir.sequence((integers(first, last), ANY_FRACTION)), *edges])


def needs_exponent(low: Fraction, high: Fraction) -> bool:
    """Whether every number in the range, except 0, has too many digits to be written out."""
    return max(math.ceil(low * _SCALE), 1) > high * _SCALE or low > _SCALE - 1


def scientific(low: Fraction, high: Fraction, mantissas: Range = ANY_MANTISSA) -> ir.Node:
    """Numbers such as `2.5e-07`, with one digit from 1 to 9 before the point. `low` is not 0."""
    if low > high:
        return ir.NOTHING
    (first, least), (last, most) = _normalise(low), _normalise(high)
    bottom, top = max(mantissas[0], ANY_MANTISSA[0]), min(mantissas[1], ANY_MANTISSA[1])
    least, most = max(least, bottom), min(most, top)
    if first == last:
        return _scaled(least, most, first, last)
    return ir.choice(
        (
            _scaled(least, top, first, first),
            _scaled(bottom, top, first + 1, last - 1),
            _scaled(bottom, most, last, last),
        )
    )


def _normalise(value: Fraction) -> tuple[int, Fraction]:
    exponent = len(str(value.numerator)) - len(str(value.denominator))
    mantissa = value / Fraction(10) ** exponent
    return (exponent, mantissa) if mantissa >= 1 else (exponent - 1, mantissa * 10)


@lru_cache(maxsize=256)
def _scaled(least: Fraction, most: Fraction, first: int, last: int) -> ir.Node:
    mantissa = ir.choice((integers(math.ceil(least), math.floor(most)), decimals(least, most)))
    padding = ir.optional(ZERO)
    negative = ir.sequence((MINUS, padding, integers(max(-last, 1), -first)))
    positive = ir.sequence((PLUS, padding, integers(max(first, 0), last)))
    return ir.sequence((mantissa, E, ir.choice((negative, positive))))
