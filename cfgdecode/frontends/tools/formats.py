"""How a model writes its turn, as data. The named formats are at the end.

A turn is a path through a few *places*: from START, by way of free text and calls, to END. A `Gap`
is the layout on the way from one place to another. A reasoning block may come before all that.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from cfgdecode._core import TokenTable
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition import special_names, split_at_names
from cfgdecode.frontends.tools.layout import NAME, SHORT_ID
from cfgdecode.frontends.tools.spellings import JSON, Spelling

# A PREAMBLE is the text before calls, in the formats that mark it otherwise than an ANSWER.
START, REASONING, ANSWER, PREAMBLE, CALL, END = range(6)


class Gap(NamedTuple):
    source: int
    target: int
    text: str


class Reasoning(NamedTuple):
    """A turn without reasoning has one of `skips`. There are none if the prompt opens the block."""

    opener: str
    closer: str
    skips: tuple[str, ...] = ()


@dataclass(frozen=True)
class ChatFormat:
    """The markers of a model's turn. A call is one of `heads`, its arguments, and `tail`."""

    gaps: tuple[Gap, ...]
    heads: tuple[str, ...] = ()
    tail: str = ""
    spelling: Spelling = JSON
    reasoning: Reasoning | None = None
    special: tuple[str, ...] | None = ()  # Names of special tokens; None if the vocabulary decides.
    refusal: str | None = None  # Why the format of calls is not known.

    # What the chat template wants to be given.
    describes_tools: bool = True
    writes_calls: bool = True
    takes_arguments_as_text: bool = False
    reasoning_key: str | None = None
    needs_reasoning_key: bool = False

    @property
    def has_parallel_calls(self) -> bool:
        return any(gap.source == gap.target == CALL for gap in self.gaps)

    @property
    def is_plain(self) -> bool:
        """Whether an answer is all there is to a turn without calls."""
        stripped = {gap._replace(text=gap.text.strip()) for gap in self.gaps}
        return self.reasoning is None and stripped.issuperset(PLAIN_GAPS)

    @property
    def before_answer(self) -> str:
        """What comes before an answer without reasoning. The prompt may have opened a block."""
        texts = {(source, target): text for source, target, text in reversed(self.all_gaps())}
        return texts[START, ANSWER] if (START, ANSWER) in texts else texts[REASONING, ANSWER]

    def all_gaps(self) -> list[Gap]:
        """The gaps, with those into, out of and past the reasoning block."""
        if self.reasoning is None:
            return list(self.gaps)
        opener, closer, skips = self.reasoning
        gaps = [Gap(START, REASONING, opener)]
        for source, target, text in self.gaps:
            if source == START:
                gaps.append(Gap(REASONING, target, closer + text))
                gaps += [Gap(START, target, skip + text) for skip in skips]
            else:
                gaps.append(Gap(source, target, text))
        return gaps

    def used_names(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those that occur in the format. A vocabulary may have thousands of others."""
        texts = repr((self.all_gaps(), self.heads, self.tail, self.spelling))
        return tuple(name for name in names if repr(name)[1:-1] in texts)

    def for_vocabulary(self, vocabulary: TokenTable) -> Self:
        """With its special tokens, and without its end tokens, since masks are quicker so."""
        ends = [n for n, i in vocabulary.special_tokens.items() if i in vocabulary.eos_token_ids]

        def cut(gap: Gap) -> Gap:
            return gap._replace(text=split_at_names(gap.text, tuple(ends))[0])

        gaps = dict.fromkeys(cut(gap) if gap.target == END else gap for gap in self.gaps)
        special = (
            self.used_names(special_names(vocabulary)) if self.special is None else self.special
        )
        return replace(self, gaps=tuple(gaps), special=special)

    def with_calls_of(self, named: "ChatFormat") -> Self:
        """This format, with the calls of `named` written where an answer's text would be."""
        gaps = [gap for gap in self.gaps if {gap.source, gap.target} <= {START, ANSWER, END}]
        opener = next(gap.text for gap in gaps if gap.source == START)
        ends = [gap.text for gap in gaps if gap.target == END]
        for gap in named.gaps:
            if gap.source == CALL and gap.target == END:
                gaps += [gap._replace(text=gap.text + end) for end in ends]
            elif gap.target == CALL:
                gaps.append(gap._replace(text=opener * (gap.source == START) + gap.text))
        return replace(
            self,
            gaps=named.gaps if named.reasoning else tuple(gaps),  # It describes whole turns.
            heads=named.heads,
            tail=named.tail,
            spelling=named.spelling,
            reasoning=named.reasoning or self.reasoning,
            special=None if self.special is None else (*self.special, *(named.special or ())),
            refusal=None,
        )


PLAIN_GAPS = Gap(START, ANSWER, ""), Gap(ANSWER, END, "")


def _named(
    openers: list[str], heads: list[str], betweens: list[str], closers: list[str], *special: str
) -> ChatFormat:
    gaps = [Gap(source, CALL, text) for source in (START, ANSWER) for text in openers]
    gaps += [Gap(CALL, CALL, closer + text) for closer in closers for text in betweens]
    gaps += [Gap(CALL, END, closer) for closer in closers]
    return ChatFormat((*PLAIN_GAPS, *gaps), tuple(heads), special=special)


_HERMES = _named(
    ['<tool_call>\n{"name": "'],
    [f'{NAME}", "arguments": '],
    ['<tool_call>\n{"name": "'],
    ["}\n</tool_call>\n"],
    "<tool_call>",
    "</tool_call>",
)
_LLAMA3 = _named(
    ['<|python_tag|>{"name": "'],
    [f'{NAME}", "parameters": '],
    [';\n{"name": "'],
    ["}"],
    "<|python_tag|>",
)
_MISTRAL_IDS = ["}", f', "id": "{SHORT_ID}"}}']
_MISTRAL_GAPS = (
    *_named(['[TOOL_CALLS][{"name": "', '[TOOL_CALLS] [{"name": "'], [], [], []).gaps,
    *(Gap(CALL, CALL, closer + ', {"name": "') for closer in _MISTRAL_IDS),
    *(Gap(CALL, END, closer + "]") for closer in _MISTRAL_IDS),
)
# Its template names the tool before the channel, and its models mostly after it.
_HARMONY_CALLS = " to=functions.", "<|channel|>commentary to=functions."
_HARMONY = ChatFormat(
    (
        Gap(START, ANSWER, "<|channel|>final<|message|>"),
        Gap(START, PREAMBLE, "<|channel|>commentary<|message|>"),
        *(Gap(START, CALL, text) for text in _HARMONY_CALLS),
        *(Gap(PREAMBLE, CALL, f"<|end|><|start|>assistant{text}") for text in _HARMONY_CALLS),
        Gap(ANSWER, END, ""),
        Gap(CALL, END, ""),
    ),
    tuple(
        f"{NAME}{channel}{kind}json<|message|>"
        for channel in ("", "<|channel|>commentary")
        for kind in (" ", " <|constrain|>", "<|constrain|>")
    ),
    reasoning=Reasoning("<|channel|>analysis<|message|>", "<|end|><|start|>assistant", ("",)),
    special=("<|start|>", "<|end|>", "<|channel|>", "<|constrain|>", "<|message|>"),
)

TOOL_FORMATS = {
    "hermes": _HERMES,
    "qwen": _HERMES,
    # The tag may be left out when the reply opens with its calls.
    "llama3": replace(_LLAMA3, gaps=(*_LLAMA3.gaps, Gap(START, CALL, '\n{"name": "'))),
    "mistral": ChatFormat(_MISTRAL_GAPS, _HERMES.heads, special=("[TOOL_CALLS]",)),
    "mistral_args": _named(
        ["[TOOL_CALLS]"],
        [f"{NAME}[ARGS]", f"{NAME}[CALL_ID]{SHORT_ID}[ARGS]"],
        ["[TOOL_CALLS]"],
        [""],
        *("[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"),
    ),
    "harmony": _HARMONY,
}


def named_format(name: object) -> ChatFormat:
    if not isinstance(name, str) or name not in TOOL_FORMATS:
        raise GrammarError(
            f"no tool format {name!r:.60}; there are {', '.join(TOOL_FORMATS)}. Or give the "
            "model's tokenizer or the text of its chat template"
        )
    return TOOL_FORMATS[name]
