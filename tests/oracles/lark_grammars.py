"""Random Lark grammars whose terminals get in each other's way, and Lark as their judge."""

from lark.exceptions import LarkError

ALPHABET = "ab1 "
PATTERNS = [
    *('"a"', '"b"', '"1"', '"ab"', '"aa"', '"ba"', '" "', '"ab"i', '"a" | "ab"', '"b"~2..3'),
    *("/a+/", "/[ab]+/", "/[ab][ab1]*/", "/1+/", "/a|ab/", "/ab|a/", "/1+(a1+)?/", "/a+?b?/"),
    *("/a.*?b/", "/b[^b]*b/", "/a(?=b)/", "/[ab]+(?!1)/", r"/a[ab]*\b/", "/b.*?(?<!a)b/"),
    *("/(ab)+/", "/a{1,2}/", "/ +1/", "/.+/", "/1$/", "/(?>a+)b?/", "/(a|)+b/"),
]


def random_lark(rng):
    terminals = [f"T{i}" for i in range(rng.randint(2, 4))]
    rules = ["start", "x", "y"][: rng.randint(1, 3)]

    def symbol():
        return rng.choice(terminals * 2 + rules) + rng.choice(["", "", "", "", "?", "*", "+"])

    def body():
        count = rng.randint(1, 3)
        return " | ".join(
            " ".join(symbol() for _ in range(rng.randint(1, 3))) for _ in range(count)
        )

    lines = [f"{rule}: {body()}" for rule in rules]
    for terminal, pattern in zip(terminals, rng.sample(PATTERNS, 4), strict=False):
        lines.append(f"{terminal}{rng.choice(['', '', '', '.2'])}: {pattern}")
    lines += rng.choice([[], ['%ignore " "'], ["%ignore / +/"], ['%ignore " "', "%ignore /1b*/"]])
    return "\n".join(lines) + "\n"


def parses(parser, text):
    try:
        parser.parse(text)
    except (LarkError, IndexError):  # Lark's indenter raises IndexError on some bad input.
        return False
    except RuntimeError as error:  # Lark has parsed it twice, and fails to pick a tree.
        assert "multiple start symbol items" in str(error)
    return True
