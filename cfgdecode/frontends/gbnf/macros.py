"""XGrammar's macros, such as `Regex("a+")`, and its rule attributes, such as `name[lazy]`."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.loops import looped_body
from cfgdecode.frontends.common.problems import Problem, did_you_mean
from cfgdecode.frontends.common.rules import RuleTable
from cfgdecode.frontends.composition import any_run, marker, text_without
from cfgdecode.frontends.gbnf.literals import STRING, read_string
from cfgdecode.frontends.regex import chars, xgrammar
from cfgdecode.frontends.regex.reader import parse_regex
from cfgdecode.ir.fold import fold_regex
from cfgdecode.ir.graph import reachable

_GAP = r"(?>(?:\s++|\#[^\r\n]*+)*)"
_ARGUMENT = re.compile(
    rf"""{_GAP}(?:(?P<keyword>\w++)\s*+=
      | (?P<string>{STRING}) | (?P<number>[0-9]{{1,10}}+(?![\w.])) | (?P<name>[\w.-]++)
      | (?P<mark>[(),]) | (?P<other>\S|\Z))""",
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(rf'\s*+(\w++)\s*+(?:=\s*+({STRING}|[^\s,\]"]++)\s*+)?[,\]]')
# These only label a part of the output, so they leave the language as it is.
_LABELS = (
    *("capture", "stop_capture", "capture_hidden_suffix_bytes", "capture_hidden_stop_bytes"),
    *("capture_hidden_body_rule_id", "capture_hidden_marker_rule_id"),
)
_BUDGETS = ("lazy", "max_chars", "max_tokens")
_ATTRIBUTE_FORMS = "rule attributes are written [lazy] or [max_chars=20, capture]"
_FREE_TEXT = "free text"
# The characters that take one, two, three and four bytes.
_BY_WIDTH = [ir.Chars(((a, b - 1),)) for a, b in pairwise([0, 0x80, 0x800, 0x10000, 0x110000])]
_UNESCAPED_JSON = ir.Repeat(ir.chars([(0, 0x1F), (0x22, 0x22), (0x5C, 0x5C)], negated=True))


def read_macro(table: RuleTable, name: str, start: int, opener: int) -> tuple[ir.Node, int]:
    """The macro at `start`, whose `(` is at `opener`, and where it ends."""
    values, options, end = _read_arguments(table, opener)
    build, kind, option_kinds, form = MACROS[name]
    is_well_formed = all(_fits(value, kind) for value in values) and all(
        _fits(value, option_kinds.get(keyword)) for keyword, value in options.items()
    )
    try:
        if not is_well_formed or (name == "Regex" and len(values) != 1):
            raise Problem(f"this macro is written {name}({form})")
        return build(table, values, **options), end
    except Problem as problem:
        table.report(problem.message, start, len(name))
        return ir.EMPTY, end


def _read_arguments(table: RuleTable, position: int) -> tuple[list[Any], dict[str, Any], int]:
    """The positional and the named arguments, and their end. A tuple is returned as a list."""
    lists: list[list[Any]] = []
    named: dict[str, int] = {}  # The index of each named argument.
    while part := _ARGUMENT.match(table.text, position):
        kind = part.lastgroup or ""
        source, offset, position = part[kind], part.start(kind), part.end()
        if source == "(" and len(lists) < 2:
            lists.append([])
        elif source == ")" and len(lists) == 2:
            lists[0].append(lists.pop())
        elif source == ")":
            break
        elif kind == "keyword" and len(lists) == 1:
            named[source] = len(lists[0])
        elif kind == "string":
            try:
                lists[-1].append(read_string(source, long_codes=False))
            except Problem as problem:
                raise problem.shifted(offset) from None
        elif kind == "number" or source in ("true", "false"):
            lists[-1].append(int(source) if kind == "number" else source == "true")
        elif kind == "name":
            lists[-1].append(table.use(source, offset, len(source)))
        elif source != ",":
            raise Problem("expected an argument of the macro, or its closing ')'", offset)
    by_index, taken = dict(enumerate(lists[0])), set(named.values())
    values = [value for index, value in by_index.items() if index not in taken]
    return values, {keyword: by_index.get(index) for keyword, index in named.items()}, position


def _fits(value: Any, kind: Any) -> bool:
    """`kind` is a type, a tuple of types for a pair, or a list of the type of every item."""
    if isinstance(kind, tuple):
        return type(value) is list and tuple(map(type, value)) == kind
    if isinstance(kind, list):
        return type(value) is list and all(type(item) is kind[0] for item in value)
    return type(value) is kind


def _regex(
    table: RuleTable, patterns: list[str], json_string: bool = False, flags: str = ""
) -> ir.Node:
    if unknown := set(flags) - set("isu"):
        raise Problem(f"unknown flag {min(unknown)!r}; there are i, s and u")
    meaning = xgrammar.MEANING | chars.IGNORECASE * ("i" in flags)
    if flags and "s" not in flags:
        meaning &= ~chars.DOTALL
    try:
        pattern = xgrammar.without_outer_anchors(parse_regex(patterns[0], meaning))
    except Problem as problem:
        raise Problem(f"in the regex, {problem.message}") from None
    if json_string:
        return ir.Terminal(ir.Intersection((ir.FullMatch(pattern), _UNESCAPED_JSON)))
    return fold_regex(pattern)


def _tag_dispatch(
    table: RuleTable,
    pairs: list[tuple[str, ir.Rule]],
    loop_after_dispatch: bool = True,
    excludes: list[str] | None = None,
) -> ir.Node:
    """Free text in which each tag is followed by its rule."""
    excludes = excludes or []
    stops = [*(tag for tag, _ in pairs), *excludes]
    if not all(stop and type(nodes.text(stop)) is ir.Text for stop in stops):
        raise Problem("a tag or an excluded text must not be empty or hold a surrogate")
    size = sum(map(len, stops))
    table.work.spend(size * sum(len(tag) + 10 for tag, _ in pairs) / 4, "reading a TagDispatch")
    branches = []
    for tag, rule in pairs:
        if any(excluded in tag for excluded in excludes):
            raise Problem(f"the tag {tag!r} holds an excluded text, so it can never be written")
        before = text_without(*stops, trigger=tag)
        # Where two stops end together, the longer one counts.
        if longer := [ir.Text(s[: -len(tag)]) for s in stops if s != tag and s.endswith(tag)]:
            before = ir.Difference(before, ir.sequence([ir.ANY_TEXT, ir.choice(longer)]))
        branches.append(ir.sequence([ir.Terminal(before, _FREE_TEXT), marker(tag), rule]))
    free = ir.Terminal(text_without(*stops), _FREE_TEXT)
    return _dispatch(ir.choice(branches), free, loop_after_dispatch)


def _token_tag_dispatch(
    table: RuleTable,
    pairs: list[tuple[int, ir.Rule]],
    loop_after_dispatch: bool = True,
    excludes: list[int] | None = None,
) -> ir.Node:
    free = ir.Repeat(ir.Tokens((*(token for token, _ in pairs), *(excludes or [])), negated=True))
    part = ir.choice(ir.sequence([ir.Tokens((token,)), rule]) for token, rule in pairs)
    return _dispatch(ir.sequence([free, part]), free, loop_after_dispatch)


def _dispatch(up_to_part: ir.Node, free: ir.Node, loops: bool) -> ir.Node:
    if up_to_part is ir.NOTHING:
        return free
    return ir.sequence([ir.Repeat(up_to_part), free]) if loops else ir.choice([up_to_part, free])


# Each macro's builder, the kind of its positional arguments, those of its named ones, and its form.
MACROS: dict[str, tuple[Callable[..., ir.Node], Any, dict[str, Any], str]] = {
    "Regex": (
        _regex,
        str,
        {"json_string": bool, "flags": str},
        '"a+", json_string=true, flags="i"',
    ),
    "Substring": (lambda _, chunks: any_run(chunks), str, {}, '"chunk", ...'),
    "Token": (lambda _, ids: ir.Tokens(tuple(ids)), int, {}, "id, ..."),
    "ExcludeToken": (lambda _, ids: ir.Tokens(tuple(ids), negated=True), int, {}, "id, ..."),
    "TagDispatch": (
        _tag_dispatch,
        (str, ir.Rule),
        {"loop_after_dispatch": bool, "excludes": [str]},
        '("tag", rule), ..., loop_after_dispatch=true, excludes=("text", ...)',
    ),
    "TokenTagDispatch": (
        _token_tag_dispatch,
        (int, ir.Rule),
        {"loop_after_dispatch": bool, "excludes": [int]},
        "(id, rule), ..., loop_after_dispatch=true, excludes=(id, ...)",
    ),
}


def with_attributes(
    table: RuleTable, rule: ir.Rule, body: ir.Node, start: int, end: int
) -> ir.Node:
    """The body of `rule` under the attributes whose brackets span `start` to `end`."""
    budgets: dict[str, int] = {}
    labels: dict[str, str] = {}
    position = start + 1
    while position < end:
        if not (attribute := _ATTRIBUTE.match(table.text, position, end)):
            table.report(_ATTRIBUTE_FORMS, position)
            break
        name, value, offset = attribute[1], attribute[2] or "", attribute.start(1)
        position = attribute.end()
        if name in _BUDGETS and re.fullmatch("" if name == "lazy" else "[0-9]{1,8}", value):
            budgets[name] = int(value or 0)
        elif name in _BUDGETS:
            table.report(_ATTRIBUTE_FORMS, offset, len(name))
        elif name == "temperature":
            table.caution("a rule's temperature is ignored", offset, len(name))
        elif name in _LABELS:
            labels[name] = value.removeprefix('"').removesuffix('"') or rule.name
        else:
            hint = did_you_mean(name, (*_BUDGETS, "temperature", *_LABELS))
            table.report(f"unknown rule attribute {name[:80]!r}{hint}", offset, len(name))
    tokens = budgets.pop("max_tokens", None)
    if budgets:
        name = min(budgets, key=budgets.__getitem__)
        body = _ending_early(body, budgets[name])
        table.require_pattern(body, name, start + 1)
    if tokens is not None and (token := _repeated_token(rule, body)):
        body = ir.Repeat(token, 0, tokens)
    elif tokens is not None:
        body = ir.TokenLimit(body, tokens)
        table.require_pattern(body, "max_tokens", start + 1)
    parts = _capture_parts(table, rule.name, labels)
    return nodes.captured(body, labels.get("capture", ""), parts, labels.get("stop_capture", ""))


def _capture_parts(
    table: RuleTable, name: str, labels: dict[str, str]
) -> tuple[ir.Node, ir.Node] | None:
    """A rule's own text and its stop or suffix, as XGrammar prints those of a Lark rule."""
    if "capture_hidden_marker_rule_id" in labels and f"{name}_stop_marker ::=" in table.text:
        return table.rule(f"{name}_stop_body"), table.rule(f"{name}_stop_marker")
    size = labels.get("capture_hidden_suffix_bytes") or labels.get("capture_hidden_stop_bytes", "")
    if not re.fullmatch("[0-9]{1,3}", size):
        return None
    by_size: list[ir.Node] = [ir.EMPTY]
    for _ in range(int(size)):
        by_size.append(ir.choice(map(ir.sequence, zip(_BY_WIDTH, by_size[::-1], strict=False))))
    return ir.ANY_TEXT, by_size[-1]


def restore_loops(limited: list[ir.Rule]) -> None:
    """XGrammar prints `x*` as a recursive rule, but rules with a budget need patterns."""
    for rule in [node for node in reachable(*limited) if type(node) is ir.Rule]:
        rule.body = looped_body(rule)


def _repeated_token(rule: ir.Rule, body: ir.Node) -> ir.Tokens | None:
    """The `token` of a body that is `token*`, or `"" | token rule` as XGrammar prints it."""
    match body:
        case ir.Repeat(item, 0, None):
            pass
        case ir.Choice((ir.EMPTY, ir.Sequence((item, rest)))) if rest is rule:
            pass
        case _:
            return None
    token = item.body if isinstance(item, ir.Rule) else item
    return token if isinstance(token, ir.Tokens) else None


def _ending_early(body: ir.Node, length: int) -> ir.Node:
    """`body`, which must end as soon as it can once it has `length` characters."""
    if type(body) is ir.Repeat and type(body.item) is ir.Chars:
        high = max(length, body.low)
        return ir.Repeat(body.item, body.low, high if body.high is None else min(high, body.high))
    if type(body) is ir.Terminal and body.name == _FREE_TEXT:  # It can end anywhere.
        short = ir.Repeat(ir.ANY_CHAR, 0, length)
        return ir.Terminal(ir.Intersection((body.pattern, short)), _FREE_TEXT)
    could_end = ir.Intersection((body, ir.Repeat(ir.ANY_CHAR, length))) if length else body
    return ir.Difference(body, ir.Sequence((could_end, ir.Repeat(ir.ANY_CHAR, 1))))
