"""Decides, from a whole EBNF text, what its ambiguous symbols mean.

Dialects disagree, and real files mix them: `[ab]` is an option or a character class, and `+` is a
repeat or a terminal. A rough scan of the text, before it is tokenised, settles these cases.
"""

import re
from collections.abc import Iterable
from functools import cache

from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.problems import did_you_mean

DEFINES = r"::==?|:=|=>?|--?>|→|⟶|⩴|≔|:"
RULE_NUMBER = r"\[[ ]*[0-9]+[a-z]*[ ]*\]|\([0-9]+\)|[0-9]+[a-z]?[.)]?(?=[ \t])"
ANGLE_NAME = r"[<⟨][^\W\d][^<>⟨⟩\n]{0,200}+[>⟩]"
HEAD = rf"({ANGLE_NAME}|[^\W\d](?>(?:[\w \t']{{1,50}}+|-(?!-?>)){{0,20}}))\s*+({DEFINES})"
_HEADS = re.compile(rf"(?:^|[;.])[ \t]*+(?:(?:{RULE_NUMBER})[ \t]*+)?{HEAD}", re.MULTILINE)
# Group 1 matches classes and codes, which are kept. Group 2 matches strings, and the rest comments.
_NOISE = re.compile(
    r"""(\[(?:\^|\#x)[^\]\n]*+ | \#x[0-9a-fA-F])
      | ( "(?:\\(?="[\s,|;)])|(?:[^"\\\n]++|\\.)*)"?
        | (?<!\w)'(?:\\(?='[\s,|;)])|(?:[^'\\\n]++|\\.)*)'?
        | [“‘][^”’\n]*+.? )
      | \(\*[\s\S]*?(?:\*\)|\Z) | /\*[\s\S]*?(?:\*/|\Z) | (?://|\#|--\s|```).*+""",
    re.VERBOSE,
)
_RANGE = r"[a-z][-–][a-z]|[A-Z][-–][A-Z]|[0-9][-–][0-9]|[^\x00-\x7f]-[^\x00-\x7f]"
_RANGES_ONLY = re.compile(rf"(?=.*?(?:{_RANGE}))(?>(?:{_RANGE}|[\W\d_])+)")
_CLASS_STYLE = re.compile(r"\[(?:\^|#x|_?(?:a-z|A-Z|a-f|[01]-9))|[\w\")\]][*+?](?![\w\"])")
_OPTION_STYLE = re.compile(r"\{\s*[^\s\d,}]|[\w\")] ?, |\[\s*(?:\"\"|<\w)")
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


def plain_name(name: str) -> str:
    """A name without its angle brackets, and with single spaces."""
    return " ".join(name.strip().strip("<>⟨⟩").split())


class Dialect:
    def __init__(self, text: str, given_names: Iterable[str], work: Work) -> None:
        self._work = work
        self.is_rex = "<?TOKENS?>" in text  # The REx parser generator has a few more operators.
        self._heads = _HEADS.findall(text)
        # Text in a comment can look like a rule's head, so these names are only a hint.
        self.names = {plain_name(name) for name, _ in self._heads} | set(given_names)
        # Most grammars need none of these, so they are computed on demand.
        self._skeleton = cache(lambda: skeleton(text))
        self._uses_options = cache(lambda: bool(_OPTION_STYLE.search(self._skeleton())))
        self._uses_classes = cache(self._find_classes)
        self._is_near_miss = cache(self._find_near_miss)

    def _find_classes(self) -> bool:
        looks_like_w3c = "::=" in self._skeleton() and not self._uses_options()
        return looks_like_w3c or bool(_CLASS_STYLE.search(self._skeleton()))

    @property
    def has_bare_terminals(self) -> bool:
        """Whether this is classic BNF, where everything outside angle brackets is a terminal."""
        if not any(name[0] in "<⟨" for name, _ in self._heads):
            return False
        bare = self._skeleton()
        if not all(name[0] in "<⟨" for name, _ in _HEADS.findall(bare)):
            return False
        rest = _NOTATION.sub("<>", bare)
        words = [word for word in re.findall(r"\w+", rest) if word not in self.names]
        marks = re.findall(r"[!%&/:=^~]|(?<=\s)[*+](?=\s)", rest)
        if quoted := rest.count('""'):  # A bare number is a terminal in every dialect.
            words = [word for word in words if not word.isdigit()]
        return len(words) + len(marks) > quoted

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
            return is_quoted_ranges(inside) or bool(re.match(rf"\\|#x|(?:{_RANGE})+\W", inside))
        if re.search(r"(?<!\\)\[.", inside) and _CLOSES_OUTER.match(following):
            return False
        if "\\" in inside or "#x" in inside or not re.search(r"[^\W_]", inside):
            return True
        if inside.strip() in self.names:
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
        long_words = [word for word in words[:3] if len(word) > 3 and not re.search(_RANGE, word)]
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
