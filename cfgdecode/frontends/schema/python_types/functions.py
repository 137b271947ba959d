"""Validator functions. Pydantic's own are enforced or refused, and a user's are skipped."""

import inspect
import math
import zoneinfo
from collections.abc import Hashable
from typing import Any

import annotated_types
from pydantic import ByteSize
from pydantic_core import SchemaValidator

from cfgdecode.frontends.schema.python_types import addresses, text
from cfgdecode.frontends.schema.python_types.builders import Json, all_of, any_of, matching
from cfgdecode.frontends.schema.python_types.core import (
    BOUNDS,
    DISTINCT,
    Check,
    Core,
    NotJson,
    Site,
)
from cfgdecode.frontends.schema.python_types.grammars import InGrammar
from cfgdecode.frontends.schema.python_types.owners import function_of, is_pydantics, name_of
from cfgdecode.frontends.schema.python_types.translation import Translation

_LATE = {*BOUNDS, "multiple_of", "min_length", "max_length", "max_digits", "decimal_places"}
_STRING_STEP = "_apply_constraint_with_incompatibility_info"
_TRANSPARENT = ("wrap_val", "defaultdict_validator", "forbid_inf_nan_check")
_ALWAYS = {math.isfinite: True, math.isnan: False, math.isinf: False}  # For a JSON number.
_SEGMENT = r"(?:\.?[\w\-~][\w\-~.]*)"
_REFUSED = {
    "PathType": "no grammar knows which files exist; use pathlib.Path",
    "import_string": "an ImportString would import whatever the model writes; use a Literal",
    "PaymentCardNumber": "a card number's check digit cannot be enforced; use a str with a pattern",
    "pattern_bytes_validator": "Pydantic takes no JSON for a Pattern[bytes]; use Pattern[str]",
}


def validated(translate: Translation, core: Core) -> Json:
    function, inner = core.get("function")["function"], core.get("schema")
    given = core.get("json_schema_input_schema")
    if isinstance(function, InGrammar):
        return translate.needed(inner, core.onward(Check("grammar", function, function)))
    if is_pydantics(function):
        return _pydantics(translate, core, function, inner or {"type": "any"})
    translate.user_functions += 1
    site = core.onward()
    if core.kind != "function-before" or given:
        site = _as_hints(site)
    return translate.needed(given or inner or {"type": "any"}, site)


def _as_hints(site: Site) -> Site:
    """Moves the constraints on a user function's result to its input, if they fit that type."""
    checks = tuple(check._replace(is_hint=True) for check in site.checks)
    return site._replace(checks=checks, is_hashed=False)


def chain(translate: Translation, core: Core) -> Json:
    """Each later step gets the result of the one before it."""
    first, *steps = core.get("steps")
    site = core.onward()
    for index in reversed(range(len(steps))):
        step, function = steps[index], function_of(steps[index])
        if function and name_of(function).endswith(_STRING_STEP):
            late = SchemaValidator(step["schema"]).validate_python
            own = [Check(k, v, late) for k, v in step["schema"].items() if k != "type"]
            site = site._replace(checks=(*own, *site.checks))
        elif step["type"] == "is-instance" and step["cls"] is Hashable:
            site = site._replace(is_hashed=True)
        elif function and not is_pydantics(function):
            translate.user_functions += 1
            site = _as_hints(site)
        elif not (function and name_of(function).endswith(_TRANSPARENT)):
            earlier = filter(None, map(function_of, [first, *steps[:index]]))
            if all(map(is_pydantics, earlier)):
                raise core.refuse(f"a second validation ({step['type']}) cannot be enforced")
    return translate.needed(first, site)


def _pydantics(translate: Translation, core: Core, function: Any, inner: Json) -> Json:
    name = name_of(function)
    owner, last = name.split(".")[0], name.split(".")[-1]
    keywords = getattr(function, "keywords", {})
    if keywords and keywords.keys() <= _LATE:
        checks = [Check(key, value, function) for key, value in keywords.items()]
        return translate.needed(inner, core.onward(*checks))
    if last in _TRANSPARENT:
        return translate.needed(inner, core.onward())
    if last == "val_func":
        return translate.needed(inner, core.onward(*_predicate(translate, core, function)))
    if address := addresses.by_validator(core, name):
        return all_of([address, translate.needed(inner, core.child())])
    if owner in ("Secret", "SecretStr", "SecretBytes"):
        checks = core.take(DISTINCT, *(() if owner == "Secret" else ("min_length", "max_length")))
        return translate.needed(inner, core.site._replace(checks=tuple(checks)))
    if last == "path_validator":
        normal = matching(f"/?{_SEGMENT}(?:/{_SEGMENT})*") if core.take(DISTINCT) else {}
        return all_of([translate.needed(inner, core.child()), normal])
    if owner in ("EncodedBytes", "EncodedStr"):
        return _encoded(translate, core, function.__self__.encoder, inner)
    if owner == "ByteSize":
        return _byte_size(translate, core, function.__self__)
    if owner == "Color":
        names = list(inspect.getmodule(function).COLORS_BY_NAME)  # type: ignore[union-attr]
        return any_of([{"enum": names}, matching("#(?:[0-9A-Fa-f]{3}){1,2}")])
    if last in ("pattern_either_validator", "pattern_str_validator"):
        core.take(DISTINCT)
        return {"type": "string", "format": "regex"}
    if last == "validate_str_is_valid_iana_tz":
        core.take(DISTINCT)
        return {"enum": sorted(zoneinfo.available_timezones())}
    unknown = f"Pydantic's {name} cannot be enforced; check it in a validator of your own"
    raise core.refuse(_REFUSED.get(owner, unknown))


def _predicate(translate: Translation, core: Core, function: Any) -> list[Check]:
    """`annotated_types` ships predicates such as `IsFinite` and `LowerCase`."""
    annotation = inspect.getclosurevars(function).nonlocals["annotation"]
    test, wanted = annotation.func, not isinstance(annotation, annotated_types.Not)
    if isinstance(test, annotated_types.Not):
        test, wanted = test.func, not wanted
    if isinstance(test, Hashable) and test in _ALWAYS:
        if _ALWAYS[test] != wanted:
            raise core.refuse("a JSON number is never infinite or NaN", NotJson)
    elif wanted and test in text.PREDICATES:
        return [Check("predicate", test, function)]
    else:
        translate.user_functions += 1
    return []


def _encoded(translate: Translation, core: Core, encoder: Any, inner: Json) -> Json:
    written = translate.needed(inner, core.child())
    if not is_pydantics(encoder.decode):
        translate.user_functions += 1
        core.onward()
        return written
    last_two = {"base64": "+/", "base64url": "-_"}.get(encoder.get_json_format())
    if not last_two or core.site.config.get("val_json_bytes", "utf8") != "utf8":
        raise core.refuse(f"{encoder.__name__} cannot be enforced together with val_json_bytes")
    is_text = inner["type"] == "str"
    if is_text and any(map(core.site.config.get, ("str_to_lower", "str_to_upper"))):
        raise core.refuse("base64 does not survive str_to_lower or str_to_upper")
    core.take(DISTINCT)
    return all_of([written, matching(text.base64(last_two, is_text, core.lengths("Length")))])


def _byte_size(translate: Translation, core: Core, cls: type[ByteSize]) -> Json:
    site = core.onward()
    count = translate({"type": "int", "ge": 0}, site)
    if site.checks:  # Only a plain count can be held to bounds.
        return count
    units = "|".join("".join(f"[{c}{c.upper()}]" for c in unit) for unit in cls.byte_sizes)
    sized = matching(rf"\d{{1,24}}(?:\.\d{{1,24}})?(?: ?(?:{units}))?")
    return any_of([count, all_of([sized, translate({"type": "str"}, core.child())])])
