"""Negation can demand *some* property of a kind. This chooses the properties that are of it.

Such a property is a *witness*. One witness may meet several demands, and a class of keys may
supply several witnesses, which the engine then keeps distinct.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from cfgdecode.frontends.schema.keywords import Internal, Schema
from cfgdecode.frontends.schema.logic.base import Logic
from cfgdecode.frontends.schema.logic.shapes import ObjectShape
from cfgdecode.frontends.schema.lowering.keys import KeyClass

_CHOICE_COST = 30


class Witness(NamedTuple):
    key: str | int  # A name, or the index of a class of keys.
    value: Schema


Witnesses = tuple[Witness, ...]


def choose_witnesses(
    logic: Logic, shape: ObjectShape, named: dict[str, Schema], classes: list[KeyClass]
) -> list[Witnesses]:
    """An object meets the demands of `shape` exactly if it has all the witnesses of one choice."""
    choices: list[Witnesses] = [()]
    for part in shape.demands:
        keys, values = part[Internal.SOME_PROPERTY]
        candidates: dict[str | int, Schema] = {
            index: own.value for index, own in enumerate(classes) if id(keys) in own.inside
        }
        candidates |= {name: own for name, own in named.items() if logic.has_string(keys, name)}
        certain = [Witness(name, named[name]) for name in shape.required]
        distinct = {}
        for old in choices:
            is_met = any(
                key in candidates and logic.implies(value, values)
                for key, value in (*old, *certain)
            )
            for new in [old] if is_met else _extended(logic, old, candidates, values):
                logic.document.spend(_CHOICE_COST + 2 * len(named), part)
                distinct[frozenset(Counter((key, id(own)) for key, own in new).items())] = new
        choices = list(distinct.values())
    return choices


def _extended(
    logic: Logic, old: Witnesses, candidates: dict[str | int, Schema], values: Schema
) -> Iterator[Witnesses]:
    """Each way to have a witness whose value fits `values`: one of `old`, or a new one."""
    names = {key for key, _ in old if isinstance(key, str)}
    options = [(old[:i] + old[i + 1 :], *own) for i, own in enumerate(old) if own.key in candidates]
    options += [(old, key, value) for key, value in candidates.items() if key not in names]
    for others, key, value in options:
        if logic.cases(narrowed := logic.algebra.all_of([value, values])):
            yield *others, Witness(key, narrowed)
