"""The terminals that the parser cannot run by itself, as functions that say where they can end.

The mask engine answers for a pattern that depends on its own text alone, whatever its nodes are. It
cannot be shown the text that follows an end, so lookaround is run by the parser, in a search apart.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import groupby

from cfgdecode import ir
from cfgdecode._core import Constraint, NothingMatches, byte_vocabulary
from cfgdecode._trees import Builder, Mark, accepted_ends, find_ends
from cfgdecode.engine.masks import next_tokens
from cfgdecode.engine.trees.scope import Asked, Leaves, Marked, Scope
from cfgdecode.errors import GrammarError
from cfgdecode.ir.graph import reachable
from cfgdecode.ir.lengths import length_bounds

Entry = Callable[[ir.Node], int]  # Gives the address at which a pattern runs by itself.

_MAX_TRIED = 32
_LOOKING = {ir.Lookahead, ir.Lookbehind, ir.FirstMatch}


def looks(pattern: ir.Node) -> set[type[ir.Node]]:
    """The kinds of node by which `pattern` depends on the text around it."""
    seen, pending = {pattern}, [pattern]
    for node in pending:
        if type(node) is not ir.FullMatch:
            pending += (fresh := set(ir.children(node)) - seen)
            seen |= fresh
    return _LOOKING.intersection(map(type, seen))


def has_notes(pattern: ir.Node) -> bool:
    return any(hasattr(node, "note") for node in reachable(pattern))


def alternatives(items: tuple[ir.Node, ...]) -> list[ir.Node]:
    """The items of a choice, with each long run of literals looked up instead of tried in turn."""
    grouped: list[ir.Node] = []
    for is_literal, group in groupby(
        items, lambda n: type(n) is ir.Text and not hasattr(n, "note")
    ):
        run = list(group)
        texts = [node.text for node in run if isinstance(node, ir.Text)]
        grouped += [_one_of(texts)] if is_literal and len(run) > _MAX_TRIED else run
    return grouped


def _one_of(texts: list[str]) -> ir.Node:
    ranks = {text: rank for rank, text in enumerate(dict.fromkeys(texts))}
    lengths = set(map(len, ranks))

    def ends(scope: Scope, start: int) -> list[int]:
        tried = [scope.text[start : start + n] for n in lengths if start + n <= scope.limit]
        return [start + len(text) for text in sorted(ranks.keys() & tried, key=ranks.__getitem__)]

    first = ir.chars((ord(text[0]), ord(text[0])) for text in ranks if text)
    return Asked(ends, ir.optional(first) if "" in ranks else first)


def by_engine(node: ir.Node) -> ir.Node:
    try:
        constraint = Constraint(node, byte_vocabulary())
    except NothingMatches:
        return ir.NOTHING
    first = next_tokens(constraint.matcher()).tolist()
    ranges = [(byte, byte if byte < 0x80 else ir.MAX_CODE_POINT) for byte in first if byte < 256]

    def ends(scope: Scope, start: int) -> list[int]:
        return accepted_ends(constraint.matcher(), scope.text, start, scope.limit)

    return Asked(ends, ir.Repeat(ir.chars(ranges), 0 if 256 in first else 1, 1))


def anchored(pattern: ir.Node, entry: Entry) -> ir.Node:
    """`pattern` as a terminal, whose start is as far as its lookbehind sees."""
    if ir.Lookbehind not in looks(pattern):
        return pattern
    own = entry(pattern)
    return Asked(lambda scope, at: find_ends(scope.within(at, scope.limit), own, at), pattern)


def reread(extent: ir.Node, inner: int, is_whole: bool = False) -> ir.Node:
    """The text of `extent`, with the tree of entry `inner`. With `is_whole` it sees no other."""

    def read(builder: Builder, scope: Scope, start: int, end: int, leaves: Leaves) -> None:
        builder.read(scope.within(start, end) if is_whole else scope, inner, start, end)

    return Marked(extent, Mark(reread=read))


def runnable(node: ir.Node, entry: Entry) -> ir.Node:
    """Any pattern other than a text, a class, a sequence, a choice, a repeat or a rule."""
    match node:
        case ir.Terminal():
            return node.pattern
        case ir.TokenLimit():
            return Asked(_within_tokens(entry(node.item), node.high), node.item)
        case ir.FullMatch() if not looks(node.item):
            return node.item
        case ir.FullMatch() if has_notes(node.item):
            return reread(by_engine(node), entry(node.item), is_whole=True)
        case ir.FirstMatch():
            asked = Asked(_first_match(entry(node.item), node.or_shorter), node.item)
            return reread(asked, entry(node.item)) if has_notes(node.item) else asked
        case ir.Lookahead() | ir.Lookbehind():
            return _lookaround(node, entry)
        case ir.Difference() | ir.Intersection() if looks(node):
            first, *others = ir.children(node)
            wanted = type(node) is ir.Intersection
            return Asked(_filtered(entry(first), [*map(entry, others)], wanted), first)
    return by_engine(node)


def _first_match(item: int, or_shorter: bool) -> Callable[[Scope, int], list[int]]:
    def ends(scope: Scope, start: int) -> list[int]:
        first = find_ends(scope, item, start, True)
        cuts = range(first[0] - 1, start, -1) if first and or_shorter else ()
        return first + [
            cut
            for cut in cuts
            if find_ends(scope.within(scope.anchor, cut), item, start, True) == [cut]
        ]

    return ends


def _within_tokens(item: int, high: int) -> Callable[[Scope, int], list[int]]:
    """In a generated text, the ends that kept to the limit come first."""

    def ends(scope: Scope, start: int) -> list[int]:
        found, starts = find_ends(scope, item, start), scope.token_starts
        if (after := bisect_right(starts, start) - 1 + high) >= len(starts) - 1:
            return found
        last = min([end for end in found if end >= starts[after]], default=scope.limit)
        return sorted(found, key=last.__lt__)

    return ends


def _filtered(first: int, others: list[int], wanted: bool) -> Callable[[Scope, int], list[int]]:
    def ends(scope: Scope, start: int) -> list[int]:
        kept = find_ends(scope, first, start)
        for other in others if kept else ():
            theirs = set(find_ends(scope, other, start))
            kept = [end for end in kept if (end in theirs) == wanted]
        return kept

    return ends


def _lookaround(node: ir.Lookahead | ir.Lookbehind, entry: Entry) -> ir.Node:
    item, back = (node.item, 0) if type(node) is ir.Lookahead else _last_characters(node.item)
    own = entry(item)

    def ends(scope: Scope, at: int) -> list[int]:
        if back is not None:
            holds = at - back >= scope.anchor and bool(find_ends(scope, own, at - back, True))
        else:
            if own not in scope.lookbehinds:
                scope.lookbehinds[own] = set(find_ends(scope, own, scope.anchor))
            holds = at in scope.lookbehinds[own]
        return [at] if holds != node.negated else []

    asked = Asked(ends, ir.EMPTY)
    if back is None or node.negated or not has_notes(item):
        return asked

    def read(builder: Builder, scope: Scope, start: int, end: int, leaves: Leaves) -> None:
        builder.read_aside(scope, own, start - back)

    return Marked(asked, Mark(reread=read))


def _last_characters(item: ir.Node) -> tuple[ir.Node, int | None]:
    """If a lookbehind is about a fixed number of characters, their pattern and that number."""
    match item:
        case ir.Sequence((ir.Repeat(ir.Chars(ir.ANY_CHAR.ranges), 0, None), last)):
            shortest, longest = length_bounds(last)
            if shortest == longest:
                return last, shortest
    return item, None


def one_token(node: ir.Tokens) -> ir.Node:
    """A token's name, as `Output.text` writes it, or else one of the tokens that were generated."""
    names = [] if node.negated else [token for token in node.tokens if isinstance(token, str)]
    singles = {token for token in node.tokens if not isinstance(token, range)}
    ranges = [token for token in node.tokens if isinstance(token, range)]
    named = [token for token in singles if isinstance(token, str)]

    def ends(scope: Scope, start: int) -> list[int]:
        if not (generated := scope.generated):
            if len(names) == len(node.tokens) and not node.negated:
                return []
            raise GrammarError("a token that is given by id has no text; use the Output's tree")
        ids = [generated.special_tokens.get(name) for name in named]
        starts = scope.token_starts
        here = range(bisect_left(starts, start), bisect_right(starts, start, hi=len(starts) - 1))
        tokens = [(starts[index + 1], generated.token_ids[index]) for index in here]
        if start == len(scope.text):  # The model may have had no room to write its end token.
            tokens += [(start, id) for id in generated.end_token_ids]
        return [
            end
            for end, id in tokens
            if (id in singles or id in ids or any(id in each for each in ranges)) != node.negated
            and not (node.negated and id in generated.end_token_ids)
            and end <= scope.limit
        ]

    outline = ir.Repeat(ir.ANY_CHAR, int(node.negated), 1)  # An end token has no text.
    return ir.Choice((*map(ir.Text, names), Asked(ends, outline)))
