"""The one form that every syntax is lowered to, and the only thing that the engine reads.

A grammar is a graph of nodes, with cycles only through `Rule`. It has two levels:

- Outside a `Terminal`, the parser runs `Sequence`, `Choice`, `Repeat`, `Rule`, `Members` and
  `Tokens`. Any other node there is a terminal of its own.
- Inside a `Terminal` is a *pattern*, which one automaton runs. A `Rule` there stands for its body
  and must not be recursive; `NEVER_IN_PATTERNS` lists what cannot appear.

Where terminals begin and end changes speed but not meaning, except for the nodes that look around.
Nodes compare by identity, and a node that is used twice is loaded once.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

MAX_CODE_POINT = 0x10FFFF
KEY_ORDERS = ("declared", "required", "any")


class Node:
    __slots__ = ("note",)
    note: Note  # Most nodes have none.

    def with_note(self, note: Note) -> Self:
        """Give a new node a note. For a node that may be shared, see `noted`."""
        self.note = note
        return self


class Note(NamedTuple):
    """How a part appears in the tree of a finished text. The engine never reads it.

    If `written` is set, it has the part's language and is read in its place. By role, the part is:

    - "rules": a grammar of rules;
    - "regex": one leaf, except for its groups;
    - "json": a JSON value;
    - "skip": text that the tree leaves out;
    - "group": a tree node and a capture, both called `name`. `detail` may give its value;
    - "capture": a capture called `name`, with no node of its own;
    - "reread": text whose tree comes from reading it once more, as `inner`;
    - "lark": a grammar in Lark's dialect, whose source is `detail`.
    """

    role: Literal["rules", "regex", "json", "skip", "group", "capture", "reread", "lark"]
    written: Node | None = None
    name: str = ""
    inner: Node | None = None
    detail: Any = None


@dataclass(slots=True, eq=False)
class Text(Node):
    text: str


@dataclass(slots=True, eq=False)
class Chars(Node):
    """One character from sorted, disjoint, inclusive ranges. Surrogates never match."""

    ranges: tuple[tuple[int, int], ...]
    loaded: object = field(default=None, repr=False)  # The engine's note of its last load.


@dataclass(slots=True, eq=False)
class Sequence(Node):
    items: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Choice(Node):
    """Any one item. Their order matters only inside `FirstMatch`."""

    items: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Repeat(Node):
    """`low` to `high` items, counted and never unrolled. `lazy` matters only in `FirstMatch`."""

    item: Node
    low: int = 0
    high: int | None = None
    lazy: bool = False


# Patterns


@dataclass(slots=True, eq=False)
class Intersection(Node):
    items: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Difference(Node):
    keep: Node
    drop: Node


@dataclass(slots=True, eq=False)
class MultipleOf(Node):
    """Digits with at most one `.`, whose value times 10**decimals is a multiple of `divisor`.

    It checks the value alone: intersect it with the spellings wanted. `divisor` is below 2**31.
    """

    divisor: int
    decimals: int = 0


@dataclass(slots=True, eq=False)
class Excerpt(Node):
    """Any non-empty `text[i:j]` where `marks[i]` has the bit START, and `marks[j]` the bit END.

    `text` is UTF-8, and only places between characters may be marked.
    """

    START: ClassVar[int] = 1
    END: ClassVar[int] = 2

    text: bytes = field(repr=False)
    marks: bytes = field(repr=False)
    loaded: object = field(default=None, repr=False)


@dataclass(slots=True, eq=False)
class TokenLimit(Node):
    """`item`, which must end in as few bytes as it can once `high` tokens have had a part in it.

    So free text ends after exactly that many. Where a text is checked without tokens, it is `item`.
    """

    item: Node
    high: int


@dataclass(slots=True, eq=False)
class Lookahead(Node):
    """No text, where what follows starts with `item`. It can see past its own terminal."""

    item: Node
    negated: bool = False


@dataclass(slots=True, eq=False)
class Lookbehind(Node):
    """No text, where *all* the text since the terminal or `FullMatch` began matches `item`."""

    item: Node
    negated: bool = False


@dataclass(slots=True, eq=False)
class FullMatch(Node):
    """`item` on a span of text by itself, as in `re.fullmatch`: lookaround sees only the span."""

    item: Node


@dataclass(slots=True, eq=False)
class FirstMatch(Node):
    """`item`, ending only where `re.match` would end it: an atomic group.

    With `or_shorter`, it may also end where `re.match` would if that match were cut short.
    """

    item: Node
    or_shorter: bool = False


# Structure


@dataclass(slots=True, eq=False)
class Terminal(Node):
    """A pattern. Equal patterns share their masks between all grammars of a vocabulary."""

    pattern: Node
    name: str = ""
    loaded: object = field(default=None, repr=False)


@dataclass(slots=True, eq=False)
class SetOpener(Terminal):
    """A terminal whose first byte is the `[` of a JSON array in which no value comes twice.

    The array must be written as JSON. There must be enough values for the `low` items that its
    rules demand, whichever ones come first.
    """

    low: int = 0


@dataclass(slots=True, eq=False)
class Rule(Node):
    """A nonterminal. Create it, refer to it, then set `body`; any recursion is fine.

    In a text's tree it is a node, unless its name is empty.
    """

    name: str
    body: Node = field(default_factory=lambda: NOTHING, repr=False)

    def __reduce__(self) -> tuple[type[Rule], tuple[str]]:
        return Rule, (self.name,)  # `flattened` carries the body and the note.


@dataclass(slots=True, eq=False)
class Tokens(Node):
    """One token that is not read as text, by id, `range` of ids, or name in the vocabulary.

    With `or_text`, a name that is not a special token of the vocabulary is read as text.
    With `negated`, it is any token but these, text or special, and never an end token.
    """

    tokens: tuple[int | range | str, ...]
    or_text: bool = False
    negated: bool = False


@dataclass(slots=True, eq=False)
class Members(Node):
    """`low` to `high` entries with `separator` between them, none twice: an object or a set.

    Each of `listed` is `(entry, required)` and comes at most once. Each of `unlisted` is
    `(key, rest)` and comes any number of times, but no key's text comes twice: so keys are
    patterns without overlap that spell each value in one way. An entry whose key is `EMPTY` may
    repeat. No other key, and no entry, may be empty. Each of `needed` is `(index, rest)`: one more
    entry, which must come, with a key of `unlisted[index]` and its own `rest`. It may come wherever
    an unlisted entry may.

    In "declared" `order`, listed entries keep their order, and unlisted ones come last, or anywhere
    if no entry is required. In "required" order, an entry may come once all the required entries
    before it have come, other than those whose index is in `passable`; unlisted entries count as
    the last. "any" order has no such rule.
    """

    listed: tuple[tuple[Node, bool], ...]
    unlisted: tuple[tuple[Node, Node], ...]
    separator: Node
    low: int = 0
    high: int | None = None
    order: str = "any"
    passable: Container[int] = ()
    needed: tuple[tuple[int, Node], ...] = ()


class LalrItem(NamedTuple):
    """A rule that an LR state is in the middle of."""

    nonterminal: int
    depth: int  # How many states it has on the stack.
    shortest_rest: int
    has_open_bracket: bool


class LalrState(NamedTuple):
    shifts: dict[int, int]  # The next state, by terminal or nonterminal.
    reductions: dict[int, tuple[int, int]]  # The nonterminal and its depth, by terminal.
    kernel: tuple[LalrItem, ...]
    scanner: int


@dataclass(slots=True, eq=False)
class LalrTable(Node):
    """A whole grammar for the LALR parser, which cannot be part of another.

    State 0 starts, and the text is accepted when a reduction pops it. Symbols are numbered with
    terminals first, and 0 is the end of the text. A scanner lists terminals, each with the pattern
    of the texts that the lexer reads as it. `indentation` holds the terminals for a line break, an
    indent and a dedent, and the width of a tab.
    """

    IGNORED: ClassVar[int] = -1
    IGNORED_IN_BRACKETS: ClassVar[int] = -2

    states: tuple[LalrState, ...]
    scanners: tuple[tuple[tuple[int, Node], ...], ...]
    terminal_count: int
    symbol_count: int
    indentation: tuple[int, int, int, int] | None


NEVER_IN_PATTERNS = (Members, SetOpener, Tokens)

EMPTY = Text("")
NOTHING: Node = Choice(())
ANY_CHAR = Chars(((0, MAX_CODE_POINT),))
ANY_TEXT = Repeat(ANY_CHAR)
TEXT_START = Lookbehind(EMPTY)
TEXT_END = Lookahead(ANY_CHAR, negated=True)


def sequence(items: Iterable[Node]) -> Node:
    kept = tuple([item for item in items if item is not EMPTY])
    if NOTHING in kept:
        return NOTHING
    return Sequence(kept) if len(kept) > 1 else kept[0] if kept else EMPTY


def choice(items: Iterable[Node]) -> Node:
    kept = tuple([item for item in items if item is not NOTHING])
    return Choice(kept) if len(kept) > 1 else kept[0] if kept else NOTHING


def optional(item: Node) -> Node:
    return Repeat(item, 0, 1)


def noted(root: Node, note: Note) -> Node:
    """The root of a finished grammar, with a note. It is copied if other grammars may share it."""
    if hasattr(root, "note"):
        note = note._replace(written=note.written or root)
    if type(root) is Terminal:  # The engine remembers that it has loaded the inner one.
        root = Terminal(root, root.name)
    elif type(root) is not Rule or hasattr(root, "note"):
        root = type(root)(*[getattr(root, name) for name in root.__match_args__])  # type: ignore[attr-defined]
    return root.with_note(note)


def chars(ranges: Iterable[tuple[int, int]], negated: bool = False) -> Chars:
    """A character class from ranges in any order, overlapping or not."""
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], high))
        else:
            merged.append((low, high))
    if negated:
        starts = [0, *(high + 1 for _, high in merged)]
        ends = [*(low - 1 for low, _ in merged), MAX_CODE_POINT]
        merged = [(low, high) for low, high in zip(starts, ends, strict=True) if low <= high]
    return Chars(tuple(merged))


def children(node: Node) -> tuple[Node, ...]:
    """The nodes that `node` refers to."""
    match node:
        case Sequence() | Choice() | Intersection():
            return node.items
        case Repeat() | Lookahead() | Lookbehind() | FullMatch() | FirstMatch() | TokenLimit():
            return (node.item,)
        case Rule():
            return (node.body,)
        case Terminal():
            return (node.pattern,)
        case Difference():
            return (node.keep, node.drop)
        case Members():
            unlisted = (part for entry in node.unlisted for part in entry)
            needed = (rest for _, rest in node.needed)
            return (*(entry for entry, _ in node.listed), *unlisted, *needed, node.separator)
    return ()


Flat = list[tuple[Node, tuple[Node, Note | None] | None]]


def flattened(root: Node) -> Flat:
    """For pickle, which recurses: each node after its parts, then each rule's body and note."""
    order: dict[Node, None] = {}
    rules: Flat = []
    pending = [root]
    while pending:
        node = pending.pop()
        if node in order:
            continue
        parts = [part for part in children(node) if part not in order]
        if note := getattr(node, "note", None):
            parts += [part for part in (note.written, note.inner) if part and part not in order]
        if isinstance(node, Rule):
            rules.append((node, (node.body, note)))
        if parts and not isinstance(node, Rule):
            pending.append(node)
        else:
            order[node] = None
        pending += parts
    return [*((node, None) for node in order), *rules, (root, None)]


def restored(graph: Flat) -> Node:
    for node, rest in graph:
        if isinstance(node, Rule) and rest:
            node.body, note = rest
            if note:
                node.with_note(note)
    return graph[-1][0]
