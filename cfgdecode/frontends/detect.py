"""Tells EBNF, GBNF and Lark apart by how their rules are written."""

import re

from cfgdecode.errors import GrammarError
from cfgdecode.frontends import gbnf
from cfgdecode.frontends.common.problems import Problem, grammar_error
from cfgdecode.frontends.common.rules import clean_text
from cfgdecode.frontends.ebnf.dialect import HEAD, RULE_NUMBER, skeleton

_FIRST_RULE = re.compile(
    rf"""^[^\S\n]*+(?:
        (?P<lark>%(?:import|ignore|declare|override|extend)\b
          | [?!]{{0,2}}\w++(?:\{{[\w, ]*+\}})?(?:\.-?[0-9]++)?[ \t]*+:(?![:=]))
      | (?:(?:{RULE_NUMBER})[ \t]*+)?{HEAD}
    )""",
    re.VERBOSE | re.MULTILINE,
)
_ROOT = re.compile(r"^[^\S\n]*+root\s*+::=|^(?>.*?::=).*<\[[0-9]++\]>", re.MULTILINE)
# Matches a text that has only GBNF's tokens. It rejects what is valid GBNF but clearly meant as
# EBNF: `#x20`, `"a".."z"`, `a - b`, `3 * a`, `? words ?` and `(* words *)`.
_ALL_GBNF = re.compile(
    rf"""(?>(?:\s++ | \#(?!x[0-9a-fA-F]++\b).*+ | (?!"."\s*+\|?\s*+\.\.\.?\s*+\|?\s*+".")
        (?: {gbnf.STRING} | (?![0-9]++\s*+\*|-\W)[\w-]++ | (?:::=|[|(])(?!\s*+[?*]) | [).*+?]
          | (?!\[[^\]]*?\#x[0-9a-fA-F]){gbnf.CLASS} | {gbnf.COUNT} | !?{gbnf.TOKEN_NAME}(?!\s*+::=))
    )*)""",
    re.VERBOSE,
)
_CLASSES = re.compile(rf"{gbnf.STRING}|\#.*+|{gbnf.TOKEN_NAME}|({gbnf.CLASS})")
_LIKE_AN_OPTION = re.compile(
    r"""\[(?>(?:[\s|()]*+(?:"[^"\\]++"|'[^'\\]++'|[^\W\d][\w-]*+))+)[\s)]*+\]"""
)


def detect_syntax(text: str) -> str:
    """Return `"ebnf"`, `"gbnf"` or `"lark"`, or raise `GrammarError` if that is unclear."""
    if isinstance(text, dict | type):
        raise GrammarError("this is not grammar text; call Grammar.from_json_schema for a schema")
    text = clean_text(text)
    if "::=" in text and _ROOT.search(text) and _ALL_GBNF.fullmatch(text):
        return _gbnf_or_ebnf(text)
    bare = skeleton(text)
    first = _FIRST_RULE.search(bare)
    # A regex such as `https?://\S+` can look like a rule, but it has no space and no string.
    if (
        not first
        or re.match(r'\s*\{\s*""', bare)
        or not re.search(r'\S\s+\S|""|::=|;|^start:', bare)
    ):
        raise GrammarError(f"this text has no EBNF, GBNF or Lark rule; {_advice(text)}")
    if not first["lark"]:
        return "gbnf" if re.search(r"<\[[0-9]+\]>|!<", bare) else "ebnf"
    # Yacc-like EBNF also writes `name:`, but unlike Lark it has `;` or single quotes.
    rules_end = re.search(r"""(?:\s|\w|""|[)\]}*+?]);[ \t]*+\Z""", bare.rstrip())
    has_single_quotes = re.search(r"^[^\"/#\n]*[:|(\[] *'.+?'", text, re.MULTILINE)
    return "ebnf" if rules_end or has_single_quotes else "lark"


def _gbnf_or_ebnf(text: str) -> str:
    """Decide for a text that is valid GBNF, but may be EBNF whose options look like classes."""
    names = set(re.findall(r"(?<![\w-])([\w-]++)\s*+::=", text))
    if len(names) > 1 and len(re.findall(r"\s\.[ \t]*+$", text, re.MULTILINE)) >= len(names):
        return "ebnf"
    for part in _CLASSES.finditer(text):
        if part[1] and _LIKE_AN_OPTION.fullmatch(part[1]):
            words = re.findall(r"[\w-]+", re.sub(r""""[^"]*"|'[^']*'""", " ", part[1]))
            if names.issuperset(words) and (len(part[1]) > 4 or not words):
                message = (
                    "this is a character class in GBNF but an option in EBNF; "
                    "call Grammar.from_gbnf or Grammar.from_ebnf to say which"
                )
                raise grammar_error(text, [Problem(message, part.start(), len(part[1]))])
    return "gbnf"


def _advice(text: str) -> str:
    text = text.strip()
    if re.match(r'\{\s*["}]', text):
        return "for a JSON Schema, call Grammar.from_json_schema"
    if re.fullmatch(r"[^\n]+\.(ebnf|bnf|gbnf|lark|json|txt)", text):
        return "to read a file, call Grammar.from_file"
    return (
        "rules look like name = ... ; or name ::= ... or name: ... "
        "(for a regex, call Grammar.from_regex; for a built-in grammar, Grammar.builtin)"
    )
