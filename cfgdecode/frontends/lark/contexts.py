"""Rewrites rules so that each lexeme knows which other lexemes the parser expects beside it.

llguidance's lexer depends on that set, and so on every parse that is still alive. `graph` is exact
unless two parses read the same text in different calls. No context-free grammar can follow all of
those, but a small grammar is copied once more, for the states of `shallow`. A parse that is still
lost cannot get in the way, so `strays` finds the lexemes that may end where llguidance reads on.
"""

from collections.abc import Callable, Hashable, Iterator
from math import inf
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.lark.graph import Bodies, Graph, RuleKey
from cfgdecode.frontends.lark.lexemes import (
    ANY_FIRST,
    TASK,
    Lexeme,
    find_rivals,
    in_order,
    none_reads_on,
    overlap,
    settle_rivals,
)
from cfgdecode.frontends.lark.places import END, Automaton, Embedded, first_of
from cfgdecode.frontends.lark.shallow import NO_PARSES, equivalence_classes, shallow_parses
from cfgdecode.frontends.lark.steps import Steps
from cfgdecode.frontends.lark.strays import Contest, PlaceSets, contests

_MAX_COPIES = 40  # Many more would exceed the work limit of compiling a programming language.
_MAX_SMALL_PLACES = 200
_MAX_SMALL_SIZE = 20_000
_DEPTHS = 1, 2, 4


def with_lexer(
    steps: Steps, lexemes: list[Lexeme], on_swallow: Callable[[Lexeme, Lexeme], None] | None
) -> tuple[ir.Node, Contest | None]:
    """The grammar as IR, and a pair whose competition may not be exact, if there is one.

    `on_swallow` is called with each pair from `_swallowed`.
    """
    automaton, ignored, work = steps.automaton, steps.automaton.ignored, steps.automaton.work
    find_rivals(lexemes, work)
    if on_swallow and not automaton.embedded:
        for pair in _swallowed(automaton):
            on_swallow(*pair)
    passed = frozenset(lexemes) | automaton.inner_skipped
    following = {lexeme: ANY_FIRST if lexeme is ignored else 0 for lexeme in lexemes}
    for place, reads in enumerate(automaton.reads):
        if type(reads) is Lexeme and reads.longer:
            following[reads] |= steps.following(automaton.after([place]), automaton.parts[place])
    settle_rivals(following, ignored, work)
    graph = Graph(steps, passed, NO_PARSES)
    is_small = len(automaton.reads) <= _MAX_SMALL_PLACES
    most_copies = inf if is_small else len(automaton.called) + _MAX_COPIES
    if not graph.explore(most_copies, _MAX_SMALL_SIZE if is_small else inf):
        plain = [lexeme for lexeme in lexemes if not lexeme.is_lazy and lexeme is not ignored]
        graph = Graph(steps, passed := passed.difference(plain), NO_PARSES)
        graph.explore()
    sets = PlaceSets(automaton)
    contest = next(contests(graph, sets), None)
    for depth in _DEPTHS if is_small else ():
        if not contest or not (parses := shallow_parses(automaton, depth)):
            break
        if parses is NO_PARSES and depth == 1:
            continue  # After depth 2 we give up: depth 4 is slow, and rarely shows a first rival.
        finer = Graph(steps, passed, parses)
        if parses is NO_PARSES or not finer.explore(size=_MAX_SMALL_SIZE):
            break
        graph, contest = finer, next(contests(finer, sets), None)
    bodies = graph.bodies() if graph.shallow is NO_PARSES else _merged(graph.bodies())
    return _as_ir(bodies, automaton.nullable), contest or next(_across_edges(graph), None)


def _across_edges(graph: Graph) -> Iterator[Contest]:
    """Pairs that may compete although one is in an embedded grammar, which has its own lexer."""
    automaton = graph.source.automaton
    for context in graph.steps if automaton.embedded else ():
        for _, inner, target in automaton.moves(context.state):
            if type(inner) is Embedded and inner.ignored:
                leaves = automaton.leaves(context.state)
                # Embedded grammars that ignore the same text, such as two schemas, lex alike.
                beside = [x for x in leaves if getattr(x, "ignored", None) is not inner.ignored]
                beside += graph.source.expected_in(context, graph.shallow)
                target |= automaton.returns(context.part) if END in target else set()
                after = automaton.leaves(target) | automaton.expected(target)
                automaton.work.spend(len(beside) + len(after), TASK)
                found = [x for x in beside if first_of([x]) & inner.first]
                found += [x for x in after if first_of([x]) & inner.more]
                if rivals := [x for x in found if isinstance(x, Lexeme | Embedded)]:
                    yield inner, min(rivals, key=lambda leaf: leaf.name)


def _swallowed(automaton: Automaton) -> Iterator[tuple[Lexeme, Lexeme]]:
    """Each lexeme that must stay empty, or else it would swallow the next, with that one."""
    seen = set()
    for place, lexeme in enumerate(automaton.reads):
        if type(lexeme) is Lexeme and lexeme.can_be_empty:
            expected = automaton.expected(state := automaton.after([place]))
            if expected and END not in state and (lexeme, expected) not in seen:
                seen.add((lexeme, expected))
                automaton.work.spend(50 + len(expected), TASK)
                following = in_order(expected)
                rest = none_reads_on([lexeme]), ir.choice(x.pattern for x in following)
                if overlap(lexeme.pattern) and not overlap(ir.Sequence((lexeme.pattern, *rest))):
                    yield lexeme, following[0]


def _merged(bodies: Bodies) -> Bodies:
    """Most copies of a rule turn out to be the same."""

    def renamed(key: RuleKey | None, names: dict[Any, Any]) -> Iterator[tuple[Any, ...]]:
        for branch in bodies[key]:
            yield tuple([names[item] if type(item) is RuleKey else item for item in branch])

    def behaviour(key: RuleKey | None, numbers: dict[Any, int]) -> Hashable:
        return key and (key.context.part, key.repeats), frozenset(renamed(key, numbers))

    numbers = equivalence_classes(bodies, behaviour)
    kept = {number: key for key, number in numbers.items()}
    names = {key: kept[number] for key, number in numbers.items()}
    return {key: list(dict.fromkeys(renamed(key, names))) for key in kept.values()}


def _as_ir(bodies: Bodies, nullable: set[ir.Node]) -> ir.Node:
    rules = {key: ir.Rule(getattr(key.context.part, "name", "a repeat")) for key in bodies if key}

    def node(item: Any) -> ir.Node:
        return (
            rules[item]
            if type(item) is RuleKey
            else ir.choice(item)
            if type(item) is tuple
            else item
        )

    def body(key: RuleKey | None) -> ir.Node:
        return ir.choice([ir.sequence(map(node, branch)) for branch in bodies[key]])

    for key, rule in rules.items():
        rule.body = body(key)
        if key.repeats and isinstance(part := key.context.part, ir.Repeat):
            rule.body = ir.Repeat(rule.body, 1 if part in nullable else part.low, part.high)
    return body(None)
