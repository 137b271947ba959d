# The keys that an object has so far, as a regex in the shape of a trie.
#
# Adding a key copies one path, so a set of n keys, with all its earlier versions, takes O(n) space.

from libc.stdint cimport int32_t


cdef RegexId with_word(Regexes rx, RegexId words, Ids& word) except -1:
    cdef Ids others, starts  # The branches that the word does not take, and where each depth's are.
    cdef Ids branches
    cdef int32_t byte
    cdef RegexId branch
    cdef size_t i
    for byte in word:
        branches.clear()
        if rx.at(words).kind == UNION:
            extend(branches, rx.parts(words))
        else:
            branches.push_back(words)
        words = NOTHING
        starts.push_back(others.size())
        for branch in branches:
            if rx.at(branch).kind == CONCAT and rx.head(branch) == rx.single_byte[byte]:
                words = rx.either(words, rx.tail(branch))
            elif branch != NOTHING:
                others.push_back(branch)
    words = rx.either(words, EPSILON)
    for i in reversed(range(word.size())):
        branches.assign(others.begin() + starts[i], others.end())
        others.resize(starts[i])
        branches.push_back(rx.concat(rx.single_byte[word[i]], words))
        words = rx.union_of(branches)
    return words


cdef int32_t count_words(Regexes rx, RegexId id, int depth=0) except -1:
    """An upper bound on the number of texts, which is exact for a set of words."""
    cdef Regex* regex = rx.at(id)
    while regex.kind == CONCAT and rx.at(regex.of.concat.head).kind == BYTES and (
        rx.bytes.count(regex.first) == 1
    ):
        id = regex.of.concat.tail
        regex = rx.at(id)
    if id <= EPSILON or regex.kind == BYTES:
        return id if id <= EPSILON else rx.bytes.count(regex.of.bytes)
    if regex.kind != UNION or depth > MAX_NESTING:
        return INFINITE
    cdef int32_t count = rx.counts.get(id, False)
    cdef RegexId part
    if count == UNKNOWN:
        count = 0
        for part in rx.parts(id).items[:rx.parts(id).count]:
            count = add_lengths(count, count_words(rx, part, depth + 1))
        rx.counts.put(id, False, count)
    return count


cdef inline int32_t known_text_count(Regexes rx, RegexId id) except -1:
    """`count_texts`, remembered. It is 0 for a regex that would need searches."""
    if rx.at(id).flags & INDIRECT:
        return 0
    cdef int32_t count = rx.counts.get(id, True)
    return count if count != UNKNOWN else rx.counts.put(id, True, count_texts(rx, id))
