"""What the EBNF, ABNF and GBNF readers share: the table of rules, and the checks on it."""

from collections.abc import Mapping

from cfgdecode import ir
from cfgdecode.frontends.common import limits
from cfgdecode.frontends.common.problems import (
    MAX_SHOWN,
    Problem,
    did_you_mean,
    grammar_error,
    warn,
)
from cfgdecode.ir import graph

Settled = dict[str, str]  # How a text was read, by topic. `cfgdecode check` prints it.

_MAX_PROBLEMS = 5 * MAX_SHOWN  # A text with more is hardly a grammar, so reading stops there.


def clean_text(text: str) -> str:
    """`text` without a byte-order mark, and with Unix line ends."""
    limits.check_text(text)
    text = text.lstrip("\ufeff")
    # Leave mixed line ends alone: such a text may have a carriage return in a literal on purpose.
    if "\r" in text and text.count("\n") == text.count("\r\n"):
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text


class RuleTable:
    """The rules by name, where each is used and defined, and every problem found so far."""

    def __init__(self, text: str, define: Mapping[str, ir.Node]) -> None:
        self.text = text
        self.given = define
        self.work = limits.Work("text_length")
        self.problems: list[Problem] = []
        self.rules: dict[str, ir.Rule] = {}
        self.defined_at: dict[str, int] = {}
        self._first_use: dict[str, tuple[int, int]] = {}
        self._patterns: list[tuple[ir.Node, str, int]] = []
        self._warnings: list[Problem] = []

    def report(self, message: str, offset: int | None = None, width: int = 1) -> None:
        self.collect(Problem(message, offset, width))

    def collect(self, problem: Problem) -> None:
        self.problems.append(problem)
        if len(self.problems) >= _MAX_PROBLEMS:
            raise grammar_error(self.text, self.problems)

    @property
    def takes_cautions(self) -> bool:
        """Whether another warning would be shown, and so is worth writing."""
        return len(self._warnings) < MAX_SHOWN

    def caution(self, message: str, offset: int | None = None, width: int = 1) -> None:
        """Note a warning. It is shown only if the grammar turns out to have no error."""
        if self.takes_cautions:
            self._warnings.append(Problem(message, offset, width))

    def use(self, name: str, offset: int, width: int) -> ir.Rule:
        self._first_use.setdefault(name, (offset, width))
        return self.rule(name)

    def rule(self, name: str) -> ir.Rule:
        rule = self.rules.get(name)
        if rule is None:
            rule = self.rules[name] = ir.Rule(name, self.given.get(name, ir.NOTHING))
        return rule

    def add(self, name: str, offset: int, body: ir.Node) -> int | None:
        """Define a rule. If that changes an earlier definition, return the earlier one's offset."""
        rule, earlier = self.rule(name), self.defined_at.get(name)
        self.defined_at.setdefault(name, offset)
        if name in self.given:
            return None
        differs = earlier is not None and not graph.same_shape(rule.body, body)
        rule.body = body
        return earlier if differs else None

    def require_pattern(self, node: ir.Node, operator: str, offset: int) -> None:
        """Have `finish` check that `node` is regular, so that one automaton can run it."""
        self._patterns.append((node, operator, offset))

    def finish(self, start: str | None, *also_used: ir.Node, check_unused: bool) -> ir.Rule:
        """Raise the problems, or return the start rule. `start` is None only after a problem."""
        names = [*self.defined_at, *self.given]
        if not self.defined_at:
            no_rules = Problem("the grammar has no rules")
            raise grammar_error(self.text, self.problems or [no_rules])
        if start is not None and start not in self.defined_at and start not in self.given:
            hint = did_you_mean(start, names) or "; name the rule to begin with in start="
            self.report(f"there is no rule {start!r} to start from{hint}")
            start = None
        root = ir.Rule("", ir.EMPTY) if start is None else self.rule(start)
        undefined = [
            rule
            for name, rule in self.rules.items()
            if rule.body is ir.NOTHING and name not in self.defined_at
        ]
        own = [self.rules[name] for name in self.defined_at if name not in self.given]
        stuck = graph.unfinishable(own)
        if undefined or stuck or self._patterns:
            used = graph.reachable(root, *also_used)
            self._check_patterns(used)
            self._check_finishing([rule for rule in own if rule in stuck and rule in used], root)
            # A misspelt name makes rules look unused, so after any error check those rules too.
            if check_unused or self.problems or not used.isdisjoint(undefined):
                self._report_undefined(undefined, names)
        self.raise_problems()
        for name in self.given:
            if name not in self.rules and self.takes_cautions:
                hint = did_you_mean(name, self.rules)
                self.caution(f"define= has {name!r}, which the grammar never uses{hint}")
        for problem in self._warnings:
            warn(self.text, problem)
        return root

    def raise_problems(self) -> None:
        if self.problems:
            raise grammar_error(self.text, self.problems)

    def _report_undefined(self, undefined: list[ir.Rule], names: list[str]) -> None:
        for count, rule in enumerate(undefined):
            name = rule.name[:200]
            hint = did_you_mean(name, names) if count < MAX_SHOWN else ""
            how = f"pass define={{{name!r}: <a regex or a Grammar>}}"
            if name.startswith("?"):
                message = f"this special sequence has no known meaning; {how}{hint}"
            else:
                message = f"{name!r} is not defined{hint or f'; add a rule for it, or {how}'}"
            self.report(message, *self._first_use[rule.name])

    def _check_patterns(self, used: set[ir.Node]) -> None:
        known: dict[ir.Node, ir.Node | None] = {}
        for node, operator, offset in self._patterns:
            if node in used and (culprit := graph.first_irregular(node, known)):
                cause = "it holds a JSON object, a set or a token"
                if not isinstance(culprit, ir.NEVER_IN_PATTERNS):
                    rule = graph.rules_used(culprit)[0]
                    cause = f"{rule.name!r} is recursive; rewrite it with repetition"
                self.report(f"{operator!r} works only on regular rules, but {cause}", offset)

    def _check_finishing(self, stuck: list[ir.Rule], root: ir.Rule) -> None:
        if not stuck:
            return
        all_stuck = set(stuck)
        needed = {
            rule: [other for other in graph.rules_used(rule.body) if other in all_stuck]
            for rule in stuck
        }
        # Follow each rule to the cycle that keeps it from finishing, and report only that cycle.
        seen: set[ir.Rule] = set()
        for rule in stuck:
            trail: list[ir.Rule] = []
            while rule not in seen:
                seen.add(rule)
                trail.append(rule)
                rule = needed[rule][0]
            if rule in trail:
                loop = [each.name for each in trail[trail.index(rule) :]]
                path = " -> ".join([*loop[:6], *["..."] * (len(loop) > 6), rule.name])
                message = (
                    f"{rule.name!r} can never finish ({path}); "
                    "give it an alternative that does not recurse"
                )
                tell = self.report if root in all_stuck else self.caution
                tell(message, self.defined_at[rule.name], len(rule.name))
