"""Lark's lexers as patterns: for each terminal, the texts that the lexer reads as that terminal.

The dynamic lexer tries each terminal alone. The basic and contextual lexers try a set of terminals
in a fixed order and take the first that matches, then retype a match that spells a keyword.
"""

from collections.abc import Collection
from functools import cache

from lark.lexer import PatternStr

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.problems import MAX_SHOWN, Problem, grammar_error, warn
from cfgdecode.frontends.lark.loader import LarkGrammar
from cfgdecode.frontends.lark.patterns import Reach, match_ends, reach_of, shadowed_branch
from cfgdecode.frontends.regex import unicode
from cfgdecode.frontends.regex.reader import read_regex

IGNORED = "%ignore"  # A scanner uses this in place of the name of an ignored terminal.
_TASK = "setting up the lexer"


class Lexer:
    def __init__(self, grammar: LarkGrammar) -> None:
        self.grammar = grammar
        self.patterns: dict[str, ir.Node] = {}
        self.reach: dict[str, Reach] = {}
        problems = [problem for name in grammar.terminals if (problem := self._read(name))]
        if problems:
            reaches = [self.reach.get(name) for name in grammar.terminals]
            is_lark = all(reach and reach.shortest for reach in reaches)
            # In Lark, `/^...$/` could only be the whole text, so it means the whole terminal.
            sources = [each.pattern.value for each in grammar.terminals.values()]
            is_anchored = any(source[:1] + source[-1:] == "^$" for source in sources)
            grammar.is_refused_by_us_alone = is_lark and not is_anchored
            raise grammar_error(grammar.text, problems)
        self._warn_of_shadowed_branches()
        self._related = cache(self._find_related)
        self.alone = cache(self._alone)
        self.scanner = cache(self._scanner)
        self._keywords = cache(self._find_keywords)
        self._rivals = cache(self._find_rivals)
        self._winner = cache(self._build_winner)

    def _label(self, name: str) -> str:
        """The terminal's name in messages. An anonymous one is shown as the author wrote it."""
        return self.grammar.labels.get(name, name)

    def _read(self, name: str) -> Problem | None:
        pattern = self.grammar.terminals[name].pattern
        if type(pattern) is PatternStr and pattern.flags and pattern.value.isascii():
            # Keywords that ignore case are common, and reading them as regexes is far slower.
            letters = [unicode.any_case(char, False) for char in pattern.value]
            self.patterns[name] = nodes.joined([*letters])
            self.reach[name] = Reach(_first_of(pattern.value[0]), len(letters), len(letters), 0)
            return None
        try:
            is_text = isinstance(pattern, PatternStr) and not pattern.flags
            flags = self.grammar.regex_flags
            node = ir.Text(pattern.value) if is_text else read_regex(pattern.to_regexp(), flags)
        except GrammarError as error:
            fault = "is not a regex that can be enforced: " + str(error).replace("\n", "\n    ")
        else:
            self.patterns[name], self.reach[name] = node, reach_of(node)
            if self.reach[name].shortest == 0:
                fault = "can match no text, which Lark does not allow; make it optional in the rule"
            elif self.reach[name].looks_back > 0:
                fault = (
                    r"looks behind its own start with \b, ^ or a lookbehind, which is refused; "
                    'if ^ means the start of the terminal, remove it or pass dialect="llguidance"'
                )
            else:
                return None
        return self.grammar.problem(name, f"terminal {self._label(name)} {fault}")

    def _warn_of_shadowed_branches(self) -> None:
        found = [(name, shadowed_branch(node)) for name, node in self.patterns.items()]
        for name, (early, late) in [(name, pair) for name, pair in found if pair][:MAX_SHOWN]:
            message = (
                f"terminal {self._label(name)} can never match {late!r}, as Lark takes the first "
                f'branch that matches; put it before {early!r}, or pass dialect="llguidance"'
            )
            warn(self.grammar.text, self.grammar.problem(name, message))

    def _alone(self, name: str, or_shorter: bool = False) -> ir.Node:
        return ir.Terminal(ir.FirstMatch(self.patterns[name], or_shorter), self._label(name))

    def _scanner(self, names: frozenset[str]) -> list[tuple[str, ir.Node]]:
        """Each terminal that a lexer for `names` can produce, with the pattern of its texts."""
        terminals = self.grammar.terminals
        ignored_names = set(self.grammar.ignored)
        order = sorted(
            names | ignored_names,
            key=lambda name: (
                -terminals[name].priority,
                -self.reach[name].longest,
                -len(terminals[name].pattern.value),
                name,
            ),
        )
        self.grammar.work.spend(10 * len(order), _TASK)
        ranks = _ranks(order)
        keywords = {name: self._earlier(self._keywords(name), ranks, len(order)) for name in order}
        embedded = {
            keyword
            for name in order
            for keyword in keywords[name]
            if set(terminals[keyword].pattern.flags) <= set(terminals[name].pattern.flags)
        }
        tried = _ranks([name for name in order if name not in embedded])
        ways: dict[str, list[ir.Node]] = {}
        ignored = []
        for name, rank in tried.items():
            rivals = self._earlier(self._rivals(name), tried, rank)
            if name in ignored_names:
                ignored.append((IGNORED, self._winner(name, rivals, (), None)))
                continue
            own = _ranks(keywords[name])
            ways.setdefault(name, []).append(self._winner(name, rivals, keywords[name], None))
            for keyword, count in own.items():
                earlier = self._earlier(self._rivals(keyword), own, count)
                self.grammar.work.spend(10 + len(rivals) / 4, _TASK)
                ways.setdefault(keyword, []).append(self._winner(name, rivals, earlier, keyword))
        for name, own_ways in ways.items():
            if len(own_ways) > 1:
                ways[name] = [ir.Terminal(ir.Choice(tuple(own_ways)), self._label(name))]
        return ignored + [(name, node) for name, [node] in ways.items()]

    def _earlier(self, names: frozenset[str], ranks: dict[str, int], rank: int) -> tuple[str, ...]:
        """Those of `names` that come before `rank`, in order."""
        fewer, more = (names, ranks) if len(names) < len(ranks) else (ranks, names)
        self.grammar.work.spend(len(fewer) / 3, _TASK)
        found = [name for name in fewer if name in more and ranks[name] < rank]
        return tuple(sorted(found, key=ranks.__getitem__))

    def _find_keywords(self, name: str) -> frozenset[str]:
        """The string terminals that a match of regex terminal `name` may be retyped as."""
        terminals, work = self.grammar.terminals, self.grammar.work
        if isinstance(terminals[name].pattern, PatternStr):
            return frozenset()
        return frozenset(
            other
            for other in self._rivals(name)
            if isinstance(terminals[other].pattern, PatternStr)
            and terminals[other].priority == terminals[name].priority
            and len(text := terminals[other].pattern.value) >= self.reach[name].shortest
            and match_ends(self.patterns[name], text, work)[:1] == [len(text)]
        )

    def _find_rivals(self, name: str) -> frozenset[str]:
        """The terminals that might match where `name` does."""
        others = self._related()[name] if self._ascii_spelling(name) else self.reach
        self.grammar.work.spend(len(others), _TASK)
        first = self.reach[name].first
        return frozenset(other for other in others if self.reach[other].first & first)

    def _find_related(self) -> dict[str, list[str]]:
        """For each ASCII string terminal, the terminals that are a prefix or an extension of it."""
        related: dict[str, list[str]] = {}
        prefixes: list[tuple[str, str]] = []
        for spelling, name in sorted((self._ascii_spelling(name), name) for name in self.reach):
            while prefixes and not spelling.startswith(prefixes[-1][0]):
                prefixes.pop()
            if spelling:
                self.grammar.work.spend(len(prefixes) / 3, _TASK)
            related[name] = [other for _, other in prefixes] if spelling else []
            for other in related[name]:
                related[other].append(name)
            prefixes.append((spelling, name))
        return related

    def _ascii_spelling(self, name: str) -> str:
        pattern = self.grammar.terminals[name].pattern
        is_plain = isinstance(pattern, PatternStr) and pattern.value.isascii()
        return pattern.value.lower() if is_plain else ""

    def _build_winner(
        self, name: str, rivals: tuple[str, ...], excluded: tuple[str, ...], keyword: str | None
    ) -> ir.Node:
        """The matches of `name` that no rival takes, less `excluded`, and only `keyword` if set."""
        node: ir.Node = ir.FirstMatch(self.patterns[name])
        if keyword:
            node = ir.Intersection((node, ir.FullMatch(self.patterns[keyword])))
        if excluded:
            node = ir.Difference(node, ir.choice(self.patterns[other] for other in excluded))
        if rivals:
            unopposed = ir.Lookahead(ir.choice(self.patterns[r] for r in rivals), negated=True)
            node = ir.Sequence((unopposed, node))
        return ir.Terminal(node, self._label(keyword or name))


@cache
def _first_of(ascii_char: str) -> int:
    return reach_of(nodes.joined([unicode.any_case(ascii_char, False)])).first


def _ranks(names: Collection[str]) -> dict[str, int]:
    return {name: rank for rank, name in enumerate(names)}
