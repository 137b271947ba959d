"""Derives a `ChatFormat` from a chat template, without knowing any model or marker.

The template renders turns whose texts are words that it cannot have by itself. What stands between
those words are the format's gaps. A format that fails `checking` gets a `refusal` and no calls.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import accumulate, pairwise, product
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.tools.checking import check_format
from cfgdecode.frontends.tools.derived_spellings import (
    ONE_STRING,
    PARAMETERS,
    WORD,
    derive_spelling,
)
from cfgdecode.frontends.tools.formats import (
    ANSWER,
    CALL,
    END,
    PLAIN_GAPS,
    PREAMBLE,
    REASONING,
    START,
    TOOL_FORMATS,
    ChatFormat,
    Gap,
    Reasoning,
    named_format,
)
from cfgdecode.frontends.tools.layout import (
    BLANKS,
    ID,
    INDEX,
    MARKER,
    NAME,
    SHORT_ID,
    leading_blanks,
    trigger_of,
)
from cfgdecode.frontends.tools.templates import (
    Call,
    Renderer,
    Template,
    Underivable,
    atoms,
    common_prefix,
    common_suffix,
    is_blank,
    probe_tools,
)

_TOOL, _THOUGHT, _TEXT, _WHOLE_CALL = "qzname", "qzthought", "qztext", "qzwhole"
_PLACES = {_THOUGHT: REASONING, _TEXT: ANSWER, _WHOLE_CALL: CALL}
_PROBE: Call = _TOOL, ONE_STRING
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought", "content")
_LONG_ID = "qzcall_0123456789_{:03}"
_LITERAL = re.compile(r"""(?<=['"])[^\w\s'"\\][^\s'"\\]{2,40}(?=['"])""")
_END_TOKEN = "<qzend>"

Path = list[Gap]


def read_format(format: Any, options: Mapping[str, Any]) -> ChatFormat:
    """The `format` of `Grammar.from_tools`."""
    if isinstance(format, ChatFormat):
        return format
    is_template = isinstance(format, str) and ("{{" in format or "{%" in format)
    if not (is_template or hasattr(format, "apply_chat_template")):
        return named_format(format)
    derived = format_of(format, options)
    if derived.refusal or derived.describes_tools or derived.writes_calls:
        return derived
    return replace(
        derived,
        refusal="the chat template knows nothing of tools, so it has no format for calls. Leave "
        "the format out: generate then describes the tools and a format in the prompt",
    )


def format_of(
    source: Any, options: Mapping[str, Any], messages: Sequence[Mapping[str, Any]] = ()
) -> ChatFormat:
    """The format of the turn after `messages`, for a tokenizer or for a template's text."""
    special, variables = None, {"bos_token": "", "eos_token": _END_TOKEN}
    own = source if isinstance(source, str) else getattr(source, "chat_template", None)
    text = options.get("chat_template") or own
    if not text:
        return _without_template(source)
    holders = source, getattr(source, "tokenizer", None)  # A multimodal processor holds one.
    tokenizer: Any = next((t for t in holders if hasattr(t, "added_tokens_decoder")), None)
    if tokenizer is not None:
        if isinstance(own, Mapping):  # It has several, of which one may be for tools.
            text = tokenizer.get_chat_template(options.get("chat_template"), tools=[])
        added = [
            token.content for token in tokenizer.added_tokens_decoder.values() if token.special
        ]
        special = tuple(dict.fromkeys([*added, *tokenizer.all_special_tokens]))
        variables = tokenizer.special_tokens_map
    ours = ("tools", "chat_template", "continue_final_message", "add_generation_prompt")
    variables = variables | {name: value for name, value in options.items() if name not in ours}
    end_token = variables.get("eos_token") or _END_TOKEN
    follows_result = bool(messages) and messages[-1].get("role") == "tool"
    template = Template(text, variables, repr(variables), special, end_token, follows_result)
    format = _derive(template)
    if not (format.reasoning and messages):
        return format
    # A message may switch reasoning on or off, and the prompt then ends otherwise.
    prompt = ""
    with suppress(Exception):  # The host reports a chat that its template refuses.
        prompt = template.render(messages, format, [], add_generation_prompt=True).rstrip(BLANKS)
    opener, closer = (text.strip(BLANKS) for text in format.reasoning[:2])
    if not opener and prompt.endswith(closer):
        return replace(format, reasoning=None)
    if opener and prompt.endswith(opener):
        return replace(format, reasoning=Reasoning("", format.reasoning.closer))
    return format


def _without_template(tokenizer: Any) -> ChatFormat:
    """mistral-common formats chats in code, in the format of its tokenizer's version."""
    coded = getattr(getattr(tokenizer, "tokenizer", tokenizer), "instruct_tokenizer", None)
    if coded and (version := coded.tokenizer.version.version_num) > 1:
        return TOOL_FORMATS["mistral_args" if version >= 11 else "mistral"]
    plain = ChatFormat(PLAIN_GAPS, describes_tools=False, writes_calls=False)
    return plain.with_calls_of(TOOL_FORMATS["hermes"])


@lru_cache(maxsize=64)
def _derive(template: Template) -> ChatFormat:
    renderer = _renderer(template)
    called = renderer.turn(calls=[_PROBE])
    shape = replace(
        renderer.shape,
        describes_tools=renderer.shows_tools(),
        writes_calls=bool(called and WORD in called[1]),
    )
    try:
        if not shape.writes_calls:
            raise Underivable(f"it does not render calls {renderer.error}".rstrip())
        format = _Derivation(renderer, shape).with_calls()
        check_format(template, format)
        return format
    except GrammarError as error:
        problem = str(error)
    if template.follows_result:  # Many templates are less regular there than their models.
        return _derive(replace(template, follows_result=False))
    # Reasoning and answers may still be known.
    format = replace(shape, gaps=PLAIN_GAPS, special=template.special and ())
    with suppress(GrammarError):
        answering = _Derivation(renderer, shape).answering()
        check_format(template, answering)
        format = answering
    if renderer.prompt is not None and not (shape.describes_tools or shape.writes_calls):
        return format.with_calls_of(TOOL_FORMATS["hermes"])
    refusal = f"the format of tool calls cannot be derived from the chat template: {problem}"
    return replace(format, refusal=f"{refusal}. Name one, if it fits: {', '.join(TOOL_FORMATS)}")


def _renderer(template: Template) -> Renderer:
    """A renderer that gives the template its reasoning and its arguments as it wants them."""

    def having(key: str | None, is_needed: bool = False, as_text: bool = False) -> Renderer:
        shape = ChatFormat(
            (), takes_arguments_as_text=as_text, reasoning_key=key, needs_reasoning_key=is_needed
        )
        return Renderer(template, shape, probe_tools(PARAMETERS, _TOOL))

    def shows(renderer: Renderer, word: str, *turn: Any) -> bool:
        text = (renderer.turn(*turn) or ("", ""))[1]
        return word in text and not re.search(r"""thinking['"], ['"]""", text)  # A printed block.

    def shows_thought(key: str) -> bool:
        turns = [(_TEXT, [], _THOUGHT), ("", [_PROBE], _THOUGHT)]
        return any(shows(having(key, True), _THOUGHT, *turn) for turn in turns)

    key = next(filter(shows_thought, _REASONING_KEYS), None)
    renderers = [having(key, *flags) for flags in product([False, True], repeat=2)]
    writing = [r for r in renderers if shows(r, _TEXT, _TEXT)] or renderers
    return next((r for r in writing if shows(r, WORD, "", [_PROBE])), writing[0])


class _Derivation:
    def __init__(self, renderer: Renderer, shape: ChatFormat) -> None:
        self._renderer, self._template, self._shape = renderer, renderer.template, shape
        self._holes = [(_TOOL, NAME)]  # Regexes, and what they are replaced with in each turn.

    def answering(self) -> ChatFormat:
        """The format without calls."""
        return self._with_special(self._format(None))

    def with_calls(self) -> ChatFormat:
        self._find_holes()
        spelling, arguments = derive_spelling(lambda values: self._text("", [(_TOOL, values)]))
        before, _, after = self._text("", [_PROBE]).partition(arguments)
        head = before[before.find(NAME) :] if NAME in before else ""
        tail = after[: after.rfind(NAME) + 1]
        if not head and (not tail or spelling.tags):
            raise Underivable("its calls do not have the tool's name before their arguments")
        self._holes.append((re.escape(head + arguments + tail), _WHOLE_CALL))
        twice = self._path("", [_PROBE] * 2)
        is_parallel = self._renderer.renders_results([_PROBE] * 2)
        betweens = [gap for gap in twice if gap.source == gap.target and is_parallel]
        format = self._format(betweens)
        return self._with_special(replace(format, heads=(head,), tail=tail, spelling=spelling))

    def _with_special(self, format: ChatFormat) -> ChatFormat:
        names = self._template.special
        return replace(format, special=names and format.used_names(names))

    def _find_holes(self) -> None:
        """Ids differ between calls, and so do the numbers that count them."""
        long = self._renderer.turn(calls=[_PROBE], ids=_LONG_ID)
        takes_any = bool(long and _LONG_ID.format(0) in long[1])
        self._holes.append((r"qzcall\d{3}", ID if takes_any else SHORT_ID))
        runs = [re.split(r"(\d+)", run) for run in self._text("", [_PROBE] * 3).split(WORD)[1:3]]
        if len(runs) == 2 and len(runs[0]) == len(runs[1]):
            for n in range(1, len(runs[0]), 2):
                if runs[0][n] != runs[1][n]:
                    self._holes.append((rf"(?<={re.escape(runs[0][n - 1][-6:])})\d+", INDEX))

    def _text(self, content: str | None, calls: Sequence[Call], reasoning: str = "") -> str:
        """A turn with its holes, or "" if the template has no such turn after this prompt."""
        skipped, text = self._renderer.turn(content, calls, reasoning) or ("", "")
        for pattern, hole in self._holes:
            text = re.sub(pattern, hole, text)
        return "" if reasoning and not is_blank(skipped) else text

    def _path(self, content: str | None, calls: Sequence[Call], reasoning: str = "") -> Path:
        """The gaps of a turn, as far as a model can write it: up to the end token."""
        pieces = re.split(f"({'|'.join(_PLACES)})", self._text(content, calls, reasoning))
        places = [START, *map(_PLACES.__getitem__, pieces[1::2]), END]
        path = [Gap(*pair, text) for pair, text in zip(pairwise(places), pieces[::2], strict=True)]
        return [] if any(self._template.end_token in gap.text for gap in path[:-1]) else path

    def _format(self, betweens: Path | None) -> ChatFormat:
        """Without `betweens`, the gaps between two calls, the format has no calls."""
        turns: list[tuple[int, str | None, list[Call]]] = [(ANSWER, _TEXT, [])]
        if betweens is not None:  # Some templates tell an empty text from none.
            turns += [(CALL, "", [_PROBE]), (CALL, None, [_PROBE])]
        plain, thought = [], []
        for place, content, calls in turns:
            path = self._path(content, calls)
            if [gap.target for gap in path] == [place, END] and "None" not in repr(path):
                plain.append(path)
            elif content is None:
                continue
            else:
                what = "an answer" if place == ANSWER else "a call"
                raise Underivable(f"it does not render {what} once and whole in one turn")
            path = self._path(content, calls, _THOUGHT)
            if [gap.target for gap in path] == [REASONING, place, END]:
                thought.append(path)
        starts = [path[0] for path in plain]
        reasoning, skip, gaps = self._reasoning(starts, thought)
        gaps += self._endings([path[-1] for path in plain], betweens or [])
        if betweens is not None:
            gaps += [*betweens, *self._from_text_to_calls(gaps, starts[0].text, skip, reasoning)]
        # Of gaps that differ only in the blanks at their start, the longest allows the others.
        gaps.sort(key=lambda gap: len(gap.text))
        distinct = {gap._replace(text=gap.text.lstrip(BLANKS)): gap for gap in gaps}
        return replace(self._shape, gaps=tuple(distinct.values()), reasoning=reasoning)

    def _reasoning(self, starts: Path, thought: list[Path]) -> tuple[Reasoning | None, str, Path]:
        """The block, what a rendered turn has in its place, and the gaps that follow either.

        `starts` are the first gaps of turns without reasoning, an answer's first.
        """
        afters = [path[1] for path in thought]
        opener = thought[0][0].text if thought else ""
        if len({gap.target for gap in afters}) > 1:
            closer = reduce(common_prefix, [gap.text for gap in afters])
        elif afters:
            _, place, after = afters[0]
            start = next(gap.text for gap in starts if gap.target == place)
            closer = after.removesuffix(start.lstrip(BLANKS))
            if is_blank(closer) or (place == CALL and closer == after):
                closer = after if place == ANSWER else leading_blanks(after) + trigger_of(after)
        else:
            opener, closer = self._unrendered_block(starts[0].text)
        if not trigger_of(closer):
            return None, "", list(starts)
        gaps = [Gap(START, gap.target, gap.text.removeprefix(closer)) for gap in afters]
        mark, is_open = closer.strip(BLANKS), is_blank(opener)
        if gaps and gaps[0].target == ANSWER:
            skip = starts[0].text.removesuffix(gaps[0].text.lstrip(BLANKS))
        else:
            skip = "".join(starts[0].text.partition(mark)[:2]) * (mark in starts[0].text)
        gaps += [
            gap._replace(text=gap.text[len(common_prefix(gap.text, skip)) :])
            for gap in starts
            if not (is_open and any(after.target == gap.target for after in afters))
        ]
        # A model that never reasons may have a template that writes empty blocks.
        skips = () if is_open else (skip, "") if mark in skip else (skip,)
        return Reasoning(opener, closer, skips), skip, gaps

    def _unrendered_block(self, start: str) -> tuple[str, str]:
        """The opener and closer, for a template that never renders past reasoning.

        Such a template drops what comes before the closer in an answer, or at least names it.
        """
        source, prompt = self._template.source, (self._renderer.prompt or "").rstrip(BLANKS)
        skipped = (self._renderer.turn(_TEXT) or ("", ""))[0]
        literals = {*re.findall(MARKER, source), *_LITERAL.findall(source)}

        def is_dropped(mark: str) -> bool:
            text = self._text(_THOUGHT + mark + _TEXT, [])
            return _TEXT in text and _THOUGHT not in text

        closer = next(filter(is_dropped, sorted(literals, key=lambda text: (len(text), text))), "")
        last = atoms(prompt)[-1] if prompt else ""
        is_unmatched = not is_blank(skipped)
        if (
            not closer
            and re.fullmatch(MARKER, last)
            and (slashed := f"{last[0]}/{last[1:]}") in source
        ):
            closer = slashed * (is_unmatched or start.lstrip(BLANKS).startswith(slashed))
        if not closer:
            is_closed = last.startswith("</") or len(re.findall(MARKER, skipped)) > 1
            if is_unmatched and not (is_closed and re.fullmatch(MARKER, last)):
                raise Underivable(f"its prompt ends in {skipped!r}, and no turn shows what follows")
            return "", ""
        opener = closer.replace("/", "", 1)
        if prompt.endswith(closer) or not (is_unmatched or opener != closer):
            return "", ""
        is_open = is_unmatched or prompt.endswith(opener)
        return "" if is_open else f"{opener}\n", f"\n{closer}\n\n"

    def _endings(self, ends: Path, betweens: Path) -> Iterator[Gap]:
        """The ways to end a turn, from the rendered `ends`, an answer's first.

        Only a model's configuration says which marker is its end token. So a turn may stop before
        any marker of the part that all turns end with, or else before its last marker.
        """
        shared = common_suffix(ends[0].text, ends[1].text) if len(ends) > 1 else ""
        usual = ends[0].text.partition(self._template.end_token)[0]
        is_marked = is_blank(usual) or re.search(MARKER, usual)
        for source, _, text in ends:
            last = re.search(rf"(?![<\[]/)(?:{MARKER})\s*\Z", text)
            first = len(text) - len(shared) if is_blank(shared) else text.find(shared)
            if is_blank(shared) and last:
                first = len(text[: last.start()].rstrip(BLANKS))
            if source == ANSWER and len(ends) == 1 and len(re.findall(MARKER, text)) < 2:
                first = 0
            pieces = re.findall(f"(?s)(?:{MARKER})?(?:(?!{MARKER}).)*", text[first:])
            if not is_marked:  # Nothing tells where its markers part, so all of them may go.
                first = len(text) - len(text.lstrip("}])")) if source == CALL else 0
                pieces = atoms(text[first:]) if source == CALL else [text]
            endings = [*accumulate(pieces, initial=text[:first])]
            # What closes every call must come.
            for gap in betweens if source == CALL and is_marked else ():
                while len(endings) > 1 and gap.text.startswith(endings[1]):
                    del endings[0]
            for ending in endings:
                ending = ending.partition(self._template.end_token)[0]
                yield Gap(source, END, ending if source == CALL else ending.rstrip(BLANKS))

    def _from_text_to_calls(
        self, gaps: Path, answer_start: str, skip: str, reasoning: Reasoning | None
    ) -> Path:
        path = self._path(_TEXT, [_PROBE])
        if [gap.target for gap in path] == [ANSWER, CALL, END] and trigger_of(path[1].text):
            start = path[0].text
            if start.strip(BLANKS) == answer_start.strip(BLANKS):
                return [path[1]]
            if reasoning is None or start != reasoning.opener:
                opening = Gap(START, PREAMBLE, start.removeprefix(skip))
                return [opening, path[1]._replace(source=PREAMBLE)]
        # A template may leave out the text before calls, but models write it all the same.
        starts = [gap for gap in gaps if gap.source == START]
        if all(is_blank(gap.text) for gap in starts if gap.target == ANSWER):
            is_marker = re.compile(r"[^\w{`].{2,}").fullmatch  # Prose could hold anything else.
            return [g._replace(source=ANSWER) for g in starts if is_marker(trigger_of(g.text))]
        return []
