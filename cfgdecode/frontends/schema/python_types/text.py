"""Strings, bytes and UUIDs."""

import re
import string as letters
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.regex.chars import NO_POSIX
from cfgdecode.frontends.regex.reader import read_regex
from cfgdecode.frontends.schema.python_types.builders import Json, all_of, any_of, matching
from cfgdecode.frontends.schema.python_types.core import DISTINCT, Check, Core, length_keywords
from cfgdecode.frontends.schema.python_types.grammars import in_grammar
from cfgdecode.frontends.schema.python_types.rust_regex import read_rust_regex, rust_class
from cfgdecode.frontends.schema.terminals.patterns import anywhere
from cfgdecode.frontends.schema.terminals.spelling import HEX, one_of

PREDICATES = (str.islower, str.isupper, str.isdigit, str.isascii)
ASCII = r"[\x00-\x7f]*"

_CONFIGURED = ("strip_whitespace", "min_length", "max_length", "to_lower", "to_upper")
_STEPS = ("strip_whitespace", "ascii_only", "min_length", "max_length", "pattern", *_CONFIGURED[3:])
_CASED_END = 0x20000


def string(core: Core) -> Json:
    """If stripping or a change of case precedes a check, only text that it keeps is allowed."""
    config = core.site.config
    engine = core.get("regex_engine", config.get("regex_engine"))
    steps = core.take(*_STEPS, "predicate", "grammar", DISTINCT)
    core.take("coerce_numbers_to_str")
    for name in _CONFIGURED:
        if core.schema.get(name) is None and config.get(f"str_{name}") is not None:
            steps.insert(0, Check(name, config[f"str_{name}"]))
    steps = [step for step in steps if step.value is not False]
    steps.sort(key=lambda s: len(_STEPS) if s.late or s.name == DISTINCT else _STEPS.index(s.name))
    parts = []
    for index, (name, value, *_) in enumerate(steps):
        later = {step.name for step in steps[index + 1 :]}
        later |= {"min_length"} if config.get("str_min_length") else set()
        sees_text = later & {"pattern", "predicate", "grammar", DISTINCT}
        if name == "pattern":
            parts.append(matching(_search(core, value, engine)))
        elif name == "predicate":
            parts.append(matching(_satisfying(value)))
        elif name == "grammar":
            parts.append(in_grammar(core, value.root))
        elif name == "ascii_only":
            parts.append(matching(ASCII))
        elif name == "strip_whitespace" and (sees_text or "min_length" in later):
            parts.append(matching(_stripped()))
        elif name in ("to_lower", "to_upper") and (sees_text or "max_length" in later):
            changing = r"\p{Changes_When_" + name[3:].title() + "cased}"
            spared = "" if sees_text else r"--\p{ASCII}"  # ASCII keeps its length.
            parts.append(matching(_run_of(f"[^{changing}{spared}]")))
    plain = {"type": "string", **length_keywords(steps, "Length")}
    return all_of([plain | parts[0], *parts[1:]]) if parts else plain


def _search(core: Core, pattern: str | re.Pattern[str], engine: str | None) -> ir.Node:
    try:
        return _read_pattern(pattern, engine == "python-re" or not isinstance(pattern, str))
    except GrammarError as error:
        raise core.refuse(str(error)) from None


@lru_cache(maxsize=256)
def _read_pattern(pattern: Any, is_python: bool) -> ir.Node:
    return anywhere(read_regex(pattern, NO_POSIX) if is_python else read_rust_regex(pattern))


@cache
def _run_of(source: str) -> ir.Node:
    return ir.Repeat(rust_class(source, ""))


@cache
def _stripped() -> ir.Node:
    edge = rust_class(r"\S", "")
    return ir.optional(ir.sequence([edge, ir.optional(ir.sequence([ir.ANY_TEXT, edge]))]))


@cache
def _satisfying(predicate: Callable[[str], bool]) -> ir.Node:
    def those(beside: str) -> ir.Chars:
        return ir.chars((c, c) for c in range(_CASED_END) if predicate(chr(c) + beside))

    if predicate in (str.isdigit, str.isascii):
        return ir.Repeat(those(""), 0 if predicate("") else 1)
    # One letter must have the case, and the others may have none.
    others = ir.Repeat(those("a" if predicate("a") else "A"))
    return ir.sequence([others, those(""), others])


def byte_string(core: Core) -> Json:
    encoding = core.site.config.get("val_json_bytes", "utf8")
    lengths, is_distinct = core.lengths("Length"), core.take(DISTINCT)
    if encoding == "base64":
        alphabets = ["-_"] if is_distinct else ["-_", "+/"]
        return matching(ir.choice(base64(last_two, False, lengths) for last_two in alphabets))
    if encoding == "hex":
        pair = ir.Repeat(one_of("0123456789abcdef" + ("" if is_distinct else "ABCDEF")), 2, 2)
        return matching(ir.Repeat(pair, lengths.get("minLength", 0), lengths.get("maxLength")))
    if "maxLength" not in lengths:
        return {"type": "string", **lengths}
    # The length is in bytes, so the widest character of a text decides how many there may be.
    return any_of(
        matching(rf"[\x00-\u{{{last:x}}}]*") | lengths | {"maxLength": lengths["maxLength"] // size}
        for size, last in enumerate((0x7F, 0x7FF, 0xFFFF, ir.MAX_CODE_POINT), 1)
    )


def base64(last_two: str, is_text: bool, lengths: Json) -> ir.Node:
    """With padding, and with no stray bits. If `is_text`, the bytes are ASCII."""
    alphabet = letters.ascii_uppercase + letters.ascii_lowercase + letters.digits + last_two
    top_bits = (32, 8, 2, 0) if is_text else (0, 0, 0, 0)  # Where each byte's top bit falls.

    def group(*unused_bits: int) -> ir.Node:
        masks = [unused | top for unused, top in zip(unused_bits, top_bits, strict=False)]
        digits = [one_of("".join(c for i, c in enumerate(alphabet) if not i & m)) for m in masks]
        return ir.sequence([*digits, ir.Text("=" * (-len(masks) % 4))])

    low, high = lengths.get("minLength", 0), lengths.get("maxLength")
    forms = []
    for rest, tail in enumerate((group(), group(0, 15), group(0, 0, 3))):
        least, most = max(0, -((rest - low) // 3)), None if high is None else (high - rest) // 3
        if most is None or least <= most:
            forms.append(ir.sequence([ir.Repeat(group(0, 0, 0, 0), least, most), tail]))
    return ir.choice(forms)


def uuid(core: Core) -> Json:
    is_distinct, version = core.take(DISTINCT), core.get("version")
    digit = "[0-9a-f]" if is_distinct else HEX
    variant = "[89ab]" if is_distinct else "[89abAB]"
    firsts = (version, variant) if version else (digit, digit)
    groups = [f"{digit}{{8}}", f"{digit}{{4}}", *(f"{first}{digit}{{3}}" for first in firsts)]
    groups.append(f"{digit}{{12}}")
    return matching("-".join(groups) + ("" if is_distinct else "|" + "".join(groups)))
