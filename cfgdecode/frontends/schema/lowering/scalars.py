"""Lowers the strings, numbers, booleans and null of a case to terminals."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.schema.keywords import BOOLEAN, COMPOUND, ENUM, NULL, NUMBER, STRING, Part
from cfgdecode.frontends.schema.logic.base import Logic
from cfgdecode.frontends.schema.logic.case import Case
from cfgdecode.frontends.schema.logic.overlap import finite_values
from cfgdecode.frontends.schema.terminals import spelling
from cfgdecode.frontends.schema.terminals.numbers import (
    Numbers,
    lower_numbers,
    number_terminal,
    spell_number,
)
from cfgdecode.frontends.schema.terminals.strings import read_strings, string_terminal

_ENUM_NAME = "one of the listed values"
_WORDS = {None: "null", True: "true", False: "false"}


def lower_scalars(
    logic: Logic, parts: tuple[Part, ...], types: int, groups: int, canonical: bool = False
) -> list[ir.Node]:
    """One terminal for each type. If `canonical`, each value has one spelling."""
    if groups == ENUM and len(parts) == 1 and types & STRING and "const" not in parts[0]:
        logic.document.spend(len(parts[0]["enum"]), parts[0], "enum")
        with suppress(TypeError):  # The usual enum is all strings, and has nothing to filter.
            return [_enum(list(map(spelling.quote, parts[0]["enum"])))]
    if groups & ENUM:
        return [_literals(finite_values(logic, parts, types & ~COMPOUND, groups), types, canonical)]
    nodes: list[ir.Node] = []
    if types & STRING:
        if groups & STRING:
            nodes.append(string_terminal(read_strings(logic.document, parts), canonical))
        else:
            nodes.append(spelling.CANONICAL_STRING if canonical else spelling.STRING)
    if types & NUMBER:
        if groups & NUMBER:
            nodes.append(lower_numbers(logic.document, parts, types, canonical))
        else:
            nodes.append(number_terminal(Numbers(), types & NUMBER, canonical))
    if types & groups & (NULL | BOOLEAN):
        nodes.append(_literals(finite_values(logic, parts, types, 0), types, canonical))
    else:
        nodes += [spelling.BOOLEAN] if types & BOOLEAN else []
        nodes += [spelling.NULL] if types & NULL else []
    return nodes


def scalar_key(logic: Logic, cases: Iterable[Case]) -> ir.Node:
    """All the scalars of `cases` as one terminal that spells each of them in one way."""
    terminals = [
        node
        for case in cases
        for node in lower_scalars(logic, case.parts, case.types, case.groups, canonical=True)
        if isinstance(node, ir.Terminal)
    ]
    if len(terminals) < 2:
        return ir.choice(terminals)
    return ir.Terminal(ir.choice(terminal.pattern for terminal in terminals), "a new value")


def either(nodes: Iterable[ir.Node]) -> ir.Node:
    """A choice in which all enums are one terminal, so that the parser has one thread for them."""
    enums, others = [], []
    for node in dict.fromkeys(nodes):
        if isinstance(node, ir.Terminal) and node.name == _ENUM_NAME:
            enums.append(node)
        else:
            others.append(node)
    if len(enums) > 1:
        texts = [text for enum in enums for text in ir.children(enum.pattern)]
        enums = [ir.Terminal(ir.Choice(tuple(texts)), _ENUM_NAME)]
    return ir.choice([*enums, *others])


def _literals(values: list[Any], types: int, canonical: bool) -> ir.Node:
    texts = []
    for value in values:
        if isinstance(value, str):
            texts.append(spelling.quote(value))
        elif value is None or isinstance(value, bool):
            texts.append(_WORDS[value])
        else:
            texts += spell_number(value, types, canonical)
    return _enum(texts)


def _enum(texts: list[str]) -> ir.Node:
    return ir.Terminal(ir.Choice(tuple(map(ir.Text, texts))), _ENUM_NAME) if texts else ir.NOTHING
