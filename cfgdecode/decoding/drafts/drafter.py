"""Grows a tree of likely tokens, best first, and prunes it to the nodes that pay for themselves.

Time is counted in passes. Every node costs `token_cost`. One that the model walks repays that, as
its token had to be read anyway. But it saves a pass only so far as the token after it was in doubt:
the next tree would have run through a certain token just as well. So a branch is kept for the
doubtful places that it reaches, and an unlikely one that ends in certain tokens is cut.
"""

from collections.abc import Iterable
from contextlib import suppress
from heapq import heappop, heappush

from cfgdecode._core import Matcher
from cfgdecode.decoding.drafts.costs import MAX_TOKEN_COST, TOKEN_COST, least_chance
from cfgdecode.decoding.drafts.habits import NOTHING, Habits
from cfgdecode.decoding.drafts.place import Place
from cfgdecode.decoding.drafts.sources import Sources
from cfgdecode.decoding.drafts.tree import Tree
from cfgdecode.errors import DeadEnd, LimitExceeded

MAX_NODES = 96
_LEAST_DOUBT = 0.05
_MISSES_PER_REST, _MAX_REST = 8, 7


class Drafter:
    """Drafts for one text. Tell it every token that is chosen, drafted or not, with `advance`.

    It works on a fork of `matcher`, which stands where `prompt_ids` end.
    """

    def __init__(
        self, matcher: Matcher, prompt_ids: Iterable[int], habits: Habits | None = None
    ) -> None:
        prompt, vocabulary = list(prompt_ids), matcher.constraint.vocabulary
        if not prompt:
            raise ValueError("a drafter needs a prompt of at least one token")
        self._habits, self._ends = habits or Habits(), vocabulary.eos_token_ids
        self._sources = Sources(vocabulary, prompt, self._habits)
        self._place = Place(matcher.fork(), self._sources.words.message.start)
        self._last_token = prompt[-1]
        self._drafted: dict[tuple[Place, int], Place] = {}
        self._tree: Tree | None = None  # Until its first token is chosen.
        self._misses = self._rest = 0

    def draft(
        self, token_cost: float = TOKEN_COST, max_depth: int = MAX_NODES, chain: bool = False
    ) -> Tree:
        """A tree for the next pass, in which a token takes `token_cost` of the time of a pass.

        A `chain` has no branches.
        """
        tree, self._drafted = Tree([self._last_token]), {}
        if token_cost > MAX_TOKEN_COST:
            return tree
        # Guessing takes time too. After many passes without a hit, try only now and then.
        if self._rest and not self._place.gap:
            self._rest -= 1
            return tree
        with suppress(LimitExceeded, DeadEnd):  # If the text does go there, its own mask says so.
            doubts = self._grow(tree, least_chance(token_cost), max_depth, chain)
            pairs = zip(tree.chances, doubts, strict=True)
            gains = [p * (token_cost + _LEAST_DOUBT + doubt) - token_cost for p, doubt in pairs]
            tree = tree.pruned(gains)
        self._tree = tree
        return tree

    def advance(self, token: int) -> None:
        place, sources = self._place, self._sources
        after = self._drafted.get((place, token)) or self._after(place, token)
        if after is None:
            raise ValueError(f"the grammar does not allow token {token} here")
        if self._tree is not None:
            self._misses = 0 if self._tree.child(0, token) else self._misses + 1
            self._tree, self._rest = None, min(self._misses // _MISSES_PER_REST, _MAX_REST)
        if place.guesses:
            self._habits.learn(place.guesses, place.chances, token)
        if place.contexts:
            layout = token if token in sources.speller.layout else NOTHING
            for context in place.contexts:
                self._habits.layout.note(context, layout)
            sources.recent.note(place.contexts.style, layout)
        for gap, word in after.ended:
            sources.words.add(gap, word)
        self._place, self._last_token = after, token

    def _grow(self, tree: Tree, least: float, max_depth: int, chain: bool) -> list[float]:
        """Returns, for each node, the chance that the best guess after it is wrong."""
        places, doubts = [self._place], []
        queue: list[tuple[float, int, int]] = []
        while True:
            node = len(tree) - 1
            children = self._children(places[node]) if tree.depths[node] < max_depth else []
            doubts.append(1 - children[0][0] if children else 1.0)
            for chance, token in children[: 1 if chain else None]:
                if (chance := chance * tree.chances[node]) >= least:
                    heappush(queue, (-chance, node, token))
            if not queue or len(tree) == MAX_NODES:
                return doubts
            minus_chance, parent, token = heappop(queue)
            place = self._after(places[parent], token)
            assert place is not None  # Sources only guess what the grammar allows.
            self._drafted[places[parent], token] = place
            places.append(place)
            tree.add(token, parent, -minus_chance)

    def _children(self, place: Place) -> list[tuple[float, int]]:
        """Chances and tokens, the best first. No pass need read an end token."""
        if not place.guesses:
            self._sources.ask(place)
        chances: dict[int, float] = {}
        for guess, chance in zip(place.guesses, place.chances, strict=True):
            if guess.token != NOTHING and guess.token not in self._ends:
                chances[guess.token] = chances.get(guess.token, 0.0) + chance
        return sorted(((chance, token) for token, chance in chances.items()), reverse=True)

    def _after(self, place: Place, token: int) -> Place | None:
        speller, message = self._sources.speller, self._sources.words.message
        if not 0 <= token < len(speller.texts):
            return None
        return place.after(token, speller.texts[token], token in speller.layout, message)
