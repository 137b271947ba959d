"""Builds the right-hand side of a rule from its parts, without recursion."""

from dataclasses import dataclass

from cfgdecode import ir
from cfgdecode.frontends.common import limits, nodes
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.common.rules import RuleTable

_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(slots=True, eq=False)
class _Operator(ir.Node):
    """A `-`, `&` or `count *`. It stays in the list of items until their sequence is complete."""

    symbol: str
    offset: int
    count: int


class Expression:
    """Append each operand to `items`, call a method for each other token, then call `take`."""

    def __init__(self, table: RuleTable) -> None:
        self.items: list[ir.Node] = []
        self.non_empty: list[ir.Repeat] = []  # Each `{ a }-`, whose item must not be empty.
        self._table = table
        self._branches: list[ir.Node] = []
        self._groups: list[tuple[str, int, list[ir.Node], list[ir.Node]]] = []
        self._has_operators = False

    @property
    def depth(self) -> int:
        return len(self._groups)

    def follows_operand(self) -> bool:
        return bool(self.items) and type(self.items[-1]) is not _Operator

    def bar(self) -> None:
        items, self.items = self.items, []
        if self._has_operators:
            items = self._apply_operators(items)
        self._branches.append(items[0] if len(items) == 1 else ir.sequence(items))

    def open(self, bracket: str, offset: int) -> None:
        self._groups.append((bracket, offset, self._branches, self.items))
        limits.check_nesting(len(self._groups))
        self._branches, self.items = [], []

    def close(self, bracket: str, offset: int, only_group: bool = False) -> None:
        """End a group. Unless `only_group` is set, `[ ]` makes it optional and `{ }` repeats it."""
        if not self._groups:
            self._table.report(f"this {bracket!r} closes nothing", offset)
            return
        self.bar()
        body = self._either(self._branches)
        opener, _, self._branches, self.items = self._groups.pop()
        if _CLOSERS[opener] != bracket:
            self._table.report(f"expected {_CLOSERS[opener]!r}, not {bracket!r}", offset)
        if opener != "(" and not only_group:
            body = ir.optional(body) if opener == "[" else ir.Repeat(body)
        self.items.append(body)

    def repeat(self, quantifier: str, offset: int) -> None:
        """Apply `*`, `+`, `?`, `{n}` or `{n,m}` to the last item."""
        if not self.follows_operand():
            self._table.report("this has nothing before it to repeat", offset, len(quantifier))
        elif quantifier in nodes.QUANTIFIERS:
            self.items[-1] = ir.Repeat(self.items[-1], *nodes.QUANTIFIERS[quantifier])
        else:
            bounds = [bound.strip() for bound in quantifier[1:-1].split(",")]
            counts = self._counts(bounds[0], bounds[-1], offset, len(quantifier))
            self.items[-1] = ir.Repeat(self.items[-1], *counts)

    def operator(self, symbol: str, offset: int, digits: str = "0") -> None:
        """Add the operator of `a - b`, of `digits * a`, or of the lookahead `& a b c`."""
        if symbol == "-" and not self.follows_operand():
            self._table.report("this '-' follows nothing; quote it if it is a terminal", offset)
            return
        self._has_operators = True
        count, _ = self._counts(digits, digits, offset, len(digits))
        self.items.append(_Operator(symbol, offset, count))

    def take(self) -> ir.Node:
        """Return the finished expression, and start a new one."""
        if self._groups:
            bracket, offset, _, _ = self._groups[-1]
            self._table.report(f"this {bracket!r} is never closed", offset)
            self._groups, self._branches, self.items = [], [], []
        self.bar()
        branches, self._branches, self._has_operators = self._branches, [], False
        return self._either(branches)

    def _either(self, branches: list[ir.Node]) -> ir.Node:
        if len(branches) > 1:  # Nested brackets merge the same classes again at every level.
            ranges = sum([len(each.ranges) for each in branches if type(each) is ir.Chars])
            self._table.work.spend(ranges / 2, "merging character classes")
        return nodes.either(branches)

    def _counts(self, low: str, high: str, offset: int, width: int) -> tuple[int, int | None]:
        try:
            return nodes.counts(low, high, offset, width)
        except Problem as problem:
            self._table.collect(problem)
            return 0, None

    def _apply_operators(self, items: list[ir.Node]) -> list[ir.Node]:
        # Apply the prefix operators first, from the right, because they bind tighter than `-`.
        factors: list[ir.Node] = []
        for item in reversed(items):
            if type(item) is not _Operator or item.symbol == "-":
                factors.append(item)
            elif not factors or type(factors[-1]) is _Operator:
                self._table.report(f"this {item.symbol!r} has nothing after it", item.offset)
            elif item.symbol == "*":
                factors[-1] = ir.Repeat(factors[-1], item.count, item.count)
            else:
                factors = [ir.Lookahead(ir.sequence(self._subtract(factors)))]
                self._table.require_pattern(factors[0], "&", item.offset)
        return self._subtract(factors)

    def _subtract(self, reversed_factors: list[ir.Node]) -> list[ir.Node]:
        terms: list[ir.Node] = []
        while reversed_factors:
            factor = reversed_factors.pop()
            if type(factor) is not _Operator:
                terms.append(factor)
                continue
            drop = reversed_factors.pop() if reversed_factors else ir.EMPTY
            keep = terms.pop()
            if drop is ir.EMPTY and type(keep) is ir.Repeat and (keep.low, keep.high) == (0, None):
                self.non_empty.append(ir.Repeat(keep.item, 1))  # ISO 14977's one or more
                terms.append(self.non_empty[-1])
            else:
                terms.append(ir.Difference(keep, drop))
                self._table.require_pattern(terms[-1], "-", factor.offset)
        return terms
