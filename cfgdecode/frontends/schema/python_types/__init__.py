"""A type that Pydantic takes, as a JSON Schema whose every instance Pydantic validates.

Pydantic's own JSON Schema only describes a type, and leaves out much that is checked. So we start
from the *core schema*, which is what the validator is built from. Whatever in it is not known to be
enforced is refused, so a new kind or constraint in a later Pydantic cannot slip through.

Reading order: `core` keeps track of what has been enforced, and `translation` walks the tree. The
table in `kinds` hands each node to its module: `containers`, `records`, `unions` or `functions` for
an inner node, and `scalars`, `text`, `times` or `addresses` for a leaf.
"""

import re
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_origin

from pydantic import TypeAdapter

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema.python_types.builders import Json
from cfgdecode.frontends.schema.python_types.core import Site, not_a_type
from cfgdecode.frontends.schema.python_types.kinds import KINDS
from cfgdecode.frontends.schema.python_types.translation import Translation


def read_type(annotation: Any) -> tuple[Json, Callable[[str], Any]]:
    """The schema of a type or an adapter, and what turns a text into the validated object."""
    if _is_function(annotation):
        raise not_a_type(annotation, "the grammar")
    with _as_grammar_error(annotation):
        validator = _Validator(annotation)
        schema = dict(validator.adapter.core_schema)
    config = getattr(validator.adapter, "_config", None) or {}
    site = Site(annotation.__name__ if isinstance(annotation, type) else "the type", config)
    _refuse_calls(schema, site.place, set())
    return Translation(KINDS, config).document(schema, site), validator


def read_parameters(source: Any, name: str) -> Json:
    """The schema of a type, or of a function's arguments as an object. Nothing is called."""
    if not _is_function(source):
        return read_type(source)[0]
    with _as_grammar_error(source):
        schema = _arguments_of(dict(TypeAdapter(source).core_schema), source)
    return Translation(KINDS, {}).document(schema, Site(name, {}))


def describe_parameters(source: Any) -> Json:
    """Pydantic's own schema of a type or of a function's arguments, for a model to read."""
    with _as_grammar_error(source):
        schema = _Validator(source).adapter.json_schema()
    for name in getattr(source, "keywords", ()) if _is_function(source) else ():
        schema.get("properties", {}).pop(name, None)
    return schema


class _Validator:
    """Is pickled as its type, because an adapter with validator functions cannot be pickled."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        is_adapter = isinstance(annotation, TypeAdapter)
        self.adapter: TypeAdapter[Any] = annotation if is_adapter else TypeAdapter(annotation)

    def __call__(self, text: str) -> Any:
        return self.adapter.validate_json(text)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Validator, (self._annotation,)


@contextmanager
def _as_grammar_error(source: Any) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise
    except Exception as error:  # Pydantic passes on whatever a type's own hooks raise.
        cause = " ".join(str(error).split("\n\n")[0].split())
        found = re.search(r"schema for <built-in (?:function|method) (\w+)", cause)
        if found and not _is_function(source):
            raise not_a_type(found[1], reprlib.repr(source)) from None
        problem = "is not a dict, JSON text, or a type that Pydantic takes"
        if _is_function(source):
            problem = "has no signature that Pydantic takes"
        raise GrammarError(f"{reprlib.repr(source)} {problem}: {cause}") from None


def _is_function(value: Any) -> bool:
    """Generic aliases and `NewType`s can be called too, but they are types."""
    is_typing = type(value).__module__ in ("typing", "typing_extensions") or get_origin(value)
    return callable(value) and not isinstance(value, type) and not is_typing


def _refuse_calls(node: Any, place: str, seen: set[int]) -> None:
    """Refuses a function anywhere, as Pydantic also runs nodes that the translation leaves out."""
    if not isinstance(node, dict | list | tuple) or id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, dict):
        if node.get("type") == "call" and _is_function(node.get("function")):
            raise not_a_type(node["function"], place)
        place = getattr(node.get("cls"), "__name__", place)
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        is_field = isinstance(child, dict) and str(child.get("type")).endswith("-field")
        _refuse_calls(child, f"{place}.{child.get('name', key)}" if is_field else place, seen)


def _arguments_of(schema: Json, function: Any) -> Json:
    """A function's core schema, without the call and without what a `partial` has bound."""
    if schema["type"] == "definitions":
        return schema | {"schema": _arguments_of(schema["schema"], function)}
    if schema["type"] != "call":
        raise TypeError("its signature cannot be read")
    arguments: Json = schema["arguments_schema"]
    bound = getattr(function, "keywords", ())
    free = [each for each in arguments["arguments_schema"] if each["name"] not in bound]
    return arguments | {"arguments_schema": free}
