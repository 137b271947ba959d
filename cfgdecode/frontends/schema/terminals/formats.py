"""The formats that are asserted, as regexes written from the grammars in their RFCs.

Where validators disagree about a corner, or a format is not regular, there are two regexes. A
string that must have the format matches the `narrow` one, and a string that must not have it
avoids the `wide` one. Either way the output is valid.
"""

import string
from functools import cache
from typing import NamedTuple

from cfgdecode.frontends.schema.terminals.patterns import Pattern, search_pattern
from cfgdecode.frontends.schema.terminals.spelling import HEX


class Format(NamedTuple):
    narrow: str
    wide: str = ""
    max_length: int | None = None


_ANY = r"[\s\S]"

# RFC 3339. Python's and Pydantic's types have neither year 0 nor leap seconds.
_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_FOURS = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = (
    r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])"
    "|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
DATE = rf"(?:{_YEAR}-{_DAY}|(?:\d\d{_FOURS}|{_FOURS}00)-02-29)"
_WIDE_DATE = rf"(?:{DATE}|0000-\d\d-\d\d)"
MINUTE = r"(?:[01]\d|2[0-3]):[0-5]\d"
_OFFSET = f"(?:[Zz]|[+-]{MINUTE})"
_LOCAL_TIME = rf"{MINUTE}:[0-5]\d(?:\.\d{{1,12}})?"
_WIDE_TIME = rf"{MINUTE}:(?:[0-5]\d|60)(?:\.\d+)?{_OFFSET}"


def _units(**digits: int) -> str:
    """Neighbouring units of a duration, such as years and months but not years and days."""
    a, b, c = (rf"\d{{1,{most}}}{unit}" for unit, most in digits.items())
    return f"(?:{a}(?:{b}(?:{c})?)?|{b}(?:{c})?|{c})"


# These digit counts keep a duration within what Pydantic reads.
_PERIOD = "T" + _units(H=5, M=7, S=9)
_DURATION = rf"P(?:{_units(Y=6, M=6, D=8)}(?:{_PERIOD})?|{_PERIOD}|\d{{1,6}}W)"

# RFC 3986, with the characters of RFC 3987 for IRIs.
OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IPV4 = rf"{OCTET}(?:\.{OCTET}){{3}}"
ESCAPED = f"%{HEX}{{2}}"
INTERNATIONAL = "\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U000e1000-\U000efffd" + "".join(
    f"{chr(plane << 16)}-{chr(plane << 16 | 0xFFFD)}" for plane in range(1, 14)
)
_PRIVATE = "\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010fffd"


def _ipv6() -> str:
    group = f"{HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{IPV4})"
    forms = [f"(?:{group}:){{6}}{last_two}"]
    for after in range(8):  # "::" stands for at least one of the eight groups.
        head = f"(?:{group}(?::{group}){{0,{6 - after}}})?" if after < 7 else ""
        tail = f"(?:{group}:){{{after - 2}}}{last_two}" if after > 1 else group * after
        forms.append(f"{head}::{tail}")
    return f"(?:{'|'.join(forms)})"


IPV6 = _ipv6()


def _uri(relative: bool, letters: str = "", query_letters: str = "") -> str:
    def char(extra: str) -> str:
        return rf"(?:[\w\-.~!$&'()*+,;={letters}{extra}]|{ESCAPED})"

    future = rf"[Vv]{HEX}+\.[\w\-.~!$&'()*+,;=:]+"
    host = rf"(?:\[(?:{IPV6}|{future})\]|{char('')}*)"
    path = f"{char(':@/')}*"
    network = rf"//(?:{char(':')}*@)?{host}(?::\d*)?(?:/{path})?"
    scheme = r"[A-Za-z][A-Za-z0-9+\-.]*:"
    rooted = f"{network}|/(?:{char(':@')}{path})?|"
    rootless = f"{char(':@')}{path}"
    if relative:
        body = f"(?:(?:{scheme})?(?:{rooted})|{scheme}{rootless}|{char('@')}+(?:/{path})?)"
    else:
        body = f"{scheme}(?:{rooted}|{rootless})"
    return rf"{body}(?:\?{char(':@/?' + query_letters)}*)?(?:#{char(':@/?')}*)?"


# RFC 6570.
_VARIABLE_CHAR = rf"(?:\w|{ESCAPED})"
_VARIABLE = rf"{_VARIABLE_CHAR}(?:\.?{_VARIABLE_CHAR})*(?::[1-9]\d{{0,3}}|\*)?"
_URI_TEMPLATE = (
    rf"(?:[!#$&(-;=?-\[\]_a-z~{INTERNATIONAL}{_PRIVATE}]|{ESCAPED}"
    rf"|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"
)

# RFC 1123. A label with "--" in its third and fourth places would have to be valid Punycode.
_ALNUM, _LDH = "[A-Za-z0-9]", r"[A-Za-z0-9\-]"
_LABEL = (
    f"{_ALNUM}(?:{_LDH}{{0,2}}{_ALNUM}|{_LDH}(?:{_ALNUM}{_LDH}|-{_ALNUM}){_LDH}{{0,58}}{_ALNUM})?"
)
HOSTNAME = rf"{_LABEL}(?:\.{_LABEL})*"
_WIDE_HOSTNAME = rf"{_LDH}+(?:\.{_LDH}+)*\.?"


def _email(letters: str = "") -> str:
    """RFC 5321's mailbox."""
    atom = rf"[\w!#$%&'*+\-/=?^`{{|}}~{letters}]+"
    local = rf'(?:{atom}(?:\.{atom})*|"(?:[ !#-\[\]-~]|\\[ -~])+")'
    label = f"{_ALNUM}+(?:-+{_ALNUM}+)*"
    return rf"{local}@(?:{label}(?:\.{label})*|\[(?:{IPV4}|IPv6:{IPV6})\])"


_WIDE_EMAIL = rf'(?:[^ :@]+|"{_ANY}*")@{_ANY}+'
_JSON_POINTER = "(?:/(?:[^/~]|~[01])*)*"


def _regex(depth: int = 4) -> str:
    """Regexes that both ECMA-262 and Python read, with groups nested to `depth`."""
    escape = r"\\[dDsSwWfnrtv^$\\.*+?()\[\]{}|/]"
    ranges = "|".join(
        f"{first}-[{first}-{run[-1]}]"
        for run in (string.digits, string.ascii_lowercase, string.ascii_uppercase)
        for first in run
    )
    member = rf"(?:[^\\\[\]\-^]|{escape}|\\-|{ranges})"
    char_class = rf"\[\^?(?:-|{member})(?:{member}|\^)*-?\]"
    rising = "|".join(rf"{n},[{n}-9]|{n}\d,[{n + 1}-9]\d" for n in range(9))
    count = rf"\{{(?:\d{{1,4}},?|{rising}|\d,[1-9]\d{{1,3}}|\d\d,[1-9]\d{{2,3}})\}}"
    atom = rf"[^\\^$.*+?()\[\]{{}}|]|\.|{escape}|{char_class}"
    regex = ""
    for _ in range(depth + 1):
        group = rf"|\((?:\?:)?{regex}\)" if regex else ""
        regex = rf"(?:(?:{atom}{group})(?:(?:[*+?]|{count})\??)?|[$^|]|\\[bB])*"
    return regex


FORMATS = {
    "date": Format(DATE, _WIDE_DATE),
    "time": Format(_LOCAL_TIME + _OFFSET, _WIDE_TIME),
    "date-time": Format(f"{DATE}[Tt]{_LOCAL_TIME}{_OFFSET}", f"{_WIDE_DATE}[Tt]{_WIDE_TIME}"),
    "duration": Format(_DURATION, r"[+-]?P[\dYMWDTHS.,]+"),
    "email": Format(_email(), _WIDE_EMAIL),
    "idn-email": Format(_email(INTERNATIONAL), _WIDE_EMAIL),
    "hostname": Format(HOSTNAME, _WIDE_HOSTNAME, 253),
    "idn-hostname": Format(HOSTNAME, r"[^\x00-,/:-@]+", 253),
    "ipv4": Format(IPV4),
    "ipv6": Format(IPV6),
    "uri": Format(_uri(False)),
    "uri-reference": Format(_uri(True)),
    "iri": Format(_uri(False, INTERNATIONAL, _PRIVATE)),
    "iri-reference": Format(_uri(True, INTERNATIONAL, _PRIVATE)),
    "uri-template": Format(_URI_TEMPLATE, r"(?:[^{}]|\{[^{}]+\})*"),
    "uuid": Format(f"{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}"),
    "json-pointer": Format(_JSON_POINTER),
    "relative-json-pointer": Format(
        rf"(?:0|[1-9]\d*)(?:#|{_JSON_POINTER})", rf"\d+(?:[+-]\d+)?(?:#|{_JSON_POINTER})"
    ),
    "regex": Format(_regex(), f"{_ANY}*"),
}


@cache
def format_pattern(name: str, wide: bool) -> Pattern:
    known = FORMATS[name]
    return search_pattern(f"^(?:{(wide and known.wide) or known.narrow})$")
