"""Reads a tool's definition: OpenAI's, Anthropic's, MCP's, or a Python function.

A custom tool takes a text, and becomes a function whose one argument is the string `input`.
A definition in an unknown form is refused, because the tool would otherwise lose its arguments.
"""

import inspect
import re
from collections.abc import Iterable, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode._core import Constraint, Matcher, byte_vocabulary
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema import read_schema
from cfgdecode.frontends.schema.keywords import ENUM, KEYWORDS, LOGIC, OBJECT
from cfgdecode.frontends.schema.mistakes import looks_like_field, schema_in
from cfgdecode.frontends.syntaxes import lower_lark
from cfgdecode.frontends.tools.respelling import Style, respell
from cfgdecode.frontends.tools.spellings import Spelling

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
# The keys of these APIs that do not describe the arguments.
_LABELS = {"type", "name", "title", "description", "strict", "annotations", "icons", "meta"}
_LABELS |= {"outputSchema", "output_schema", "return", "execution", "cache_control"}
_LABELS |= {"defer_loading", "input_examples", "allowed_callers", "eager_input_streaming", "async"}
_LIKE_ARGUMENTS = re.compile(
    r"^(?:.*_)?(?:args?|arguments?|param\w*|schema|inputs?|inputschema|properties|required)$", re.I
)
NO_ARGUMENTS = {"type": "object", "properties": {}}
_TEXT = {"type": "string"}
_ONE_INPUT = {"type": "object", "properties": {"input": _TEXT}, "required": ["input"]}
_IN_SLASHES = {"/": r"\/", "\n": r"\n", "\\\n": r"\n"}


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Any  # A schema, a type, a function, or None.
    input_format: Mapping[str, Any] | None = None  # A custom tool's `format`.


class Arguments:
    """What a tool takes: the IR of its JSON, and for a custom tool, the grammar of its input."""

    def __init__(self, tool: Tool) -> None:
        schema, self.json = _lower_arguments(tool)
        self.input, self._tool = _lower_input(tool), tool._replace(parameters=schema)
        self.is_custom = tool.input_format is not None
        self._constraint: Constraint | None = None

    def matcher(self) -> Matcher:
        """A matcher for the bytes of the JSON, with its keys in any order."""
        if self._constraint is None:
            any_order = respell(self.json, Style(Spelling(sorts_keys=True)))
            self._constraint = Constraint(any_order, byte_vocabulary())
        return self._constraint.matcher()

    def __reduce__(self) -> tuple[Any, ...]:
        return Arguments, (self._tool,)  # Respelling knows some nodes by their identity.


def tools_by_name(tools: Any) -> dict[str, Tool]:
    if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable):
        raise GrammarError(f"tools must be a list, not a {type(tools).__name__}")
    found = {}
    for index, definition in enumerate(tools):
        tool = read_tool(definition, f"tools[{index}]")
        if tool.name in found:
            raise GrammarError(f"two tools are named {tool.name!r}")
        found[tool.name] = tool
    return found


def read_tool(definition: Any, place: str) -> Tool:
    if isinstance(definition, Mapping) and callable(definition.get("function")):
        if definition.keys() <= {"type", "function"}:
            definition = definition["function"]
    elif hasattr(definition, "model_dump") and not isinstance(definition, type):
        definition = definition.model_dump()
    if callable(definition):
        named = definition.func if isinstance(definition, partial) else definition
        description = inspect.cleandoc(named.__doc__ or "")
        tool = Tool(getattr(named, "__name__", repr(named)), description, definition)
    else:
        tool = _from_mapping(definition, place)
    if not re.fullmatch(r"[\w.:/ -]+", tool.name):
        allowed = "letters, digits, spaces and _.:/-"
        raise GrammarError(f"{place}: the name {tool.name!r} may have only {allowed}")
    return tool


def _from_mapping(definition: Any, place: str) -> Tool:
    """Chat Completions nests a tool under "function"; the other APIs do not."""
    items = list(definition.items()) if isinstance(definition, Mapping) else []
    for kind in ("function", "custom"):
        if items and isinstance(inner := definition.get(kind), Mapping):
            items = [*inner.items(), *(item for item in items if item[0] != kind)]
    items = [(str(key), value) for key, value in items if value is not None]
    fields = dict(items)
    schemas = [key for key, _ in items if key in _SCHEMA_KEYS]
    # Anthropic calls an ordinary tool "custom". OpenAI's custom tools have no schema.
    kinds = ("function", "custom") if schemas in ([], ["input_schema"]) else ("function",)
    is_custom = fields.get("type") == "custom" and not schemas
    input_format = fields.pop("format", {"type": "text"}) if is_custom else None
    if fields.get("type", "function") not in kinds or not isinstance(fields.get("name"), str):
        raise GrammarError(
            f'{place} must be a function, or like {{"type": "function", "function": {{"name": ..., '
            '"parameters": ...}} or {"name": ..., "input_schema": ...}'
        )
    if len(schemas) > 1:
        raise GrammarError(f'{place} has both "{schemas[0]}" and "{schemas[1]}"; keep one')
    for key in fields:
        is_known = key in _LABELS or key in _SCHEMA_KEYS or key.startswith(("_", "x-"))
        if not is_known and (not schemas or _LIKE_ARGUMENTS.match(key)):
            raise GrammarError(
                f'{place} has the unknown key "{key}". Describe the arguments in '
                'one JSON Schema, under "parameters", "input_schema" or "inputSchema"'
            )
    parameters = fields[schemas[0]] if schemas else _ONE_INPUT if is_custom else None
    # Pydantic must never get a string in place of a type, because it would evaluate it as code.
    if isinstance(parameters, str | bytes | int | float | list | tuple):
        problem = f"they must be a schema for an object, not a {type(parameters).__name__}"
        raise GrammarError(f"in the parameters of tool {fields['name']!r}: {problem}")
    return Tool(fields["name"], fields.get("description", ""), parameters, input_format)


def _lower_arguments(tool: Tool) -> tuple[dict[str, Any], ir.Node]:
    """Each schema is read by itself, so that its references resolve within it."""
    try:
        schema = _schema_of(tool)
        types = schema.get("type", "object")
        if types != "object" and not (isinstance(types, list) and "object" in types):
            raise GrammarError("they must be a schema for an object")
        return schema, read_schema(schema, extra_keys=False, only_objects=True)[0]
    except GrammarError as error:
        raise GrammarError(f"in the parameters of tool {tool.name!r}: {error}") from None


def _grammar_of(tool: Tool) -> tuple[str, str] | None:
    """The syntax and the text of a custom tool's grammar. Chat Completions nests them."""
    match tool.input_format:
        case None | {"type": "text"}:
            return None
        case {"type": "grammar", "syntax": "lark" | "regex" as syntax, "definition": str(text)} | {
            "type": "grammar",
            "grammar": {"syntax": "lark" | "regex" as syntax, "definition": str(text)},
        }:
            return syntax, text
    raise GrammarError(
        f'the format of tool {tool.name!r} must be {{"type": "text"}} or '
        '{"type": "grammar", "syntax": "lark" or "regex", "definition": ...}'
    )


def _lower_input(tool: Tool) -> ir.Node | None:
    if (grammar := _grammar_of(tool)) is None:
        return None
    syntax, text = grammar
    if syntax == "regex":
        escaped = re.sub(r"(?s)\\.|[/\n]", lambda m: _IN_SLASHES.get(m[0], m[0]), text)
        text = f"start: /{escaped}/" if text else 'start: ""'
    try:
        return lower_lark(text, dialect="llguidance")
    except GrammarError as error:
        raise GrammarError(f"in the grammar of tool {tool.name!r}: {error}") from None


def describe_tools(tools: Iterable[Any]) -> list[dict[str, Any]]:
    """The tools in the form of OpenAI's Chat Completions, which is what chat templates read."""
    return list(map(describe, tools_by_name(tools).values()))


def describe(tool: Tool) -> dict[str, Any]:
    name, description, parameters, _ = tool
    if grammar := _grammar_of(tool):
        rules = "It must match this {} grammar:\n{}".format(*grammar)
        parameters = _ONE_INPUT | {"properties": {"input": _TEXT | {"description": rules}}}
    elif not isinstance(parameters, Mapping | None):
        parameters = _python_types().describe_parameters(parameters)
    schema = dict(parameters or NO_ARGUMENTS)
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


def _schema_of(tool: Tool) -> dict[str, Any]:
    source = {} if tool.parameters is None else tool.parameters
    if not isinstance(source, Mapping):
        schema: dict[str, Any] = _python_types().read_parameters(source, tool.name)
        return schema
    schema = dict(source or NO_ARGUMENTS)
    if "properties" not in schema:
        for key, value in schema.items():
            if _is_misplaced(key, value, has_type=isinstance(schema.get("type"), str | list)):
                raise GrammarError(
                    f'"{key}" seems to be an argument, and these belong under "properties": write '
                    f'{{"type": "object", "properties": {{"{key}": ...}}}}'
                )
    found = schema_in(schema)
    assert isinstance(found, dict)
    return found


def _is_misplaced(key: Any, value: Any, has_type: bool) -> bool:
    """Whether `key` seems to be an argument, even one that is named like the keyword "items"."""
    if key in KEYWORDS and (has_type or KEYWORDS[key].group & (OBJECT | LOGIC | ENUM)):
        return False
    is_schemas_own = key in ("$defs", "definitions", "then", "else")
    return isinstance(key, str) and not is_schemas_own and looks_like_field(key, value)


def _python_types() -> ModuleType:
    try:
        from cfgdecode.frontends.schema import python_types
    except ImportError as error:
        raise GrammarError(f"a function or a type needs Pydantic 2 ({error})") from None
    return python_types
