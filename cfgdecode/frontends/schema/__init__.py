"""Lowers a JSON Schema, or a Python type, to the IR. Read the modules in this order:

1. `keywords` defines the vocabulary. `document` checks each subschema, with `references` for `$ref`
   and `mistakes` for input that is not the schema that the user meant.
2. `terminals/` makes the patterns for strings, numbers and punctuation.
3. `logic/` turns combinators such as `oneOf` and `not` into a union of cases.
4. `lowering/` walks the schema and builds the IR.
5. `python_types/` translates a Pydantic type into a JSON Schema, which then takes the same path.

Two terms are used throughout. A *part* is a schema object of which only the plain keywords count,
not the combinators. A *case* is a set of JSON types with parts that must all hold at once.
"""

import gc
import json
import json.scanner
from collections.abc import Callable, Mapping
from typing import Any

from cfgdecode import ir
from cfgdecode._core import limits
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.schema.keywords import Schema
from cfgdecode.frontends.schema.lowering.base import Options
from cfgdecode.frontends.schema.lowering.walker import lower_schema
from cfgdecode.frontends.schema.mistakes import schema_in

_LONG_TEXT = 1_000_000  # Up to this length, JSON's decoder in C holds the GIL for under 20 ms.


class _SharingDecoder(json.JSONDecoder):
    """Several times slower than the decoder in C, but lets other threads run meanwhile."""

    def __init__(self) -> None:
        super().__init__()
        self.scan_once = json.scanner.py_make_scanner(self)  # type: ignore[attr-defined]


def read_schema(
    schema: Any,
    whitespace: str = "flexible",
    key_order: str = "required",
    extra_keys: bool = True,
    only_objects: bool = False,
    as_xgrammar: bool = False,
) -> tuple[ir.Node, Callable[[str], Any]]:
    """The JSON texts that are valid under `schema`, and how to turn one into its value."""
    if key_order not in ir.KEY_ORDERS:
        raise GrammarError(f'key_order must be "required", "declared" or "any", not {key_order!r}')
    if not isinstance(extra_keys, bool):
        raise GrammarError(f"extra_keys must be True or False, not {extra_keys!r}")
    # Nearly all that is allocated here stays in use, and collecting took a quarter of the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        options = Options(
            whitespace, key_order, extra_keys and not as_xgrammar, only_objects, as_xgrammar
        )
        with limits.shared("compile_work", "the work on the schema's patterns"):
            loaded, to_value = _load(schema)
            root = lower_schema(schema_in(loaded), not isinstance(schema, str), options)
            return ir.noted(root, ir.Note("json")), to_value
    except RecursionError:
        raise LimitExceeded(
            "the schema is nested too deeply for Python's recursion limit; move inner schemas "
            'to "$defs", or raise the limit with sys.setrecursionlimit'
        ) from None
    finally:
        if was_collecting:
            gc.enable()


def _load(schema: Any) -> tuple[Schema, Callable[[str], Any]]:
    if isinstance(schema, (str, bytes, bytearray)):
        return _parse(schema), json.loads
    if isinstance(schema, (dict, bool)):
        return schema, json.loads
    if isinstance(schema, Mapping):
        return dict(schema), json.loads
    try:
        from cfgdecode.frontends.schema.python_types import read_type
    except ImportError as error:
        raise GrammarError(
            f"a schema must be a dict or JSON text. A type needs Pydantic 2 ({error}), and a "
            "function belongs in Grammar.from_tools"
        ) from None
    return read_type(schema)


def _parse(text: str | bytes | bytearray) -> Schema:
    limits.check("schema_length", len(text), "the length of the schema")
    try:
        root = json.loads(text, cls=_SharingDecoder if len(text) > _LONG_TEXT else None)
    except ValueError as error:
        raise GrammarError(f"the schema is not JSON: {error}") from None
    if not isinstance(root, (dict, bool)):
        raise GrammarError(f"a schema must be an object, true or false, not {text[:40]!r}")
    return root
