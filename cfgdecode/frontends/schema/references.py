"""Resolves `$ref`, `$dynamicRef` and `$recursiveRef` within one document.

A plain pointer is followed from the root. The document is indexed only once something needs it:
an anchor, a URI, or a subschema with an `$id` of its own, which changes what `#` means.
"""

from collections import deque
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from cfgdecode._core import limits
from cfgdecode.frontends.schema.keywords import KEYWORDS, Part, Schema

_DEFAULT_BASE = "https://schema.invalid/"  # Only so that relative URIs have something to join.
_MAPS = {"properties", "patternProperties", "dependencies", "dependentSchemas"}
_MAPS |= {"$defs", "definitions"}
_DATA = {"enum", "const", "default", "examples"}
_ID_KEYWORDS = ("$id", "id")
_RECURSIVE_ANCHOR = ""  # `$recursiveAnchor` is a dynamic anchor without a name.


class MayShareSubschemas(Exception):
    """The schema must be read again, after `copy_for_each_resource`."""


def copy_for_each_resource(root: Schema) -> Schema:
    """A copy in which no Python object is shared by two resources (schemas with an `$id`).

    We cache subschemas by `id()`, but the target of a `$ref` depends on the `$id`s around it.
    """
    copies: dict[tuple[int, tuple[str, ...]], Any] = {}
    pending: list[tuple[Any, Any, tuple[str, ...]]] = []
    work = 0

    def copy_of(value: Any, bases: tuple[str, ...]) -> Any:
        nonlocal work
        if not isinstance(value, dict | list | tuple):
            return value
        if isinstance(value, dict):
            pairs = zip(bases, map(value.get, _ID_KEYWORDS), strict=True)
            bases = tuple(_join(base, uri) if isinstance(uri, str) else base for base, uri in pairs)
        if (id(value), bases) not in copies:
            work += 1 + sum(map(len, bases)) // 100  # Relative ids in a cycle grow for ever.
            limits.check("schema_work", work, "the work of copying shared subschemas")
            copies[id(value), bases] = {} if isinstance(value, dict) else []
            pending.append((value, copies[id(value), bases], bases))
        return copies[id(value), bases]

    copied: Schema = copy_of(root, (_DEFAULT_BASE,) * len(_ID_KEYWORDS))
    while pending:
        original, copy, bases = pending.pop()
        if isinstance(original, dict):
            copy.update({name: copy_of(value, bases) for name, value in original.items()})
        else:
            copy.extend([copy_of(value, bases) for value in original])
    return copied


class References:
    """`may_share` says that one Python object may occur in several places in the document."""

    def __init__(self, root: Schema, draft: int, may_share: bool) -> None:
        self._may_share = may_share
        self.id_keyword = "id" if draft == 4 else "$id"
        self._root = root
        self._draft = draft
        self.has_inner_ids = False
        self._from_root: dict[str, Schema | None] = {}
        self._scopes: dict[int, tuple[str, Part]] = {}  # A subschema's base URI and resource.
        self._resources: dict[str, Part] = {}
        self._anchors: dict[tuple[int, str], Part] = {}
        self._dynamic: dict[str, dict[int, Part]] = {}  # By name, then by resource.

    def notice(self, schema: Part) -> None:
        """Call this on each subschema with an `$id`, before resolving a reference inside it."""
        if schema is not self._root and self._own_uri(schema):
            if self._may_share:
                raise MayShareSubschemas
            self.has_inner_ids = True

    def resolve(self, holder: Schema, keyword: str, reference: str) -> Schema:
        """Raises `LookupError`, with the reason, unless there is exactly one target."""
        target = None
        if not self.has_inner_ids and reference[:2] in ("#", "#/"):
            if reference not in self._from_root:
                self._from_root[reference] = self._follow(self._root, reference[1:])
            target = self._from_root[reference]
        if target is None:
            target = self._look_up(holder, reference)
        if keyword == "$ref":
            return target
        return self._dynamic_target(target, reference.partition("#")[2])

    def _own_uri(self, schema: Part) -> str:
        uri = schema.get(self.id_keyword)
        if not isinstance(uri, str) or (self._draft <= 7 and "$ref" in schema):
            return ""
        return uri.partition("#")[0]

    def _follow(self, value: Any, pointer: str) -> Schema | None:
        for step in unquote(pointer).split("/")[1:]:
            if isinstance(value, dict):
                value = value.get(step.replace("~1", "/").replace("~0", "~"))
            elif isinstance(value, (list, tuple)) and step.isdecimal() and len(step) < 10:
                value = value[int(step)] if int(step) < len(value) else None
            else:
                return None
            if isinstance(value, dict) and self.id_keyword in value:
                self.notice(value)
        return value if isinstance(value, (dict, bool)) else None

    def _look_up(self, holder: Schema, reference: str) -> Schema:
        self._index()
        base, resource = self._scopes.get(id(holder)) or self._scopes[id(self._root)]
        uri, _, fragment = reference.partition("#")
        # Generators often give inner schemas ids, yet still mean pointers from the root.
        places = [self._resources.get(_join(base, uri))] if uri else [resource, self._root]
        if places == [None]:
            raise LookupError(
                f"{reference!r} is outside this schema, and nothing is fetched; "
                'put the target under "$defs"'
            )
        for place in places:
            if fragment[:1] in ("", "/"):
                target = self._follow(place, fragment)
            else:
                target = self._anchors.get((id(place), unquote(fragment)))
            if target is not None:
                return target
        raise LookupError(f"{reference!r} does not lead to a schema")

    def _dynamic_target(self, target: Schema, name: str) -> Schema:
        """The outermost anchor in scope wins, and the root is in every scope."""
        self._index()
        candidates = self._dynamic.get(name, {})
        if len(candidates) < 2 or not any(target is other for other in candidates.values()):
            return target
        if id(self._root) in candidates:
            return candidates[id(self._root)]
        raise LookupError("its target depends on the path taken to it, which cannot be enforced")

    def _index(self) -> None:
        if self._scopes or not isinstance(self._root, dict):
            return
        root = self._root
        root_id = root.get(self.id_keyword, root.get("id"))
        base = _join(_DEFAULT_BASE, root_id if isinstance(root_id, str) else "")
        self._resources[base] = root
        # A pointer may lead below an unknown keyword, but ids found there are a last resort.
        known: deque[tuple[Any, tuple[str, Part]]] = deque([(root, (base, root))])
        unknown: deque[tuple[Any, tuple[str, Part]]] = deque()
        while known or unknown:
            queue = known or unknown
            schema, scope = queue.popleft()
            if id(schema) in self._scopes:
                continue
            if not isinstance(schema, dict):
                self._scopes[id(schema)] = scope
                queue.extend((item, scope) for item in schema if isinstance(item, dict))
                continue
            scope = self._scopes[id(schema)] = self._register(schema, scope)
            for name, value in schema.items():
                if name in _MAPS and isinstance(value, dict):
                    queue.extend((v, scope) for v in value.values() if isinstance(v, dict))
                elif name not in _DATA and isinstance(value, (dict, list, tuple)):
                    (queue if name in KEYWORDS else unknown).append((value, scope))

    def _register(self, schema: Part, scope: tuple[str, Part]) -> tuple[str, Part]:
        base, resource = scope
        if schema is not self._root and (uri := self._own_uri(schema)):
            joined = _join(base, uri)
            if joined != base:
                self.notice(schema)
                base, resource = joined, schema
                self._resources.setdefault(base, schema)
        for keyword in ("$anchor", "$dynamicAnchor", "$id", "id"):
            name = schema.get(keyword)
            if isinstance(name, str):
                name = name.partition("#")[2] if keyword.endswith("id") else name
                self._anchors.setdefault((id(resource), name), schema)
                if keyword == "$dynamicAnchor":
                    self._dynamic.setdefault(name, {})[id(resource)] = schema
        if schema is resource and schema.get("$recursiveAnchor") is True:
            self._dynamic.setdefault(_RECURSIVE_ANCHOR, {})[id(resource)] = schema
        return base, resource


def _join(base: str, uri: str) -> str:
    try:
        return urldefrag(urljoin(base, uri)).url
    except ValueError:  # Not a URI, though still usable as a name.
        return uri
