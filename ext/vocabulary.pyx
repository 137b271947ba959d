# A vocabulary's trie, and the current generation of the tables that its grammars share.

from cpython.long cimport PyLong_AsLongAndOverflow
from libc.stdint cimport int32_t
from libcpp.algorithm cimport find

from weakref import WeakSet

from cfgdecode.errors import VocabularyError

cdef enum:
    MAX_VOCABULARY = 1 << 26


cdef class TokenTable:
    """The native part of `cfgdecode.Vocabulary`."""

    cdef readonly int32_t size
    cdef readonly int32_t text_size  # One more than the highest id that is text.
    cdef readonly tuple eos_token_ids
    cdef readonly dict special_tokens
    cdef readonly bint drops_leading_space
    cdef public bint reads_names_as_text  # For running a grammar with special tokens on text.
    cdef int32_t mask_words
    cdef Ids end_tokens
    cdef Trie trie
    cdef Walker walker
    cdef object users  # The constraints whose tables rest on `walker`.

    def __init__(self, tokens, tuple eos_token_ids, size, special_tokens, drops_leading_space):
        if self.trie is not None:
            raise VocabularyError("a vocabulary cannot be initialised twice; make a new one")
        if not 0 < size <= MAX_VOCABULARY:
            raise VocabularyError(f"size is {size}; it must be from 1 to {MAX_VOCABULARY:,}")
        self.size, self.mask_words = size, (size + 31) // 32
        self.eos_token_ids, self.special_tokens = eos_token_ids, dict(special_tokens)
        self.drops_leading_space = drops_leading_space
        cdef list spellings = list(tokens)
        self.end_tokens.clear()
        for token in eos_token_ids:
            self.end_tokens.push_back(self.checked_id(token))
            if token < len(spellings):
                spellings[token] = None
        while spellings and not spellings[len(spellings) - 1]:
            spellings.pop()
        if len(spellings) > size:
            raise VocabularyError(f"size is {size:,}, but the text tokens need {len(spellings):,}")
        self.text_size = len(spellings)
        self.trie = Trie(spellings)

    def token_bytes(self, token_id):
        """What a token adds to the text, or None if it is never text."""
        self.check_initialised()
        cdef int32_t token = self.checked_id(token_id), length = self.trie.length(token)
        return self.trie.spelling(token)[:length] if length else None

    def tokens_short_of(self, bytes text not None):
        """The tokens that spell a beginning of `text`, but not all of it."""
        self.check_initialised()
        cdef int32_t node = 0, rank
        cdef list tokens = []
        for byte in text[:len(text) - 1]:
            node = self.trie.child(node, byte)
            if not node:
                break
            for rank in range(self.trie.nodes[node].start, self.trie.own_end(node)):
                tokens.append(self.trie.by_rank[rank])
        return tokens

    cdef inline int check_initialised(self) except -1:
        if self.trie is None:
            raise VocabularyError(
                f"this {type(self).__name__} has no tokens: its __init__ must call "
                "super().__init__(tokens, eos_token_ids)"
            )
        return 0

    cdef inline int32_t checked_id(self, token_id) except -1:
        cdef int overflow = 0
        cdef long token = PyLong_AsLongAndOverflow(token_id, &overflow)
        if not 0 <= token < self.size:
            raise VocabularyError(f"token id {token_id} is outside a vocabulary of {self.size:,}")
        return <int32_t>token

    cdef inline bint is_end_token(self, int32_t token) noexcept:
        return find(self.end_tokens.begin(), self.end_tokens.end(), token) != self.end_tokens.end()

    cdef Walker current_walker(self):
        self.check_initialised()
        if self.walker is None or self.walker.meter.is_over_budget():
            self.start_generation()
        return self.walker

    cdef int start_generation(self) except -1:
        cdef Constraint user
        users, self.users = self.users, WeakSet()
        self.walker = Walker(self.trie, self.mask_words)
        for user in list(users or ()):  # An idle constraint must not keep the old tables alive.
            user.parser = None
        return 0
