"""Finds subschemas that are written out more than once, so that they are worked on only once.

Generated schemas often inline their definitions. Since every cache goes by `id()`, each copy would
be expanded again, and `oneOf` would have to prove at length that no value fits just one of them.
"""

import marshal

from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import Part

_MOST_BYTES = 1 << 24  # Nested subschemas are serialised once per level, so the total is capped.


class Twins:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._by_id: dict[int, tuple[Part, Part]] = {}  # Holding a schema keeps its id valid.
        self._by_text: dict[bytes, Part] = {}
        self._bytes_left = _MOST_BYTES

    def first(self, schema: Part) -> Part:
        """The first schema seen that is evidently the same as `schema`, or else `schema`."""
        if id(schema) not in self._by_id:
            self._by_id[id(schema)] = schema, self._look_up(schema)
        return self._by_id[id(schema)][1]

    def _look_up(self, schema: Part) -> Part:
        if self._bytes_left <= 0 or self._document.is_derived(schema):
            return schema
        try:
            text = marshal.dumps(schema)  # Unlike `==`, it tells 1 from true and keeps key order.
        except ValueError:  # It holds other Python objects, or is nested very deeply.
            self._bytes_left -= _MOST_BYTES // 256
            return schema
        self._bytes_left -= len(text)
        if self._document.references.has_inner_ids and (b"$ref" in text or b"Ref" in text):
            return schema  # The target of a reference depends on the `$id`s around it.
        return self._by_text.setdefault(text, schema)
