"""URLs, IP addresses and e-mail addresses."""

import re
from functools import cache, lru_cache

from cfgdecode import ir
from cfgdecode.frontends.schema.python_types.builders import Json, any_of, matching
from cfgdecode.frontends.schema.python_types.core import DISTINCT, Core
from cfgdecode.frontends.schema.terminals.formats import (
    ESCAPED,
    HOSTNAME,
    INTERNATIONAL,
    IPV4,
    IPV6,
    OCTET,
)
from cfgdecode.frontends.schema.terminals.spelling import HEX, regex

_PORT = r"(?:\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
# A host whose last label is a number would be read as an IPv4 address.
_LAST_LABEL = r"[A-Za-z](?:-?[A-Za-z0-9])*"
_HOST = rf"(?:(?:{HOSTNAME}\.)?{_LAST_LABEL}|{IPV4}|\[{IPV6}\])(?::{_PORT})?"
_USER = rf"(?:[\w\-.~!$&*+;=]|{ESCAPED})+"
_SPECIAL = "https?|wss?|ftp|file"  # The URL standard gives these schemes rules of their own.
# Normalising adds a "/" to a URL without a path, and may lengthen a user's name, IPv6 or a "'".
_SERVER = r"[^/]*//[^/?#@\[]*"
# A URL that Pydantic's normalisation leaves as it is.
_NORMAL = r"(?:[a-z0-9]+(?:-[a-z0-9]+)*\.)*[a-z]+/(?:[\w~\-][\w~\-.]*/?)*(?:\?[\w=&.\-]+)?"

_ATOM = r"[\w!#$%&'*+\-/=?^`{|}~]+"
_RESERVED = "arpa|invalid|local|localhost|onion|test|example"
_IP_VALIDATOR = re.compile(r"ip_?v(4|6|any)_?(address|network|interface)")


def url(core: Core) -> Json:
    schemes = tuple(core.get("allowed_schemes", ()))
    core.get("preserve_empty_path")
    has_defaults = any(list(map(core.get, ("default_host", "default_port", "default_path"))))
    is_multi = core.kind != "url"
    needs_host = bool(core.get("host_required")) or has_defaults or is_multi
    # Constraints from around the type see the URL after it has been normalised.
    late = {check.name for check in core.site.checks}
    if late == {"max_length"} and not has_defaults:
        longest = core.lengths("Length")["maxLength"]
        hosted = _urls(schemes, True, is_multi, "")
        return any_of(
            matching(ir.Intersection((hosted, regex(_SERVER + rest)))) | {"maxLength": most}
            for rest, most in (("/[^']*", longest), ("(?:[?#][^']*)?", max(longest - 1, 0)))
        )
    if late and not has_defaults:
        core.take(DISTINCT)
        normal = ir.sequence([_scheme(schemes, "file"), regex("://" + _NORMAL)])
        return matching(normal) | core.lengths("Length")
    longest = core.get("max_length")
    wide = matching(_urls(schemes, needs_host, is_multi, INTERNATIONAL))
    if longest is None:
        return wide
    narrow = matching(_urls(schemes, needs_host, is_multi, ""))
    # The length is in bytes, of which a character has up to four.
    return any_of([narrow | {"maxLength": longest}, wide | {"maxLength": longest // 4}])


def _scheme(schemes: tuple[str, ...], excluded: str) -> ir.Node:
    if schemes:
        return ir.choice(ir.Text(name) for name in schemes if not re.fullmatch(excluded, name))
    return ir.Difference(regex(r"[a-z][a-z0-9+\-.]*"), regex(excluded))


@lru_cache(maxsize=64)
def _urls(schemes: tuple[str, ...], needs_host: bool, is_multi: bool, letters: str) -> ir.Node:
    char = rf"(?:[\w\-.~!$&'()*+,;=:@{letters}]|{ESCAPED})"
    tail = rf"(?:\?(?:{char}|[/?])*)?(?:#(?:{char}|[/?])*)?"
    path = f"/(?:{char}|/)*"
    server = f"(?:(?:{_USER}(?::{_USER})?|:{_USER})@)?{_HOST}"
    servers = f"{server}(?:,{_HOST})*" if is_multi else server
    forms = [(_scheme(schemes, "file"), f"://{servers}(?:{path})?")]
    if not needs_host:
        forms.append((_scheme(schemes, _SPECIAL), f":(?://{path}|{char}(?:{char}|/)*)"))
        if not schemes or "file" in schemes:
            forms.append((ir.Text("file"), f"://(?:localhost)?/(?:{char}(?:{char}|/)*)?"))
    starts = ir.choice(ir.sequence([scheme, regex(rest)]) for scheme, rest in forms)
    return ir.sequence([starts, regex(tail)])


def by_validator(core: Core, name: str) -> Json | None:
    """The strings that the validator function of this name takes, if it is for an address."""
    if name.startswith(("EmailStr.", "NameEmail.")):
        is_named, is_distinct = name.startswith("NameEmail"), bool(core.take(DISTINCT))
        lengths = {} if is_named else core.lengths("Length")
        lengths["maxLength"] = min(lengths.get("maxLength", 254), 254)
        return matching(_emails(is_named and not is_distinct, is_distinct)) | lengths
    found = _IP_VALIDATOR.match(name.lower())
    if not found:
        return None
    version, kind = found.groups()
    if version != "6" and core.take(DISTINCT):  # An IPv6 address has many spellings.
        return matching(_ip("4", kind, needs_prefix=True))
    return matching("|".join(_ip(each, kind) for each in ("46" if version == "any" else version)))


@cache
def _emails(is_named: bool, is_distinct: bool) -> ir.Node:
    local = ir.Intersection((regex(rf"{_ATOM}(?:\.{_ATOM})*"), regex(".{1,64}")))
    top = ir.Difference(regex("[A-Za-z]{2,63}"), regex(f"(?i:{_RESERVED})"))
    address = ir.sequence([local, regex(rf"@{HOSTNAME}\."), top])
    if is_distinct:
        return ir.Intersection((address, regex("[^A-Z]*")))
    named = ir.sequence([regex(r"[\w'\-]+(?: [\w'\-]+)* <"), address, ir.Text(">")])
    return ir.choice([address, named]) if is_named else address


@cache
def _ip(version: str, kind: str, needs_prefix: bool = False) -> str:
    address, bits = (IPV4, 32) if version == "4" else (IPV6, 128)
    if kind == "address":
        return address
    if kind == "interface":
        forms = [f"{address}/(?:{'|'.join(map(str, range(bits + 1)))})"]
    else:  # In a network, the bits after the prefix are zero.
        network, sizes = (_network4, range(32)) if version == "4" else (_network6, range(113))
        forms = [f"{address}/{bits}", *(f"{network(size)}/{size}" for size in sizes)]
    return "|".join(forms if needs_prefix else [address, *forms])


def _network4(size: int) -> str:
    steps = (2 ** min(max(8 * place - size, 0), 8) for place in range(1, 5))
    return r"\.".join(
        OCTET if step == 1 else f"(?:{'|'.join(map(str, range(0, 256, step)))})" for step in steps
    )


def _network6(size: int) -> str:
    """The groups of the prefix, then `::`."""
    whole, bits = divmod(size, 16)
    group = f"{HEX}{{1,4}}"
    heads = ["", f"{group}(?::{group}){{0,{whole - 1}}}"] if whole else [""]
    if bits:
        zeros, rest = divmod(16 - bits, 4)
        digit = "".join(f"{n:x}{n:X}" for n in range(0, 16, 2**rest))
        heads.append(f"(?:{group}:){{{whole}}}{HEX}{{0,{3 - zeros}}}[{digit}]0{{{zeros}}}")
    return f"(?:{'|'.join(heads)})::"
