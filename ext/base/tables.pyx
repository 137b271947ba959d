# The two containers that everything else is made of.
#
# An `Interner` gives equal integer lists the same small id, so that comparing, hashing and
# memoising any structure is done on ids. A `Memo` remembers a function of two ids.
#
# Doubling a huge table would hold other threads up. So past a certain size a table stays as it is,
# and further entries go to *shards*, each of which doubles by itself.
#
# A step makes temporary containers. They are hidden from the garbage collector, which could
# otherwise run Python code, and so let another thread into the tables in the middle of that step.

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset
from libcpp.algorithm cimport binary_search, sort, unique
from libcpp.vector cimport vector

cdef extern from *:
    """
    #ifdef __GNUC__
    #define cfgdecode_prefetch(address) __builtin_prefetch(address)
    #else
    #define cfgdecode_prefetch(address)
    #endif
    """
    void prefetch "cfgdecode_prefetch"(const void* address) noexcept nogil
    const bint CFGDECODE_CHECKED  # From setup.py.

ctypedef vector[int32_t] Ids

cdef enum:
    UNKNOWN = -1
    INFINITE = 0x3FFFFFFF  # Two of these still add up within 32 bits.
    NO_IDS = 0  # The empty list, in an interner from `new_lists`.

cdef enum:
    MAX_MAIN_SLOTS = 1 << 18
    SHARD_BITS = 6
    MANY_CHUNKS = 32

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15

cdef struct IdList:
    int32_t count
    int32_t items[1]


cdef inline int32_t add_lengths(int64_t first, int64_t second) noexcept:
    """The sum of two finite lengths is finite, however large it is."""
    if first == INFINITE or second == INFINITE:
        return INFINITE
    return <int32_t>min(first + second, <int64_t>INFINITE - 1)


cdef inline int32_t times_length(int64_t count, int64_t length) noexcept:
    if count * length and (count == INFINITE or length == INFINITE):
        return INFINITE
    return <int32_t>min(count * length, <int64_t>INFINITE - 1)


cdef inline int32_t lowered(int32_t bound, int32_t amount) noexcept:
    return bound if bound == INFINITE else bound - amount


cdef inline int64_t pack(int32_t high, int32_t low) noexcept:
    """Two ids as one number, which sorts by `high` first."""
    return <int64_t>high << 32 | <uint32_t>low


cdef inline int32_t high_of(int64_t packed) noexcept:
    return <int32_t>(packed >> 32)


cdef inline int32_t low_of(int64_t packed) noexcept:
    return <int32_t>packed


cdef inline int make_set(Ids& ids) except -1:
    if ids.size() > 1:
        sort(ids.begin(), ids.end())
        ids.erase(unique(ids.begin(), ids.end()), ids.end())
    return 0


cdef inline int extend(Ids& ids, IdList* more) except -1:
    ids.insert(ids.end(), &more.items[0], &more.items[0] + more.count)
    return 0


cdef inline int32_t structs_in(int32_t words, size_t size) noexcept:
    return words // <int32_t>(size // sizeof(int32_t))


cdef inline bint set_has(IdList* ids, int32_t id) noexcept:
    return binary_search(&ids.items[0], &ids.items[0] + ids.count, id)


cdef struct IdTable:
    vector[uint64_t] slots  # The hash in the high half and id + 1 in the low; 0 when free.
    size_t used


@cython.final
@cython.no_gc
@cython.internal
cdef class Interner:
    """Finds lists by their content. Each record is a header, followed by an `IdList` as its key.

    An owner can lay a struct over a record: first the fields that it works out later, which start
    as UNKNOWN, then `key_words`, then the key. Records never move, so pointers to them stay valid.
    """

    cdef vector[int32_t*] records
    cdef IdTable main
    cdef vector[IdTable] shards
    cdef vector[void*] chunks
    cdef int32_t* free
    cdef size_t free_words, chunk_words, header
    cdef Meter meter

    def __dealloc__(self):
        if self.chunks.size() < MANY_CHUNKS:
            self.free_memory()
        else:
            with nogil:
                self.free_memory()

    cdef void free_memory(self) noexcept nogil:
        for chunk in self.chunks:
            PyMem_RawFree(chunk)
        self.shards.clear()

    cdef inline int32_t count(self) noexcept:
        return <int32_t>self.records.size()

    cdef inline void* record(self, int32_t id) noexcept:
        return self.records[id] - self.header

    cdef inline IdList* at(self, int32_t id) noexcept:
        return <IdList*>self.records[id]

    cdef inline IdTable* table_for_new(self, uint32_t hash) noexcept:
        return &self.main if self.shards.empty() else &self.shards[hash >> 32 - SHARD_BITS]

    cdef inline uint64_t* slot_for(self, const int32_t* key, size_t n, uint32_t hash) noexcept:
        cdef uint64_t* slot = self.probe(&self.main, key, n, hash)
        if slot[0] or self.shards.empty():
            return slot
        return self.probe(self.table_for_new(hash), key, n, hash)

    cdef inline uint64_t* probe(
        self, IdTable* table, const int32_t* key, size_t n, uint32_t hash
    ) noexcept:
        cdef size_t wrap = table.slots.size() - 1, index = hash & wrap
        cdef uint64_t* slot = &table.slots[index]
        cdef int32_t* found
        while slot[0]:
            if slot[0] >> 32 == hash:
                found = self.records[<uint32_t>slot[0] - 1]
                if <size_t>found[0] == n and same_words(found + 1, key, n):
                    break
            index = (index + 1) & wrap
            slot = &table.slots[index]
        return slot

    cdef inline int32_t find(self, const int32_t* key, size_t n) noexcept:
        return <int32_t><uint32_t>self.slot_for(key, n, hash_words(key, n))[0] - 1

    cdef int32_t intern(self, const int32_t* key, size_t n) except -1:
        cdef uint32_t hash = hash_words(key, n)
        cdef uint64_t* slot = self.slot_for(key, n, hash)
        if slot[0]:
            return <int32_t><uint32_t>slot[0] - 1
        cdef int32_t* record = self.allocate(self.header + 1 + n)
        memset(record, 0xFF, 4 * self.header)
        record += self.header
        record[0] = <int32_t>n
        if n:
            memcpy(record + 1, key, 4 * n)
        self.records.push_back(record)
        slot[0] = <uint64_t>hash << 32 | self.records.size()
        cdef IdTable* table = self.table_for_new(hash)
        table.used += 1
        if 2 * table.used > table.slots.size():
            self.grow(table)
        return self.count() - 1

    cdef inline int32_t intern_list(self, Ids& ids) except -1:
        return self.intern(ids.data(), ids.size())

    cdef inline int32_t intern_set(self, Ids& ids) except -1:
        make_set(ids)
        return self.intern_list(ids)

    cdef inline int32_t intern_struct(self, const void* key, size_t size) except -1:
        return self.intern(<const int32_t*>key, size // sizeof(int32_t))

    cdef int32_t* allocate(self, size_t words) except NULL:
        cdef size_t size
        if words > self.free_words:
            size = max(words, self.chunk_words)
            self.chunks.push_back(NULL)
            self.chunks[self.chunks.size() - 1] = PyMem_RawMalloc(4 * size)
            if not self.chunks.back():
                raise MemoryError()
            self.meter.bytes += 4 * size
            if size > self.chunk_words:
                return <int32_t*>self.chunks.back()
            self.free, self.free_words = <int32_t*>self.chunks.back(), size
            self.chunk_words = min(2 * size, <size_t>1 << 16)
        self.free += words
        self.free_words -= words
        return self.free - words

    cdef int grow(self, IdTable* table) except -1:
        cdef vector[uint64_t] wider
        cdef IdTable shard
        shard.used = 0
        if table == &self.main and table.slots.size() >= MAX_MAIN_SLOTS:
            shard.slots.resize(16)
            self.shards.resize(1 << SHARD_BITS, shard)
            return 0
        wider.resize(2 * table.slots.size())
        cdef size_t wrap = wider.size() - 1, index
        cdef uint64_t slot
        for slot in table.slots:
            if slot:
                index = (slot >> 32) & wrap
                while wider[index]:
                    index = (index + 1) & wrap
                wider[index] = slot
        self.meter.bytes += 12 * table.slots.size()  # The slots, and as many more `records`.
        table.slots.swap(wider)
        return 0


cdef Interner new_interner(Meter meter, void* record=NULL, int32_t* key_words=NULL):
    """For records with a header, pass the address of any such struct, and of its `key_words`."""
    cdef Interner table = Interner.__new__(Interner)
    table.meter, table.header = meter, key_words - <int32_t*>record
    table.chunk_words = 0 if CFGDECODE_CHECKED else 512  # A sanitizer sees only whole allocations.
    table.main.slots.resize(128)
    table.records.reserve(64)
    return table


cdef Interner new_lists(Meter meter):
    cdef Interner table = new_interner(meter)
    table.intern(NULL, 0)
    return table


cdef inline bint same_words(const int32_t* first, const int32_t* second, size_t n) noexcept:
    cdef int32_t different = 0
    cdef size_t i
    if n > 8:
        return memcmp(first, second, 4 * n) == 0
    for i in range(n):
        different |= first[i] ^ second[i]
    return different == 0


cdef inline uint32_t hash_words(const int32_t* key, size_t n) noexcept:
    cdef uint64_t hash = n, word = 0
    cdef size_t i
    for i in range(n // 2):
        memcpy(&word, key + 2 * i, 8)
        hash = (hash ^ hash >> 29 ^ word) * GOLDEN
    word = <uint32_t>key[n - 1] if n & 1 else 0
    return <uint32_t>((hash ^ hash >> 29 ^ word) * GOLDEN >> 32)


cdef struct Result:  # What a `Memo` holds. Each memo says what it keeps in the two.
    int32_t value, other

cdef struct MemoSlot:
    int64_t key  # One more than the packed ids, so that 0 means free.
    Result result

cdef struct MemoTable:
    vector[MemoSlot] slots
    size_t used


cdef inline uint32_t hash_key(int64_t key) noexcept:
    return (<uint64_t>key ^ <uint64_t>key >> 23) * GOLDEN >> 32


cdef inline MemoSlot* probe_memo(MemoTable* table, int64_t key) noexcept:
    cdef size_t wrap = table.slots.size() - 1, index = hash_key(key) & wrap
    while table.slots[index].key != key and table.slots[index].key:
        index = (index + 1) & wrap
    return &table.slots[index]


@cython.final
@cython.no_gc
@cython.internal
cdef class Memo:
    """A map from two ids to one or two. A missing entry reads as UNKNOWN."""

    cdef MemoTable main
    cdef vector[MemoTable] shards
    cdef size_t used
    cdef Meter meter

    def __dealloc__(self):
        if not self.shards.empty() and self.meter is not UNCOUNTED:  # Scratch goes in mid-step.
            with nogil:
                self.shards.clear()

    cdef inline MemoTable* table_for_new(self, int64_t key) noexcept:
        return &self.main if self.shards.empty() else &self.shards[hash_key(key) >> 32 - SHARD_BITS]

    cdef inline MemoSlot* slot_for(self, int64_t key) noexcept:
        cdef MemoSlot* slot = probe_memo(&self.main, key)
        if slot.key or self.shards.empty():
            return slot
        return probe_memo(self.table_for_new(key), key)

    cdef inline Result lookup(self, int32_t first, int32_t second) noexcept:
        cdef MemoSlot* slot = self.slot_for(pack(first, second) + 1)
        return slot.result if slot.key else Result(UNKNOWN, UNKNOWN)

    cdef inline int32_t get(self, int32_t first, int32_t second) noexcept:
        return self.lookup(first, second).value

    cdef int32_t put(self, int32_t first, int32_t second, int32_t value, int32_t other=0) except -1:
        """Returns `value`."""
        cdef int64_t key = pack(first, second) + 1
        cdef MemoSlot* slot = self.slot_for(key)
        cdef MemoTable* table = self.table_for_new(key)
        table.used += slot.key == 0
        self.used += slot.key == 0
        slot[0] = MemoSlot(key, Result(value, other))
        if 2 * table.used > table.slots.size():
            self.grow(table)
        return value

    cdef inline bint add(self, int32_t first, int32_t second) except -1:
        """For use as a set: whether the pair is new."""
        return self.get(first, second) == UNKNOWN and self.put(first, second, 1)

    cdef int grow(self, MemoTable* table) except -1:
        cdef vector[MemoSlot] old
        cdef MemoSlot slot
        cdef MemoTable shard
        shard.used = 0
        if table == &self.main and table.slots.size() >= MAX_MAIN_SLOTS:
            shard.slots.resize(16)
            self.shards.resize(1 << SHARD_BITS, shard)
            return 0
        old.resize(2 * table.slots.size())
        old.swap(table.slots)
        self.meter.bytes += old.size() * sizeof(MemoSlot)
        for slot in old:
            if slot.key:
                probe_memo(table, slot.key)[0] = slot
        return 0


cdef Memo new_memo(Meter meter):
    cdef Memo memo = Memo.__new__(Memo)
    memo.meter = meter
    memo.main.slots.resize(64)
    return memo


cdef Meter UNCOUNTED = Meter()


cdef inline Memo new_scratch():
    """A memo that lives for one call."""
    return new_memo(UNCOUNTED)
