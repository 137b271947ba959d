"""Numbers, booleans, null, and types that list their values."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any

from pydantic_core import SchemaValidator

from cfgdecode.frontends.schema.python_types.builders import Json, all_of, any_of, matching
from cfgdecode.frontends.schema.python_types.core import BOUNDS, DISTINCT, Check, Core, NotJson
from cfgdecode.frontends.schema.python_types.embedded import inside_string
from cfgdecode.frontends.schema.terminals.digits import MAX_DIGITS

_KEYWORDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
_EXACT = 2**53  # Up to here, a float holds every integer.
# Pydantic lets a float miss a multiple by 1e-9, which above this size is less than its precision.
_TOLERATED = 2**23
_DIGITS = rf"\d{{1,{MAX_DIGITS}}}"
_DECIMAL = rf"{_DIGITS}(?:\.{_DIGITS})?"
_CANONICAL = r"0|-?(?:[1-9]\d{0,8}(?:\.\d{0,5}[1-9])?|0\.\d{0,14}[1-9])"


def anything(core: Core) -> Json:
    is_distinct = core.take(DISTINCT)
    if core.site.is_key:
        return {"type": "string"}
    if is_distinct:  # Booleans are left out, because `True` equals 1.
        return {"type": ["string", "number", "null"], **_within(_EXACT)}
    return {"type": ["string", "number", "boolean", "null"]} if core.site.is_hashed else {}


def null(core: Core) -> Json:
    core.take(DISTINCT)
    if core.site.is_key or any(check.late for check in core.site.checks):
        raise core.refuse("None cannot be a key, or meet a constraint", NotJson)
    return {"type": "null"}


def boolean(core: Core) -> Json:
    core.take(DISTINCT)
    return {"enum": ["true", "false"]} if core.site.is_key else {"type": "boolean"}


def integer(core: Core) -> Json:
    core.take(DISTINCT)
    parts: list[Json] = [{"type": "integer"}]
    for check in _bounds(core):
        value = Fraction(check.value)
        rounded = math.ceil(value) if check.name in ("ge", "lt") else math.floor(value)
        parts.append({_KEYWORDS[check.name]: rounded})
    for check in core.take("multiple_of"):
        parts.append(_step(core, check))
        if check.late and isinstance(
            check.value, float
        ):  # Python's % rounds the integer to a float.
            parts.append(_within(_EXACT))
    number = _merged(parts)
    return inside_string(core, number) if core.site.is_key else number


def floating(core: Core) -> Json:
    parts: list[Json] = [{"type": "number"}]
    for check in _bounds(core):
        value = check.value if check.late else float(check.value)
        parts.append(_float_bound(check.name, Fraction(value)))
    for check in core.take("multiple_of"):
        parts.append(_step(core, check))
        parts.append(_within(_EXACT if _is_binary(check.value) else _TOLERATED))
    if is_distinct := core.take(DISTINCT):
        parts.append(_within(_EXACT))
    number = _merged(parts)
    if not core.site.is_key:
        return number
    return all_of([inside_string(core, number), matching(_CANONICAL) if is_distinct else {}])


def decimal(core: Core) -> Json:
    parts: list[Json] = [{"type": "number"}]
    for check in _bounds(core):
        is_converted = isinstance(check.value, float) and not check.late
        value = Fraction(str(check.value) if is_converted else check.value)
        parts.append(_float_bound(check.name, value, as_printed=True))
    for check in core.take("multiple_of"):
        if check.late and isinstance(check.value, float):
            raise core.refuse("a Decimal cannot be divided by a float; make multiple_of a Decimal")
        step = _step(core, check._replace(late=None))
        parts += [step, _within(step["multipleOf"] * 1e26)]  # The default context has 28 digits.
    total, places = (
        min((check.value for check in core.take(name)), default=None)
        for name in ("max_digits", "decimal_places")
    )
    number = all_of([_merged(parts), any_of(_digit_limits(total, places))])
    if len(parts) == 1 and total is None and places is None:
        written = matching(rf"[+-]?{_DECIMAL}(?:[eE][+-]?\d{{1,3}})?")
    else:
        written = inside_string(core, number)
    if core.take(DISTINCT):
        return all_of([written, matching(_CANONICAL)]) if core.site.is_key else number
    return any_of([number, written])


def _digit_limits(total: int | None, places: int | None) -> Iterator[Json]:
    if total is None:
        yield {} if places is None else {"multipleOf": float(f"1e-{places}")}
        return
    for after in range(total + 1) if places is None else [min(places, total)]:
        size = 10 ** (total - after)
        limits = {"exclusiveMinimum": -size, "exclusiveMaximum": size}
        # Pydantic counts one whole digit in a zero.
        zero: Json = {"not": {"const": 0}} if size == 1 else {}
        yield {"multipleOf": float(f"1e-{after}"), **limits, **zero}


def fraction(core: Core) -> Json:
    parts: list[Json] = [{"type": "number"}]
    for check in _bounds(core):
        value = Fraction(check.value)
        parts += [_float_bound(check.name, value, as_printed) for as_printed in (False, True)]
    number = _merged(parts)
    if len(parts) > 1:
        return any_of([number, inside_string(core, number)])
    return any_of([number, matching(rf"-?(?:{_DECIMAL}|{_DIGITS}/[1-9]\d{{0,23}})")])


def complex_number(core: Core) -> Json:
    part = rf"{_DECIMAL}(?:[eE][+-]?\d{{1,2}})?"
    bare = f"[+-]?(?:{part}|(?:{part}[+-])?(?:{part})?[jJ])"
    written = matching(rf"{bare}|\({bare}\)")
    return written if core.is_strict else any_of([written, {"type": "number"}])


def listed(core: Core) -> Json:
    """A `Literal` or an enum. Pydantic is asked which of the values it can read from JSON."""
    members = core.get("expected") or core.get("members")
    core.get("sub_type")
    core.get("missing")  # It can only let more values in.
    checks = core.onward().checks
    schema: Any = core.schema | {"strict": core.is_strict}
    if core.site.is_key:
        schema = {"type": "dict", "keys_schema": schema}
    validator = SchemaValidator(schema)
    is_distinct = any(check.name == DISTINCT for check in checks)
    values: list[Any] = []
    results: list[Any] = []
    for member in members:
        with suppress(TypeError, ValueError):
            text = json.dumps(member.value if isinstance(member, Enum) else member, allow_nan=False)
            value = json.loads(text)
            if core.site.is_key:
                value = value if isinstance(value, str) else text
                (result,) = validator.validate_json(json.dumps({value: 0}))
            else:
                result = validator.validate_json(text)
            if _passes(result, checks) and not (is_distinct and result in results):
                values.append(value)
                results.append(result)
    if not values:
        raise core.refuse(
            "Pydantic reads none of these values from JSON here; "
            "an enum should derive from str or int",
            NotJson,
        )
    is_whole = all(type(value) is int for value in values)
    return {"type": "integer", "enum": values} if is_whole else {"enum": values}


def _passes(value: Any, checks: tuple[Check, ...]) -> bool:
    """A constraint that follows a user's function may be meant for another type."""
    for check in checks:
        try:
            value = check.late(value) if check.late else value
        except (TypeError, ValueError) as error:
            if not (check.is_hint and isinstance(error, TypeError)):
                return False
    return True


def _bounds(core: Core) -> Iterator[Check]:
    for check in core.take(*BOUNDS):
        if check.value == (-math.inf if check.name[0] == "g" else math.inf):
            continue
        try:
            Fraction(check.value)
        except (TypeError, ValueError, OverflowError):
            if check.is_hint:
                continue
            raise core.refuse(f"no JSON number meets {check.name}={check.value!r}") from None
        yield check


def _float_bound(name: str, bound: Fraction, as_printed: bool = False) -> Json:
    """A keyword that keeps a float, or the decimal that it prints as, within `bound`."""
    sign = 1 if name[0] == "g" else -1
    nearest = float(max(min(bound, Fraction(sys.float_info.max)), Fraction(-sys.float_info.max)))
    excess = sign * (Fraction(repr(nearest) if as_printed else nearest) - bound)
    if excess == 0 and abs(nearest) < _EXACT:
        return {_KEYWORDS[name]: nearest}
    # An exclusive bound is not enough at this size, where many integers are read as one float.
    if excess < 0 or (excess == 0 and name[1] == "t"):
        nearest = math.nextafter(nearest, sign * math.inf)
    return {_KEYWORDS[name[0] + "e"]: nearest}


def _is_binary(step: Any) -> bool:
    return Fraction(str(step)) == Fraction(float(step))


def _step(core: Core, check: Check) -> Json:
    step = check.value
    if not isinstance(step, int | float | Decimal) or not 0 < step < math.inf:
        raise core.refuse(f"multiple_of must be a positive number, not {step!r}")
    if check.late and not isinstance(step, int) and not _is_binary(step):
        raise core.refuse(
            f"after a validator, multiple_of={step} is checked with Python's %, which rounding "
            "defeats; put the constraint before the validator"
        )
    return {"multipleOf": int(step) if step == int(step) else float(step)}


def _within(size: float) -> Json:
    return {"minimum": -size, "maximum": size}


def _merged(parts: list[Json]) -> Json:
    """One schema object where the keywords do not clash, which is quicker to lower."""
    merged = {key: value for part in parts for key, value in part.items()}
    return merged if len(merged) == sum(map(len, parts)) else all_of(parts)
