"""Estimates a token count without a vocabulary, as a sum of four fitted weights a character.

One weight is for the character's shape: its class, the two classes before its run, and how far
into the run it is. An ASCII character adds weights for the two, three and four characters that end
with it, which tell common spellings from rare ones. Any other adds weights for its block of
Unicode, for itself, and for the pair that it ends. Spellings are hashed, and so share weights.
"""

from cpython.array cimport array
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND
from libc.stdint cimport int16_t, int64_t, uint64_t

from ctxsvc._core.scripts cimport is_any_upper, is_letter_or_digit

cdef extern from "Python.h" nogil:
    Py_UCS4 read "PyUnicode_READ" (int, void*, Py_ssize_t)


cdef enum:  # Classes of character.
    EDGE, LOWER, UPPER, DIGIT, SPACE, BREAK, PUNCTUATION, WIDE_LETTER, WIDE_UPPER, WIDE_SYMBOL
    CLASSES

cdef enum:
    LONGEST_RUN = 12  # a multiple of three, since digits go three to a token
    LAST_BLOCK = 1024  # of 128 characters each; the planes beyond share one
    HASH_BITS = 14

cdef enum:  # Where each part of the weights begins.
    SHAPES = 1  # slot 0 stands for no weight
    REPEATS = SHAPES + CLASSES * CLASSES * CLASSES * LONGEST_RUN
    BLOCKS = REPEATS + 128
    SYMBOLS = BLOCKS + LAST_BLOCK + 1
    SPELLINGS = SYMBOLS + (1 << 16)
    WIDE_SPELLINGS = SPELLINGS + (1 << HASH_BITS)
    END = WIDE_SPELLINGS + (1 << HASH_BITS)

SLOTS = END
UNIT = 256

cdef unsigned char[128] ASCII_CLASSES
ASCII_CLASSES[:] = [
    LOWER if c.islower() else UPPER if c.isupper() else DIGIT if c.isdigit()
    else SPACE if c == " " else BREAK if c in "\r\n" else PUNCTUATION
    for c in map(chr, range(128))
]


cdef struct Past:
    uint64_t spelling  # the last four characters, 16 bits each
    unsigned last, second, third  # the classes of the last three runs
    unsigned run


cdef inline unsigned hashed(uint64_t spelling, uint64_t length) noexcept nogil:
    return ((spelling + length) * <uint64_t>0x9E3779B97F4A7C15ULL) >> (64 - HASH_BITS)


cdef inline unsigned class_of(unsigned character) noexcept nogil:
    if character < 128:
        return ASCII_CLASSES[character]
    if not is_letter_or_digit(character):
        return WIDE_SYMBOL
    return WIDE_UPPER if is_any_upper(character) else WIDE_LETTER


cdef inline void step(Past* past, unsigned character, unsigned kind, unsigned* slot) noexcept nogil:
    """Moves past a character, and writes its four slots."""
    # In 16 bits, where emoji fall among the characters for private use.
    cdef unsigned symbol = (character ^ (character >> 16 << 12)) & 0xFFFF
    cdef bint same = kind == past.last
    if kind == DIGIT:
        symbol = c"0"
    elif kind == UPPER and not LOWER <= past.last <= DIGIT:
        symbol += 32  # A word is spelt the same with a capital.
    cdef uint64_t spelling = past.spelling << 16 | symbol
    cdef bint repeats = spelling == past.spelling and kind != DIGIT

    past.spelling = spelling
    past.third = past.third if same else past.second
    past.second = past.second if same else past.last
    past.last = kind
    past.run = past.run + 1 if same else 0
    if past.run == LONGEST_RUN:
        past.run -= 3

    slot[0] = (
        SHAPES + ((past.third * CLASSES + past.second) * CLASSES + kind) * LONGEST_RUN + past.run
    )
    if character >= 128:
        slot[1] = BLOCKS + min(character >> 7, <unsigned>LAST_BLOCK)
        slot[2] = SYMBOLS + symbol
        slot[3] = WIDE_SPELLINGS + hashed(spelling << 32 >> 16, 2)
    elif repeats:
        # Indents and rules can be of any length, which would multiply the error of shared weights.
        slot[0] = REPEATS + character
        slot[1] = slot[2] = slot[3] = 0
    else:
        slot[1] = SPELLINGS + hashed(spelling << 32 >> 16, 2)
        slot[2] = SPELLINGS + hashed(spelling << 16 >> 8, 3)
        slot[3] = SPELLINGS + hashed(spelling, 4)


def slots(str text not None):
    """The slots whose weights `Weights.total` adds: four a character, and four for the end."""
    cdef Py_ssize_t n = len(text), i
    cdef array found = array("I", [0]) * (4 * n + 4)
    cdef Past past = Past(0, EDGE, EDGE, EDGE, 0)
    cdef unsigned character
    for i in range(n):
        character = <Py_UCS4>text[i]
        step(&past, character, class_of(character), found.data.as_uints + 4 * i)
    step(&past, 0, EDGE, found.data.as_uints + 4 * n)
    return found


cdef class Weights:
    """`weights` has one number for each of `SLOTS`, in which `UNIT` is one token."""

    cdef int16_t[END] weights

    def __cinit__(self, const int16_t[::1] weights not None):
        cdef Py_ssize_t i
        if weights.shape[0] != END:
            raise ValueError(f"there are {weights.shape[0]} weights; give {SLOTS}")
        for i in range(END):
            self.weights[i] = weights[i]

    cdef inline int weigh(self, Past* past, unsigned character, unsigned kind) noexcept nogil:
        cdef unsigned[4] slot
        cdef const int16_t* weights = self.weights
        step(past, character, kind, slot)
        return weights[slot[0]] + weights[slot[1]] + weights[slot[2]] + weights[slot[3]]

    cdef int64_t add_up(self, int width, void* data, Py_ssize_t n) noexcept nogil:
        cdef Past past = Past(0, EDGE, EDGE, EDGE, 0)
        cdef int64_t total = 0
        cdef unsigned character
        cdef Py_ssize_t i
        for i in range(n):
            character = read(width, data, i)
            total += self.weigh(&past, character, class_of(character))
        return total + self.weigh(&past, 0, EDGE)

    def total(self, str text not None):
        """The sum of the text's weights."""
        cdef int width = PyUnicode_KIND(text)
        cdef void* data = PyUnicode_DATA(text)
        cdef Py_ssize_t n = len(text)
        cdef int64_t total
        if n < 16_384:  # Too short to be worth letting go of the GIL.
            return self.add_up(width, data, n)
        with nogil:
            total = self.add_up(width, data, n)
        return total
