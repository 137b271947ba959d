"""The special sequences, `? like this ?`, that need no `define`."""

import re
from contextlib import suppress
from functools import lru_cache

from cfgdecode import ir
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.regex.reader import parse_regex

# Maps a regex for a description, less its filler words, to the regex that the description means.
_DESCRIBED = {
    "|unicode|unicode code ?point|code ?point|utf ?8": r"[\x00-\U0010ffff]",
    "(visible|printable|graphic)( unicode)?": r"[^\x00-\x1f\x7f-\x9f\u2028\u2029]",
    "(visible|printable) ascii|ascii (visible|printable)": "[ -~]",
    "(us )?ascii": r"[\x00-\x7f]",
    "control": r"[\x00-\x1f\x7f-\x9f]",
    "white ?space": r"[ \t\r\n]",
    "space|blank": " ",
    "(horizontal )?tab(ulation)?": r"\t",
    "vertical tab(ulation)?": r"\v",
    "form ?feed": r"\f",
    "new ?line|line ?feed|line ?break|end of line|eol|lf": r"\n",
    "carriage return|cr": r"\r",
    "crlf": r"\r\n",
    "backslash": r"\\",
    "double quote|quotation mark": '"',
    "single quote|apostrophe": "'",
    "(decimal |ascii )?digit": "[0-9]",
    "hex(adecimal)? digit": "[0-9a-fA-F]",
    "ascii letter": "[a-zA-Z]",
    "unicode letter": r"\p{L}",
    "empty( string)?|nothing|epsilon": "",
    "end of (file|input|text)|eof": r"\Z",
}
_FILLER = r"\b(?:an?|the|any|all|single(?! quote)|valid|char(?:acter)?s?|iso(?:/iec)? 6429)\b"
# One item of the list after "except": a quoted string, a lone mark, or a description.
_LISTED = re.compile(
    r"""(?:and\ |or\ )?( '[^']+' | "[^"]+" | [^\w\s,](?![^\s,])
      | (?:^|(?<=and\ )|(?<=or\ )|(?<=,\ )), | [^\s,].*?(?=\ and\ |\ or\ |\ ?,|$) )""",
    re.VERBOSE,
)


@lru_cache(maxsize=256)
def known_special(words: str) -> ir.Node | None:
    """What the text between two question marks stands for, or None if that is not certain."""
    if len(words) > 200:
        return None
    if spelt := re.fullmatch(r"/(.+)/|(\[.+\][*+]?)", words):
        with suppress(Problem):
            return ir.FullMatch(parse_regex(spelt[1] or spelt[2], 0))
        return None
    whole, *exceptions = re.split(
        r",? (?:except(?: for)?|excluding|but|other than) ", words, maxsplit=1
    )
    keep = _described(whole)
    if not exceptions or keep is None:
        return keep
    drops = [_exception(each) for each in _LISTED.findall(exceptions[0])]
    known = [drop for drop in drops if isinstance(drop, ir.Chars | ir.Text)]
    return ir.Difference(keep, ir.choice(known)) if known and len(known) == len(drops) else None


def _described(words: str) -> ir.Node | None:
    words = re.sub(r"[\s_-]+", " ", words.lower()).rstrip(".")
    if re.fullmatch(r"(all |any )?white ?space(s| char(acter)?s)?", words):
        return parse_regex(r"[ \t\r\n]+", 0)
    core = " ".join(re.sub(_FILLER, "", words).split())
    if code := re.fullmatch(r"(?:u\+|#x|0x)([0-9a-f]{1,6})|(?:us )?ascii ([0-9]{1,3})", core):
        point = int(code[1], 16) if code[1] else int(code[2])
        return ir.Chars(((point, point),)) if point <= ir.MAX_CODE_POINT else None
    if not core and not re.fullmatch(r"(any|all|a) .*char.*|character", words):
        return None
    found = (regex for description, regex in _DESCRIBED.items() if re.fullmatch(description, core))
    return None if (regex := next(found, None)) is None else parse_regex(regex, 0)


def _exception(words: str) -> ir.Node | None:
    if len(words) == 3 and words[0] == words[2] and words[0] in "\"'":
        words = words[1]
    elif len(words) > 1:
        return _described(words)
    return ir.Chars(((ord(words), ord(words)),))
