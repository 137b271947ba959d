"""Decides, from a whole EBNF text, what its ambiguous symbols mean.

Dialects disagree, and real files mix them: `[ab]` is an option or a character class, and `+` is a
repeat or a terminal. A rough scan of the text, before it is tokenised, settles these cases once,
and `Dialect.describe` says how. If a mark would be valid in another dialect too, with another
meaning, the reader asks instead (see `ambiguities` and `classic`).
"""

import re
from collections.abc import Iterable
from functools import cache

from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.problems import did_you_mean

DEFINES = r"::==?|:=|=>?|--?>|→|⟶|⩴|≔|:"
RULE_NUMBER = r"\[[ ]*[0-9]+[a-z]*[ ]*\]|\([0-9]+\)|[0-9]+[a-z]?[.)]?(?=[ \t])"
ANGLE_NAME = r"[<⟨](?:\d{1,9}+-?)?[^\W\d][^<>⟨⟩\n]{0,200}+[>⟩]"
HEAD = rf"({ANGLE_NAME}|[^\W\d](?>(?:[\w \t']{{1,50}}+|-(?!-?>)){{0,20}}))\s*+({DEFINES})"
_HEADS = re.compile(rf"(?:^|[;.])[ \t]*+(?:(?:{RULE_NUMBER})[ \t]*+)?{HEAD}", re.MULTILINE)
# Group 1 matches classes and codes, which are kept. Group 2 matches strings, and the rest comments.
_NOISE = re.compile(
    r"""(\[(?:\^|\#x)[^\]\n]*+ | \#x[0-9a-fA-F])
      | ( "(?:\\(?="[\s,|;)])|(?:[^"\\\n]++|\\.)*)"?
        | (?<!\w)'(?:\\(?='[\s,|;)])|(?:[^'\\\n]++|\\.)*)'?
        | [“‘][^”’\n]*+.? )
      | \(\*(?![ ]?\|)[\s\S]*?(?:\*\)|\Z) | /\*[\s\S]*?(?:\*/|\Z) | (?://|\#|--\s|```).*+
      | ^[^\S\n]*+;[^\n;]++$ | (?<=\s);[^\S\n]*+[^\W\d][^\n;=>]*+$""",
    re.VERBOSE | re.MULTILINE,
)
RANGE = r"[a-z][-–][a-z]|[A-Z][-–][A-Z]|[0-9][-–][0-9]|[^\x00-\x7f]-[^\x00-\x7f]"
_RANGES_ONLY = re.compile(rf"(?=.*?(?:{RANGE}))(?>(?:{RANGE}|[\W\d_])+)")
_CLASS_STYLE = re.compile(r"\[(?:\^|#x|_?(?:a-z|A-Z|a-f|[01]-9))|[\w\")\]][*+?](?![\w\"])")
_OPTION_STYLE = re.compile(r"\{\s*[^\s\d,}]|[\w\")] ?, |\[\s*(?:\"\"|<\w)")
_EBNF_STYLE = re.compile(r"[\[{]|[\w\")][*+?](?![\w\"])|[\w\")], ")
# Classic BNF has to quote these too, so they say nothing about the other terminals.
_QUOTED_NOTATION = re.compile(r"""(["'])(?:[\[\]{}|;#]|--?|//)\1""")
_AFTER_RULE = re.compile(r"[|@]|<\?|[(/]\*")
_NEXT_HEAD = re.compile(rf"[^\S\n]*+(?:(?:{RULE_NUMBER})[ \t]*+)?{HEAD}")
_PAIRED_QUOTES = re.compile(
    r"""(?>(?:[^"'“‘’”]++|"[^"]*+"|'[^']*+'|[“”][^“”]*+[“”]|[‘’][^‘’]*+[‘’])*)"""
)
_NOTATION = re.compile(
    rf"""{ANGLE_NAME}\s*+(?:{DEFINES}) | <\w[^<>|]{{0,300}}> | {ANGLE_NAME} | \?[^?\n]*+\?
      | \[(?:\^|\#x|\w-\w)[^\]\n]*+ | \#x\w+ | \{{[\d, ]++\}} | ;[ \t]*+$""",
    re.VERBOSE | re.MULTILINE,
)
_CLOSES_OUTER = re.compile(r"""(?:[^\[\]\n"']|"[^"]*"|'[^']*'|\[[^\]]*\])*\]""")
_QUOTED = r"""[ ,|]*+(?:'.'|".")"""
_QUOTED_RANGES = re.compile(rf"(?>(?:{_QUOTED})+) ?-{_QUOTED}(?:(?: ?-)?{_QUOTED})* *")


def skeleton(text: str) -> str:
    """`text` without its comments and with every string emptied. This is only approximate."""
    return _NOISE.sub(lambda noise: noise[1] or ('""' if noise[2] else " "), text)


def is_after_gap(text: str, offset: int) -> bool:
    """Whether a tab or two spaces come before `offset`, as they do before an aligned comment."""
    gap = text[max(offset - 2, 0) : offset]
    return gap.endswith("\t") or gap.isspace()


def plain_name(name: str) -> str:
    """A name without its angle brackets, and with single spaces."""
    return " ".join(name.strip().strip("<>⟨⟩").split())


class Dialect:
    def __init__(self, text: str, given_names: Iterable[str], work: Work) -> None:
        self._work = work
        self.is_rex = "<?TOKENS?>" in text  # The REx parser generator has a few more operators.
        self._text, self._heads = text, _HEADS.findall(text)
        # Text in a comment can look like a rule's head, so these names are only a hint.
        self.names = {plain_name(name) for name, _ in self._heads} | set(given_names)
        # Most grammars need none of these, so they are computed on demand.
        self._skeleton = cache(lambda: skeleton(text))
        self._uses_options = cache(lambda: bool(_OPTION_STYLE.search(self._skeleton())))
        self._uses_classes = cache(self._find_classes)
        self._is_near_miss = cache(self._find_near_miss)
        self._uses_operators = cache(lambda: bool(_EBNF_STYLE.search(self._skeleton())))
        self.has_angle_names = any(name[0] in "<⟨" for name, _ in self._heads) and all(
            name[0] in "<⟨" for name, _ in _HEADS.findall(self._skeleton())
        )
        # In classic BNF, everything outside angle brackets is a terminal.
        self.has_bare_terminals = self.has_angle_names and self._find_bare_terminals()

    def describe(self) -> dict[str, str]:
        if self.has_bare_terminals:
            return {"syntax": "classic BNF", "terminals": "all but <names> and |, quoted or not"}
        syntax = "REx" if self.is_rex else "BNF" if self.has_angle_names else "EBNF"
        return {"syntax": syntax, "terminals": "quoted"}

    @property
    def may_omit_quotes(self) -> bool:
        """Whether this is BNF rather than EBNF, so that a bare mark may well be a terminal."""
        return self.has_angle_names or not self._uses_operators()

    def is_comment(self, semicolon: int, starts_line: bool) -> bool:
        """Whether the `;` at this offset opens a comment, rather than ending a rule."""
        rest = self._text[semicolon : semicolon + 300].partition("\n")[0].lstrip(";").strip()
        if not rest or rest.endswith(";"):
            return False
        if starts_line:
            return True
        if head := _NEXT_HEAD.match(self._text, semicolon + 1):
            return bool(self._heads) and head[2] != self._heads[0][1] and rest[-1] != "."
        # In `list ::= item ; list`, the author has left a terminal unquoted.
        words = re.findall(r"\w[\w-]*", re.sub(ANGLE_NAME, " ", skeleton(rest)))
        is_set_apart = is_after_gap(self._text, semicolon) and rest[0].isalnum()
        return not _AFTER_RULE.match(rest) and (is_set_apart or not self.names.issuperset(words))

    def _find_classes(self) -> bool:
        looks_like_w3c = "::=" in self._skeleton() and not self._uses_options()
        return looks_like_w3c or bool(_CLASS_STYLE.search(self._skeleton()))

    def _find_bare_terminals(self) -> bool:
        rest = _NOTATION.sub("<>", self._skeleton())
        words = [word for word in re.findall(r"\w+", rest) if word not in self.names]
        marks = re.findall(r"[!%&/:=^]|~(?![\"(<\[])|(?<=\s)[*+](?=\s)|[(|] ?[-*+] ?(?=[|)])", rest)
        if quoted := rest.count('""'):  # A bare number is a terminal in every dialect.
            words = [word for word in words if not word.isdigit()]
        if not all(word.isupper() for word in words):  # Capitals may be a lexer's tokens.
            quoted -= len(_QUOTED_NOTATION.findall(self._text))
        return len(words) + len(marks) > max(quoted, 0)

    def is_class(self, inside: str, following: str) -> bool:
        """Whether `[inside]` is a class. It ends at the first `]`, and `following` comes next."""
        if inside.startswith("^") or not inside.strip():
            return bool(inside)
        paired = _PAIRED_QUOTES.match(inside)
        assert paired
        if paired.end() < len(inside):
            # An unpaired quote is a member of a class, unless the `]` is inside a string.
            rest_of_string = r"[\]>);,]*" if self._uses_classes() else r"[^\[\n]*?"
            quote = {"“": "”", "‘": "’"}.get(inside[paired.end()], inside[paired.end()])
            return not re.match(rest_of_string + quote, following) and not _has_string(inside)
        if any(quote in inside for quote in "\"'“‘’”"):
            return is_quoted_ranges(inside) or bool(re.match(rf"\\|#x|(?:{RANGE})+\W", inside))
        if re.search(r"(?<!\\)\[.", inside) and _CLOSES_OUTER.match(following):
            return False
        if "\\" in inside or "#x" in inside or not re.search(r"[^\W_]", inside):
            return True
        if self.names.issuperset(inside.strip().split("|")):
            return self.is_class_or_option(inside)
        if _RANGES_ONLY.fullmatch(inside):
            return True
        # Only an option holds a `<name>`, a special sequence or another option.
        if re.search(r"<\w.*>|\?[^\w\n]*+\w.*\?|\[\s*[\w<({\[]", inside[:200]):
            return False
        words = re.findall(r"\w+(?:-\w+)*", inside)
        is_wordy = self._uses_options() or " " in inside or max(map(len, words)) > 2
        if is_wordy and self.names.issuperset(words):
            return False
        return self._uses_classes() and not self._is_misspelt_name(inside, words)

    def is_class_or_option(self, inside: str) -> bool:
        """Whether `[inside]` is a class by W3C's rules, and yet also the name of a rule."""
        is_short_name = len(inside) < 3 and inside in self.names
        return is_short_name and self._uses_classes() and not self._uses_options()

    def _is_misspelt_name(self, inside: str, words: list[str]) -> bool:
        letters = re.sub(r"[\W\d]", "", inside)
        repeats_a_letter = len(set(letters)) < len(letters)
        has_name = any(len(word) > 2 and word in self.names for word in words)
        if self._uses_options() and (repeats_a_letter or " " in inside.strip() or has_name):
            return True
        long_words = [word for word in words[:3] if len(word) > 3 and not re.search(RANGE, word)]
        return any(map(self._is_near_miss, long_words))

    def _find_near_miss(self, word: str) -> bool:
        steps = (len(self.names) + 10 * len(word[:80])) * len(word[:80])
        self._work.spend(steps, "telling classes from options with misspelt names")
        return bool(did_you_mean(word, self.names))


def is_quoted_ranges(inside: str) -> bool:
    """Whether this is the inside of a class like `['a'-'z' '_']`."""
    return bool(_QUOTED_RANGES.fullmatch(inside))


def _has_string(inside: str) -> bool:
    """Whether this starts like the inside of an option, with a whole string."""
    return bool(re.match(r"""[\w\s,|(]*+(["'])[^"']++\1[\s,|]""", inside))
