"""Reads YAML as JSON data, with the scalars of YAML 1.2, which OpenAPI prescribes.

PyYAML's own are those of YAML 1.1. There `enum: [no, 12:30, 2024-01-01]` holds a boolean, a number
and a date, and `1e3` is a string.
"""

import re
from typing import Any

import yaml

from cfgdecode.frontends.common.limits import Work

_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(?:\.[0-9]+|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]+)?|[-+]?\.(?:inf|Inf|INF)",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._work = Work("schema_length")

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        self._work.spend(len(node.value), "merging YAML mappings")  # Each merge can double them.

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """As in JSON, every key is a string, `200` and `true` included."""
        if not isinstance(node, yaml.MappingNode):
            raise ValueError(f"expected a mapping{node.start_mark}")
        self.flatten_mapping(node)
        mapping = {self.construct_scalar(k): self.construct_object(v) for k, v in node.value}
        # In `type: [string, null]`, null is the name of a type.
        for key, value in node.value:
            if key.value == "type" and isinstance(value, yaml.SequenceNode):
                names = [item.value for item in value.value]
                if "null" in names and all(type(n) is str and n in _TYPES for n in names):
                    mapping["type"] = names
        return mapping

    def construct_int(self, node: yaml.ScalarNode) -> int:
        digits = self.construct_scalar(node)
        return int(digits, 0 if digits[:2] in ("0o", "0x") else 10)


_TYPES = {"null", "boolean", "integer", "number", "string", "array", "object"}
_Loader.yaml_implicit_resolvers = {
    None: [(_TAG + name, re.compile(rf"(?:{form})\Z")) for name, form in _PLAIN_SCALARS.items()]
}
_Loader.yaml_constructors = {
    tag: construct
    for tag, construct in yaml.SafeLoader.yaml_constructors.items()
    if tag is None or tag.removeprefix(_TAG) in ("null", "bool", "float", "str", "seq", "map")
} | {_TAG + "int": _Loader.construct_int}


def parse_yaml(text: str) -> Any:
    """Raises `ValueError` if `text` is not one YAML document of JSON's types."""
    try:
        return yaml.load(text, _Loader)
    except OverflowError:
        raise ValueError("an escape is beyond U+10FFFF") from None
    except (yaml.YAMLError, LookupError) as error:  # `!!bool maybe` is a `KeyError`.
        raise ValueError(str(error)) from None
