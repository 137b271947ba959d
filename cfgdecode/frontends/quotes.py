"""A stretch of a given text. This module marks the places where one may start and end.

A missing mark would keep a model from the passage that it means, while a spare one only allows
another true quote. So in doubt a place is marked.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
import regex

from cfgdecode import ir
from cfgdecode._core import limits
from cfgdecode.errors import GrammarError

Marks = Iterator[tuple[int, int]]  # Each is an index of a character, and the bits for that place.

_START, _END = ir.Excerpt.START, ir.Excerpt.END
# Only a dictionary could find the words of these scripts, so each letter counts as one. Korean has
# spaces, but joins particles to its nouns.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{scx=Katakana}\p{Hangul}\p{Bopomofo}\p{Yi}\p{Line_Break=SA}"
_WORD = rf"""
    [\w--[{_UNSPACED}]]
    (?: [\p{{M}}[\w--[{_UNSPACED}]]]++
      | (?<=\d) [.,] (?=\d)
      | (?<=[nN]) ['’] (?=[tT]\b)            # "can" is not a quote from "can't".
    )*+
  | (?<=\S) (?P<closing> (?=[\p{{Terminal_Punctuation}}\p{{Pe}}\p{{Pf}}]) \X )
  | \p{{Regional_Indicator}}{{2}}            # A flag. On a run of them, \X takes quadratic time.
  | (?=\S) \X
"""
_BETWEEN_SENTENCES = r"""
    (?: (?<! \p{Sentence_Terminal} | … | \b(?:Mr|Mrs|Ms|Dr|Prof|vs|e\.g|i\.e) )
        [\p{Sentence_Terminal}…]++
        (?: (?P<end> [\p{Pe}\p{Pf}\p{Pi}"'*_] | \[ [\w\ ,–\-]{1,20} \] )*+ (?=\s|\Z)
          | (?<![.．…]) (?P<end> [\p{Pe}\p{Pf}] )*+ (?: (?<!\p{ASCII}{2}) | (?!\p{ASCII}) )
        )
        (?P<gap> \s*+ )
      | (?<=\S) (?P<gap> [^\S\n]*+ \n (?: [^\S\n]*+ \n \s*+ | \s*+ (?!\p{Ll}) ) | \s*+ \Z )
      | (?<=\p{Thai}) (?P<gap> \s++ ) (?=\p{Thai})
      | \A \s*+
    )
    (?= (?P<opening> (?: [-+*•\#>]{1,6} | \(? \w{1,3} \) | \[ \d{1,3} \] ) [ \t]{1,4} )?
        (?P<opening> [\p{Ps}\p{Pi}"'*_] ){0,4}
    )
"""


def read_quote(source: str | Sequence[str], by: str | Sequence[str]) -> ir.Node:
    """The stretches of `source` that are made of whole words, characters, sentences or chunks."""
    if _is_chunks(source) and by == "word":
        source, by = "".join(source), source
    if not isinstance(source, str):
        raise GrammarError(
            "the source must be a string, or a list of chunks without `by`; "
            "for several sources, join their quotes with Grammar.any_of"
        )
    limits.check("text_length", len(source), "the length of the source")
    try:
        text = source.encode()
    except UnicodeEncodeError as error:
        raise GrammarError(
            f"the source has half a surrogate pair at index {error.start}, which cannot be written"
        ) from None
    marks = bytearray([_START | _END if by == "character" else 0]) * (len(source) + 1)
    for index, bits in _marks(source, by):
        marks[index] |= bits
    if not source or not any(marks):
        raise GrammarError("there is nothing to quote, as the source or its chunks are blank")
    is_between_characters = np.frombuffer(text + b" ", np.uint8) & 0xC0 != 0x80
    byte_marks = np.zeros(len(text) + 1, np.uint8)
    byte_marks[is_between_characters] = np.frombuffer(marks, np.uint8)
    return ir.Terminal(ir.Excerpt(text, byte_marks.tobytes()), "a quote")


def _is_chunks(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(chunk, str) for chunk in value)


def _marks(source: str, by: str | Sequence[str]) -> Marks:
    if _is_chunks(by):
        yield from _chunk_marks(source, by)
    elif by == "word":
        for word in _compiled(_WORD).finditer(source):
            yield word.start(), 0 if word.lastindex else _START
            yield word.end(), _END
    elif by == "sentence":
        yield from _sentence_marks(source) if source.strip() else ()
    elif by != "character":
        raise GrammarError('by must be "word", "character", "sentence" or a list of strings')


def _sentence_marks(source: str) -> Marks:
    """A sentence may be quoted with or without its bullet, quotation marks and footnotes."""
    for between in _compiled(_BETWEEN_SENTENCES).finditer(source):
        ends = between.starts("end") + between.starts("gap")
        yield from ((index, _END) for index in ends)
        yield from ((index, _START) for index in [between.end(), *between.ends("opening")])


def _chunk_marks(source: str, chunks: Iterable[str]) -> Marks:
    end = 0
    for number, chunk in enumerate(chunks):
        if (start := source.find(chunk, end)) < 0:
            where = "after the chunks before it" if chunk in source else "at all"
            raise GrammarError(f"chunk {number}, {chunk[:40]!r}, is not in the source {where}")
        end = start + len(chunk)
        if chunk:
            yield from ((start, _START), (end, _END))


@cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.VERBOSE | regex.VERSION1)
