"""How a model writes arguments, as data. XGrammar's `style`s are listed at the end."""

import re
from typing import NamedTuple

from cfgdecode.frontends.schema.keywords import ANY, ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from cfgdecode.frontends.tools.layout import BLANKS, leading_blanks, trailing_blanks, trigger_of

ESCAPING_QUOTES = ('"', "'")
WORDS = {"true": "True", "false": "False", "null": "None"}  # In JSON and in Python.


class Tag(NamedTuple):
    """The layouts between a key and its value, and after the value, for values of `types`.

    A *raw* string has neither quotes nor escapes. It ends at `stop`, and may have `padding`.
    """

    types: int
    before: str
    after: str
    is_raw: bool = False

    @property
    def stop(self) -> str:
        return trigger_of(self.after)

    @property
    def padding(self) -> tuple[str, str]:
        return trailing_blanks(self.before), leading_blanks(self.after)


class Spelling(NamedTuple):
    """By default, JSON.

    Values are *inline*, in JSON's brackets, but with any of `quotes` around a string and any of
    `key_quotes` around a key. Only `ESCAPING_QUOTES` take escapes, and "" leaves a key bare.

    With `tags`, the outermost object has no brackets. Each of its entries is `opener`, a key,
    `key_end` and a tagged value; then, if `closer` is set, the key again and `closer`. If `item` is
    set too, all values are tagged, and an array's items begin with it in place of opener and key.
    """

    quotes: tuple[str, ...] = ('"',)
    key_quotes: tuple[str, ...] = ('"',)
    has_python_words: bool = False
    sorts_keys: bool = False
    tags: tuple[Tag, ...] = ()
    opener: str = ""
    key_end: str = ""
    closer: str | None = None
    separator: str = ""
    item: str | None = None

    @property
    def is_json_inline(self) -> bool:
        return self.quotes == self.key_quotes == ('"',) and not self.has_python_words

    @property
    def item_closer(self) -> str:
        if self.item is None or self.closer is None:
            return ""
        return self.item.removeprefix(self.opener) + self.closer

    def key_regex(self, is_tagged: bool) -> str:
        """The keys without quotes that cannot be taken for what may stand beside them."""
        if not is_tagged:
            marks = ":,{}[]" + self.quotes[0][0]
        else:
            marks = "".join((self.key_end + t.before).lstrip(BLANKS)[:1] for t in self.tags)
            marks += "" if self.opener else ",(){}[]"
        marks = re.escape("".join(sorted(set(marks))))
        return rf"[^\s/{marks}](?:[^\n{marks}]*[^\s{marks}])?"


JSON = Spelling()


def _tags(before: str, after: str, labels: dict[int, str] | None = None) -> tuple[Tag, ...]:
    """Tags with raw strings, and with free whitespace around other values."""
    return tuple(
        Tag(STRING, before.format(label), after, is_raw=True)
        if types == STRING
        else Tag(types, before.format(label) + "\n", "\n" + after)
        for types, label in (labels or {STRING: "", ANY & ~STRING: ""}).items()
    )


def _deepseek(element: str) -> Spelling:
    tags = _tags('" string="{}">', f"</{element}>", {STRING: "true", ANY & ~STRING: "false"})
    return Spelling(tags=tags, opener=f'<{element} name="', separator="\n")


_KIMI_LABELS = {STRING: "string", NUMBER: "number", BOOLEAN: "boolean", NULL: "null"}
_KIMI_LABELS |= {ARRAY: "array", OBJECT: "object"}
_COHERE_LABELS = {STRING: "raw", NUMBER | BOOLEAN | NULL: "json", ARRAY: "list", OBJECT: "dict"}
_MINIMAX = "]<]minimax[>["

STYLES = {
    "json": JSON,
    "qwen_xml": Spelling(
        tags=(
            Tag(STRING, ">\n", "\n</parameter>", is_raw=True),
            Tag(ANY & ~STRING, ">\n", "\n</parameter>"),
        ),
        opener="<parameter=",
        separator="\n",
    ),
    "minimax_xml": Spelling(
        tags=_tags('">', "</parameter>"), opener='<parameter name="', separator="\n"
    ),
    "minimax_m3_xml": Spelling(
        tags=_tags(">", f"{_MINIMAX}</"),
        opener=f"{_MINIMAX}<",
        closer=">",
        separator="\n",
        item=f"{_MINIMAX}<item",
    ),
    "deepseek_xml": _deepseek("｜DSML｜parameter"),
    "deepseek_v4_1_xml": _deepseek("｜DSML｜ parameter"),
    "glm_xml": Spelling(
        tags=_tags("</arg_key>\n<arg_value>", "</arg_value>"), opener="<arg_key>", separator="\n"
    ),
    "cohere_xml": Spelling(
        tags=_tags(' type="{}">', "</cofl:value>", _COHERE_LABELS),
        opener='<cofl:value name="',
        key_end='"',
        separator="\n",
        item="<cofl:value",
    ),
    "kimi_k3_xml": Spelling(
        tags=_tags('" type="{}"<|sep|>', "<|close|>argument<|sep|>", _KIMI_LABELS),
        opener='<|open|>argument key="',
        separator="\n",
    ),
    "gemma": Spelling(quotes=('<|"|>',), key_quotes=("",)),
}
