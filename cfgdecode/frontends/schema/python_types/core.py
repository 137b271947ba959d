"""One node of a core schema, and a record of which of its constraints have been enforced."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema.python_types.builders import Json

BOUNDS = ("gt", "ge", "lt", "le")
# Our own constraint, on the items of a set and the keys of a dict that has a minimum length:
# two spellings must not validate to equal values.
DISTINCT = "distinct"

# Keys of a core schema that do not affect which JSON is valid, or that only allow more.
_HARMLESS = frozenset(
    """type ref metadata serialization strict fail_fast cls cls_name model_name dataclass_name
    generic_origin computed_fields frozen slots post_init custom_init revalidate_instances
    from_attributes collect_init_only custom_error_type custom_error_message custom_error_context
    auto_collapse mode allow_inf_nan coerce_numbers_to_str python_schema field_name
    default default_factory default_factory_takes_data on_error validate_default""".split()  # noqa: SIM905
)


class Unenforceable(GrammarError):
    """Pydantic checks something that no grammar of ours can."""


class NotJson(Unenforceable):
    """No JSON is valid for a type, so a union leaves that member out."""


class Check(NamedTuple):
    """A constraint. Pydantic runs a *late* one in Python, after the type's own validation."""

    name: str
    value: Any
    late: Callable[[Any], Any] | None = None  # Raises if the constraint is broken.
    is_hint: bool = False  # A user's function comes between, and may have changed the type.


class Site(NamedTuple):
    """Where a type occurs, and the constraints that the enclosing nodes put on it."""

    place: str
    config: Mapping[str, Any]
    checks: tuple[Check, ...] = ()  # In the order in which they run.
    is_hashed: bool = False
    is_key: bool = False


class Core:
    """Whoever calls `get` or `take` must enforce the result. `finish` refuses what is left."""

    def __init__(self, schema: Json, site: Site) -> None:
        self.schema, self.site = schema, site
        self.kind: str = schema["type"]
        self.is_strict = bool(schema.get("strict", site.config.get("strict")))
        self._unread = {key for key, value in schema.items() if value is not None} - _HARMLESS
        self._checks = list(site.checks)

    def get(self, key: str, default: Any = None) -> Any:
        self._unread.discard(key)
        value = self.schema.get(key)
        return default if value is None else value

    def take(self, *names: str) -> list[Check]:
        """The constraints of these names: the node's own, then those from around it."""
        own = [Check(name, value) for name in names if (value := self.get(name)) is not None]
        taken = [check for check in self._checks if check.name in names]
        self._checks = [check for check in self._checks if check.name not in names]
        return own + taken

    def lengths(self, keyword: str) -> Json:
        """The bounds on length, under keywords such as `minItems`."""
        return length_keywords(self.take("min_length", "max_length"), keyword)

    def onward(self, *checks: Check) -> Site:
        """The site of a node that this one wraps. That node takes over the pending constraints."""
        site = self.site._replace(checks=(*checks, *self._checks))
        self._checks = []
        return site

    def child(self, step: str = "", checks: tuple[Check, ...] = ()) -> Site:
        """The site of an item or a field."""
        return Site(self.site.place + step, self.site.config, checks, self.site.is_hashed)

    def refuse(self, cause: str, error: type[Unenforceable] = Unenforceable) -> Unenforceable:
        return error(f"{self.site.place}: {cause}")

    def finish(self) -> None:
        left = [Check(key, self.schema[key]) for key in sorted(self._unread)] + self._checks
        for name, value, _, is_hint in left:
            if is_hint:
                continue
            if name == "grammar":
                raise self.refuse(f"a grammar constrains a str, and not this type ({self.kind})")
            if name == DISTINCT:
                raise self.refuse(
                    "min_length cannot be enforced, as two spellings of an item or a key could "
                    "validate to equal values; use a list, or drop min_length"
                )
            raise self.refuse(
                f"{name}={reprlib.repr(value)} cannot be enforced on this type ({self.kind}); "
                "check it in a validator function of your own"
            )


def not_a_type(function: Any, place: str) -> GrammarError:
    name = getattr(function, "__qualname__", None) or reprlib.repr(function)
    return GrammarError(
        f"{place}: {name} is a function, not a type, and is never run on a model's output. To "
        "have the model write a call of it, use Grammar.from_tools([function])"
    )


def length_keywords(checks: Iterable[Check], keyword: str) -> Json:
    bounds: Json = {}
    for name, value, *_ in checks:
        if name in ("min_length", "max_length"):
            key, tightest = name[:3] + keyword, max if name == "min_length" else min
            bounds[key] = tightest(bounds.get(key, value), value)
    return bounds
