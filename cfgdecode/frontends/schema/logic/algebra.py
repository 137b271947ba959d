"""Builds schemas from schemas, and gives the same object for the same formula.

Schemas are cached by identity. A recursive schema has finitely many formulas over its
subschemas, so sharing them is what makes lowering terminate.
"""

from collections.abc import Iterable

from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import Internal, Part, Schema
from cfgdecode.frontends.schema.logic.twins import Twins


class Algebra:
    def __init__(self, document: Document) -> None:
        self._derive = document.derive
        self.twin = Twins(document).first
        self._formulas: dict[object, Part] = {}
        self._operands: dict[int, list[Part]] = {}
        self._opposites: dict[int, Part] = {}

    def all_of(self, schemas: list[Schema]) -> Schema:
        if len(schemas) == 1:
            return schemas[0]
        if False in schemas:
            return False
        parts = [schema for schema in schemas if not isinstance(schema, bool)]
        if len(parts) < 2:
            return parts[0] if parts else True
        operands: dict[int, Part] = {}
        for part in parts:
            for operand in self._operands.get(id(part)) or (self.twin(part),):
                operands[id(operand)] = operand
        if len(operands) < 2:
            return next(iter(operands.values()))
        key = frozenset(operands)
        if key not in self._formulas:
            if any(id(self._opposites.get(operand)) in key for operand in key):
                return False
            items = list(operands.values())
            formula = self._formulas[key] = self._derive(items[-1], {"allOf": items})
            self._operands[id(formula)] = items
        return self._formulas[key]

    def any_of(self, schemas: Iterable[Schema]) -> Schema:
        operands = [schema for schema in schemas if schema is not False]
        if any(schema is True for schema in operands):
            return True
        if len(operands) < 2:
            return operands[0] if operands else False
        key = ("anyOf", frozenset(map(id, operands)))
        return self._shared(operands[0], key, {"anyOf": operands})

    def negate(self, schema: Schema) -> Schema:
        if isinstance(schema, bool):
            return not schema
        schema = self.twin(schema)
        if id(schema) not in self._opposites:
            opposite = self._opposites[id(schema)] = self._derive(schema, {"not": schema})
            self._opposites[id(opposite)] = schema
        return self._opposites[id(schema)]

    def present(self, origin: Part, name: str) -> Part:
        """Objects that have the property `name`."""
        schema = {"type": "object", "required": [name], Internal.ANYWHERE: True}
        return self._shared(origin, ("present", name), schema)

    def absent(self, origin: Part, *names: str) -> Part:
        """Every value except objects that have one of these properties."""
        return self._shared(origin, ("absent", names), {"properties": dict.fromkeys(names, False)})

    def matching(self, origin: Part, pattern: str) -> Part:
        return self._shared(origin, ("pattern", pattern), {"pattern": pattern})

    def undeclared(self, part: Part) -> Schema:
        """The keys that `additionalProperties` in `part` is about."""
        names = self._shared(part, ("names", id(part)), {"enum": list(part.get("properties", ()))})
        patterns = [self.matching(part, pattern) for pattern in part.get("patternProperties", ())]
        return self.all_of([self.negate(keys) for keys in (names, *patterns)])

    def _shared(self, origin: Schema, key: object, schema: Part) -> Part:
        if key not in self._formulas:
            self._formulas[key] = self._derive(origin, schema)
        return self._formulas[key]
