"""Rewrites references, `if`, dependencies and `unevaluated*` with `anyOf`, `allOf` and `not`."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from cfgdecode.frontends.schema.keywords import ARRAY, OBJECT, Internal, Part, Schema
from cfgdecode.frontends.schema.logic.base import Logic

_UNEVALUATED = {"unevaluatedProperties": OBJECT, "unevaluatedItems": ARRAY}


def conjuncts(logic: Logic, part: Part) -> list[Schema]:
    """What must hold beside the plain keywords of `part` and its `anyOf`, `oneOf` and `not`."""
    algebra, derive = logic.algebra, logic.document.derive
    schemas = list(_unconditional(logic, part))
    if "if" in part and not all(logic.is_trivial(part.get(key, True)) for key in ("then", "else")):
        then = algebra.all_of([part["if"], part.get("then", True)])
        otherwise = algebra.all_of([algebra.negate(part["if"]), part.get("else", True)])
        schemas.append(derive(part, {"anyOf": [then, otherwise]}))
    for names, consequence in _dependencies(logic, part):
        if len(names) == 1:  # Branches that do not overlap are more often seen to be empty.
            named = algebra.present(part, names[0])
        else:  # Named keys, unlike extra ones, may come before those that the consequence requires.
            named = derive(
                part, {"properties": dict.fromkeys(names, True), Internal.ANYWHERE: True}
            )
        met = algebra.all_of([named, consequence])
        schemas.append(derive(part, {"anyOf": [algebra.absent(part, *names), met]}))
    for keyword, kind in _UNEVALUATED.items():
        if part.get(keyword, True) is not True:
            schemas.append(_Unevaluated(logic, part, keyword, kind).restated())
    return schemas


def _unconditional(logic: Logic, part: Part) -> Iterator[Schema]:
    for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
        if keyword in part:
            yield logic.document.target(part, keyword)
    yield from part.get("allOf", ())


def _dependencies(logic: Logic, part: Part) -> Iterable[tuple[list[str], Schema]]:
    """Each consequence with all the names that have it, so that it splits a case only once."""
    found: dict[Hashable, tuple[list[str], Schema]] = {}
    required = set(part.get("required", ()))
    for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
        for name, need in part.get(keyword, {}).items():
            key: Hashable = id(logic.algebra.twin(need) if isinstance(need, dict) else need)
            if not isinstance(need, (dict, bool)):
                key = names = tuple(other for other in need if other not in required)
                schema = {"required": names, Internal.ANYWHERE: True}
                need = logic.document.derive(part, schema) if names else True
            if need is not True:
                found.setdefault(key, ([], need))[0].append(name)
    return found.values()


class _Route(NamedTuple):
    """If the `conditions` hold too, then the keywords of `parts` count as having been applied."""

    conditions: tuple[Schema, ...] = ()
    parts: tuple[Part, ...] = ()


def _combined(firsts: list[_Route], seconds: list[_Route]) -> list[_Route]:
    return [_Route(a.conditions + b.conditions, a.parts + b.parts) for a in firsts for b in seconds]


class _Unevaluated:
    """`unevaluatedProperties` or `unevaluatedItems`, as a union over the routes through a schema.

    Evaluating more keys or items never makes a value invalid, so routes ignore failed branches.
    """

    def __init__(self, logic: Logic, owner: Part, keyword: str, kind: int) -> None:
        self._logic, self._owner, self._keyword = logic, owner, keyword
        self._for_objects = kind == OBJECT
        self._some = ("properties", "patternProperties") if kind == OBJECT else ("prefixItems",)
        self._rest = "additionalProperties" if kind == OBJECT else "items"
        self._visiting: set[int] = set()

    def restated(self) -> Schema:
        algebra = self._logic.algebra
        return algebra.any_of(
            algebra.all_of([*route.conditions, self._leftovers(route.parts)])
            for route in self._routes(self._owner)
        )

    def _leftovers(self, parts: tuple[Part, ...]) -> Schema:
        if any(self._evaluates_all(part) for part in parts):
            return True
        rest = self._owner[self._keyword]
        closing: Part
        if self._for_objects:
            closing = {
                keyword: {name: True for part in parts for name in part.get(keyword, ())}
                for keyword in self._some
            }
        else:
            length = max((len(part.get("prefixItems", ())) for part in parts), default=0)
            closing = {"prefixItems": [True] * length}
            rest = self._logic.algebra.any_of([rest, *map(self._contained, parts)])
        return self._logic.document.derive(self._owner, closing | {self._rest: rest})

    def _evaluates_all(self, part: Part) -> bool:
        return self._rest in part or (self._keyword in part and part is not self._owner)

    def _contained(self, part: Part) -> Schema:
        """Since 2020-12, the items that `contains` matches count as evaluated."""
        if self._for_objects or self._logic.document.draft < 2020:
            return False
        schema: Schema = part.get("contains", False)
        return schema

    def _routes(self, schema: Schema) -> list[_Route]:
        if isinstance(schema, bool) or id(schema) in self._visiting:
            return [_Route()]
        logic = self._logic
        part = logic.read(schema)[0]
        if self._evaluates_all(part):
            return [_Route((), (part,))]
        self._visiting.add(id(schema))
        matters = self._contained(part) is not False or any(key in part for key in self._some)
        routes = [_Route((), (part,) if matters else ())]
        for options in self._forks(part):
            if any(option.parts for option in options):
                logic.document.spend(10 * len(routes) * len(options), self._owner, self._keyword)
                routes = _combined(routes, options)
        self._visiting.remove(id(schema))
        return routes

    def _forks(self, part: Part) -> Iterator[list[_Route]]:
        """A route through `part` combines one route from each of these lists."""
        algebra = self._logic.algebra
        for schema in _unconditional(self._logic, part):
            yield self._routes(schema)
        for branch in part.get("anyOf", ()):
            yield [_Route(), *self._given(branch, branch)]
        yield [route for branch in part.get("oneOf", ()) for route in self._given(branch, branch)]
        if "if" in part:
            then = self._routes(part.get("then", True))
            passed = _combined(self._given(part["if"], part["if"]), then)
            yield passed + self._given(algebra.negate(part["if"]), part.get("else", True))
        for names, consequence in _dependencies(self._logic, part):
            some = algebra.any_of(algebra.present(part, name) for name in names)
            yield [_Route(), *self._given(some, consequence)]

    def _given(self, condition: Schema, schema: Schema) -> list[_Route]:
        return _combined([_Route((condition,))], self._routes(schema))
