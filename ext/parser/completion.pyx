# Looking ahead from a state: the text that is forced, and the shortest way to the end.

from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport reverse
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from cfgdecode.errors import DeadEnd

cdef enum:
    MAX_FORCED_BYTES = 1 << 16
    EXACT_SEARCH_SLACK = 2000  # Steps that an exact search may take beyond the lower bound.

# Of equally short completions, the one in plain characters is wanted.
cdef bytes BYTE_PREFERENCE = bytes(dict.fromkeys([
    *b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ \n",
    *range(0x21, 0x7F), *range(0x80, 0xF5), *range(0x80),
]))

cdef struct Reached:
    StateId state
    Input symbol  # Or a token, in a search by tokens.
    int32_t parent, length
    int32_t tried  # How many symbols have been tried from here.

cdef struct Spelled:  # The best spelling of a prefix ends with `token`, which begins at `start`.
    TokenId token
    int32_t start, length


cdef StateId find_forced_bytes(Parser parser, StateId state, Ids& forced) except -1:
    """Returns the state after them."""
    cdef int32_t only, choices, byte
    cdef TokenId token
    while not parser.can_end(state) and forced.size() < MAX_FORCED_BYTES:
        only = choices = 0
        for token in parser.special_tokens:
            choices += 2 * (parser.scan(state, FIRST_SPECIAL + token) != NO_STATE)
        byte = next_byte(parser.first_bytes(state), 0)
        while byte < 256 and choices <= 1:
            if parser.scan(state, byte) != NO_STATE:
                only, choices = byte, choices + 1
            byte = next_byte(parser.first_bytes(state), byte + 1)
        if choices != 1:
            break
        forced.push_back(only)
        state = parser.scan(state, only)
    return state


cdef list find_forced_tokens(Parser parser, StateId state):
    """The forced bytes as tokens, up to where a token could reach past them."""
    cdef Trie trie = parser.walker.trie
    cdef Ids forced
    cdef StateId after = find_forced_bytes(parser, state, forced)
    cdef NodeId node
    cdef size_t start = 0, i
    cdef list tokens = spell(trie, forced, False), kept = []
    for token in tokens:
        node = trie.child(0, forced[start])
        for i in range(start + 1, forced.size()):
            node = trie.child(node, forced[i]) if node else 0
            if not node:
                break
        if node and has_token_below(parser, node, after):
            break
        kept.append(token)
        start += trie.length(token)
    return kept


cdef bint has_token_below(Parser parser, NodeId node, StateId state) except -1:
    cdef Trie trie = parser.walker.trie
    cdef NodeId child
    cdef StateId after
    for child in range(trie.nodes[node].first_child, trie.children_end(node)):
        after = parser.scan(state, trie.label[child])
        if after != NO_STATE and (
            trie.token_at(child) != NO_TOKEN or has_token_below(parser, child, after)
        ):
            return True
    return False


cdef list spell(Trie trie, Ids& symbols, bint whole):
    """The fewest tokens for `symbols`. Failing that, None if `whole`, else those for a prefix."""
    cdef vector[Spelled] best  # By the length of the prefix.
    cdef int32_t count = symbols.size(), start, end
    cdef NodeId node
    cdef TokenId token
    cdef list tokens = []
    best.resize(count + 1, Spelled(NO_TOKEN, 0, INFINITE))
    best[0].length = 0
    for start in range(count):
        node = 0
        for end in range(start, count if best[start].length != INFINITE else start):
            if symbols[end] >= FIRST_SPECIAL:
                node, token = 0, symbols[end] - FIRST_SPECIAL if end == start else NO_TOKEN
            else:
                node = trie.child(node, <uint8_t>symbols[end])
                token = trie.token_at(node)
            if token != NO_TOKEN and best[start].length + 1 <= best[end + 1].length:
                best[end + 1] = Spelled(token, start, best[start].length + 1)
            if not node:
                break
    while best[count].length == INFINITE:
        if whole:
            return None
        count -= 1
    while count:
        tokens.append(best[count].token)
        count = best[count].start
    return tokens[::-1]


cdef list find_completion(Parser parser, StateId state):
    cdef Ids symbols, path
    cdef Input symbol
    cdef uint8_t byte
    for byte in BYTE_PREFERENCE:
        symbols.push_back(byte)
    for symbol in parser.special_tokens:
        symbols.push_back(FIRST_SPECIAL + symbol)
    if search_completion(parser, state, symbols, False, path):
        tokens = spell(parser.walker.trie, path, True)
        if tokens is not None:
            return tokens
    # Some bytes come only inside longer tokens, so that text cannot be spelled: search by tokens.
    symbols = parser.special_tokens
    for symbol in parser.walker.trie.by_rank:
        symbols.push_back(symbol)
    if search_completion(parser, state, symbols, True, path):
        return path
    raise DeadEnd("no sequence of this vocabulary's tokens can finish the text")


cdef bint search_completion(
    Parser parser, StateId state, Ids& symbols, bint by_tokens, Ids& path
) except -1:
    """A* on the parser's lower bound. Where that is exact, the search makes no detour."""
    cdef int64_t steps = EXACT_SEARCH_SLACK + 2 * <int64_t>parser.shortest(state)
    cdef int weight = 0 if parser.checks_text else 1  # The bound counts a lookahead as a byte.
    cdef int found = search_best_first(parser, state, symbols, by_tokens, weight, steps, path)
    if found == UNDECIDED:  # Trusting the bound more gives a short completion quickly.
        found = search_best_first(parser, state, symbols, by_tokens, 4, -1, path)
    return found == ALIVE


cdef int search_best_first(
    Parser parser, StateId start, Ids& symbols, bint by_tokens, int weight, int64_t steps, Ids& path
) except -1:
    cdef vector[Reached] reached
    cdef priority_queue[pair[int64_t, int64_t]] queue  # Least estimate first, then the furthest.
    cdef Memo lengths = new_scratch()
    cdef const ByteSet* first
    cdef Reached here
    cdef int32_t index, length, known
    cdef StateId after, alike
    cdef Input symbol
    cdef int64_t estimate, later
    reached.push_back(Reached(start, 0, UNKNOWN, 0, 0))
    lengths.put(start, 0, 0)
    queue.push(pair[int64_t, int64_t](-weight * <int64_t>parser.shortest(start), pack(0, INFINITE)))
    while not queue.empty() and steps != 0:
        steps -= 1
        estimate, index = -queue.top().first, INFINITE - low_of(queue.top().second)
        here = reached[index]
        if parser.can_end(here.state):
            path.clear()
            while index:
                path.push_back(reached[index].symbol)
                index = reached[index].parent
            reverse(path.begin(), path.end())
            return ALIVE
        first = parser.first_bytes(here.state)
        if here.tried == <int32_t>symbols.size():
            queue.pop()
        while reached[index].tried < <int32_t>symbols.size():
            symbol = symbols[reached[index].tried]
            reached[index].tried += 1
            if by_tokens:
                after = parser.after_token(here.state, symbol)
                length = here.length + max(parser.walker.trie.length(symbol), 1)
            elif symbol >= FIRST_SPECIAL or has_byte(first, symbol):
                after, length = parser.scan(here.state, symbol), here.length + 1
            else:
                continue
            spend(4)
            if after == NO_STATE:
                continue
            alike = parser.for_search(after)
            known = lengths.get(alike, 0)
            if known != UNKNOWN and known <= length:
                continue
            lengths.put(alike, 0, length)
            later = length + weight * <int64_t>parser.shortest(after)
            queue.push(pair[int64_t, int64_t](-later, pack(length, INFINITE - reached.size())))
            reached.push_back(Reached(after, symbol, index, length, 0))
            if later <= estimate - (weight - 1):  # As good as can be; the rest can wait.
                break
    return DEAD if queue.empty() else UNDECIDED
