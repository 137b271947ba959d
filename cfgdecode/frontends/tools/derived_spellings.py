"""Finds how a template writes arguments, from calls that differ in one key or one value."""

import re
from collections.abc import Callable
from os.path import commonprefix
from typing import Any

from cfgdecode.frontends.schema.keywords import ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from cfgdecode.frontends.tools.layout import BLANKS
from cfgdecode.frontends.tools.spellings import ESCAPING_QUOTES, Spelling, Tag
from cfgdecode.frontends.tools.templates import Underivable, atoms, is_blank

# The keys are named after their types. The words are such that no template has them by itself.
WORD, OTHER_WORD, AWKWARD = "qzvalue", "qzother", "qz <a> & 'b'\n\"c\" \\ é"
ONE_STRING = {"qzs": WORD}
PARAMETERS = {
    "qza": {"type": "array", "items": {"type": "string"}},
    "qzb": {"type": "boolean"},
    "qzf": {"type": "number"},
    "qzi": {"type": "integer"},
    "qzn": {"type": "string"},  # It is given null, a type that some templates cannot describe.
    "qzo": {"type": "object", "properties": {"qzs": {"type": "string"}}},
    "qzs": {"type": "string"},
    "qzt": {"type": "string"},
}
_SCALARS = [
    (NUMBER, "qzi", 7351, "7351"),
    (NUMBER, "qzf", 73.5, r"73\.5"),
    (BOOLEAN, "qzb", True, "[Tt]rue"),
    (NULL, "qzn", None, "null|None"),
]
_QUOTE = r"[^\s\[\]{}:,]*?"
_OBJECT = re.compile(rf"\{{\s*(?P<key>{_QUOTE})qzs(?P=key)\s*:\s*(?P<q>\S+?){WORD}(?P=q)\s*\}}")
_ARRAY = re.compile(rf"\[\s*(?P<q>\S+?){WORD}(?P=q)\s*,\s*(?P=q){OTHER_WORD}(?P=q)\s*\]")

Render = Callable[[dict[str, Any]], str]  # The turn with one call that has these arguments.


def derive_spelling(render: Render) -> tuple[Spelling, str]:
    """The spelling, and its text for the arguments `ONE_STRING`."""
    one = render(ONE_STRING)
    two = render({"qzt": OTHER_WORD, **ONE_STRING})
    words = render({"qzb": True}) + render({"qzo": {"qzb": True}}) + render({"qzn": None})
    spelling = Spelling(
        has_python_words="True" in words or "None" in words,
        sorts_keys=two.find("qzs") < two.find("qzt"),
    )
    if whole := _OBJECT.search(one):
        return _with_quotes(spelling, [whole["q"]], whole["key"]), whole[0]
    entries = _Entries(render, one, spelling)
    return entries.spelling(), entries.text


def _with_quotes(spelling: Spelling, quotes: list[str], key_quote: str) -> Spelling:
    """Python takes either quote, and switches between them by itself."""
    others = ESCAPING_QUOTES if "'" in (*quotes, key_quote) else ()
    key_quotes = (key_quote, *others) if key_quote else ("",)
    return spelling._replace(
        quotes=tuple(dict.fromkeys([*quotes, *others])), key_quotes=tuple(dict.fromkeys(key_quotes))
    )


def _unfit(what: str) -> Underivable:
    return Underivable(f"its calls write {what} in a way that fits no known kind of format")


class _Entries:
    """Compares calls with no, one and two arguments, for a format that tags each argument."""

    def __init__(self, render: Render, one: str, spelling: Spelling) -> None:
        self._render = render
        self._head, self.text, self._tail = _inserted(render({}), one)
        opener, _, rest = self.text.partition("qzs")
        after = rest.partition(WORD)[2]
        closer = after.partition("qzs")[2] if "qzs" in after else None
        second = self.text.replace("qzs", "qzt").replace(WORD, OTHER_WORD)
        two = render({**ONE_STRING, "qzt": OTHER_WORD})
        between = re.search(f"(?s){re.escape(self.text)}(.*){re.escape(second)}", two)
        if not between:
            raise _unfit("a second argument")
        self._base = spelling._replace(opener=opener, closer=closer, separator=between[1])

    def _tagged(self, key: str, value: Any) -> str:
        """The text between the key and the entry's closer, or "" if there is no such entry."""
        base, text = self._base, self._render({key: value})
        start = self._head + base.opener + key
        end = self._tail if base.closer is None else key + base.closer + self._tail
        return text[len(start) : len(text) - len(end)] * text.startswith(start) * text.endswith(end)

    def _tag(self, types: int, key: str, value: Any, pattern: str) -> Tag | None:
        text = self._tagged(key, value)
        # A label such as type="null" comes before the value.
        found = list(re.finditer(pattern, text))
        return Tag(types, text[: found[-1].start()], text[found[-1].end() :]) if found else None

    def spelling(self) -> Spelling:
        string = self._tag(STRING, "qzs", WORD, WORD)
        number, *others = (self._tag(*probe) for probe in _SCALARS)
        if string is None or number is None:
            raise _unfit("strings or numbers")
        scalars = [number]
        scalars += [
            tag or number._replace(types=p[0]) for tag, p in zip(others, _SCALARS[1:], strict=True)
        ]
        quote = string.before.removeprefix(number.before)
        if quote and string == Tag(STRING, number.before + quote, quote + number.after):
            strings, quotes = [number._replace(types=STRING)], [quote]
        else:
            awkward = self._tag(STRING, "qzs", AWKWARD, re.escape(AWKWARD))
            strings = [tag._replace(is_raw=True) for tag in (string, awkward) if tag]
            quotes = []
            if not string.stop:
                raise _unfit("the end of a string")
        array, entry = self._tagged("qza", [WORD, OTHER_WORD]), self._tagged("qzo", ONE_STRING)
        items, members = _ARRAY.search(array), _OBJECT.search(entry)
        if items and members:
            compounds = [
                Tag(types, found.string[: found.start()], found.string[found.end() :])
                for types, found in ((ARRAY, items), (OBJECT, members))
            ]
            base = _with_quotes(self._base, [items["q"], members["q"], *quotes], members["key"])
        else:
            base, compounds = self._nested(string, array, entry)
        merged: dict[Tag, int] = {}
        for tag in (*strings, *scalars, *compounds):
            layouts = tag._replace(types=0, before=tag.before.removeprefix(base.key_end))
            merged[layouts] = merged.get(layouts, 0) | tag.types
        return base._replace(tags=tuple(tag._replace(types=types) for tag, types in merged.items()))

    def _nested(self, string: Tag, array: str, entry: str) -> tuple[Spelling, list[Tag]]:
        """For a format that tags the entries of inner objects and the items of arrays too."""
        base = self._base
        before, has_entry, after = entry.partition(self.text)
        closer = "" if base.closer is None else rf"[\w:.-]+{re.escape(base.closer)}"
        value = f"{re.escape(string.after)}{closer}"
        pattern = rf"(?s)(.*)(.+?){WORD}{value}(?P<next>.+){OTHER_WORD}{value}(?P<after>.*)"
        if not has_entry or not (found := re.fullmatch(pattern, array)):
            raise _unfit("arrays or objects")
        opening = found["next"].removeprefix(base.separator.strip(BLANKS)).lstrip(BLANKS)
        # What an item's tag lacks of an entry's belongs to the key, as a closing quote does.
        shared = commonprefix([opening[::-1], string.before[::-1]])[::-1]  # noqa: RUF071
        first = array.partition(opening + WORD)[0]
        base = base._replace(
            item=opening.removesuffix(shared), key_end=string.before.removesuffix(shared)
        )
        return base, [Tag(ARRAY, first, found["after"]), Tag(OBJECT, before, after)]


def _inserted(without: str, whole: str) -> tuple[str, str, str]:
    """Splits `whole` around the entry that it has and `without` lacks. Blanks do not count."""
    pieces = atoms(whole)
    places = [n for n, atom in enumerate(pieces) if not is_blank(atom)]
    kept = [atom for atom in atoms(without) if not is_blank(atom)]
    solid = [pieces[n] for n in places]
    extra = len(solid) - len(kept)
    splits = []
    for start in range(len(kept) + 1 if extra > 0 else 0):
        if solid[:start] == kept[:start] and solid[start + extra :] == kept[start:]:
            low, high = places[start], places[start + extra - 1] + 1
            head, entry, tail = map("".join, (pieces[:low], pieces[low:high], pieces[high:]))
            if 0 <= entry.find("qzs") < entry.find(WORD):
                splits.append((head, entry, tail))
    if not splits:
        raise _unfit("their arguments")
    # Where markers repeat, the split can slide. A value should keep the marker that ends it.
    return next((split for split in splits if not split[1].endswith(WORD)), splits[0])
