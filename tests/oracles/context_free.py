"""Random context-free grammars, and a recogniser for them by brute-force fixpoint.

An expression is a tuple: ("text", str), ("class", str), ("rule", index), ("seq", ...),
("alt", ...) or ("repeat", expression, low, high). A grammar is a list of them; rule 0 starts.
"""

BEYOND = -1  # In place of an end offset: the match runs on past the end of the text.


def random_grammar(rng, alphabet):
    count = rng.randint(1, 4)

    def expression(depth):
        roll = rng.random()
        if depth == 0 or roll < 0.2:
            roll = rng.random()
            if roll < 0.4:
                return ("rule", rng.randrange(count))
            if roll < 0.55:
                return ("class", "".join(rng.sample(alphabet, 2)))
            return ("text", "".join(rng.choices(alphabet, k=rng.choice([0, 1, 1, 1, 2]))))
        if roll < 0.8:
            kind = rng.choice(["seq", "alt"])
            return (kind, *(expression(depth - 1) for _ in range(rng.randint(2, 3))))
        bounds = rng.choice([(0, None), (1, None), (0, 1), (2, 3), (2, None), (0, 2)])
        return ("repeat", expression(depth - 1), *bounds)

    return [expression(rng.randint(1, 3)) for _ in range(count)]


def as_gbnf(grammar):
    def name(index):
        return f"r{index}" if index else "root"

    def show(node):
        kind, *parts = node
        if kind == "repeat":
            return f"({show(parts[0])}){{{parts[1]},{parts[2] or ''}}}"
        if kind in ("seq", "alt"):
            return "(" + (" " if kind == "seq" else " | ").join(map(show, parts)) + ")"
        return {"text": '"{}"'.format, "class": "[{}]".format, "rule": name}[kind](parts[0])

    return "".join(f"{name(index)} ::= {show(body)}\n" for index, body in enumerate(grammar))


def judge(grammar, data):
    """Whether the bytes are a text of the language, and whether they begin one."""
    known = {}

    def after(node, starts):
        return {end for start in starts for end in ends(node, start)}

    def literal_ends(literal, start):
        if start != BEYOND and data.startswith(literal, start):
            return {start + len(literal)}
        return {BEYOND} if start == BEYOND or literal.startswith(data[start:]) else set()

    def ends(node, start):
        kind, *parts = node
        if kind == "text":
            return literal_ends(parts[0].encode(), start)
        if kind == "class":
            return {end for char in parts[0] for end in literal_ends(char.encode(), start)}
        if kind == "rule":
            return known.setdefault((parts[0], start), set())
        if kind == "alt":
            return {end for part in parts for end in ends(part, start)}
        reached = {start}
        for part in parts if kind == "seq" else [parts[0]] * parts[1]:
            reached = after(part, reached)
        if kind == "repeat":
            for _ in range(len(data) + 1 if parts[2] is None else parts[2] - parts[1]):
                more = after(parts[0], reached) - reached
                if not more:
                    break
                reached |= more
        return reached

    known[0, 0] = set()
    while True:
        before = dict(known)
        for rule, start in reversed(before):
            known[rule, start] = ends(grammar[rule], start)
        if known == before:
            return len(data) in known[0, 0], bool(known[0, 0] & {len(data), BEYOND})
