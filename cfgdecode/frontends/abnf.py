"""ABNF, as RFC 5234 and RFC 7405 define it, on code points.

Indentation is not significant here: a rule runs on until the next `name =`. HTTP's lists
(`1#item`, RFC 9110) and the `|` of older RFCs are read too.
"""

import re
from collections.abc import Iterator, Mapping

from cfgdecode import ir
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.expression import Expression
from cfgdecode.frontends.common.problems import Problem, line_of
from cfgdecode.frontends.common.rules import RuleTable, Settled, clean_text
from cfgdecode.frontends.common.start import choose_start
from cfgdecode.frontends.ebnf.specials import known_special
from cfgdecode.frontends.regex.reader import parse_regex
from cfgdecode.frontends.regex.unicode import any_case

CORE_RULES = {
    "alpha": "[A-Za-z]",
    "bit": "[01]",
    "char": r"[\x01-\x7f]",
    "cr": r"\r",
    "crlf": r"\r\n",
    "ctl": r"[\x00-\x1f\x7f]",
    "digit": "[0-9]",
    "dquote": '"',
    "hexdig": "[0-9A-Fa-f]",
    "htab": r"\t",
    "lf": r"\n",
    "lwsp": r"(?:(?:\r\n)?[ \t])*",
    "octet": r"[\x00-\xff]",
    "sp": " ",
    "vchar": "[!-~]",
    "wsp": r"[ \t]",
}
_NAME = r"[^\W\d][\w-]*+"
_PARTS = re.compile(
    rf"""(?>(?:[\s\u200b\ufeff]++|(?:;|```)[^\r\n]*+)*)(?:
        (?P<head>{_NAME})\s*+(?P<defines>=/?)
      | (?P<repeat>[0-9]*+[*\#][0-9]*+|[0-9]++)?(?:
            (?P<name>{_NAME})
          | (?P<string>(?:%[sSiI])?(?:"[^"\n]*+"|[“”][^“”\n]*+[“”]))
          | (?P<value>%[\w.-]++)
          | (?P<prose><[^<>\n]*+>)
          | (?P<open>[(\[]) )
      | (?P<symbol>[)\]/|]) | (?P<stray>["“”].*+|[0-9]++|\S) | \Z
    )""",
    re.VERBOSE,
)
_BASES = {"b": 2, "d": 10, "x": 16}
_VALUE = re.compile(r"%([bdx])([0-9a-f]{1,32}(?:-[0-9a-f]{1,32}|(?:\.[0-9a-f]{1,32})*+))")
_LIST_SEPARATOR = r"[ \t]*,[ \t]*"
_ONE_LEAF = ir.Note("regex")
_ADVICE = {
    **dict.fromkeys('"“”', "this string has no closing quote"),
    **dict.fromkeys("*0123456789+?", "a repeat goes directly before its item, as in *x or 1*3x"),
    "'": "ABNF strings take double quotes",
}


def scan(text: str) -> Iterator[re.Match[str]]:
    """The tokens of `text`. The name of the last group that matched is a token's kind."""
    return (part for part in _PARTS.finditer(text) if part.lastgroup)


def read_abnf(
    text: str, start: str | None, define: Mapping[str, ir.Node], settled: Settled
) -> ir.Node:
    text = clean_text(text)
    parts = list(scan(text))
    # Case does not count in names. Each is known by the spelling in its first definition.
    names = {part["head"].lower(): part["head"] for part in reversed(parts) if part["head"]}
    given = {names.setdefault(_key(name), name.strip("<>")): node for name, node in define.items()}
    table = RuleTable(text, given)
    _Reader(table, names).read(parts)
    start = choose_start(table) if start is None else names.get(_key(start), start)
    settled.update({"syntax": "ABNF", "strings": 'ignore case, unless written %s"..."'})
    settled["start rule"] = start or ""
    return table.finish(start, check_unused=False)


def _key(name: str) -> str:
    return name.strip("<>").lower()


class _Reader:
    def __init__(self, table: RuleTable, names: dict[str, str]) -> None:
        self._table, self._names = table, names
        self._expression = Expression(table)
        self._bodies: dict[str, list[ir.Node]] = {}
        self._defined_at: dict[str, int] = {}  # Where `=` defines each rule, as opposed to `=/`.

    def read(self, parts: list[re.Match[str]]) -> None:
        heads = [index for index, part in enumerate(parts) if part["head"]]
        if parts and heads[:1] != [0]:
            offset = parts[0].start(parts[0].lastgroup or 0)
            self._table.report("expected a rule, written name = ...", offset)
        for index, end in zip(heads, [*heads[1:], len(parts)], strict=False):
            self._add(parts[index], self._body(parts[index], parts[index + 1 : end]))
        for name, bodies in self._bodies.items():
            if name not in self._defined_at and name.lower() in CORE_RULES:
                bodies.append(parse_regex(CORE_RULES[name.lower()], 0))
            self._table.add(name, self._table.defined_at[name], ir.choice(bodies))

    def _add(self, head: re.Match[str], body: ir.Node) -> None:
        table, name, offset = self._table, self._names[_key(head["head"])], head.start("head")
        table.defined_at.setdefault(name, offset)
        if head["defines"] == "=":
            self._defined_at.setdefault(name, offset)
            if table.add(name, offset, body) is not None and self._defined_at[name] != offset:
                line = line_of(table.text, self._defined_at[name])
                message = f"{name!r} is defined on line {line}; keep one, or write =/ to add to it"
                table.report(message, offset, len(name))
        self._bodies.setdefault(name, []).append(body)

    def _body(self, head: re.Match[str], parts: list[re.Match[str]]) -> ir.Node:
        table, expression = self._table, self._expression
        open_repeats: list[re.Match[str]] = []
        for before, part in zip([head, *parts], [*parts, None], strict=True):
            wants_item = before["head"] or before["open"] or before["symbol"] in ("/", "|")
            if wants_item and (part is None or part["symbol"]):
                message = 'an item must follow this; write "" for the empty text'
                table.report(message, before.end() - 1)
            if part is None:
                break
            kind = part.lastgroup or ""
            source, offset = part[kind], part.start(kind)
            if kind == "open":
                expression.open(source, offset)
                open_repeats.append(part)
            elif source in ("/", "|"):
                expression.bar()
            elif kind == "symbol":
                expression.close(source, offset)
                if open_repeats:
                    self._repeat(open_repeats.pop())
            else:
                try:
                    expression.items.append(self._operand(kind, source, offset))
                    self._repeat(part)
                except Problem as problem:
                    table.report(problem.message, offset, len(source))
        return expression.take()

    def _repeat(self, part: re.Match[str]) -> None:
        """Apply the repeat that `part` begins with to the item that has just ended."""
        if not (source := part["repeat"]):
            return
        bounds, items = re.split("[*#]", source), self._expression.items
        try:
            low, high = nodes.counts(bounds[0], bounds[-1], part.start("repeat"), len(source))
        except Problem as problem:
            return self._table.collect(problem)
        if high == 0:  # RFC 3986 writes the empty text as `0<pchar>`.
            items[-1] = ir.EMPTY
        elif "#" in source:
            item = ir.Rule("", items[-1])
            another = ir.sequence([parse_regex(_LIST_SEPARATOR, 0), item])
            several = ir.sequence([item, ir.Repeat(another, max(low - 1, 0), high and high - 1)])
            items[-1] = several if low else ir.optional(several)
        else:
            items[-1] = ir.Repeat(items[-1], low, high)

    def _operand(self, kind: str, source: str, offset: int) -> ir.Node:
        if kind == "string" and source[:2] in ("%s", "%S"):
            return nodes.text(source[3:-1])
        if kind == "string":
            letters = source[3 if source[0] == "%" else 1 : -1]
            word = nodes.joined([any_case(letter, True) for letter in letters])
            return word.with_note(_ONE_LEAF) if type(word) is ir.Sequence else word
        if kind == "value":
            return _read_value(source)
        if kind == "stray":
            raise Problem(_ADVICE.get(source[0], f"unexpected {source!r}; quote it if it is text"))
        key = _key(source)
        rule = self._table.use(self._names.setdefault(key, source.strip("<>")), offset, len(source))
        if rule.body is ir.NOTHING and key in CORE_RULES:
            rule.body = parse_regex(CORE_RULES[key], 0)  # The grammar's own rule replaces it.
        elif rule.body is ir.NOTHING and " " in key:
            rule.body = known_special(source[1:-1]) or ir.NOTHING
        return rule


def _read_value(source: str) -> ir.Node:
    value = _VALUE.fullmatch(source.lower())
    base = _BASES[value[1]] if value else 0
    if not value or any(int(digit, 16) >= base for digit in re.findall(r"\w", value[2])):
        raise Problem("a value is written %x41, %x30-39 or %x0D.0A, or likewise with %d or %b")
    codes = [int(digits, base) for digits in re.split("[.-]", value[2])]
    if max(codes) > ir.MAX_CODE_POINT:
        raise Problem("this is past the last code point, U+10FFFF")
    if "-" not in source:
        return nodes.text("".join(map(chr, codes)))
    if codes[0] > codes[1]:
        raise Problem("this range runs backwards")
    return ir.Chars(((codes[0], codes[1]),))
