"""Tells Pydantic's own validator functions from those of a user."""

from functools import partial
from typing import Any

from cfgdecode.frontends.schema.python_types.builders import Json

# A function from these modules of Pydantic is one that a user chose or wrote.
_FOR_USERS = ("alias_generators", "main", "type_adapter", "_internal._decorators_v1")


def module_of(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__module__", None) or ""


def is_pydantics(function: Any) -> bool:
    module = module_of(function)
    if module == "ipaddress":  # Pydantic calls these classes itself in strict mode.
        return isinstance(function, type)
    package, _, rest = module.partition(".")
    return package in ("pydantic", "pydantic_core") and rest not in _FOR_USERS


def function_of(schema: Json) -> Any:
    return schema["function"]["function"] if schema["type"].startswith("function-") else None


def name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__qualname__", function))


def reads_input(schema: Json) -> bool:
    """Whether a user's function gets the input before Pydantic has validated it."""
    function = function_of(schema)
    if function and schema["type"] != "function-after" and not is_pydantics(function):
        return True
    inner = schema.get("schema") or schema.get("json_schema") or schema.get("steps", [None])[0]
    return bool(inner) and reads_input(inner)
