"""Cuts an EBNF text into tokens. Symbols that mean the same in any dialect get the same kind."""

import re
from typing import NamedTuple

from cfgdecode.frontends.common.limits import check_nesting
from cfgdecode.frontends.common.rules import RuleTable
from cfgdecode.frontends.ebnf.dialect import DEFINES, HEAD, RULE_NUMBER, Dialect, plain_name
from cfgdecode.frontends.ebnf.literals import BRACKETS, POSIX_BRACKETS, StringFinder
from cfgdecode.frontends.ebnf.specials import known_special


class Token(NamedTuple):
    """`kind` is a symbol, or a name such as "word" or "string"; `source` is the text as written."""

    kind: str
    source: str
    offset: int

    @property
    def end(self) -> int:
        return self.offset + len(self.source)


OPERANDS = {"word", "name", "number", "string", "bare", "class", "code", "special", "regex", "$"}
_ENDS_OPERAND = OPERANDS | {")", "]", "}", "*", "+", "?", ".", "count"}
_SPELLINGS = {"!": "|", "∣": "|", "│": "|", "¦": "|", "｜": "|", "¬": "~"}
_SPELLINGS |= dict.fromkeys("−–—‐‑", "-")
_TOKEN = re.compile(
    rf"""(?>(?:[\s\u200b\ufeff]++ | \\\n | \[\s*+(?i:wfc|vc):[^\]\n]{{0,300}}+\]
          | <\?ENCORE\?>[\s\S]*+
          | (?:```|//|--(?!>)|\#(?!x[0-9]|x[0-9a-fA-F]++\b|["']))[^\r\n]*+)*)
    (?: (?P<plain>[|,;*+])
      | (?P<comment>\(\*|/\*|<\?(?!TOKENS\?>))
      | (?P<label>(?:{RULE_NUMBER})(?=[ \t]*+{HEAD}))
      | (?P<code>(?:\#x|U\+|0x)[0-9a-fA-F]++|\\[nrt]\b)
      | (?P<regex>[r\#](?:"(?:[^"\\\n]++|\\.)*"|'(?:[^'\\\n]++|\\.)*'))
      | (?P<number>[0-9]++\b)
      | (?P<word>\w++(?>(?:-\w++)*))
      | (?P<string>["'`“”„‘’])
      | (?P<terminals><\?TOKENS\?>|@terminals\b) | (?P<pass>@pass\b)
      | (?P<name>[<⟨][ ]?\w[^<>⟨⟩]{{0,300}}+[>⟩])
      | (?P<count>\{{\s*+(?=,?\s*+[0-9])[0-9]*+\s*+(?:,\s*+[0-9]*+\s*+)?\}})
      | (?P<ellipsis>\.\.\.?|…)
      | (?P<preference><<|>>|\\\\(?=\s))
      | (?P<symbol>\(/(?=[\s"'])|\(:|:\))
      | (?P<defines>{DEFINES})
      | (?P<char>\S) | \Z
    )""",
    re.VERBOSE,
)
_COMMENT_MARKS = re.compile(r"\(\*|\*\)")
_COMMENT_ENDS = {"(*": "*)", "/*": "*/", "<?": "?>"}
_SLASHED_REGEX = re.compile(
    r"/(?>(?:[^/\\\n\[]++|\\.|\[(?:[^\]\\\n]|\\.){0,500}\])+)(?:/|(?P<unclosed>))"
)
_SPECIAL = re.compile(r"""\?(?>(?:"\?"|'\?'|[^?])*)(?:\?|(?P<unclosed>))""")
_PRIMES = re.compile("'+")
_PREFIX = re.compile(r"(?<=\s)!\S")
_REX_CONTEXT = re.compile(r"\^[\w-]*")


def _line_end(text: str, offset: int) -> int:
    return len(text) if (end := text.find("\n", offset)) < 0 else end


class Scanner:
    def __init__(self, table: RuleTable, dialect: Dialect) -> None:
        self.table, self.text, self.dialect = table, table.text, dialect
        self.tokens: list[Token] = []
        self.strings = StringFinder(table.text, table.work)
        self.comments_nest = True
        self.open_brackets: list[str] = []

    def scan(self) -> list[Token]:
        text, position = self.text, 0
        while (match := _TOKEN.match(text, position)) and (kind := match.lastgroup):
            start, position = match.span(kind)
            if kind == "plain":
                kind = text[start]
                if kind == ";" and self._opens_comment(start):
                    kind, position = "", _line_end(text, start)
            elif kind != "word" or text.startswith("'", position):
                kind, position = self._settle(kind, start, position)
            if kind:
                self.tokens.append(Token(kind, text[start:position], start))
        return self.tokens

    def _opens_comment(self, semicolon: int) -> bool:
        if not self.tokens:
            return True
        starts_line = self.text.find("\n", self.tokens[-1].end, semicolon) >= 0
        return self.dialect.is_comment(semicolon, starts_line)

    def _settle(self, kind: str, start: int, end: int) -> tuple[str, int]:
        """The kind and end of a token that depends on its context. A comment's kind is empty."""
        text, source = self.text, self.text[start:end]
        if kind == "string":
            if string_end := self.strings.end_of(start):
                return kind, string_end
            self.table.report("this string has no closing quote", start)
            return "broken", _line_end(text, start)
        if kind == "comment":
            return self._comment(source, start)
        if kind == "label":
            last = self.tokens[-1] if self.tokens else None
            if not last or last.kind in (";", ".") or text.find("\n", last.end, start) >= 0:
                return "", end
            if source[0] in "[(":
                return self._symbol(source[0], start)
            return "number", end - len(source.lstrip("0123456789"))
        if kind == "word" and (primes := _PRIMES.match(text, end)):
            return kind, primes.end() if source + primes[0] in self.dialect.names else end
        if kind == "regex" and source[0] in self.dialect.names:
            return "word", start + 1
        if kind == "count" and not self._follows_operand():
            return self._symbol("{", start)
        if kind in ("symbol", "char"):
            return self._symbol(source, start)
        return kind, end

    def _symbol(self, source: str, start: int) -> tuple[str, int]:
        text, kind, end = self.text, source, start + len(source)
        if source == "[":
            if posix := POSIX_BRACKETS.match(text, start):
                return "class", posix.end()
            brackets = self._look_ahead(BRACKETS, start)
            if brackets and self.tokens and self.tokens[-1].kind == "~":
                return "class", brackets.end()
            following = text[brackets.end() : brackets.end() + 80] if brackets else ""
            if brackets and self.dialect.is_class(brackets[1], following):
                if self.dialect.is_class_or_option(brackets[1]):
                    quoted = " | ".join(f'"{letter}"' for letter in brackets[1])
                    message = (
                        "this is either a character class or an option; "
                        f"write ( {quoted} ) for the first, or {brackets[1]}? for the second"
                    )
                    self.table.report(message, start, len(brackets[0]))
                return "class", brackets.end()
        elif source == "?" and (special_end := self._special_end(start)):
            return "special", special_end
        elif source == "/" and self.open_brackets[-1:] == ["(/"] and text.startswith(")", end):
            kind, end = "]", end + 1
        elif source == "/":
            regex = self._look_ahead(_SLASHED_REGEX, start)
            return ("regex", regex.end()) if regex and self._is_regex(regex) else ("|", end)
        elif self.dialect.is_rex and (context := _REX_CONTEXT.match(text, start)):
            # A context such as `name^keyword` only steers REx's lexer.
            return ("", context.end()) if self._follows_operand() else (source, end)
        elif source == "!" and (not self._follows_operand() or _PREFIX.match(text, start)):
            return source, end  # ISO's `!` separates alternatives, but `a !b` is a PEG's "not".
        kind = {"(/": "[", "(:": "{", ":)": "}"}.get(kind) or _SPELLINGS.get(kind, kind)
        if kind in ("(", "[", "{"):
            self.open_brackets.append(source)
            check_nesting(len(self.open_brackets))
        elif kind in (")", "]", "}"):
            del self.open_brackets[-1:]
        return kind, end

    def _comment(self, opener: str, start: int) -> tuple[str, int]:
        if opener == "(*" and self.comments_nest:
            depth = 0
            for mark in _COMMENT_MARKS.finditer(self.text, start):
                depth += 1 if mark[0] == "(*" else -1
                if not depth:
                    return "", mark.end()
            self.comments_nest = False
        end = self.text.find(_COMMENT_ENDS[opener], start + 2)
        if end < 0:
            self.table.report(f"this comment has no closing {_COMMENT_ENDS[opener]!r}", start, 2)
            return "broken", len(self.text)
        mode = re.fullmatch(r"\s*ws\s*:\s*(explicit|definition)\s*", self.text[start + 2 : end])
        return mode[1] if mode else "", end + 2

    def _look_ahead(self, pattern: re.Pattern[str], start: int) -> re.Match[str] | None:
        """Try to match a token. The work is counted, as a failed try reads the text twice."""
        match = pattern.match(self.text, start)
        self.table.work.spend(len(match[0]) / 8 if match else 0, "finding where tokens end")
        return match if match and match["unclosed"] is None else None

    def _special_end(self, start: int) -> int | None:
        """Where a special sequence ends, unless this `?` makes the last item optional."""
        is_suffix = self._follows_operand() and (
            self.tokens[-1].kind != "*" or [each.kind for each in self.tokens[-2:-1]] != ["number"]
        )
        if is_suffix and self.tokens[-1].end == start:
            return None
        special = self._look_ahead(_SPECIAL, start)
        return special.end() if special and (not is_suffix or self._is_prose(special)) else None

    def _is_prose(self, special: re.Match[str]) -> bool:
        if "\n" in special[0]:
            return False
        words = plain_name(special[0][1:-1])
        if f"? {words} ?" in self.table.given:
            return True
        if not words[:1].isalpha() or re.split(r"[^\w-]", words)[0] in self.dialect.names:
            return " " in words and known_special(words) is not None
        return True

    def _is_regex(self, regex: re.Match[str]) -> bool:
        """Whether a `/` opens a regex rather than separating alternatives."""
        inside = regex[0][1:-1]
        if not self._follows_operand():
            return True
        is_apart = self.tokens[-1].end < regex.start() and inside == inside.strip()
        return is_apart and inside not in self.dialect.names

    def _follows_operand(self) -> bool:
        return bool(self.tokens) and self.tokens[-1].kind in _ENDS_OPERAND
