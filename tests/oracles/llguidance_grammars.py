"""Random grammars in llguidance's dialect, and llguidance as their judge."""

import functools

import llguidance

ALPHABET = "ab1 "
SPECIAL = {"<eos>": 256, "<t>": 257, "<u>": 258}
PATTERNS = [
    *('"a"', '"b"', '"1"', '"ab"', '"aa"', '"ba"', '" "', '"ab"i', '"a" | "ab"', '"b"{2,3}'),
    *("/a+/", "/[ab]+/", "/[ab][ab1]*/", "/1+/", "/a|ab/", "/1+(a1+)?/", "/a*/", "/a.*?b/"),
    *("/b[^b]*b/", "/(ab)+/", "/a{1,2}/", "/ +1/", "/.+/", "/^1$/", "/[a-z&&[^a]]1?/", '"a".."b"'),
    *("/[ab]+/ & ~/.*ab.*/", "/[a1]{1,3}/ & /a*1*/", '%regex {"substring_words": "ab 1"}'),
    *(
        '/[ab]+/ & ~("ab" | "b")',
        '/a[ab1]*/ & ~"aa" & ~"a1b"',
        '%regex {"substring_chars": "aab1"}',
    ),
    *('%regex {"substring_chunks": ["ab", "1", "a"]}', '("a" | "1")+ "b"?', '["a"] "b"'),
]
# Each needs two characters: after a greedy lexeme, llguidance overlooks a lazy match of one byte.
LEXEME_RULES = [
    *("[lazy]: /.+b/", "[lazy]: /aa+/", '[lazy, capture]: /[ab]+/ "1"', "[lazy]: /(11)*/"),
    *('[suffix="ab"]: /.*/', "[suffix=/1+/]: /[ab]+/", '[suffix="a "]: T0'),
]
IGNORES = [
    *("", "", "", '%ignore " "', "%ignore / +/", '%ignore " "\n%ignore /1b*/'),
    '%ignore " "\n%llguidance {"allow_initial_skip": true}',
    '%ignore / {1,2}/\n%llguidance {"ignore_once": true}',
]


BYTES = tuple(bytes([byte]) for byte in range(256))


class _Tokens:
    """The special tokens come after these."""

    def __init__(self, tokens):
        self.tokens = (*tokens, *(b"\xff" + name.encode() for name in SPECIAL))
        self.special_token_ids = tuple(range(len(tokens), len(self.tokens)))
        self.eos_token_id, self.bos_token_id = len(tokens), None

    def __call__(self, text):
        return list(text.encode() if isinstance(text, str) else text)


@functools.cache
def _tokenizer(tokens=BYTES):
    wrapper = llguidance.TokenizerWrapper(_Tokens(tokens))
    wrapper.is_canonical = False  # Else a mask has only the tokenizer's spelling of forced text.
    return llguidance.LLTokenizer(wrapper)


def matcher_of(grammar, tokens=BYTES):
    source = llguidance.grammar_from("lark", grammar)
    matcher = llguidance.LLMatcher(_tokenizer(tokens), source, log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher


def judge_of(grammar):
    """A function that says whether llguidance accepts a text, or a list of token ids."""
    start = matcher_of(grammar)

    def accepts(text):
        nonlocal start
        matcher = start.deep_copy()
        tokens = text.encode() if isinstance(text, str) else text
        is_valid = all(map(matcher.consume_token, tokens)) and matcher.is_accepting()
        if matcher.get_error().startswith("panic"):  # That poisons a lock which all copies share.
            start = matcher_of(grammar)
        return is_valid

    return accepts


def random_grammar(rng, recursive):
    """With `recursive="nested"`, a rule recurs only in brackets or at its left, as is usual."""
    terminals = [f"T{i}" for i in range(rng.randint(2, 4))]
    rules = ["start", "x-1", "y"][: rng.randint(1, 3)]

    def usable(index):
        if recursive == "nested":
            return [*rules[index + 1 :], *(f'("(" {rule} ")")' for rule in rules)]
        return rules if recursive else rules[index + 1 :]

    def body(others):
        def symbol():
            item = rng.choice([*terminals, *terminals, *others, *others, "w", '"a"', "z"])
            return item + rng.choice([""] * 6 + ["?", "*", "+", "{2}", "{,2}", "{2,}"])

        branches = range(rng.randint(1, 3))
        return " | ".join(" ".join(symbol() for _ in range(rng.randint(1, 3))) for _ in branches)

    lines = [f"{x}: {body(usable(n))}" for n, x in enumerate(rules)]
    for n, rule in enumerate(rules if recursive == "nested" else ()):
        lines[n] += rng.choice(["", f" | {rule} {rng.choice(terminals)}"])
    lines += [f"{name}: {x}" for name, x in zip(terminals, rng.sample(PATTERNS, 4), strict=False)]
    lines += ["w" + rng.choice(LEXEME_RULES), rng.choice(IGNORES)]
    nested = '%lark {\nstart: "b" /1+/ | "a" start\n}'  # It shares the lexer if nothing is ignored.
    return "\n".join([*lines, "z: " + ('"b1"' if lines[-1] else nested) + "\n"])
