cimport cython
from libc.stdint cimport int64_t

from ctxsvc._core.texts cimport Texts


@cython.final
@cython.no_gc
cdef class Call:
    cdef readonly str id, name, arguments
    cdef public int64_t tokens
    cdef public str approval  # the id of a second result that it may have, before its own
    cdef public bint is_optional  # it is valid with no result


@cython.final
@cython.no_gc
cdef class Result:
    cdef readonly tuple ids  # some dialects answer several calls at once
    cdef readonly int64_t tokens


@cython.final
@cython.no_gc
cdef class Body:
    cdef readonly Py_ssize_t result
    cdef readonly str text
    cdef public int64_t tokens
    cdef public object least  # the tokens of its shortest form, once they are known
    cdef public tuple last_cut  # cap, text, tokens
    cdef readonly str handle  # for its markers to carry
    cdef readonly bint is_paged  # they also say which page to fetch
    cdef readonly object part  # if it stands for one, and so is in no result


@cython.final
@cython.no_gc
cdef class Entry:
    cdef readonly object role
    cdef public int64_t tokens
    cdef str held_text  # None if it is made from the texts each time
    cdef Texts texts  # None if `held_text` says all
    cdef bint has_two_voices
    cdef public bint has_own_content  # anything but calls, results and signed thinking
    cdef readonly tuple calls
    cdef public tuple results
    cdef public tuple bodies
    cdef public tuple parts
    cdef public tuple images  # only for a model that limits their number
    cdef public int64_t thinking  # tokens that are valid only behind an unchanged prefix
    cdef public bint is_reasoning  # an item that must be followed by what it led to
    cdef public bint joins_previous
    cdef public bint estimated
    cdef public bint has_media
    cdef public tuple loads  # deferred tools, which from now on the request is charged for
    cdef public bint unsized  # refers to a document whose size cannot be known
    cdef public bint pinned
    cdef public str name
    cdef public double timestamp
    cdef public double importance
    cdef public object dependencies  # to distant messages, which few have

    cdef int set_texts(self, Texts texts, bint has_two_voices) except -1
    cdef bint only_thinks(self)
    cdef bint is_users(self)
    cdef Py_ssize_t size(self)


cdef inline Entry entry_at(list entries, Py_ssize_t index):
    if not 0 <= index < len(entries):
        raise IndexError(f"there is no entry {index}")
    return <Entry?>entries[index]
