# cython: boundscheck=True, wraparound=True
"""What is done once for every message: reading it, pairing its calls and linking it to others.

It is one module so that its parts see each other's fields without going through Python.
"""

cimport cython
from cpython.array cimport array
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memchr, memcpy

from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.indexes cimport first_from, last_of, push, value_at

from bisect import bisect_left
from collections import defaultdict
from enum import Enum, auto

include "messages_entry.pxi"
include "messages_escapes.pxi"
include "messages_reading.pxi"
include "messages_plain.pxi"
include "messages_pairing.pxi"
include "messages_linking.pxi"
include "messages_columns.pxi"
include "messages_instructions.pxi"
