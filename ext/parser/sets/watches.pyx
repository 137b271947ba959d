# A *watch* reads the JSON text inside an array with `uniqueItems`, and notices repeated items.
#
# It knows nothing of the grammar. Values are interned in a canonical form, so that key order,
# spacing, escapes and the spelling of numbers make no difference. Watches are interned too, and
# share their parts, so forks and rollbacks cost nothing.
#
# An item is *in doubt* from the comma before it until it is known to be new. That is usually soon:
# as soon as it has a number, or the start of a string, that the array has not had before.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.algorithm cimport reverse
from libcpp.string cimport string

cdef enum:
    NO_WATCH = 0
    NO_DOUBT = INFINITE
    END_OF_WORD = 256
    FIRST_ID_DIGIT = 257  # An id is stored as a word of digits, which no text has.

cdef enum:  # Numbers
    HAS_POINT = 1 << 16
    HAS_LETTER = 1 << 17
    EXACT_DIGITS = 15  # A float tells apart all numbers with this many digits,
    LEAST_EXACT_EXPONENT = -300  # unless they are tiny.
    MAX_KEPT_DIGITS = 19  # Later digits of a fraction do not change its float.

cdef enum:  # The kinds of value. Each is also the id of the empty chain of its kind.
    JSON_STRING
    JSON_WORD  # A number, `true`, `false` or `null`.
    JSON_OBJECT
    JSON_ARRAY
    JSON_SET  # Only for containers. As a value, a set is an array.

cdef enum:  # Where a watch is. The last four modes count the digits of a \u escape.
    BETWEEN_VALUES
    IN_WORD
    IN_STRING
    AFTER_BACKSLASH
    IN_HEX
    LAST_HEX = IN_HEX + 3

cdef struct Container:
    int32_t outer  # UNKNOWN for the outermost, which is a set.
    int32_t kind, depth
    int32_t kinds  # An id for its own kind together with those of all the containers around it.
    int32_t closers  # How many brackets must close before the nearest set goes on.
    int32_t content  # The items so far as a chain, or the entries as a `WordSet`.
    ValueId key  # The key that waits for its value, or UNKNOWN.
    WordSet items  # Of a set.

cdef struct Watch:
    int32_t container, mode
    ValueId text  # Of the string or word that is being read.
    uint32_t code  # The escape so far, or the number's significant digits with its flags.
    int32_t doubt  # The depth of the outermost set whose item is in doubt.
    WordSet scalars  # Every string and word so far.
    WordSet alike  # In doubt, what follows the text of the current string in `scalars`.
    int32_t item_count  # Of all the sets so far.
    int32_t has_repeat  # Whether the last byte ended an item that its set had already.


@cython.final
@cython.internal
cdef class WordSets:
    """Sets of words as interned tries. A node lists pairs of a symbol and the node after it."""

    cdef Interner nodes

    def __cinit__(self, Meter meter):
        self.nodes = new_lists(meter)

    cdef WordSet after(self, WordSet words, int32_t symbol) noexcept:
        """UNKNOWN if no word goes on with `symbol`."""
        cdef IdList* node = self.nodes.at(words)
        cdef int32_t i
        for i in range(0, node.count, 2):
            if node.items[i] == symbol:
                return node.items[i + 1]
        return UNKNOWN

    cdef ByteSet next_bytes(self, WordSet words) noexcept:
        cdef IdList* node = self.nodes.at(words)
        cdef ByteSet bytes = no_bytes()
        cdef int32_t i
        for i in range(0, node.count, 2):
            if node.items[i] < END_OF_WORD:
                add_byte(&bytes, node.items[i])
        return bytes

    cdef WordSet with_word(self, WordSet words, Ids& word) except -1:
        """The same set, if it has the word already."""
        cdef Ids path, pairs
        cdef WordSet below = words
        cdef size_t depth, i
        word.push_back(END_OF_WORD)
        for depth in range(word.size()):
            path.push_back(max(below, <int32_t>NO_IDS))
            below = self.after(path.back(), word[depth])
        if below != UNKNOWN:
            return words
        below = NO_IDS
        for depth in reversed(range(word.size())):
            pairs.clear()
            extend(pairs, self.nodes.at(path[depth]))
            i = 0
            while i < pairs.size() and pairs[i] < word[depth]:
                i += 2
            if i == pairs.size() or pairs[i] != word[depth]:
                pairs.insert(pairs.begin() + i, 2, word[depth])
            pairs[i + 1] = below
            below = self.nodes.intern_list(pairs)
        return below

    cdef WordSet with_id(self, WordSet words, int32_t id) except -1:
        cdef Ids word
        while id or word.empty():
            word.push_back(FIRST_ID_DIGIT + id % 32)
            id //= 32
        return self.with_word(words, word)


@cython.final
@cython.internal
cdef class Watches:
    cdef Interner watches, containers
    cdef Interner values  # Each is a chain: the value so far, and one more byte, item or entry.
    cdef WordSets words

    def __cinit__(self, Meter meter):
        self.watches, self.containers = new_lists(meter), new_interner(meter)
        self.values, self.words = new_interner(meter), WordSets(meter)
        cdef int32_t kind
        for kind in range(JSON_SET):
            self.link(UNKNOWN, kind)

    cdef inline Watch* at(self, WatchId id) noexcept:
        return <Watch*>self.watches.at(id).items

    cdef inline Container* container(self, Watch* watch) noexcept:
        return <Container*>self.containers.at(watch.container).items

    cdef inline bint is_in_doubt(self, WatchId id) noexcept:
        return id != NO_WATCH and self.at(id).doubt != NO_DOUBT

    cdef inline bint begins_item(self, WatchId id, int byte) noexcept:
        """Whether `byte` is a comma between two items of a set."""
        return byte == c"," and id != NO_WATCH and self.at(id).mode < IN_STRING and (
            self.container(self.at(id)).kind == JSON_SET
        )

    cdef inline int32_t digits(self, WatchId id) noexcept:
        """How many significant digits the current number has, or INFINITE in an exponent."""
        cdef uint32_t code = self.at(id).code if self.at(id).mode == IN_WORD else 0
        return INFINITE if code & HAS_LETTER else code % HAS_POINT

    cdef inline bint is_in_key(self, WatchId id) noexcept:
        cdef Container* container = self.container(self.at(id))
        return container.kind == JSON_OBJECT and container.key == UNKNOWN

    cdef inline ValueId link(self, ValueId chain, int32_t part) except -1:
        cdef int32_t[2] key = [chain, part]
        return self.values.intern(key, 2)

    cdef int list_parts(self, ValueId chain, Ids& parts) except -1:
        while chain >= JSON_SET:
            parts.push_back(self.values.at(chain).items[1])
            chain = self.values.at(chain).items[0]
        reverse(parts.begin(), parts.end())
        return 0

    cdef WatchId after(self, WatchId id, int byte, bint opens_set=False) except -1:
        cdef Watch watch = Watch(UNKNOWN, BETWEEN_VALUES, 0, 0, NO_DOUBT, NO_IDS, 0, 0, False)
        if id != NO_WATCH:
            watch = self.at(id)[0]
            watch.has_repeat = False
        if not opens_set and (id == NO_WATCH or watch.mode == BETWEEN_VALUES and byte <= c" "):
            return id
        if watch.mode >= IN_STRING:
            self.read_string(&watch, byte)
        elif byte > c" " and not has_byte(&JSON_MARKS, byte):
            self.read_word(&watch, byte)
        else:
            self.read_mark(&watch, byte, opens_set)
            if watch.container == UNKNOWN:
                return NO_WATCH
        return self.watches.intern_struct(&watch, sizeof(Watch))

    cdef int read_mark(self, Watch* watch, int byte, bint opens_set) except -1:
        cdef Container inner
        cdef ValueId value
        if watch.mode == IN_WORD:
            value = self.canonical_word(watch.text)
            self.end_scalar(watch, value, self.words.with_id(watch.scalars, value))
        if byte == c'"':
            watch.mode, watch.text, watch.alike = IN_STRING, JSON_STRING, watch.scalars
        elif byte == c"[" or byte == c"{":
            value = JSON_ARRAY if byte == c"[" else JSON_OBJECT
            inner = Container(watch.container, JSON_SET, 0, JSON_ARRAY, 0, NO_IDS, UNKNOWN, NO_IDS)
            if not opens_set:
                inner.kind, inner.closers = value, self.container(watch).closers + 1
            if watch.container != UNKNOWN:
                inner.depth = self.container(watch).depth + 1
                inner.kinds = self.link(self.container(watch).kinds, ~inner.kind)
            if byte == c"[":
                inner.content = JSON_ARRAY
            watch.container = self.containers.intern_struct(&inner, sizeof(Container))
        elif byte == c"}" or byte == c"]" and not watch.has_repeat:
            inner = self.container(watch)[0]
            watch.container = inner.outer
            if inner.outer != UNKNOWN:
                value = self.link(JSON_OBJECT, inner.content) if byte == c"}" else inner.content
                self.add_value(watch, value)
        elif byte == c"," and self.container(watch).kind == JSON_SET:
            watch.doubt = min(watch.doubt, self.container(watch).depth)
        return 0

    cdef int read_word(self, Watch* watch, int byte) except -1:
        cdef uint32_t digits = watch.code % HAS_POINT
        if watch.mode != IN_WORD:
            watch.mode, watch.text = IN_WORD, JSON_WORD
        if byte == c"." or byte > c"9":
            watch.code |= HAS_POINT if byte == c"." else HAS_LETTER
        elif watch.code < HAS_LETTER and (byte > c"0" or digits):
            if watch.code & HAS_POINT and digits >= MAX_KEPT_DIGITS:
                return 0
            watch.code += 1
        watch.text = self.link(watch.text, byte)
        return 0

    cdef int read_string(self, Watch* watch, int byte) except -1:
        cdef Ids text
        if watch.mode >= IN_HEX:
            watch.code = watch.code << 4 | (byte & 15) + (9 if byte > c"9" else 0)
            watch.mode = IN_STRING if watch.mode == LAST_HEX else watch.mode + 1
            # The first half of a surrogate pair stays in `code`, to wait for the second.
            if watch.mode == IN_STRING and not 0xD800 <= watch.code <= 0xDBFF:
                self.add_character(watch, watch.code)
        elif watch.mode == AFTER_BACKSLASH:
            watch.mode = IN_HEX if byte == c"u" else IN_STRING
            if byte != c"u":
                self.add_byte(watch, UNESCAPED[byte])
        elif byte == ESCAPE:
            watch.mode = AFTER_BACKSLASH
        elif byte == c'"':
            self.list_parts(watch.text, text)
            self.end_scalar(watch, watch.text, self.words.with_word(watch.scalars, text))
        else:
            self.add_byte(watch, byte)
        return 0

    cdef int add_character(self, Watch* watch, uint32_t code) except -1:
        if code > 0xFFFF:
            code = 0x10000 + ((code >> 16 & 0x3FF) << 10 | code & 0x3FF)
        cdef bytes spelled = chr(code).encode("utf-8", "surrogatepass")
        cdef unsigned char byte
        for byte in spelled:
            self.add_byte(watch, byte)
        return 0

    cdef inline int add_byte(self, Watch* watch, int byte) except -1:
        watch.text, watch.code = self.link(watch.text, byte), 0
        if watch.doubt != NO_DOUBT:
            watch.alike = self.words.after(watch.alike, byte)
            if watch.alike == UNKNOWN:
                watch.doubt = NO_DOUBT
        return 0

    cdef int end_scalar(self, Watch* watch, ValueId value, WordSet scalars) except -1:
        if scalars != watch.scalars:
            watch.scalars, watch.doubt = scalars, NO_DOUBT
        watch.mode, watch.text, watch.code, watch.alike = BETWEEN_VALUES, 0, 0, 0
        return self.add_value(watch, value)

    cdef int add_value(self, Watch* watch, ValueId value) except -1:
        cdef Container container = self.container(watch)[0]
        cdef WordSet items
        if container.kind == JSON_OBJECT and container.key == UNKNOWN:
            container.key = value
        elif container.kind == JSON_OBJECT:
            value = self.link(container.key, ~value)
            container.content = self.words.with_id(container.content, value)
            container.key = UNKNOWN
        elif container.outer != UNKNOWN:  # The outermost set is never compared with another.
            container.content = self.link(container.content, value)
        if container.kind == JSON_SET:
            items = self.words.with_id(container.items, value)
            watch.has_repeat |= items == container.items
            container.items, watch.item_count = items, watch.item_count + 1
            if watch.doubt == container.depth:
                watch.doubt = NO_DOUBT
        watch.container = self.containers.intern_struct(&container, sizeof(Container))
        return 0

    cdef ValueId canonical_word(self, ValueId word) except -1:
        cdef Ids text
        self.list_parts(word, text)
        return word if text[0] > c"9" else self.canonical_number(text, False)

    cdef ValueId canonical_number(self, Ids& text, bint is_rounded) except -1:
        """Its digits without zeros at either end, and then its exponent and its sign.

        With a point or an exponent it is read as a float, which several texts can round to.
        """
        cdef Ids digits
        cdef string spelled
        cdef ValueId word = JSON_WORD
        cdef int64_t exponent = 0, power = 0
        cdef int32_t byte, sign = 1
        cdef bint in_fraction = False, in_power = False
        for byte in text:
            if byte == c"." or byte > c"9":
                in_fraction, in_power = byte == c".", byte > c"9"
            elif in_power and byte < c"0":
                sign = -1 if byte == c"-" else 1
            elif in_power:
                power = min(10 * power + byte - c"0", <int64_t>1 << 28)
            elif byte >= c"0":
                exponent -= in_fraction
                if byte != c"0" or not digits.empty():
                    digits.push_back(byte)
        while not digits.empty() and digits.back() == c"0":
            digits.pop_back()
            exponent += 1
        exponent += sign * power
        if (in_fraction or in_power) and not is_rounded and (
            digits.size() > EXACT_DIGITS or exponent < LEAST_EXACT_EXPONENT
        ):
            for byte in text:
                spelled.push_back(byte)
            digits = repr(float(<bytes>spelled)).encode()
            return self.canonical_number(digits, True)
        for byte in digits:
            word = self.link(word, byte)
        if digits.empty():
            return word
        return self.link(self.link(word, exponent), text[0] == c"-")


cdef ByteSet JSON_MARKS = no_bytes()
cdef unsigned char UNESCAPED[256]  # By the byte after a backslash.


cdef int fill_json_tables() except -1:
    cdef unsigned char byte
    for byte in b'"[]{},:':
        add_byte(&JSON_MARKS, byte)
    for letter, byte in zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t'):
        UNESCAPED[<int>letter] = byte
    return 0


fill_json_tables()
