"""The JSON Schema of a type that Pydantic takes, tightened to what Pydantic then validates."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaError, core_schema

from cfgdecode.errors import GrammarError
from cfgdecode.schema.digits import MAX_DIGITS
from cfgdecode.schema.formats import DATE, HOSTNAME, LOCAL_TIME

_KEY_PATTERNS = {
    "int": r"^(?:0|-?[1-9]\d{0,23})$",
    "float": r"^-?(?:0|[1-9]\d{0,23})(?:\.\d{1,24})?$",
    "bool": "^(?:true|false)$",
}
_PORT = r"(?:\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"


def read_type(annotation: Any) -> tuple[dict[str, Any], Callable[[str], Any]]:
    try:
        validator = _Validator(annotation)
        return validator.adapter.json_schema(schema_generator=_Generator), validator
    except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError) as error:
        raise GrammarError(
            f"{reprlib.repr(annotation)} is not a dict, JSON text, or a type that Pydantic has a "
            f"JSON Schema for: {str(error).splitlines()[0]}"
        ) from None


class _Validator:
    """Pickles as its type, which an adapter with validator functions could not."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        is_adapter = isinstance(annotation, TypeAdapter)
        self.adapter: TypeAdapter[Any] = annotation if is_adapter else TypeAdapter(annotation)

    def __call__(self, text: str) -> Any:
        return self.adapter.validate_json(text)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Validator, (self._annotation,)


class _Generator(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        return result if schema.get("root_model") else _closed(result)

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        return _closed(super().typed_dict_schema(schema))

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        """A tag with a default is optional in its own model, but not in the union."""
        result = super().tagged_union_schema(schema)
        if "discriminator" in result:
            result["required"] = [result["discriminator"]["propertyName"]]
        return result

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        result = super().dict_schema(schema)
        if "patternProperties" in result:
            result.setdefault("additionalProperties", False)
        kind = schema.get("keys_schema", {}).get("type")
        if kind in _KEY_PATTERNS:
            result["propertyNames"] = {"pattern": _KEY_PATTERNS[kind]}
        return result

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        if schema.get("tz_constraint") == "naive":
            return {"type": "string", "pattern": f"^{DATE}T{LOCAL_TIME}$"}
        return super().datetime_schema(schema)

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        """Pydantic's own lets any string through, and does not count a number's digits."""
        number = super().decimal_schema(schema)["anyOf"][0]
        total, places = schema.get("max_digits"), schema.get("decimal_places")
        numbers, strings = [], []
        for after in [places] if total is None or places is not None else range(total + 1):
            before = None if total is None else total - (after or 0)
            limits: JsonSchemaValue = {} if after is None else {"multipleOf": float(f"1e-{after}")}
            if before is not None:
                limits |= {"exclusiveMinimum": -(10**before), "exclusiveMaximum": 10**before}
            whole = "0" if before == 0 else rf"\d{{1,{before or MAX_DIGITS}}}"
            fraction = "" if after == 0 else rf"(?:\.\d{{1,{after or MAX_DIGITS}}})"
            fraction += "?" if fraction and before != 0 else ""
            numbers.append({"allOf": [number, limits]})
            strings.append({"type": "string", "pattern": f"^-?{whole}{fraction}$"})
        is_bounded = number.keys() != {"type"}  # Only a number can be held to bounds.
        return {"anyOf": numbers if is_bounded else numbers + strings}

    def uuid_schema(self, schema: core_schema.UuidSchema) -> JsonSchemaValue:
        result = super().uuid_schema(schema)
        if version := schema.get("version"):
            result["allOf"] = [{"format": "uuid", "pattern": f"^.{{14}}{version}.{{4}}[89abAB]"}]
        return result

    def url_schema(self, schema: core_schema.UrlSchema) -> JsonSchemaValue:
        result = super().url_schema(schema)
        if schemes := schema.get("allowed_schemes"):
            names = "|".join(re.escape(scheme) for scheme in schemes)
            # A host whose last label is a number would be read as an IPv4 address.
            host = rf"(?:{HOSTNAME}\.)?[A-Za-z]{{1,63}}"
            result["pattern"] = f"^(?:{names})://{host}(?::{_PORT})?(?:[/?#].*)?$"
        return result


def _closed(schema: JsonSchemaValue) -> JsonSchemaValue:
    """Pydantic says `additionalProperties` itself where extra keys are allowed."""
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema
