"""Lists, tuples, sets and dicts."""

from cfgdecode.frontends.schema.python_types.builders import Json
from cfgdecode.frontends.schema.python_types.core import DISTINCT, Check, Core, NotJson
from cfgdecode.frontends.schema.python_types.translation import Translation

_ANY = {"type": "any"}


def check_container(core: Core, is_hashable: bool) -> None:
    if core.site.is_key:
        raise core.refuse(f"a JSON key is a string, which this type ({core.kind}) is not", NotJson)
    if core.site.is_hashed and not is_hashable:
        raise core.refuse(f"the items of a set must be hashable, unlike this {core.kind}", NotJson)


def sequence(translate: Translation, core: Core) -> Json:
    check_container(core, core.kind == "generator")
    items = translate.needed(core.get("items_schema", _ANY), core.child("[]"))
    return {"type": "array", "items": items, **core.lengths("Items")}


def fixed(translate: Translation, core: Core) -> Json:
    check_container(core, True)
    if core.kind == "tuple":
        schemas, rest_index = core.get("items_schema"), core.get("variadic_item_index")
    else:
        schemas, rest_index = [field["schema"] for field in core.get("fields")], None
    if rest_index not in (None, len(schemas) - 1):
        raise core.refuse("a tuple with items after its repeated one cannot be enforced")
    # Tuples that must differ write the items with defaults too, so that each has one spelling.
    distinct = tuple(core.take(DISTINCT))
    items = [translate.needed(s, core.child(f"[{i}]", distinct)) for i, s in enumerate(schemas)]
    rest = False if rest_index is None else items.pop()
    needed = [i + 1 for i, each in enumerate(schemas[: len(items)]) if each["type"] != "default"]
    result = {"type": "array", "items": rest, **core.lengths("Items")}
    result["minItems"] = max([result.get("minItems", 0), *needed, len(items) * bool(distinct)])
    return result | {"prefixItems": items} if items else result


def unique(translate: Translation, core: Core) -> Json:
    check_container(core, core.kind == "frozenset")
    lengths, schema = core.lengths("Items"), core.get("items_schema", _ANY)
    site = core.child("[]")._replace(is_hashed=True, checks=_distinct(lengths.get("minItems", 0)))
    return {"type": "array", "items": translate.needed(schema, site), "uniqueItems": True} | lengths


def mapping(translate: Translation, core: Core) -> Json:
    check_container(core, core.kind == "frozendict")
    lengths = core.lengths("Properties")
    checks = _distinct(lengths.get("minProperties", 0))
    site = core.child("[key]")._replace(is_key=True, is_hashed=True, checks=checks)
    keys = translate.needed(core.get("keys_schema", _ANY), site)
    values = translate.needed(core.get("values_schema", _ANY), core.child("[]"))
    result = {"type": "object", "additionalProperties": values, **lengths}
    return result if keys == {"type": "string"} else result | {"propertyNames": keys}


def _distinct(minimum: int) -> tuple[Check, ...]:
    return (Check(DISTINCT, True),) if minimum > 1 else ()
