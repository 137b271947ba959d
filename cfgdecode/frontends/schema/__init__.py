"""JSON Schema, and through it Python types, lowered to the IR.

Reading order: `lowering` walks the schema and hands each type to `strings`, `numbers`, `arrays`
or `objects`. Those take a *case*: plain schema objects, its *parts*, that all hold at once. A
schema without combinators is a case of one part; `logic` turns any other into a union of cases.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from cfgdecode import ir
from cfgdecode._core import limits
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.schema.diagnosis import no_instance
from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import Schema
from cfgdecode.frontends.schema.lowering import Lowering
from cfgdecode.frontends.schema.mistakes import schema_in
from cfgdecode.frontends.schema.references import MayShareSubschemas, copy_for_each_resource

__all__ = ["read_schema"]


def read_schema(
    schema: Any, whitespace: str = "flexible", key_order: str = "required", extra_keys: bool = True
) -> tuple[ir.Node, Callable[[str], Any]]:
    """The JSON texts that are valid under `schema`, and how to turn one into its value."""
    if whitespace not in ("flexible", "compact"):
        raise GrammarError(f'whitespace must be "flexible" or "compact", not {whitespace!r}')
    if key_order not in ir.KEY_ORDERS:
        raise GrammarError(f'key_order must be "required", "declared" or "any", not {key_order!r}')
    if not isinstance(extra_keys, bool):
        raise GrammarError(f"extra_keys must be True or False, not {extra_keys!r}")

    def lower(root: Schema, may_share: bool) -> ir.Node:
        lowering = Lowering(Document(root, may_share), whitespace, key_order, extra_keys)
        node = lowering.lower_root(root)
        if node is ir.NOTHING:
            raise no_instance(lowering, root)
        return node

    try:
        loaded, to_value = _load(schema)
        root = schema_in(loaded)
        with limits.shared("compile_work", "the work on the schema's patterns"):
            try:
                return lower(root, may_share=not isinstance(schema, str)), to_value
            except MayShareSubschemas:
                return lower(copy_for_each_resource(root), may_share=False), to_value
    except RecursionError:
        raise LimitExceeded(
            "the schema is nested too deeply for Python's recursion limit; move inner schemas "
            'to "$defs", or raise the limit with sys.setrecursionlimit'
        ) from None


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
        root = json.loads(text)
    except ValueError as error:
        raise GrammarError(f"the schema is not JSON: {error}") from None
    if not isinstance(root, (dict, bool)):
        raise GrammarError(f"a schema must be an object, true or false, not {text[:40]!r}")
    return root
