"""Tells EBNF, ABNF, GBNF and Lark apart by how their rules are written."""

import re
from collections.abc import Iterable

from cfgdecode.errors import GrammarError
from cfgdecode.frontends import abnf
from cfgdecode.frontends.common.problems import Problem, grammar_error
from cfgdecode.frontends.common.rules import clean_text
from cfgdecode.frontends.ebnf.dialect import HEAD, RULE_NUMBER, skeleton
from cfgdecode.frontends.gbnf.literals import CLASS, STRING, TOKEN_NAME
from cfgdecode.frontends.gbnf.macros import MACROS
from cfgdecode.frontends.gbnf.reader import ATTRIBUTES, COUNT, DOTTED_NAME

_FIRST_RULE = re.compile(
    rf"""^[^\S\n]*+(?:
        (?P<lark>%(?:import|ignore|declare|override|extend|llguidance)\b
          | [?!]{{0,2}}\w[\w-]*+(?:\{{[\w, ]*+\}}|\[[a-z_]++[^\]\n]*+\])?
            (?:\.-?[0-9]++)?[ \t]*+:(?![:=]))
      | (?:(?:{RULE_NUMBER})[ \t]*+)?{HEAD}
    )""",
    re.VERBOSE | re.MULTILINE,
)
_ROOT = re.compile(r"^[^\S\n]*+root\s*+::=|^(?>.*?::=).*<\[[0-9]++\]>", re.MULTILINE)
# Group 1 matches what only XGrammar writes. The rest passes over strings, classes and comments.
_XGRAMMAR = re.compile(
    rf"""(\(=|\b(?:{"|".join(MACROS)})\((?=\s*+(?:["(0-9)]|\w++=))|,\s*+-1\}}
        | (?<=\w){ATTRIBUTES}\s*+::=|<\[[0-9^*])
      | "(?:[^"\\\n]++|\\.)*+"? | '[^'\n]*+'? | \[(?:[^\]\\\n]++|\\.)*+\]? | \#.*+
      | \(\*[\s\S]*?(?:\*\)|\Z) | /\*[\s\S]*?(?:\*/|\Z) | //.*+ | /[^/\n]*+""",
    re.VERBOSE,
)
# Matches a text that has only GBNF's tokens. It rejects what is valid GBNF but clearly meant as
# EBNF: `#x20`, `"a".."z"`, `a - b`, `3 * a`, `? words ?` and `(* words *)`.
_ALL_GBNF = re.compile(
    rf"""(?>(?:\s++ | \#(?!x[0-9a-fA-F]++\b).*+ | (?!"."\s*+\|?\s*+\.\.\.?\s*+\|?\s*+".")
        (?: {STRING} | (?![0-9]++\s*+\*|-\W)[\w-]++ | (?:::=|[|(])(?!\s*+[?*]) | [).*+?]
          | (?!\[[^\]]*?\#x[0-9a-fA-F]){CLASS} | {COUNT} | !?{TOKEN_NAME}(?!\s*+::=))
    )*)""",
    re.VERBOSE,
)
_GBNF_START = re.compile(rf"(?:\s++|#.*+)*+{DOTTED_NAME}(?:{ATTRIBUTES})?\s*+::=")
_ONLY_ABNF_REPEAT = re.compile(r"[01]?\*|.*#.*|.*\*[0-9]+|[0-9]+")
_CLASSES = re.compile(rf"{STRING}|\#.*+|{TOKEN_NAME}|({CLASS})")
_LIKE_AN_OPTION = re.compile(
    r"""\[(?>(?:[\s|()]*+(?:"[^"\\]++"|'[^'\\]++'|[^\W\d][\w-]*+))+)[\s)]*+\]"""
)


def detect_syntax(text: str, defined: Iterable[str] = (), may_be_abnf: bool = True) -> str:
    """Return `"abnf"`, `"ebnf"`, `"gbnf"` or `"lark"`, or raise `GrammarError` if that is unclear.

    `defined` holds the names that the caller defines from outside.
    """
    if isinstance(text, dict | type):
        raise GrammarError("this is not grammar text; call Grammar.from_json_schema for a schema")
    text = clean_text(text)
    if may_be_abnf and _is_abnf(text, defined):
        return "abnf"
    if _GBNF_START.match(text) and _is_xgrammar(text):
        return "gbnf"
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
        raise GrammarError(f"this text has no EBNF, ABNF, GBNF or Lark rule; {_advice(text)}")
    if not first["lark"]:
        has_tokens = "<" not in first[0] and re.search(r"<\[[0-9]+\]>|!<", bare)
        return "gbnf" if has_tokens else "ebnf"
    # Yacc-like EBNF also writes `name:`, but unlike Lark it has `;` or single quotes.
    rules_end = re.search(r"""(?:\s|\w|""|[)\]}*+?]);[ \t]*+\Z""", bare.rstrip())
    has_single_quotes = re.search(r"^[^\"/#\n]*[:|(\[] *'.+?'", text, re.MULTILINE)
    return "ebnf" if rules_end or has_single_quotes else "lark"


def _is_xgrammar(text: str) -> bool:
    marks = {part[1] for part in _XGRAMMAR.finditer(text) if part[1]}
    # A rule with the name of a macro hides that macro.
    heads = re.findall(r"^[ \t]*+(\w++)\s*+::=", text, re.MULTILINE) if marks else []
    return bool(marks - {f"{name}(" for name in heads})


def _is_abnf(text: str, defined: Iterable[str]) -> bool:
    """Whether all of the text is ABNF, and some of it cannot be EBNF."""
    parts: list[re.Match[str]] = []
    for part in abnf.scan(text):
        if not (parts or part["head"]) or part["stray"]:
            return False
        parts.append(part)
    names = {part["head"] for part in parts if part["head"]} | set(defined)
    known = {str(name).lower() for name in names} | set(abnf.CORE_RULES)
    # ISO's terminator would be an empty comment, and its commas are strays.
    has_terminators = bool(re.search(r"\S[ \t]*+;[ \t]*+\Z", text.rstrip()[-200:]))
    has_bars = any(part["symbol"] == "|" for part in parts)
    doubtful, has_core_rule = None, False
    for part in parts:
        kind, name, repeat = part.lastgroup or "", part["name"] or "", part["repeat"] or ""
        if kind == "value" or part[kind].startswith("%"):
            return True
        if part["defines"] == "=/" and text[part.end() : part.end() + 1].isspace():
            return True
        if repeat and not has_terminators and (not name or name.lower() in known):
            if text[part.start("repeat") - 1] not in " \t\n([/=":
                return False  # `a*b` has a suffix.
            if _ONLY_ABNF_REPEAT.fullmatch(repeat) and repeat != "#":
                return True
        if name.isupper() and name.lower() in abnf.CORE_RULES and name not in names:
            has_core_rule = not has_bars
        elif not doubtful and re.search("[a-zA-Z]", part["string"] or ""):
            doubtful = part
    has_slashes = any(part["symbol"] == "/" for part in parts)
    if has_terminators or has_bars:
        return False
    if has_core_rule and (has_slashes or not doubtful):
        return True
    if doubtful and (has_slashes or has_core_rule):
        if any(part["name"].lower() not in known for part in parts if part["name"]):
            return False
        message = (
            "this string ignores case in ABNF but not in EBNF, and the text may be either; "
            "call Grammar.from_abnf or Grammar.from_ebnf to say which"
        )
        problem = Problem(message, doubtful.start("string"), len(doubtful["string"]))
        raise grammar_error(text, [problem])
    return False


def _gbnf_or_ebnf(text: str) -> str:
    """Decide for a text that is valid GBNF, but may be EBNF whose options look like classes."""
    names = set(re.findall(r"(?<![\w-])([\w-]++)\s*+::=", text))
    bodies: dict[str, str] = {}
    for rule in re.finditer(r"^[ \t]*+([\w-]++)[ \t]*+::=([^#\n]*+)", text, re.MULTILINE):
        if bodies.setdefault(rule[1], body := "".join(rule[2].split())) != body:
            message = (
                f"this replaces the rule {rule[1]!r} in GBNF but adds to it in BNF; "
                "keep one, or call Grammar.from_gbnf or Grammar.from_ebnf to say which"
            )
            raise grammar_error(text, [Problem(message, rule.start(1), len(rule[1]))])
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
    if re.fullmatch(r"[^\n]+\.([aeg]?bnf|lark|json|ya?ml|txt)", text):
        return "to read a file, call Grammar.from_file"
    return (
        "rules look like name = ... ; or name ::= ... or name: ... "
        "(for a regex, call Grammar.from_regex; for a built-in grammar, Grammar.builtin)"
    )
