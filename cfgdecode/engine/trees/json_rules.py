"""The rules by which the text of any schema becomes a tree, once it is known to be valid."""

from functools import cache

from cfgdecode import ir
from cfgdecode.frontends.regex.reader import read_regex


def _leaf(regex: str, name: str = "") -> ir.Node:
    return ir.Terminal(read_regex(regex.replace(" ", r"[ \t\r\n]*")), name)


def _listed(opening: str, item: ir.Node, closing: str) -> ir.Node:
    items = ir.Sequence((item, ir.Repeat(ir.Sequence((_leaf(" , "), item)))))
    return ir.Sequence((_leaf(f"{opening} "), ir.optional(items), _leaf(f" {closing}")))


@cache
def json_value() -> ir.Node:
    value = ir.Rule("")
    string = ir.Rule("string", _leaf(r'"(?:[^"\\]|\\.)*"', "STRING"))
    pair = ir.Rule("pair", ir.Sequence((string, _leaf(" : "), value)))
    value.body = ir.choice(
        [
            ir.Rule("object", _listed(r"\{", pair, r"\}")),
            ir.Rule("array", _listed(r"\[", value, r"\]")),
            string,
            ir.Rule("number", _leaf("[-0-9][-+.0-9eE]*", "NUMBER")),
            *(ir.Rule(word, ir.Text(word)) for word in ("true", "false", "null")),
        ]
    )
    return value
