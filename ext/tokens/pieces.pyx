# Pieces: interned sets of tokens, from which masks are painted.
#
# A trie walk gives a leaf: an id list when small, a bitmap when large. Joining pieces only records
# the union. A union that is painted often is flattened to at most one bitmap and one list, so that
# a warm step is one copy and a few ORs.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset
from libcpp.bit cimport countr_zero
from libcpp.vector cimport vector

cdef enum:
    NO_PIECE = 0
    PAINTS_BEFORE_FLATTENING = 6

cdef enum:
    TOKEN_LIST
    BITMAP
    JOINED

cdef struct Piece:
    PieceId flat  # An equal piece that is a leaf or the union of two leaves, once known.
    int32_t paints, stamp
    int32_t key_words
    int32_t kind
    int32_t items[1]  # Tokens, the words of a bitmap, or the pieces that are joined.


cdef inline int32_t* items_end(Piece* piece) noexcept:
    return &piece.kind + piece.key_words


@cython.final
@cython.internal
cdef class Pieces:
    cdef Interner pieces
    cdef Trie trie
    cdef Ids all_text, by_rank  # Bitmaps: of every text token, and over ranks.
    cdef int32_t mask_words, longest_list, stamp
    cdef Ids canvas  # The key of the bitmap that is being made: its kind, and then a mask.
    cdef Ids key, pending, bitmaps, lists

    def __cinit__(self, Meter meter, Trie trie, int32_t mask_words):
        self.trie = trie
        cdef Piece layout
        self.pieces = new_interner(meter, &layout, &layout.key_words)
        self.mask_words = mask_words
        self.longest_list = mask_words // 8 + 2  # Past this, a bitmap paints faster.
        self.canvas.resize(1 + mask_words, BITMAP)
        self.intern(TOKEN_LIST, self.lists)

    cdef inline Piece* at(self, PieceId id) noexcept:
        return <Piece*>self.pieces.record(id)

    cdef inline int32_t size(self, PieceId id) noexcept:
        return items_end(self.at(id)) - &self.at(id).items[0]

    cdef PieceId intern(self, int32_t kind, Ids& items) except -1:
        self.key.clear()
        self.key.push_back(kind)
        self.key.insert(self.key.end(), items.begin(), items.end())
        return self.pieces.intern_list(self.key)

    cdef inline int32_t* blank_canvas(self) noexcept:
        return <int32_t*>memset(&self.canvas[1], 0, 4 * self.mask_words)

    cdef PieceId of_tokens(self, Ids& tokens) except -1:
        if tokens.size() <= <size_t>self.longest_list:
            return self.intern(TOKEN_LIST, tokens)
        cdef int32_t* mask = self.blank_canvas()
        cdef TokenId token
        for token in tokens:
            set_bit(mask, token)
        return self.pieces.intern_list(self.canvas)

    cdef PieceId of_ranks(self, vector[int64_t]& ranges) except -1:
        cdef const int32_t* tokens = self.trie.by_rank.data()
        cdef int64_t span, total = 0
        for span in ranges:
            total += low_of(span) - high_of(span)
        if total > self.longest_list:
            return self.bitmap_of_ranks(ranges, 2 * total > <int64_t>self.trie.by_rank.size())
        self.key.clear()
        self.key.push_back(TOKEN_LIST)
        for span in ranges:
            self.key.insert(self.key.end(), tokens + high_of(span), tokens + low_of(span))
        return self.pieces.intern_list(self.key)

    cdef PieceId bitmap_of_ranks(self, vector[int64_t]& ranges, bint is_most) except -1:
        """Each bit costs time, so for most of the vocabulary, start with all and clear the rest."""
        cdef const int32_t* tokens = self.trie.by_rank.data()
        cdef int32_t* mask = self.blank_canvas()
        cdef int32_t count = self.trie.by_rank.size(), rank, i
        cdef uint32_t missing
        cdef int64_t span
        if not is_most:
            for span in ranges:
                for rank in range(high_of(span), low_of(span)):
                    set_bit(mask, tokens[rank])
            return self.pieces.intern_list(self.canvas)
        if self.all_text.empty():
            self.all_text.resize(self.mask_words)
            for rank in range(count):
                set_bit(self.all_text.data(), tokens[rank])
        reset_bits(self.by_rank, count // 32 + 1)
        set_bits(self.by_rank.data(), count, 32 * self.by_rank.size())
        for span in ranges:
            set_bits(self.by_rank.data(), high_of(span), low_of(span))
        memcpy(mask, self.all_text.data(), 4 * self.mask_words)
        for i in range(<int32_t>self.by_rank.size()):
            missing = ~<uint32_t>self.by_rank[i]
            while missing:
                clear_bit(mask, tokens[32 * i + countr_zero(missing)])
                missing &= missing - 1
        return self.pieces.intern_list(self.canvas)

    cdef PieceId join(self, Ids& parts) except -1:
        make_set(parts)
        if not parts.empty() and parts[0] == NO_PIECE:
            parts.erase(parts.begin())
        if parts.size() <= 1:
            return parts[0] if parts.size() else NO_PIECE
        return self.intern(JOINED, parts)

    cdef PieceId without(self, PieceId id, Ids& unwanted) except -1:
        if unwanted.empty():
            return id
        cdef int32_t* mask = self.draft(id)
        cdef TokenId token
        for token in unwanted:
            clear_bit(mask, token)
        return self.of_draft()

    cdef inline int32_t* draft(self, PieceId id) except NULL:
        """A mask of the piece, to be changed and then interned by `of_draft`."""
        self.paint_leaves(id, &self.canvas[1])
        return &self.canvas[1]

    cdef PieceId of_draft(self) except -1:
        cdef Ids tokens
        cdef int32_t i
        for i in range(self.mask_words):
            list_word(self.canvas[1 + i], i, tokens)
            if tokens.size() > <size_t>self.longest_list:
                return self.pieces.intern_list(self.canvas)
        return self.intern(TOKEN_LIST, tokens)

    cdef int list_tokens(self, PieceId id, Ids& tokens) except -1:
        cdef PieceId leaf
        cdef int32_t i
        self.find_leaves(id)
        for leaf in self.lists:
            tokens.insert(tokens.end(), &self.at(leaf).items[0], items_end(self.at(leaf)))
        for leaf in self.bitmaps:
            for i in range(self.mask_words):
                list_word(self.at(leaf).items[i], i, tokens)
        return make_set(tokens)

    cdef int find_leaves(self, PieceId id) except -1:
        """Fill `bitmaps` and `lists` with the leaves of a piece, each once."""
        cdef Piece* piece
        cdef int32_t i
        self.stamp = (self.stamp + 1) & INFINITE
        if self.stamp == 0:
            for i in range(self.pieces.count()):
                self.at(i).stamp = UNKNOWN
        self.bitmaps.clear()
        self.lists.clear()
        self.pending.clear()
        self.pending.push_back(id)
        while not self.pending.empty():
            id = self.pending.back()
            self.pending.pop_back()
            if self.at(id).flat != UNKNOWN:
                id = self.at(id).flat
            piece = self.at(id)
            if piece.stamp == self.stamp:
                continue
            piece.stamp = self.stamp
            if piece.kind == JOINED:
                self.pending.insert(self.pending.end(), &piece.items[0], items_end(piece))
            elif piece.kind == BITMAP:
                self.bitmaps.push_back(id)
            else:
                self.lists.push_back(id)
        return 0

    cdef void paint_bitmaps(self, int32_t* mask) noexcept:
        cdef size_t i
        if self.bitmaps.empty():
            memset(mask, 0, 4 * self.mask_words)
            return
        memcpy(mask, &self.at(self.bitmaps[0]).items[0], 4 * self.mask_words)
        for i in range(1, self.bitmaps.size()):
            paint_over(mask, &self.at(self.bitmaps[i]).items[0], self.mask_words)

    cdef int paint_leaves(self, PieceId id, int32_t* mask) except -1:
        cdef TokenId token
        self.find_leaves(id)
        self.paint_bitmaps(mask)
        for id in self.lists:
            for token in self.at(id).items[:self.size(id)]:
                set_bit(mask, token)
        return 0

    cdef int paint_where(self, PieceId leaf, const int32_t* allowed, int32_t* mask) except -1:
        """Add to `mask` the tokens of a leaf that are also `allowed`."""
        cdef const int32_t* items = self.at(leaf).items
        cdef int32_t i, size = self.size(leaf)
        if self.at(leaf).kind == BITMAP:
            for i in range(size):
                mask[i] |= items[i] & allowed[i]
            return 0
        for i in range(size):
            if has_bit(allowed, items[i]):
                set_bit(mask, items[i])
        return 0

    cdef inline int paint(self, PieceId id, int32_t* mask) except -1:
        """Overwrite `mask` with a piece."""
        cdef Piece* piece = self.at(id)
        if piece.flat == UNKNOWN:
            piece.paints += 1
            if piece.paints >= PAINTS_BEFORE_FLATTENING:
                self.flatten(id)
        return self.paint_leaves(id, mask)

    cdef PieceId flatten(self, PieceId id) except -1:
        cdef Piece* piece = self.at(id)
        if piece.kind != JOINED:
            piece.flat = id
        if piece.flat != UNKNOWN:
            return piece.flat
        cdef Ids rest, parts
        cdef int32_t* mask = &self.canvas[1]
        cdef PieceId leaf, flat
        cdef TokenId token
        self.find_leaves(id)
        self.paint_bitmaps(mask)
        for leaf in self.lists:
            for token in self.at(leaf).items[:self.size(leaf)]:
                if not has_bit(mask, token):
                    set_bit(mask, token)
                    rest.push_back(token)
        if rest.size() > <size_t>self.longest_list:
            flat = self.pieces.intern_list(self.canvas)
        else:
            # Many unions differ only in a few tokens, and so share the bitmap.
            if self.bitmaps.size() > 1:
                parts.push_back(self.merge_bitmaps())
            else:
                parts = self.bitmaps
            parts.push_back(self.intern(TOKEN_LIST, rest))
            flat = self.join(parts)
        piece.flat = self.at(flat).flat = flat
        return flat

    cdef PieceId merge_bitmaps(self) except -1:
        cdef Piece* merged = self.at(self.join(self.bitmaps))
        if merged.flat == UNKNOWN:
            self.paint_bitmaps(&self.canvas[1])
            merged.flat = self.pieces.intern_list(self.canvas)
        return merged.flat
