"""Grows a tree of likely tokens, best first, while the next node is likely enough to be worth it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from heapq import heappop, heappush

from cfgdecode._core import Matcher
from cfgdecode.decoding.drafts.habits import NOTHING, Habits
from cfgdecode.decoding.drafts.place import Place
from cfgdecode.decoding.drafts.sources import Sources
from cfgdecode.decoding.drafts.tree import Tree
from cfgdecode.errors import DeadEnd, LimitExceeded

MAX_NODES = 64
_MAX_REST = 15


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
        self._misses = self._rest = 0

    def draft(
        self, min_chance: float = 0.15, max_depth: int = MAX_NODES, chain: bool = False
    ) -> Tree:
        """The tokens that have at least `min_chance` of being written. A `chain` has no branches."""
        tree, self._drafted = Tree([self._last_token]), {}
        # Guessing takes time too. After many passes without a hit, try only now and then.
        if self._rest and not self._place.matcher.forced_bytes():
            self._rest -= 1
            return tree
        self._misses += 1
        self._rest = min(self._misses // 6, _MAX_REST)
        places = [self._place]
        queue: list[tuple[float, int, int]] = []
        with suppress(LimitExceeded, DeadEnd):  # If the text does go there, its own mask says so.
            self._offer(queue, tree, places, min_chance, max_depth, chain)
            while queue and len(tree) < MAX_NODES:
                minus_chance, parent, token = heappop(queue)
                if (place := self._after(places[parent], token)) is not None:
                    self._drafted[places[parent], token] = place
                    places.append(place)
                    tree.add(token, parent, -minus_chance)
                    self._offer(queue, tree, places, min_chance, max_depth, chain)
        return tree

    def advance(self, token: int) -> None:
        place, sources = self._place, self._sources
        after = self._drafted.get((place, token))
        if after is not None:
            self._misses = self._rest = 0
        elif (after := self._after(place, token)) is None:
            raise ValueError(f"the grammar does not allow token {token} here")
        if place.guesses:
            self._habits.learn(place.guesses, place.chances, token)
        if place.contexts[1:]:
            layout = token if token in sources.speller.layout else NOTHING
            for context in place.contexts:
                self._habits.layout.note(context, layout)
            sources.recent.note(place.contexts[1], layout)
        for gap, word in after.ended:
            sources.words.add(gap, word)
        self._place, self._last_token = after, token

    def _after(self, place: Place, token: int) -> Place | None:
        speller, message = self._sources.speller, self._sources.words.message
        if not 0 <= token < len(speller.texts):
            return None
        return place.after(token, speller.texts[token], token in speller.layout, message)

    def _offer(
        self,
        queue: list[tuple[float, int, int]],
        tree: Tree,
        places: list[Place],
        min_chance: float,
        max_depth: int,
        chain: bool,
    ) -> None:
        """Queue the children of the newest node."""
        node, place = len(tree) - 1, places[-1]
        if tree.depths[node] >= max_depth:
            return
        if not place.guesses:
            self._sources.ask(place)
        chances: dict[int, float] = {}
        for guess, chance in zip(place.guesses, place.chances, strict=True):
            chances[guess.token] = chances.get(guess.token, 0.0) + chance * tree.chances[node]
        children = [
            (-chance, node, token)
            for token, chance in chances.items()
            if chance >= min_chance and token != NOTHING and token not in self._ends
        ]
        for child in sorted(children)[: 1 if chain else None]:
            heappush(queue, child)
