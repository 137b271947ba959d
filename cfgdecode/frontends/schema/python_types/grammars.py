"""A grammar as a constraint on a string, as in `Annotated[str, Grammar.quote(source)]`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import CoreSchema, core_schema

from cfgdecode import ir
from cfgdecode.frontends.schema.python_types.builders import Json
from cfgdecode.frontends.schema.python_types.core import Core
from cfgdecode.frontends.schema.terminals.patterns import ReadyPattern
from cfgdecode.ir.graph import first_irregular, reachable


@dataclass(eq=False, repr=False)  # The default repr tells any two apart in a cache's key.
class InGrammar:
    """A validator, so that Pydantic checks data from elsewhere too."""

    root: ir.Node
    explain: Callable[[str], str | None]

    def __call__(self, value: Any) -> Any:
        if problem := self.explain(value) if isinstance(value, str) else "it is not a string":
            raise ValueError(f"the field's grammar does not accept this value: {problem}")
        return value

    def after(self, schema: CoreSchema) -> CoreSchema:
        """As with Pydantic's own constraints, None passes where the type is optional."""
        if schema["type"] == "nullable":
            return {**schema, "schema": self.after(schema["schema"])}
        return core_schema.no_info_after_validator_function(self, schema)


def in_grammar(core: Core, root: ir.Node) -> Json:
    """The strings of a grammar. A JSON string is one terminal, so the grammar must be regular."""
    nodes = reachable(root)
    # A terminal's lookbehind would see the terminals before it, once they are joined.
    in_terminals = reachable(*(node for node in nodes if isinstance(node, ir.Terminal)))
    if (
        first_irregular(root, {})
        or any(isinstance(node, ir.LalrTable | ir.TokenLimit) for node in nodes)
        or any(isinstance(node, ir.Lookbehind) for node in in_terminals)
    ):
        raise core.refuse(
            "this grammar cannot be enforced inside a string; use a quote, a regex, choices, or "
            "rules without recursion, tokens or a lexer"
        )
    return {"type": "string", "pattern": ReadyPattern(root)}
