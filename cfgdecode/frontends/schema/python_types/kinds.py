"""The function that translates each kind of node in a core schema."""

from collections.abc import Callable

from cfgdecode.frontends.schema.python_types import (
    containers,
    functions,
    records,
    scalars,
    text,
    times,
    unions,
)
from cfgdecode.frontends.schema.python_types.addresses import url
from cfgdecode.frontends.schema.python_types.builders import Json
from cfgdecode.frontends.schema.python_types.core import DISTINCT, Core, not_a_type
from cfgdecode.frontends.schema.python_types.embedded import inside_string
from cfgdecode.frontends.schema.python_types.translation import Kinds, Translation

_LEAVES: dict[str, Callable[[Core], Json]] = {
    "any": scalars.anything,
    "none": scalars.null,
    "bool": scalars.boolean,
    "int": scalars.integer,
    "float": scalars.floating,
    "decimal": scalars.decimal,
    "fraction": scalars.fraction,
    "complex": scalars.complex_number,
    **dict.fromkeys(("literal", "enum"), scalars.listed),
    "str": text.string,
    "bytes": text.byte_string,
    "uuid": text.uuid,
    **dict.fromkeys(("date", "time", "datetime"), times.moment),
    "timedelta": times.duration,
    **dict.fromkeys(("url", "multi-host-url"), url),
}


def _by_mode(translate: Translation, core: Core) -> Json:
    lax, strict = core.get("lax_schema"), core.get("strict_schema")
    chosen = core.get("json_schema") or (strict if core.is_strict else lax)
    return translate.needed(chosen, core.onward())


def _json_text(translate: Translation, core: Core) -> Json:
    site = core.onward()._replace(is_key=False)
    if any(check.name == DISTINCT for check in site.checks):
        Core(core.schema | {"schema": None}, site).finish()
    inner = Translation(KINDS, translate.config)
    inner.definitions = translate.definitions
    document = inner.document(core.get("schema", {"type": "any"}), site)
    translate.user_functions += inner.user_functions
    return inside_string(core, document)


def _call(translate: Translation, core: Core) -> Json:
    """Older releases of Pydantic make a `NamedTuple` by calling it."""
    if not isinstance(function := core.get("function"), type):
        raise not_a_type(function, core.site.place)
    fields = core.get("arguments_schema")["arguments_schema"]
    return translate({"type": "named-tuple", "fields": fields}, core.onward())


def _leaf(translate: Translation, core: Core) -> Json:
    return _LEAVES[core.kind](core)


KINDS: Kinds = {
    **dict.fromkeys(_LEAVES, _leaf),
    "definitions": Translation.define,
    "definition-ref": Translation.refer,
    "nullable": unions.union,
    "union": unions.union,
    "tagged-union": unions.tagged_union,
    "lax-or-strict": _by_mode,
    "json-or-python": _by_mode,
    "json": _json_text,
    "call": _call,
    "chain": functions.chain,
    **{f"function-{mode}": functions.validated for mode in ("before", "after", "wrap", "plain")},
    **dict.fromkeys(("list", "deque", "generator"), containers.sequence),
    **dict.fromkeys(("set", "frozenset"), containers.unique),
    **dict.fromkeys(("tuple", "named-tuple"), containers.fixed),
    **dict.fromkeys(("dict", "frozendict", "ordered-dict", "counter"), containers.mapping),
    **dict.fromkeys(("model", "dataclass"), records.instance),
    **dict.fromkeys(("model-fields", "dataclass-args", "typed-dict", "arguments"), records.record),
}
