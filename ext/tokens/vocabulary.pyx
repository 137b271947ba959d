# A vocabulary's trie, and the current generation of the tables that its grammars share.

cimport cython
from cpython.long cimport PyLong_AsLongAndOverflow
from libc.stdint cimport int32_t
from libcpp.algorithm cimport find

from weakref import WeakSet

from cfgdecode.errors import VocabularyError

cdef enum:
    MAX_VOCABULARY = 1 << 26


@cython.final
@cython.internal
cdef class SharedTables:
    """The current generation of the tables for one trie and one width of mask."""

    cdef Trie trie
    cdef int32_t mask_words
    cdef Walker walker
    cdef object users  # The constraints whose tables rest on `walker`.

    def __cinit__(self, Trie trie, int32_t mask_words):
        self.trie, self.mask_words, self.users = trie, mask_words, WeakSet()

    cdef Walker current_walker(self):
        cdef Constraint user
        if self.walker is None or self.walker.meter.is_over_budget():
            users, self.users = self.users, WeakSet()
            self.walker = Walker(self.trie, self.mask_words)
            for user in list(users):  # An idle constraint must not keep the old tables alive.
                user.parser = None
        return self.walker


cdef class TokenTable:
    """The native part of `cfgdecode.Vocabulary`."""

    cdef readonly int32_t size
    cdef readonly int32_t text_size  # One more than the highest id that is text.
    cdef readonly tuple eos_token_ids
    cdef readonly dict special_tokens
    cdef readonly bint drops_leading_space
    cdef bint reads_names_as_text  # For running a grammar with special tokens on plain text.
    cdef int32_t mask_words
    cdef Ids end_tokens
    cdef SharedTables tables  # None until `__init__` has succeeded.

    def __init__(self, tokens, tuple eos_token_ids, size, special_tokens, drops_leading_space):
        if self.tables is not None:
            raise VocabularyError("a vocabulary cannot be initialised twice; make a new one")
        if not 0 < size <= MAX_VOCABULARY:
            raise VocabularyError(f"size is {size}; it must be from 1 to {MAX_VOCABULARY:,}")
        self.size, self.mask_words = size, (size + 31) // 32
        self.eos_token_ids, self.special_tokens = eos_token_ids, dict(special_tokens)
        self.drops_leading_space = drops_leading_space
        self.end_tokens = [self.checked_id(token) for token in eos_token_ids]
        cdef SharedTables tables = self.tables_for(tokens)
        self.text_size = tables.trie.spelling_start.size() - 1
        if self.text_size > size:
            raise VocabularyError(f"size is {size:,}, but the text tokens need {self.text_size:,}")
        if tables.mask_words != self.mask_words:
            tables = SharedTables(tables.trie, self.mask_words)
        self.tables = tables

    cdef SharedTables tables_for(self, tokens):
        cdef SharedTables other
        if isinstance(tokens, TokenTable):
            other = (<TokenTable>tokens).shared_tables()
            if not any([other.trie.length(token) for token in self.eos_token_ids]):
                return other
            tokens = map(tokens.token_bytes, range(tokens.text_size))
        cdef list spellings = list(tokens)
        for token in self.eos_token_ids:
            if token < len(spellings):
                spellings[token] = None
        while spellings and not spellings[len(spellings) - 1]:
            spellings.pop()
        return SharedTables(Trie(spellings), self.mask_words)

    @property
    def memory_bytes(self):
        """About how much its trie and caches hold now. Other vocabularies may share them."""
        cdef SharedTables tables = self.shared_tables()
        return tables.trie.memory_bytes() + (tables.walker.meter.bytes if tables.walker else 0)

    def token_bytes(self, token_id):
        """What a token adds to the text, or None if it is never text."""
        cdef Trie trie = self.shared_tables().trie
        cdef TokenId token = self.checked_id(token_id)
        cdef int32_t length = trie.length(token)
        return trie.spelling(token)[:length] if length else None

    def tokens_short_of(self, bytes text not None):
        """The tokens that spell a beginning of `text`, but not all of it."""
        cdef Trie trie = self.shared_tables().trie
        cdef NodeId node = 0
        cdef int32_t rank
        cdef list tokens = []
        for byte in text[:len(text) - 1]:
            node = trie.child(node, byte)
            if not node:
                break
            for rank in range(trie.nodes[node].start, trie.own_end(node)):
                tokens.append(trie.by_rank[rank])
        return tokens

    cdef inline SharedTables shared_tables(self):
        if self.tables is None:
            raise VocabularyError(
                f"this {type(self).__name__} has no tokens: its __init__ must call "
                "super().__init__(tokens, eos_token_ids)"
            )
        return self.tables

    cdef inline TokenId checked_id(self, token_id) except -1:
        cdef int overflow = 0
        cdef long token = PyLong_AsLongAndOverflow(token_id, &overflow)
        if not 0 <= token < self.size:
            raise VocabularyError(f"token id {token_id} is outside a vocabulary of {self.size:,}")
        return <int32_t>token

    cdef inline bint is_end_token(self, TokenId token) noexcept:
        return find(self.end_tokens.begin(), self.end_tokens.end(), token) != self.end_tokens.end()


cdef TokenTable BYTE_VOCABULARY = TokenTable(
    [bytes([byte]) for byte in range(256)], (256,), 257, {}, False
)
BYTE_VOCABULARY.reads_names_as_text = True


def byte_vocabulary():
    """Token `n` is byte `n`, and 256 ends the text. It runs a grammar without a model."""
    return BYTE_VOCABULARY
