"""Dates, times and durations, in the spellings that Pydantic reads, and within their bounds.

Everything is counted in microseconds, which is as fine as Pydantic reads, so bounds are inclusive.
"""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator, ValidationError

from cfgdecode import ir
from cfgdecode.frontends.schema.python_types.builders import Json, any_of, matching
from cfgdecode.frontends.schema.python_types.core import BOUNDS, DISTINCT, Check, Core
from cfgdecode.frontends.schema.terminals import digits
from cfgdecode.frontends.schema.terminals.formats import DATE, MINUTE
from cfgdecode.frontends.schema.terminals.spelling import regex

_TICK = timedelta(microseconds=1)
_SECOND = 10**6
_MINUTE, _HOUR, _DAY = 60 * _SECOND, 3600 * _SECOND, 86400 * _SECOND
_LAST = (datetime.max - datetime.min) // _TICK
_LONGEST = 10**8 * _DAY  # A tenth of what a `timedelta` holds.
_ANY_OFFSET = r"[Zz]|[+-](?:[01]\d|2[0-3]):?[0-5]\d"
# In minutes. Each offset moves a bound that has a time zone, so only those in use are written.
_UNEVEN_OFFSETS = (-570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825)
_OFFSETS = (*range(-720, 841, 60), *_UNEVEN_OFFSETS)


class _Bound(NamedTuple):
    is_lower: bool
    clock: int  # The local time, without its offset.
    offset: int | None


def moment(core: Core) -> Json:
    """A date, a time or a datetime."""
    zone, is_distinct = core.get("tz_constraint"), bool(core.take(DISTINCT))
    may_be_naive, may_be_aware = zone in (None, "naive"), zone != "naive" and core.kind != "date"
    bounds = []
    for check in (*_checks(core), *_past(core)):
        value = check.value
        offset = None if core.kind == "date" else value.utcoffset()
        if check.late:  # Python does not compare a naive value with an aware one.
            may_be_naive &= offset is None
            may_be_aware &= offset is not None
        if core.kind != "datetime":
            day, clock = (value, time()) if core.kind == "date" else (date.min, value)
            value = datetime.combine(day, clock)
        ticks = (value.replace(tzinfo=None) - datetime.min) // _TICK + _nudge(check)
        shift = None if offset is None else offset // _TICK
        bounds.append(_Bound(check.name[0] == "g", ticks, shift))

    suffixes: list[tuple[str, int | None]] = [("", None)] if may_be_naive else []
    own = [bound.offset // _MINUTE for bound in bounds if bound.offset is not None]
    if may_be_aware and (own or is_distinct or isinstance(zone, int)):
        minutes = [zone // 60] if isinstance(zone, int) else [0] if is_distinct else _OFFSETS
        for each in dict.fromkeys([*minutes, *(own if minutes is _OFFSETS else ())]):
            suffixes.append((_offset(each, is_distinct), each * _MINUTE))
    elif may_be_aware:
        suffixes.append((_ANY_OFFSET, None))
    shape = _shape(core, is_distinct)
    whole = _moments(
        core.kind, shape, tuple(suffixes), tuple(bounds), core.is_strict or is_distinct
    )
    if whole is ir.NOTHING:
        raise core.refuse(f"no {core.kind} meets its constraints")
    return matching(whole)


def _checks(core: Core) -> Iterator[Check]:
    """The bounds, as values of the type: Pydantic also takes them as text."""
    schema: Any = {"type": core.kind}
    for check in core.take(*BOUNDS):
        try:
            value = SchemaValidator(schema).validate_python(check.value, strict=bool(check.late))
        except ValidationError:
            if check.is_hint:
                continue
            raise core.refuse(f"{check.name}={check.value!r} is not a {core.kind}") from None
        yield check._replace(value=value)


def _nudge(check: Check) -> int:
    return {"gt": 1, "lt": -1}.get(check.name, 0)


def _past(core: Core) -> Iterator[Check]:
    """A past moment stays in the past while the grammar is used, but a future one may pass."""
    operator, seconds = core.get("now_op"), core.get("now_utc_offset")
    if operator == "future":
        raise core.refuse(
            "a grammar outlives the moment at which it is made, so it cannot keep a value in the "
            f"future; give a fixed bound, as in Field(gt={core.kind}(2030, 1, 1))"
        )
    if operator:
        now = datetime.now().astimezone(
            None if seconds is None else timezone(timedelta(0, seconds))
        )
        # The same instant on a clock that is an hour slow, as clocks are when summer time ends.
        slow = timezone((now.utcoffset() or timedelta()) - timedelta(hours=1))
        yield Check("lt", now.date() if core.kind == "date" else now.astimezone(slow))


def _offset(minutes: int, is_distinct: bool) -> str:
    hours, rest = divmod(abs(minutes), 60)
    sign = "-" if minutes < 0 else r"\+"
    if is_distinct:
        return f"{sign}{hours:02}:{rest:02}" if minutes else "Z"
    return f"{sign}{hours:02}:?{rest:02}" if minutes else "[Zz]|[+-]00:?00"


def _shape(core: Core, is_distinct: bool) -> str:
    decimals = 6 if core.get("microseconds_precision") == "error" else 12
    fraction = rf"(?:\.\d{{1,{decimals}}})?"
    clock = rf"{MINUTE}:[0-5]\d" if is_distinct else rf"{MINUTE}(?::[0-5]\d{fraction})?"
    between = "T" if is_distinct else "[Tt ]"
    return {"date": DATE, "time": clock, "datetime": DATE + between + clock}[core.kind]


@lru_cache(maxsize=256)
def _moments(
    kind: str,
    shape: str,
    suffixes: tuple[tuple[str, int | None], ...],
    bounds: tuple[_Bound, ...],
    needs_clock: bool,
) -> ir.Node:
    """Pydantic compares instants if both sides have an offset, and otherwise local times."""
    last = _DAY - 1 if kind == "time" else _LAST
    forms = []
    for suffix, offset in suffixes:
        low, high = 0, last
        for is_lower, clock, own in bounds:
            clock += 0 if offset is None or own is None else offset - own
            low, high = (max(low, clock), high) if is_lower else (low, min(high, clock))
        if (low if kind != "date" else -(-low // _DAY) * _DAY) > high:
            continue
        is_bare = kind == "datetime" and not (suffix or needs_clock)  # A date alone is midnight.
        parts = [regex(f"{shape}|{DATE}" if is_bare else shape)]
        for is_lower, clock in ((True, low), (False, high)):
            if clock != (0 if is_lower else last):
                text = (datetime.min + clock * _TICK).isoformat(timespec="microseconds")
                parts.append(_compared(text[11:] if kind == "time" else text, is_lower))
        local = ir.Intersection(tuple(parts)) if len(parts) > 1 else parts[0]
        forms.append(ir.sequence([local, regex(suffix)]))
    return ir.choice(forms)


def _compared(bound: str, is_lower: bool) -> ir.Node:
    """Texts laid out like `bound` that are not beyond it. Digits that are left off are zeros."""
    node: ir.Node = ir.ANY_TEXT
    for char in reversed(bound.rstrip("0:.T") if is_lower else bound):
        if char.isdigit():
            first, last = (int(char) + 1, 9) if is_lower else (0, int(char) - 1)
            clear = digits.digit(first, last) if first <= last else ir.NOTHING
            node = ir.choice(
                [ir.sequence([clear, ir.ANY_TEXT]), ir.sequence([ir.Text(char), node])]
            )
        else:
            node = ir.sequence([ir.ANY_CHAR, node])
        node = node if is_lower else ir.optional(node)
    return node


_Units = tuple[tuple[int, str], ...]  # Each unit's size, and a regex for what follows its count.

_T = (0, "T")  # It has no count. The time of day follows it.
_DAYS: _Units = ((365 * _DAY, "Y"), (30 * _DAY, "M"), (_DAY, "D"))
_HOURS: _Units = ((_HOUR, "H"), (_MINUTE, "M"), (_SECOND, "S"))
_CLOCK: _Units = ((_HOUR, ":"), (_MINUTE, ":"), (_SECOND, ""))
_ISO_LAYOUTS: list[_Units] = [
    *((*_DAYS[start:], _T, *_HOURS) for start in range(3)),
    *((_T, *_HOURS[start:]) for start in range(3)),
    ((7 * _DAY, "W"),),
]
_DAY_WORD = "(?: days?|d)"


def duration(core: Core) -> Json:
    """ISO 8601, what `str(timedelta)` writes, or a number of seconds."""
    core.get("microseconds_precision")  # No more than six decimals are written.
    lows: list[int] = []
    highs: list[int] = []
    for check in _checks(core):
        (lows if check.name[0] == "g" else highs).append(check.value // _TICK + _nudge(check))
    low, high = max([-_LONGEST, *lows]), min([_LONGEST, *highs])
    if low > high:
        raise core.refuse("no timedelta meets its constraints")
    if core.take(DISTINCT):
        seconds = _signed(low, high, "P", (_T, _HOURS[-1]))
        return matching(ir.Intersection((seconds, regex(r"PT0S|-?PT[1-9]\d{0,8}S"))))
    written = matching(_durations((low, high) if lows or highs else None))
    if core.is_strict:
        return written
    # The bounds are whole seconds, because Pydantic may round a float's fraction either way.
    number = {"type": "number", "minimum": -(-low // _SECOND), "maximum": high // _SECOND}
    return any_of([written, number])


@lru_cache(maxsize=256)
def _durations(bounds: tuple[int, int] | None) -> ir.Node:
    fraction = r"(?:\.\d{1,6})?"

    def counts(**most: int) -> str:
        """These numbers of digits keep a duration within what Pydantic reads."""
        return "".join(rf"(?:\d{{1,{size}}}{fraction}{unit})?" for unit, size in most.items())

    parts = regex(f"-?P{counts(Y=6, M=6, W=6, D=8)}(?:T{counts(H=5, M=7, S=9)})?")
    iso = ir.Difference(parts, regex(r"-?P(?:.*T)?|.*\.\d+[A-Z].+"))  # Only the last has a point.
    minutes = rf":[0-5]\d:[0-5]\d{fraction}"
    clock = regex(rf"-?\d{{1,5}}{minutes}")
    days = regex(rf"\d{{1,8}}{_DAY_WORD}(?:,? (?:[01]?\d|2[0-3]){minutes})?")
    if bounds is None:
        return ir.choice([iso, clock, days, regex(MINUTE)])
    day_layouts = [((_DAY, _DAY_WORD),), ((_DAY, f"{_DAY_WORD},? "), *_CLOCK)]
    return ir.choice(
        ir.Intersection((shape, ir.choice(_signed(*bounds, head, units) for units in layouts)))
        for shape, head, layouts in (
            (iso, "P", _ISO_LAYOUTS),
            (clock, "", [_CLOCK]),
            (days, "", day_layouts),
        )
    )


def _signed(low: int, high: int, head: str, units: _Units) -> ir.Node:
    return ir.choice(
        ir.sequence([regex(sign + head), _counted(first, last, units)])
        # Pydantic takes a zero with a minus to be less than zero.
        for sign, first, last in (("", max(low, 0), high), ("-", max(-high, 1), -low))
        if first <= last
    )


@lru_cache(maxsize=1024)
def _counted(low: int, high: int, units: _Units) -> ir.Node:
    """The durations from `low` to `high` in which each part is less than the unit before it."""
    nothing_more = ir.EMPTY if low == 0 else ir.NOTHING
    if not units:
        return nothing_more
    (size, mark), rest = units[0], units[1:]
    if not size:
        return ir.choice([nothing_more, ir.sequence([regex(mark), _counted(low, high, rest)])])

    def part(count: ir.Node) -> ir.Node:
        return ir.sequence([regex("0?"), count, regex(mark)])

    (first, least), (last, most) = divmod(low, size), divmod(high, size)
    pieces = [(first, first, least, most)]
    if first < last:
        pieces = [(first, first, least, size - 1), (first + 1, last - 1, 0, size - 1)]
        pieces.append((last, last, 0, most))
    forms = [part(digits.decimals(Fraction(low, size), Fraction(high, size)))]
    for start, stop, inner_low, inner_high in pieces:
        whole = part(digits.integers(start, stop))
        whole = ir.optional(whole) if start == 0 and mark.isalpha() else whole
        forms.append(ir.sequence([whole, _counted(inner_low, inner_high, rest)]))
    return ir.choice(forms)
