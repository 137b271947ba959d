# Loads the IR's rules as positions.

cimport cython
from libc.stdint cimport int32_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport move

from cfgdecode import ir
from cfgdecode.errors import GrammarError, VocabularyError


@cython.final
@cython.internal
cdef class RuleLoader:
    cdef Positions ps
    cdef Walker walker
    cdef TokenTable vocabulary
    cdef PatternLoader patterns
    cdef dict loaded
    cdef dict names  # Of the terminals that look ahead, by regex.
    cdef dict rule_names
    cdef list bodies  # By rule. They are loaded in turn, so a chain of rules needs no recursion.
    cdef Ids special_tokens
    cdef bint has_open_end, has_checks, has_sets
    cdef bint checks_text  # Whether some CHECK asks for more than the end of the text.

    def __cinit__(self, Positions ps, Walker walker, TokenTable vocabulary):
        self.ps, self.walker, self.vocabulary = ps, walker, vocabulary
        self.patterns = PatternLoader(walker)
        self.loaded, self.names, self.rule_names, self.bodies = {}, {}, {}, []

    cdef PositionId load_grammar(self, root) except -1:
        """The start position, with every rule measured, ranked and free of left recursion."""
        cdef Positions ps = self.ps
        cdef Ids starts  # By rule: the first position made for its body.
        cdef RuleId rule = 0
        cdef PositionId body
        cdef bint changed = True
        self.add_rule(root)
        while rule < len(self.bodies):
            starts.push_back(ps.nodes.count())
            node = self.bodies[rule]
            body = self.load_members(node) if type(node) is MEMBERS_NODE else self.load(node, 0)
            ps.rules[rule].body = body
            rule += 1
        starts.push_back(ps.nodes.count())
        while changed:  # Callees mostly come after their callers, so few rounds are needed.
            changed = False
            for rule in range(len(self.bodies) - 1, -1, -1):
                changed |= ps.measure_range(starts[rule], starts[rule + 1])
        if self.has_open_end and not ps.at(ps.rules[0].body).guarded:
            narrow_open_ends(ps)
        if self.checks_text:
            LookaheadCycles(ps).rewrite()
        remove_left_recursion(ps)
        return ps.rules[0].body

    cdef RuleId add_rule(self, body) except -1:
        self.bodies.append(body)
        return self.ps.new_rule(FAIL, UNKNOWN)

    cdef PositionId load(self, node, int depth) except -1:
        if type(node) is TEXT_NODE:
            return self.terminal(TERMINAL, self.patterns.load_text(node.text))
        known = self.loaded.get(node)
        if known is None:
            check_nesting(depth)
            spend(16)
            known = self.loaded[node] = self.load_new(node, type(node), depth + 1)
        return known

    cdef PositionId load_new(self, node, type kind, int depth) except -1:
        cdef Positions ps = self.ps
        cdef Ids items
        cdef PositionId id = DONE
        cdef int32_t low, high
        if kind is SEQUENCE_NODE:
            for item in reversed(node.items):
                id = ps.then(self.load(item, depth), id)
            return id
        if kind is CHOICE_NODE:
            for item in node.items:
                items.push_back(self.load(item, depth))
            return ps.one_of(items)
        if kind is REPEAT_NODE:
            low, high = repeat_bound(node.low), repeat_bound(node.high)
            return ps.loop(self.load(node.item, depth), low, high) if low <= high else FAIL
        if kind is RULE_NODE:
            self.rule_names[len(self.bodies)] = node.name
            return ps.node(CALL, self.add_rule(node.body))
        if kind is MEMBERS_NODE:  # The parser keeps the seen keys for each rule.
            return ps.node(CALL, self.add_rule(node))
        if kind is TOKENS_NODE:
            return self.load_tokens(node)
        if kind is ir.SetOpener:
            self.has_sets = True
            return self.terminal(OPENER, self.patterns.load(node.pattern, False, depth))
        id = self.patterns.load(node, False, depth)
        if kind is TERMINAL_NODE and self.walker.rx.at(id).flags & LOOKS_AHEAD:
            self.names[id] = node.name
        return self.terminal(TERMINAL, id)

    cdef PositionId terminal(self, int32_t kind, RegexId regex) except -1:
        cdef Regexes rx = self.walker.rx
        cdef Guard guard = rx.at(regex).guard
        cdef PositionId empty = FAIL
        cdef Ids ways
        if regex == EPSILON:
            return DONE
        if rx.at(regex).shortest == 0 and guard != ANYTHING:
            if is_alive(rx, guard, CAN_MATCH):
                empty, self.has_checks = self.ps.node(CHECK, guard), True
                self.checks_text |= rx.at(guard).first != NO_BYTES
            ways = two_ids(empty, self.terminal(kind, rx.without(regex, EPSILON)))
            return self.ps.one_of(ways)
        self.has_open_end |= rx.at(regex).flags & OPEN_ENDED
        return self.ps.node(kind, regex) if is_alive(rx, regex, CAN_END) else FAIL

    cdef list listed_tokens(self, tuple tokens):
        """The ids and names in `tokens`, with each range written out."""
        cdef list listed = []
        for token in tokens:
            if type(token) is not range:
                listed.append(token)
            elif self.vocabulary.reads_names_as_text:
                listed += token[:1]
            elif token:
                self.vocabulary.checked_id(token[0])
                self.vocabulary.checked_id(token[len(token[:self.vocabulary.size + 1]) - 1])
                spend(len(token) // 16)
                listed += token
        return listed

    cdef list other_tokens(self, list tokens):
        """Every token but these and the end tokens. An id that only pads the mask is no token."""
        cdef TokenTable vocabulary = self.vocabulary
        cdef Trie trie = vocabulary.shared_tables().trie
        cdef TokenId id
        if vocabulary.reads_names_as_text:
            raise GrammarError("'any other token' has no text; compile for a vocabulary instead")
        spend(vocabulary.size // 16)
        cdef set others = {id for id in range(vocabulary.text_size) if trie.length(id)}
        others.update(vocabulary.special_tokens.values())
        for token in tokens:
            if isinstance(token, str) and token not in vocabulary.special_tokens:
                raise VocabularyError(f"the vocabulary has no special token {token!r}")
            others.discard(vocabulary.checked_id(vocabulary.special_tokens.get(token, token)))
        return list(others.difference(vocabulary.eos_token_ids))

    cdef PositionId load_tokens(self, node) except -1:
        cdef TokenTable vocabulary = self.vocabulary
        cdef Ids ids, ways
        cdef bint or_text = node.or_text
        cdef list tokens = self.listed_tokens(node.tokens)
        for token in self.other_tokens(tokens) if node.negated else tokens:
            is_name = isinstance(token, str)
            id = vocabulary.special_tokens.get(token) if is_name else token
            if is_name and (
                vocabulary.reads_names_as_text
                or or_text and (id is None or vocabulary.token_bytes(id))
            ):
                ways.push_back(self.terminal(TERMINAL, self.patterns.load_text(token)))
            elif vocabulary.reads_names_as_text:
                raise GrammarError(f"token {token} has no text; compile for a vocabulary instead")
            elif id is None:
                raise VocabularyError(f"the vocabulary has no special token {token!r}")
            elif id in vocabulary.eos_token_ids:  # A model stops there, so nothing may follow.
                ways.push_back(self.terminal(TERMINAL, self.walker.rx.ahead(EPSILON)))
            else:
                ids.push_back(vocabulary.checked_id(id))
        cdef ListId listed = self.ps.lists.intern_set(ids)
        if listed != NO_IDS:
            extend(self.special_tokens, self.ps.lists.at(listed))
            ways.push_back(self.ps.node(SPECIAL, self.walker.pieces.of_tokens(ids), listed))
        return self.ps.one_of(ways)

    cdef PositionId load_members(self, node) except -1:
        cdef Positions ps = self.ps
        cdef Collection members
        cdef RegexId key
        cdef PositionId id
        cdef Unlisted* unlisted
        cdef Ids keys
        members.order = ir.KEY_ORDERS.index(node.order)
        passable = node.passable if members.order == REQUIRED_ORDER else ()
        for index, (entry, is_required) in enumerate(node.listed):
            id = self.load(entry, 1)
            holds_back = is_required and members.order != ANY_ORDER and index not in passable
            members.keys.push_back(ListedKey(self.key_of(entry, id), index))
            members.listed.push_back(Listed(id, is_required, holds_back))
        sort(members.keys.begin(), members.keys.end())
        for pattern, rest in node.unlisted:
            key = self.patterns.load(pattern, False, 1)
            keys.push_back(self.terminal(KEY, key))
            id = ps.then(keys.back(), self.load(rest, 1))
            texts = INFINITE if key == EPSILON else count_texts(self.walker.rx, key)
            members.unlisted.push_back(Unlisted(id, texts, 0))
        members.used_words = (members.listed.size() + len(node.needed)) // 32 + 1
        for index, rest in node.needed:
            unlisted = &members.unlisted.at(index)
            if unlisted.key_texts == 0:
                return FAIL
            if unlisted.key_texts != INFINITE and not unlisted.tally:
                unlisted.tally = members.used_words
                members.used_words += 1
            unlisted.key_texts = lowered(unlisted.key_texts, 1)
            members.listed.push_back(Listed(ps.then(keys[index], self.load(rest, 1)), True, False))
        for index in range(members.listed.size()):
            if members.listed[index].is_required:
                members.required.push_back(index)
        members.is_indexed, members.last_progress.position = False, FAIL
        members.separator = self.load(node.separator, 1)
        members.low, members.high = repeat_bound(node.low), repeat_bound(node.high)
        ps.collections.push_back(move(members))
        return ps.node(MEMBERS, ps.collections.size() - 1)

    cdef bytes key_of(self, entry, PositionId position):
        """The literal text that an entry begins with, if more follows it."""
        if type(entry) is not SEQUENCE_NODE or self.ps.at(position).kind != THEN:
            return b""
        first = entry.items[0]
        return first.text.encode() if type(first) is TEXT_NODE else b""
