"""The usual fields of a Select's request and reply, which protobuf's objects are slow to handle."""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8String
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from buffers cimport reserve
from varints cimport SIZED, VARINT, Field, Place, read_field, varint

cdef enum:  # of SelectRequest, in history.proto
    REQUEST_MESSAGES = 1
    REQUEST_FORMAT = 2
    SETTINGS = 3
    QUERY = 4
    EXPLAIN = 8
    CHANGES_ONLY = 9

cdef enum:  # of Transcript
    JSON = 2

cdef enum:  # of StreamSelectResult, whose first is a SelectResponse's only one
    SELECTION = 1
    INDEX = 3

cdef enum:  # of Selection, in selection.proto
    MESSAGES = 1
    SOURCES = 2
    KEPT = 3
    TOKENS = 4
    ESTIMATED = 5
    STRATEGY = 6
    FORMAT = 7
    UNCHANGED_PREFIX = 9
    DECISIONS = 10
    SCORES = 11

cdef enum:  # of DecisionRun
    START = 1
    COUNT = 2
    FATE = 3
    REASON = 4

cdef enum:
    MARKS_OF_A_FATE = 20
    LEAST_ROOM = 256  # bytes, so that a small message is written with no growing

include "wire_selection_writing.pxi"
include "wire_selection_reading.pxi"
