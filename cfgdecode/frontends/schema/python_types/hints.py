"""A user's hints about a type's JSON Schema, such as `WithJsonSchema` or `json_schema_extra`.

Pydantic does not validate by these hints, so they may narrow our schema but never widen it. The
exception is a hint on a function of the user's that reads the input: only the hint tells what the
function takes.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from typing import Any

from pydantic import GetJsonSchemaHandler
from pydantic_core import PydanticOmit

from cfgdecode.errors import Error
from cfgdecode.frontends.schema.keywords import KEYWORDS
from cfgdecode.frontends.schema.python_types.builders import Json
from cfgdecode.frontends.schema.python_types.owners import module_of, reads_input

Translate = Callable[[Any], Json]
Hook = Callable[[Any, GetJsonSchemaHandler], Json]

# These two hold the hooks that act for a user. Pydantic's others describe its own types.
_FOR_USERS = ("pydantic.json_schema", "pydantic.functional_validators")


class _Handler(GetJsonSchemaHandler):
    mode = "validation"

    def __init__(self, translate: Translate) -> None:
        self._translate = translate

    def __call__(self, core_schema: Any, /) -> Json:
        return deepcopy(self._translate(core_schema))

    def resolve_ref_schema(self, maybe_ref_json_schema: Json, /) -> Json:
        return maybe_ref_json_schema


def with_hints(schema: Json, translate: Translate, may_omit: bool) -> Json:
    """Raises `PydanticOmit` for `SkipJsonSchema`, if `may_omit`."""
    hooks = _hooks(schema)
    if not hooks:
        return translate(schema)
    unhinted = cache(lambda: translate(schema))

    def once(inner: Any) -> Json:
        return unhinted() if inner is schema else translate(inner)

    hinted: Translate = once
    for hook in hooks:
        hinted = partial(_run, hook, _Handler(hinted))
    try:
        theirs = {key: value for key, value in hinted(schema).items() if key in KEYWORDS}
    except Exception as error:
        if isinstance(error, Error | RecursionError) or (may_omit and type(error) is PydanticOmit):
            raise
        return unhinted()  # The hook wants titles or the like, which our schema does not have.
    if reads_input(schema):
        return theirs
    ours = unhinted()
    types = {str(each["type"]) for each in (ours, theirs) if isinstance(each.get("type"), str)}
    if theirs == ours or (len(types) > 1 and types != {"integer", "number"}):
        return ours
    return {"allOf": [ours, theirs]}


def _run(hook: Hook, handler: _Handler, schema: Any) -> Json:
    return hook(schema, handler)


def _hooks(schema: Json) -> list[Hook]:
    metadata = schema.get("metadata") or {}
    class_config = getattr(schema.get("cls"), "model_config", None)
    class_config = class_config or getattr(schema.get("cls"), "__pydantic_config__", {})
    extras = [metadata.get("pydantic_js_extra")]
    if schema["type"] in ("model", "dataclass", "typed-dict"):
        extras.append(class_config.get("json_schema_extra"))
    functions = [
        *metadata.get("pydantic_js_functions", ()),
        *metadata.get("pydantic_js_annotation_functions", ()),
    ]
    return [partial(_add_extra, extra) for extra in extras if extra] + [
        function
        for function in functions
        if module_of(function) in _FOR_USERS or module_of(function).split(".")[0] != "pydantic"
    ]


def _add_extra(extra: Any, schema: Json, handler: GetJsonSchemaHandler) -> Json:
    result = handler(schema)
    if isinstance(extra, dict):
        return result | extra
    try:
        extra(result)
    except TypeError:  # A class's hook may also take the class.
        extra(result, schema["cls"])
    return result
