# The keys that an object has so far, as a regex in the shape of a trie.
#
# Adding a key copies one path, so a set of n keys, with all its earlier versions, takes O(n) space.

from libc.stdint cimport int32_t


cdef RegexId with_word(Regexes rx, RegexId words, Ids& word) except -1:
    cdef Ids others  # By depth: the branches that the word does not take.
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
        for i in range(branches.size()):
            branch = branches[i]
            if rx.at(branch).kind == CONCAT and rx.head(branch) == rx.single_byte[byte]:
                words, branches[i] = rx.either(words, rx.tail(branch)), NOTHING
        others.push_back(rx.union_of(branches))
    words = rx.either(words, EPSILON)
    for i in reversed(range(word.size())):
        words = rx.either(others[i], rx.concat(rx.single_byte[word[i]], words))
    return words
