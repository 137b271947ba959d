"""Judges of trees for the random grammars of `context_free`.

Here a tree is `(rule, children)`, and a child is a tree or a single character.
"""


def as_ebnf(grammar):
    def show(node):
        kind, *parts = node
        if kind == "repeat":
            return f"({show(parts[0])}){{{parts[1]},{parts[2] or ''}}}"
        if kind in ("seq", "alt"):
            return "(" + (", " if kind == "seq" else " | ").join(map(show, parts)) + ")"
        if kind == "class":
            return "(" + " | ".join(f'"{char}"' for char in parts[0]) + ")"
        return f'"{parts[0]}"' if kind == "text" else f"r{parts[0]}"

    return "".join(f"r{index} = {show(body)} ;\n" for index, body in enumerate(grammar))


def plain(tree):
    children = []
    for child in tree.children:
        children += child if isinstance(child, str) else [plain(child)]
    return int(tree.data[1:]), children


def is_derivation(grammar, tree):
    """Whether the children of every node spell its rule's body."""
    rule, children = tree

    def ends(node, starts):
        kind, *parts = node
        if kind == "text":
            size = len(parts[0])
            return {at + size for at in starts if children[at : at + size] == list(parts[0])}
        if kind in ("class", "rule"):
            wanted = list(parts[0]) if kind == "class" else parts
            return {at + 1 for at in starts if at < len(children) and children[at][0] in wanted}
        if kind == "alt":
            return {end for part in parts for end in ends(part, starts)}
        for part in parts if kind == "seq" else [parts[0]] * parts[1]:
            starts = ends(part, starts)
        if kind == "repeat":
            for _ in range(len(children) if parts[2] is None else parts[2] - parts[1]):
                starts = starts | ends(parts[0], starts)
        return starts

    subtrees = [child for child in children if isinstance(child, tuple)]
    is_spelled = len(children) in ends(grammar[rule], {0})
    return is_spelled and all(is_derivation(grammar, subtree) for subtree in subtrees)


class LeftRecursion(Exception):
    pass


def first_by_backtracking(grammar, text):
    """Earlier alternatives and longer repeats first. A turn that is optional must read text."""

    def parses(node, at, open_rules):
        kind, *parts = node
        if kind in ("text", "class"):
            for option in [parts[0]] if kind == "text" else parts[0]:
                if text.startswith(option, at):
                    yield at + len(option), list(option)
        elif kind == "rule":
            if (parts[0], at) in open_rules:
                raise LeftRecursion
            for end, children in parses(grammar[parts[0]], at, {*open_rules, (parts[0], at)}):
                yield end, [(parts[0], children)]
        elif kind == "alt":
            for part in parts:
                yield from parses(part, at, open_rules)
        elif kind == "repeat" and parts[1:] == [0, 1]:
            yield from parses(("alt", parts[0], ("seq",)), at, open_rules)
        elif kind == "seq" and not parts:
            yield at, []
        else:
            is_optional, rest = False, ("seq", *parts[1:])
            if kind != "seq":
                item, low, high = parts
                is_optional = not low
                rest = ("seq",) if high == 1 else ("more", item, max(low - 1, 0), high and high - 1)
            for middle, head in parses(parts[0], at, open_rules):
                if middle > at or not is_optional:
                    for end, tail in parses(rest, middle, open_rules):
                        yield end, head + tail
            if is_optional:
                yield at, []

    return next(trees[0] for end, trees in parses(("rule", 0), 0, ()) if end == len(text))
