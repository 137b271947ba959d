"""One schema document: checks each subschema as it is reached, and says where a fault is.

Every subschema passes through `read`, so later stages see only well-formed keywords, in the form
of draft 2020-12. Locations are not tracked: an error message searches the document for its own.
"""

import re
import reprlib
import warnings
from collections import deque
from collections.abc import Hashable
from typing import Any

from cfgdecode._core import limits
from cfgdecode.errors import GrammarError, GrammarWarning
from cfgdecode.frontends.schema.keywords import (
    ANNOTATIONS,
    ANY,
    KEYWORDS,
    LATEST_DRAFT,
    REF,
    TYPES,
    Internal,
    Part,
    Schema,
    near_miss,
)
from cfgdecode.frontends.schema.mistakes import TEXT_ANNOTATIONS, looks_like_field
from cfgdecode.frontends.schema.references import References

_DRAFT = re.compile(r"json-schema\.org/draft[-/](\d+)")
_CHECKS = {
    draft: {name: (k.group, k.form.fits) for name, k in KEYWORDS.items() if k.since <= draft}
    for draft in (4, 6, 7, 2019, LATEST_DRAFT)
}
_BRANCHING = (
    "oneOf",
    "if",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "not",
    "anyOf",
)
_MAX_WARNINGS = 20  # Each warning searches the document for its location.
_SHOWN_STEPS = 40  # How many steps of a long JSON pointer are shown at each end.
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


class Document:
    def __init__(self, root: Schema, may_share: bool = False) -> None:
        self.root = root
        self.draft = _draft_of(root)
        self.references = References(root, self.draft, may_share)
        self._reads_nullable = isinstance(root, dict) and "$schema" not in root
        self.applying: list[Part] = []  # Parts being expanded, to name in a limit's error.
        self._checks = _CHECKS[self.draft]
        self._origins: dict[int, tuple[Part, Schema]] = {}  # Holding a schema keeps its id valid.
        self._noted: set[str] = set()
        self._paid: set[Hashable] = set()
        self.work_left = limits.schema_work

    def read(self, schema: Part) -> tuple[Part, int, int]:
        """`schema` in the 2020-12 form, the types that it allows, and its keywords' groups."""
        types, groups = ANY, 0
        for name, value in schema.items():
            if name == "type" and type(value) is str and value in TYPES:
                types = TYPES[value]
                continue
            if name in ANNOTATIONS and (type(value) is str or name not in TEXT_ANNOTATIONS):
                continue
            check = self._checks.get(name)
            if check is None and id(schema) in self._origins:  # We derive in the latest draft.
                if name == Internal.ANYWHERE:
                    continue
                check = _CHECKS[LATEST_DRAFT].get(name)
            if check is None:
                if name in KEYWORDS:
                    return self.read(self._modernise(schema))
                if name == "nullable" and value is True and self._reads_nullable:
                    return self.read(self._or_null(schema))
                self._note_unknown(schema, name, value)
            elif not check[1](value):
                return self.read(self._modernise(schema, name))
            elif name == "type":
                types = 0
                for type_name in (value,) if isinstance(value, str) else value:
                    types |= TYPES[type_name]
            else:
                groups |= check[0]
        if groups & REF and self.draft <= 7 and (groups != REF or types != ANY):
            return self._drop_siblings(schema, warn=groups != REF), ANY, REF
        return schema, types, groups

    def target(self, part: Part, keyword: str) -> Schema:
        """The schema that a reference keyword of `part` points to."""
        try:
            return self.references.resolve(self.origin(part), keyword, part[keyword])
        except LookupError as problem:
            raise self.refuse(part, keyword, str(problem)) from None

    def derive(self, origin: Schema, schema: Part) -> Part:
        """Records that we made `schema` from `origin`, so that messages point to `origin`."""
        self._origins[id(schema)] = schema, self.origin(origin)
        return schema

    def is_derived(self, schema: Schema) -> bool:
        return id(schema) in self._origins

    def origin(self, schema: Schema) -> Schema:
        found = self._origins.get(id(schema))
        return schema if found is None else found[1]

    def spend(self, work: int, schema: Schema, keyword: str = "") -> None:
        self.work_left -= work
        if self.work_left < 0:
            for suspect in (*reversed(self.applying), schema):
                origin = self.origin(suspect)
                if isinstance(origin, dict) and (forks := [k for k in _BRANCHING if k in origin]):
                    schema, keyword = origin, forks[0]
                    break
            task = "the work of reading and combining subschemas"
            raise limits.exceeded("schema_work", f"{self.place(schema, keyword)}: {task}")

    def spend_once(self, job: Hashable, work: int, schema: Schema, keyword: str = "") -> None:
        """Charges for cached work too, so that a refusal does not depend on earlier schemas."""
        if job not in self._paid:
            self._paid.add(job)
            self.spend(work, schema, keyword)

    def refuse(self, schema: Schema, keyword: str, problem: str) -> GrammarError:
        return GrammarError(f"{self.place(schema, keyword)}: {problem}")

    def endless(self, part: Part) -> GrammarError:
        problem = "leads back to itself without entering an array or an object"
        return self.refuse(part, "$ref" if "$ref" in part else "", problem)

    def place(self, schema: Schema, keyword: str = "") -> str:
        pointer = self.pointer(schema)
        if not keyword:
            return f"the schema at {pointer}"
        return f'"{keyword}" at {pointer}/{_escape(keyword)}'

    def pointer(self, schema: Schema) -> str:
        wanted = self.origin(schema)
        queue: deque[tuple[Any, Any]] = deque([(self.root, None)])
        seen = set()
        while queue and isinstance(wanted, dict):
            value, path = queue.popleft()
            if value is wanted:
                steps = []
                while path:
                    path, step = path
                    steps.append(_escape(str(step)))
                if len(steps) > 2 * _SHOWN_STEPS:
                    steps[_SHOWN_STEPS:-_SHOWN_STEPS] = ["..."]
                return "/".join(["#", *reversed(steps)])
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(child, (dict, list, tuple)) and id(child) not in seen:
                    seen.add(id(child))
                    queue.append((child, (path, step)))
        return "#"

    def _warn_once(self, topic: str, schema: Part, keyword: str, problem: str) -> None:
        if topic not in self._noted and len(self._noted) < _MAX_WARNINGS:
            self._noted.add(topic)
            warnings.warn(f"{self.place(schema, keyword)}: {problem}", GrammarWarning, stacklevel=2)

    def _note_unknown(self, schema: Part, name: Any, value: Any) -> None:
        if not isinstance(name, str):
            raise self.refuse(schema, "", f"a key must be a string, not {_show(name)}")
        if name == self.references.id_keyword and isinstance(value, str):
            self.references.notice(schema)
        elif meant := near_miss(name):
            self._warn_once(name, schema, name, f'not a keyword; did you mean "{meant}"?')
        elif looks_like_field(name, value):
            problem = 'not a keyword, so it is ignored; a field belongs under "properties"'
            self._warn_once("field", schema, name, problem)

    def _or_null(self, schema: Part) -> Part:
        """OpenAPI's `nullable`: null passes, whatever else the schema says."""
        self.references.notice(schema)
        rest = {name: value for name, value in schema.items() if name != "nullable"}
        rest.pop(self.references.id_keyword, None)
        branches = [self.derive(schema, rest), self.derive(schema, {"type": "null"})]
        return self.derive(schema, {"anyOf": branches})

    def _drop_siblings(self, schema: Part, warn: bool) -> Part:
        if warn:
            problem = f'draft {self.draft} ignores the keywords beside it; put both in an "allOf"'
            self._warn_once("$ref", schema, "$ref", problem)
        return self.derive(schema, {"$ref": schema["$ref"]})

    def _modernise(self, schema: Part, misfit: str = "") -> Part:
        """Drops keywords that the draft lacks. `misfit` is rewritten if it has an older form."""
        if "$ref" in schema and self.draft <= 7 and misfit != "$ref":
            return self._drop_siblings(schema, warn=True)
        modern = dict(schema)
        if id(schema) not in self._origins:
            for name in schema:
                if name in KEYWORDS and name not in self._checks:
                    problem = f'ignored, as draft {self.draft} lacks it; change "$schema"'
                    self._warn_once(name, schema, name, problem)
                    del modern[name]
        value = schema.get(misfit)
        if misfit == "items" and KEYWORDS["prefixItems"].form.fits(value):
            if "prefixItems" in modern:
                raise self.refuse(schema, misfit, 'must be a schema, as "prefixItems" is present')
            modern["prefixItems"] = modern.pop("items")
            if "additionalItems" in modern:  # Even `"items": true` would void `unevaluatedItems`.
                modern["items"] = modern["additionalItems"]
        elif misfit in _EXCLUSIVE and isinstance(value, bool):
            del modern[misfit]
            if value and KEYWORDS[misfit].form.fits(modern.get(_EXCLUSIVE[misfit])):
                modern[misfit] = modern.pop(_EXCLUSIVE[misfit])
        elif misfit:
            expected = KEYWORDS[misfit].form.description
            raise self.refuse(schema, misfit, f"must be {expected}, not {_show(value)}")
        self.references.notice(schema)
        modern.pop(self.references.id_keyword, None)
        return self.derive(schema, modern)


def _draft_of(root: Schema) -> int:
    uri = root.get("$schema") if isinstance(root, dict) else None
    found = _DRAFT.search(uri) if isinstance(uri, str) else None
    draft = int(found[1][:4]) if found else LATEST_DRAFT
    if draft < 4:
        raise GrammarError(f'"$schema" at #/$schema: draft {draft} is older than draft 4')
    return max(known for known in _CHECKS if known <= draft)


def _show(value: Any) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print very long integers.
        return "a number of thousands of digits"


def _escape(step: str) -> str:
    return step.replace("~", "~0").replace("/", "~1")
