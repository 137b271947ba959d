"""Reads the right-hand side of an EBNF rule from its tokens."""

import re

from cfgdecode import ir
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.expression import Expression
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.common.rules import RuleTable
from cfgdecode.frontends.ebnf.dialect import plain_name
from cfgdecode.frontends.ebnf.literals import is_verbatim, read_class, read_string
from cfgdecode.frontends.ebnf.specials import known_special
from cfgdecode.frontends.ebnf.tokens import OPERANDS, Token
from cfgdecode.frontends.regex.chars import code_point
from cfgdecode.frontends.regex.reader import parse_regex
from cfgdecode.ir.graph import reachable

# These names have a meaning even if no rule defines them.
_BUILT_IN = dict.fromkeys(["ε", "ϵ", "λ", "epsilon", "empty"], ir.EMPTY) | {"EOF": ir.TEXT_END}
_MAX_NAME_WORDS = 16
_NEGATABLE = ("string", "class", "code", "word", "name", "(")
_END = Token("", "", -1)


class BodyReader:
    def __init__(
        self, table: RuleTable, names: set[str], tokens: list[Token], is_rex: bool
    ) -> None:
        """`names` holds every defined name, and `tokens` holds the tokens of the whole grammar."""
        self._table, self._names = table, names
        self._expression = Expression(table)
        self.non_empty = self._expression.non_empty
        self._negations: list[tuple[ir.Node, int]] = []
        self._has_commas = any(token.kind == "," for token in tokens)
        self._is_iso = any(token.kind in (";", ".") or token.source == "|" for token in tokens)
        self._has_lookahead = is_rex
        # In ISO 14977, spaces inside a name do not count.
        self._by_letters: dict[str, list[str]] = {}
        for name in names:
            self._by_letters.setdefault(name.replace(" ", ""), []).append(name)
        most_words = max([name.count(" ") + 1 for name in names], default=1)
        self._longest_name = min(most_words, _MAX_NAME_WORDS)
        self.verbatim = "\\" in table.text and is_verbatim(
            [token.source for token in tokens if token.kind == "string"],
            [token.source for token in tokens if token.kind == "class"],
        )

    def read(self, body: list[Token]) -> ir.Node:
        tokens = [*body, _END, _END, _END, _END]
        expression, index = self._expression, 0
        tildes: list[tuple[int, int, int]] = []  # The depth, item index and offset of each `~`.
        while index < len(body):
            kind, source, offset = token = tokens[index]
            before, following = tokens[index - 1], tokens[index + 1]
            index += 1
            if kind == "number" and following.kind == "*":
                self._refuse_abnf(token, tokens[index + 1])
                expression.operator("*", offset, source)
                index += 1
            elif kind == "~" and self._is_negation(token, following):
                tildes.append((expression.depth, len(expression.items), offset))
            elif kind == "word" and self._is_bare_range(tokens, index - 1):
                expression.items.append(ir.Chars(((ord(source), ord(tokens[index + 1].source)),)))
                index += 2
            elif kind == "word":
                index = self._read_words(tokens, index - 1)
            elif kind in OPERANDS:
                index = self._read_operand_or_range(tokens, index - 1)
            elif kind == "|":
                expression.bar()
            elif kind in ("(", "[", "{"):
                expression.open(kind, offset)
            elif kind in (")", "]", "}"):
                # In `{ x }+` or `[ x ]?`, the brackets only group and the suffix gives the count.
                is_group = following.kind in ("+", "?") and following.offset == token.end
                expression.close(kind, offset, is_group)
            elif kind in ("*", "+", "?", "-") and before.kind == ",":
                self._report_stray(token)
            elif kind in ("*", "+", "?", "count"):
                expression.repeat(source, offset)
            elif kind == "-" or (kind == "&" and self._has_lookahead):
                self._check_exception(before, token, following)
                expression.operator(kind, offset)
            elif kind == ".":
                expression.items.append(ir.ANY_CHAR)
            elif kind == "ellipsis" and before.kind in ("word", "name", ")", "]", "}"):
                self._repeat_at_least_once(before, offset)
            elif kind != ",":
                self._report_stray(token)
            elif expression.items and not expression.follows_operand():
                expression.items.append(ir.EMPTY)  # In `{ a }-, b`, the exception is empty.
            while tildes and tildes[-1][0] == expression.depth:
                _, position, tilde = tildes[-1]
                if position >= len(expression.items):
                    break
                expression.items[position] = self._negated(expression.items[position], tilde)
                tildes.pop()
        return expression.take()

    def check_negations(self) -> None:
        """Once the rules are complete, check that each `~x` leaves out single characters."""
        for operand, offset in self._negations:
            parts = reachable(operand)
            self._table.work.spend(4 * len(parts), "checking what '~' applies to")
            if not all(map(_is_in_character_set, parts)):
                message = (
                    "before more than one character, '~' means either any other text or text that "
                    "does not hold it; write .* - x for the first, or .* - (.* x .*) for the second"
                )
                self._table.report(message, offset)

    def _is_negation(self, tilde: Token, after: Token) -> bool:
        """In some notations, `a ~ b` is a sequence or a count."""
        is_prefix = tilde.end == after.offset or not self._expression.follows_operand()
        return is_prefix and after.kind in _NEGATABLE

    def _negated(self, operand: ir.Node, offset: int) -> ir.Node:
        if isinstance(operand, ir.Text) and len(operand.text) == 1:
            operand = ir.Chars(((ord(operand.text), ord(operand.text)),))
        if isinstance(operand, ir.Chars):
            self._table.work.spend(len(operand.ranges), "reading classes")
            return ir.chars(operand.ranges, negated=True)
        self._negations.append((operand, offset))
        negation = ir.Difference(ir.ANY_CHAR, operand)
        self._table.require_pattern(negation, "~", offset)
        return negation

    def _is_bare_range(self, tokens: list[Token], start: int) -> bool:
        """Whether this is `a..z`, between two letters that name no rule."""
        low, link, high = (token.source for token in tokens[start : start + 3])
        is_range = link in ("..", "...", "…") and len(low) == len(high) == 1 and low < high
        return is_range and high.isalpha() and self._names.isdisjoint((low, high))

    def _repeat_at_least_once(self, last: Token, offset: int) -> None:
        items = self._expression.items
        if last.kind == "}" and items and isinstance(items[-1], ir.Repeat):
            items[-1] = items[-1].item
        self._expression.repeat("+", offset)

    def _refuse_abnf(self, count: Token, operand: Token) -> None:
        is_tight = operand.offset == count.end + 1
        is_like_abnf = count.source in ("0", "1") or operand.kind == "number" or not self._is_iso
        if is_tight and not self._has_commas and is_like_abnf:
            message = (
                "this is either ABNF's 'at least' or ISO's 'exactly'; "
                "call Grammar.from_abnf for the first, or write n * x with spaces for the second"
            )
            self._table.report(message, count.offset, len(count.source) + 1)

    def _check_exception(self, before: Token, minus: Token, after: Token) -> None:
        if minus.kind != "-":
            return
        if after.kind in ("", ",", "|", ")", "]", "}"):
            if before.kind != "}":
                self._table.report("this '-' has nothing after it to leave out", minus.offset)
        elif before.source == "}" and before.end == minus.offset and minus.end < after.offset:
            message = "this '-' is ambiguous; write { a }+ for one or more, or { a } - b to exclude"
            self._table.report(message, minus.offset)

    def _report_stray(self, token: Token) -> None:
        if token.kind == "ellipsis":
            message = 'an ellipsis goes between two single characters, as in "a" | ... | "z"'
            self._table.report(message, token.offset, len(token.source))
        elif token.kind != "broken":
            hint = "quote it if it is a terminal"
            if token.kind == "defines":
                hint += ", or start the rule on a new line"
            elif token.kind == "~":
                hint += ", or write ~x for any character but x"
            elif token.kind == "%":
                hint += ", or call Grammar.from_abnf if this is ABNF"
            message = f"unexpected {token.source!r}; {hint}"
            self._table.report(message, token.offset, len(token.source))
        self._expression.items.append(ir.EMPTY)

    def _read_words(self, tokens: list[Token], start: int) -> int:
        """A run of words is one name with spaces, or several names whose commas were left out."""
        end = start + 1
        while tokens[end].kind == "word" or (
            tokens[end].kind == "number" and self._longest_name > 1 and tokens[end + 1].kind != "*"
        ):
            end += 1
        words = tokens[start:end]
        parts = self._split_into_names(words)
        if self._has_commas and not all(self._is_known(name) for name, _ in parts):
            parts = [(" ".join(word.source for word in words), words)]
        for name, spanned in parts:
            offset, width = spanned[0].offset, spanned[-1].end - spanned[0].offset
            for count, operand in enumerate(self._operands(name)):
                if count:
                    self._expression.operator("-", offset)
                self._expression.items.append(self._named(operand, offset, width))
        return end

    def _split_into_names(self, words: list[Token]) -> list[tuple[str, list[Token]]]:
        """Find the split with the fewest unknown words. In a tie, longer names come first."""
        if len(words) == 1 or (self._longest_name == 1 and not self._has_commas):
            return [(word.source, [word]) for word in words]
        # For each position: the unknown words from there on, minus the name's words, and the name.
        best = [(0, 0, "")] * (len(words) + 1)
        for index in reversed(range(len(words))):
            name = words[index].source
            options = [(best[index + 1][0] + (not self._is_known(name)), -1, name)]
            for count in range(2, min(self._longest_name, len(words) - index) + 1):
                name = f"{name} {words[index + count - 1].source}"
                if name in self._names:
                    options.append((best[index + count][0], -count, name))
            best[index] = min(options)
        parts, index = [], 0
        while index < len(words):
            _, minus_count, name = best[index]
            parts.append((name, words[index : index - minus_count]))
            index -= minus_count
        return parts

    def _operands(self, name: str) -> list[str]:
        """`a-b` is one name if that is defined, or else the exception `a - b` if its parts are."""
        if name not in self._names and self._names.issuperset(parts := name.split("-")):
            return parts
        return [name]

    def _is_known(self, name: str) -> bool:
        return self._operands(name)[0] in self._names or name in _BUILT_IN or name.isdigit()

    def _named(self, name: str, offset: int, width: int) -> ir.Node:
        if name not in self._names:
            if name in _BUILT_IN or name.isdigit():
                return _BUILT_IN.get(name) or ir.Text(name)
            if len(alike := self._by_letters.get(name.replace(" ", ""), [])) == 1:
                name = alike[0]
        rule = self._table.use(name, offset, width)
        if name not in self._names and " " in name and self._table.text[offset] in "<⟨":
            rule.body = known_special(name) or ir.NOTHING  # `<any character except newline>`
        return rule

    def _read_operand_or_range(self, tokens: list[Token], start: int) -> int:
        """Read one operand, or a range: `"a".."z"`, `"a" | ... | "z"` or `"a" - "z"`."""
        before, token, after = tokens[start - 1], tokens[start], tokens[start + 1]
        first = self._operand(token)
        end = start + 1 + (after.kind in ("|", ",") and tokens[start + 2].kind == "ellipsis")
        link = tokens[end]
        # `x - "a" - "z"` leaves out two letters, whereas `x - "a"-"z"` leaves out a range.
        binds_tighter = before.end < token.offset and token.end == link.offset
        is_dash = link.kind == "-" and (before.kind != "-" or binds_tighter)
        if (is_dash or link.kind == "ellipsis") and type(first) is ir.Text and len(first.text) == 1:
            end += 1 + (link.kind == "ellipsis" and tokens[end + 1].kind in ("|", ","))
            is_literal = tokens[end].kind in ("string", "bare", "code", "number")
            last = self._operand(tokens[end]) if is_literal else None
            if isinstance(last, ir.Text) and len(last.text) == 1:
                if first.text < last.text:
                    if link is not after:
                        self._check_step(tokens, start, first.text, link)
                    self._expression.items.append(ir.Chars(((ord(first.text), ord(last.text)),)))
                    return end + 1
                if link.kind == "ellipsis":
                    self._table.report("this range runs backwards", link.offset, len(link.source))
                    return end + 1
        self._expression.items.append(first)
        return start + 1

    def _check_step(self, tokens: list[Token], start: int, low: str, ellipsis: Token) -> None:
        """`"0" | "2" | ... | "8"` may count in twos."""
        if start < 2 or tokens[start - 1].kind != tokens[start + 1].kind:
            return
        ends_range = any(t.kind in ("ellipsis", "-") for t in tokens[max(start - 4, 0) : start - 2])
        if ends_range or tokens[start - 2].kind not in ("string", "bare", "number"):
            return
        pair = tokens[start - 2].source.strip("\"'") + low
        if re.fullmatch("[0-9]{2}|[a-z]{2}|[A-Z]{2}", pair) and ord(low) - ord(pair[0]) > 1:
            message = (
                "this ellipsis goes either in steps or through every character; "
                f"write each one out for the first, or a class [{low}-...] for the second"
            )
            self._table.report(message, ellipsis.offset, len(ellipsis.source))

    def _operand(self, token: Token) -> ir.Node:
        try:
            return self._meaning(token)
        except Problem as problem:
            self._table.collect(problem.shifted(token.offset))
            return ir.EMPTY

    def _meaning(self, token: Token) -> ir.Node:
        """The IR of an operand. The offset of a raised `Problem` is relative to the token."""
        kind, source, offset = token
        if kind == "string":
            return nodes.text(read_string(source, self.verbatim))
        if kind == "class":
            return read_class(source, self.verbatim, self._table.work)
        if kind == "name":
            return self._named(plain_name(source), offset, len(source))
        if kind == "special":
            return self._special(token)
        if kind == "code" and source[0] == "\\":
            return ir.Text(read_string(f'"{source}"', verbatim=False))
        if kind == "code":
            return nodes.text(code_point(source[2:], 0, len(source)))
        if kind == "regex":
            opener = 1 if source[0] == "/" else 2
            try:
                return ir.FullMatch(parse_regex(source[opener:-1], 0))
            except Problem as problem:
                raise problem.shifted(opener) from None
        return ir.TEXT_END if kind == "$" else nodes.text(source)

    def _special(self, token: Token) -> ir.Node:
        name = special_name(token.source)
        words = name[2:-2]
        if name not in self._table.given and words in self._table.given:
            name = words
        rule = self._table.use(name, token.offset, len(token.source))
        if rule.body is ir.NOTHING:
            rule.body = known_special(words) or ir.NOTHING
        return rule


def _is_in_character_set(node: ir.Node) -> bool:
    if isinstance(node, ir.Text):
        return len(node.text) == 1
    return isinstance(node, ir.Chars | ir.Choice | ir.Rule | ir.Difference | ir.Terminal)


def special_name(source: str) -> str:
    return f"? {' '.join(source.strip()[1:-1].split())} ?"
