"""Finds the rules that spell a word letter by letter, so that `skip` does not enter them.

An alternative *spells* where two sets of letters or digits can meet, as in `letter, { letter }`. It
is plainly one token if it repeats a whole alphabet and its other terminals are of the kind found
inside names and numbers, or if a set holds the space itself, as in a string. Otherwise we ask.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.common.rules import RuleTable
from cfgdecode.ir import graph

_MAX_DEPTH = 50
_INSIDE_TOKENS = "_.'\"\\#$@"
# A set of characters is a bit mask of ASCII. Bit 128 stands for everything beyond it.
_UPPER, _DIGITS, _SPACE = (1 << 26) - 1 << ord("A"), (1 << 10) - 1 << ord("0"), 1 << ord(" ")
_LETTERS = _UPPER | _UPPER << 32 | _DIGITS | 1 << 128
_BITS = 3 << ord("0")
_ALPHABETS = (_UPPER << 32, _DIGITS & ~(1 << ord("0")), (1 << 8) - 1 << ord("0"))  # a-z, 1-9, 0-7
_SIGNS = 1 << ord("+") | 1 << ord("-")
_GLUE = _LETTERS | sum(1 << ord(char) for char in _INSIDE_TOKENS)


class _Edge(NamedTuple):
    """The letters at one end of a node: of sets that it names, and of words that it names."""

    of_sets: int = 0
    of_words: int = 0

    def joined(self, other: "_Edge") -> "_Edge":
        return _Edge(self.of_sets | other.of_sets, self.of_words | other.of_words)


class _Shape(NamedTuple):
    first: _Edge = _Edge()
    last: _Edge = _Edge()
    is_optional: bool = False
    spells: bool = False
    is_doubtful: bool = False  # Two sets meet that share no letter, as in `direction, digit`.
    is_loose: bool = False  # It holds something that usually stands between tokens.
    has_space: bool = False
    has_run: bool = False  # It repeats a whole alphabet, unlike `move, { move }` or `digit, digit`.


def seal_words(table: RuleTable, root: ir.Rule, spaced: Container[ir.Rule]) -> list[str]:
    """Wrap each word among the `spaced` rules in a lexical rule, and return their rules' names."""
    shapes = _Shapes()
    alternatives: dict[ir.Rule, list[tuple[ir.Node, _Shape]]] = {}
    for rule in _callees_first(root):
        alternatives[rule] = shapes.add(rule)
    names, pending, seen = [], [root], {root}
    for rule in pending:
        if rule not in spaced:
            continue
        kept: list[ir.Node] = []
        for node, shape in alternatives[rule]:
            is_word = shape.has_run and not (shape.is_loose or shape.is_doubtful)
            if node is root.body and not (shape.has_space or shape.is_loose):
                break  # If the whole text were one token, `skip` would have no use.
            if shape.spells and (is_word or shape.has_space):
                kept.append(ir.Rule("", node))
                names.append(rule.name)
                continue
            if shape.spells or shape.is_doubtful:
                message = (
                    f"whitespace either may or may not come between the characters of {rule.name!r}"
                    "; list the rules that allow none after a line @terminals for the first, or "
                    "move each word to a rule with a name in capitals for the second"
                )
                table.report(message, table.defined_at[rule.name], len(rule.name))
                break
            kept.append(node)
        else:
            rule.body = ir.choice(kept)
        used = [other for other in graph.rules_used(rule.body) if other not in seen]
        seen.update(used)
        pending += dict.fromkeys(used)
    return [*dict.fromkeys(names)]


def _callees_first(root: ir.Rule) -> Iterator[ir.Rule]:
    seen, path = {root}, [(root, iter(graph.rules_used(root.body)))]
    while path:
        if (rule := next((r for r in path[-1][1] if r not in seen), None)) is None:
            yield path.pop()[0]
        else:
            seen.add(rule)
            path.append((rule, iter(graph.rules_used(rule.body))))


class _Shapes:
    def __init__(self) -> None:
        self._sets: dict[ir.Node, int] = {}
        self._shapes: dict[ir.Node, _Shape] = {}

    def add(self, rule: ir.Rule) -> list[tuple[ir.Node, _Shape]]:
        """Measure a rule after those that it uses, and return each alternative with its shape."""
        self._sets[rule] = self._set_of(rule.body, 0)
        itself = _Edge(of_words=_LETTERS)
        self._shapes[rule] = _Shape(itself, itself)
        branches = rule.body.items if isinstance(rule.body, ir.Choice) else (rule.body,)
        shapes = [self._shape_of(branch, 0) for branch in branches]
        whole = _either(shapes)
        for index, branch in enumerate(branches):
            if whole.is_loose and rule in graph.rules_used(branch):
                shapes[index] = shapes[index]._replace(is_loose=True)
        edge = _Edge(of_words=whole.first.of_sets | whole.first.of_words if whole.spells else 0)
        is_loose = whole.is_loose or (whole.is_doubtful and not whole.spells)
        self._shapes[rule] = _Shape(edge, edge, whole.is_optional, is_loose=is_loose)
        if self._sets[rule]:
            self._shapes[rule] = whole
        return list(zip(branches, shapes, strict=True))

    def _set_of(self, node: ir.Node, depth: int) -> int:
        """The mask of a node that matches single characters. For any other, it is 0."""
        if node not in self._sets and depth < _MAX_DEPTH:
            mask = 0
            match node:
                case ir.Text() if len(node.text) == 1:
                    mask = 1 << min(ord(node.text), 128)
                case ir.Chars():
                    for low, high in node.ranges[:129]:
                        mask |= (2 << min(high, 128)) - (1 << min(low, 128))
                case ir.Difference():
                    drop = self._set_of(node.drop, depth + 1) & ~(1 << 128)
                    mask = self._set_of(node.keep, depth + 1) & ~drop
                case ir.Choice() | ir.Terminal() | ir.FullMatch():
                    masks = [self._set_of(child, depth + 1) for child in ir.children(node)]
                    for each in masks if all(masks) else ():
                        mask |= each
            self._sets[node] = mask
        return self._sets.get(node, 0)

    def _shape_of(self, node: ir.Node, depth: int) -> _Shape:
        if node not in self._shapes and not isinstance(node, ir.Rule) and depth < _MAX_DEPTH:
            self._shapes[node] = self._measure(node, depth + 1)
        return self._shapes.get(node, _Shape(is_loose=True))

    def _measure(self, node: ir.Node, depth: int) -> _Shape:
        if mask := self._set_of(node, 0):
            letters = mask & _LETTERS
            if letters.bit_count() < 2:
                return _Shape(is_loose=bool(mask & ~_GLUE))
            edge = _Edge(letters | (letters & _UPPER) << 32)
            return _Shape(edge, edge, has_space=bool(mask & _SPACE))
        if isinstance(node, ir.Text):
            is_keyword = sum(map(str.isalpha, node.text)) > 1
            is_glue = all(char.isalnum() or char in _INSIDE_TOKENS for char in node.text)
            return _Shape(is_optional=not node.text, is_loose=is_keyword or not is_glue)
        if isinstance(node, ir.Choice):
            return _either([self._shape_of(item, depth) for item in node.items])
        if isinstance(node, ir.Repeat):
            shape = self._shape_of(node.item, depth)
            if node.high == 1 and (sign := self._set_of(node.item, 0)) and not sign & ~_SIGNS:
                shape = shape._replace(is_loose=False)
            if node.high is None or node.high > 1:
                shape = _then(shape, shape, repeats=node.low != node.high)
            return shape._replace(is_optional=shape.is_optional or not node.low)
        if isinstance(node, ir.Sequence):
            shape = _Shape(is_optional=True)
            for item in node.items:
                shape = _then(shape, self._shape_of(item, depth))
            return shape._replace(spells=shape.spells or self._glues_sets(node, depth))
        if isinstance(node, ir.Difference):  # It is a token already.
            return _Shape()
        return _Shape(is_loose=True)

    def _glues_sets(self, node: ir.Sequence, depth: int) -> bool:
        """Whether only a mark of names and numbers parts two sets, as in `digit, ".", digit`."""
        items: list[ir.Node] = []
        for item in node.items:
            inner = item.item if isinstance(item, ir.Repeat) else item
            items += inner.items if isinstance(inner, ir.Sequence) else [item]
        return any(
            self._shape_of(left, depth).last.of_sets and self._shape_of(right, depth).first.of_sets
            for left, mark, right in zip(items, items[1:], items[2:], strict=False)
            if isinstance(mark, ir.Text) and mark.text in _INSIDE_TOKENS
        )


def _either(shapes: list[_Shape]) -> _Shape:
    whole = _Shape()
    for shape in shapes:
        flags = [bool(one or other) for one, other in zip(whole[2:], shape[2:], strict=True)]
        whole = _Shape(whole.first.joined(shape.first), whole.last.joined(shape.last), *flags)
    return whole


def _then(left: _Shape, right: _Shape, repeats: bool = False) -> _Shape:
    end, start = left.last, right.first
    with_words = end.of_sets & start.of_words | end.of_words & start.of_sets
    overlap = with_words | end.of_sets & start.of_sets
    run = overlap if repeats else with_words
    both = _either([left, right])
    return both._replace(
        first=both.first if left.is_optional else left.first,
        last=both.last if right.is_optional else right.last,
        is_optional=left.is_optional and right.is_optional,
        spells=both.spells or bool(overlap),
        has_run=both.has_run or run == _BITS or any(run & each == each for each in _ALPHABETS),
        is_doubtful=both.is_doubtful or bool(end.of_sets and start.of_sets and not overlap),
    )
