"""Merges the array keywords, or the object keywords, of several parts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cfgdecode.frontends.schema.keywords import Internal, Part, Schema, count_bounds
from cfgdecode.frontends.schema.logic.base import Logic
from cfgdecode.frontends.schema.terminals.strings import read_pattern

_ABOUT_ALL_KEYS = ("additionalProperties", "patternProperties", "propertyNames")


class Containing(NamedTuple):
    """`low` to `high` of the items from index `start` on fit `schema`."""

    part: Part
    schema: Schema
    start: int
    low: int
    high: int | None


class ArrayShape:
    __slots__ = ("_logic", "containing", "high", "low", "prefix", "repeats", "rest", "unique")

    def __init__(self, logic: Logic, parts: Sequence[Part]) -> None:
        self._logic = logic
        self.low, self.high = count_bounds(parts, "minItems", "maxItems")
        self.containing: list[Containing] = []
        self.unique: Part | None = None
        self.repeats: Part | None = None
        rests, length = [], 0
        for part in parts:
            rests.append(part.get("items", True))
            if "prefixItems" in part:
                length = max(length, len(part["prefixItems"]))
            if "contains" in part:
                low, high = count_bounds((part,), "minContains", "maxContains")
                low = low if "minContains" in part else 1
                if low or high is not None:
                    self.containing.append(Containing(part, part["contains"], 0, low, high))
            if Internal.SOME_ITEM in part:
                start, schema = part[Internal.SOME_ITEM]
                self.containing.append(Containing(part, schema, start, 1, None))
            if part.get("uniqueItems"):
                self.unique = part
            if Internal.NOT_UNIQUE in part:
                self.repeats = part
        self.prefix: list[Schema] = []
        for index in range(length):
            self.prefix.append(logic.algebra.all_of([_item_at(part, index) for part in parts]))
        self.rest = logic.algebra.all_of(rests)
        for need in self.containing:
            if need.low:
                self.low = max(self.low, need.start + need.low)

    def item(self, index: int) -> Schema:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def is_miscounted(self) -> bool:
        for need in self.containing:
            if need.high is not None and need.low > need.high:
                return True
        return self.high is not None and self.low > self.high

    def is_empty(self) -> bool:
        """Whether there is evidently no such array."""
        logic = self._logic
        if self.is_miscounted() or (self.unique and self.repeats):
            return True
        places = [*self.prefix, self.rest][: self.high]
        if not all(logic.peek(item) for item in places[: self.low]):
            return True
        for need in self.containing:
            candidates = places[min(need.start, len(self.prefix)) :]
            matches = (logic.algebra.all_of([item, need.schema]) for item in candidates)
            if need.low and not any(map(logic.peek, matches)):
                return True
        return False


def _item_at(part: Part, index: int) -> Schema:
    prefix = part.get("prefixItems", ())
    item: Schema = prefix[index] if index < len(prefix) else part.get("items", True)
    return item


class ObjectShape:
    __slots__ = ("_logic", "demands", "has_patterns", "high", "keys", "low", "parts", "required")

    def __init__(self, logic: Logic, parts: Sequence[Part]) -> None:
        self._logic, self.parts = logic, parts
        self.low, self.high = count_bounds(parts, "minProperties", "maxProperties")
        self.required: dict[str, None] = {}
        self.keys: Schema = True
        self.demands: list[Part] = []  # Parts that demand *some* property of a kind.
        self.has_patterns = False
        for part in parts:
            if "required" in part:
                self.required |= dict.fromkeys(part["required"])
            if "patternProperties" in part:
                self.has_patterns = True
            if "propertyNames" in part:
                self.keys = logic.algebra.all_of([self.keys, part["propertyNames"]])
            if Internal.SOME_PROPERTY in part:
                self.demands.append(part)

    def named(self) -> dict[str, Schema]:
        """The schema of each property that some part names, in order of declaration."""
        parts = self.parts
        if len(parts) == 1 and self.keys is True and not self.has_patterns:
            declared: dict[str, Schema] = parts[0].get("properties", {})
            if self.required.keys() <= declared.keys():
                return declared
        names = {name: None for part in parts for name in part.get("properties", ())}
        return {name: self.value_of(name) for name in names | self.required}

    def value_of(self, name: str, generous: bool = False) -> Schema:
        logic = self._logic
        if self.keys is not True and not logic.has_string(self.keys, name, generous):
            return False
        logic.document.spend(len(self.parts), self.parts[-1])
        schemas: list[Schema] = []
        for part in self.parts:
            before = len(schemas)
            if name in part.get("properties", ()):
                schemas.append(part["properties"][name])
            if "patternProperties" in part:
                for source, schema in part["patternProperties"].items():
                    pattern = read_pattern(logic.document, part, "patternProperties", source)
                    if pattern.matches(name):
                        schemas.append(schema)
            if len(schemas) == before and "additionalProperties" in part:
                schemas.append(part["additionalProperties"])
        return logic.algebra.all_of(schemas)

    def is_miscounted(self) -> bool:
        return self.high is not None and max(self.low, len(self.required)) > self.high

    def is_empty(self) -> bool:
        """Whether there is evidently no such object, now that the last part has been added."""
        logic, last = self._logic, self.parts[-1]
        if self.is_miscounted():
            return True
        changed: Iterable[str] = self.required
        if last.keys().isdisjoint(_ABOUT_ALL_KEYS):
            mentioned = (*last.get("required", ()), *last.get("properties", ()))
            changed = [name for name in dict.fromkeys(mentioned) if name in self.required]
        for name in changed:
            value = self.value_of(name, generous=True)
            if value is False or (logic.document.is_derived(value) and not logic.peek(value)):
                return True
        for part in self.parts:
            if part.get("additionalProperties") is False and not part.get("patternProperties"):
                names = part.get("properties", ())
                return self.low > len(names) or not all(
                    any(self._may_meet(name, *demand[Internal.SOME_PROPERTY]) for name in names)
                    for demand in self.demands
                )
        return False

    def _may_meet(self, name: str, keys: Schema, values: Schema) -> bool:
        logic = self._logic
        return logic.has_string(keys, name, generous=True) and bool(
            logic.peek(logic.algebra.all_of([self.value_of(name, generous=True), values]))
        )
