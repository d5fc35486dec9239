# cython: boundscheck=True
"""What has been worked out from a conversation, kept until the messages behind it change."""

cimport cython

from ctxsvc.base.sizes import footprint

cdef enum:
    MOST_VALUES = 16


@cython.final
@cython.internal
cdef class Held:
    cdef object value
    cdef Py_ssize_t rests_on, nbytes, key_bytes


@cython.final
cdef class Memo:
    def __cinit__(self):
        self.values = {}

    def sizes(self):
        """By key, the bytes that were counted for the key."""
        return {key: (<Held>held).key_bytes for key, held in self.values.items()}

    cpdef put(
        self, key, value, Py_ssize_t rests_on, Py_ssize_t nbytes=0, Py_ssize_t key_bytes=0
    ):
        """The value holds for as long as the first `rests_on` messages are not regrouped.

        `nbytes` is what it holds beside the conversation's entries. The key is measured here,
        unless `key_bytes` are given.
        """
        cdef Held earlier = self.forget(key), held = Held.__new__(Held)
        if not key_bytes:
            key_bytes = footprint(key) if earlier is None else earlier.key_bytes
        held.value, held.rests_on, held.nbytes, held.key_bytes = value, rests_on, nbytes, key_bytes
        self.values[key] = held
        self.nbytes += nbytes + key_bytes
        if len(self.values) > MOST_VALUES:
            self.forget(next(iter(self.values)))

    cpdef get(self, key):
        cdef Held held = self.values.get(key) if self.values else None
        if held is None:
            return None
        if len(self.values) > MOST_VALUES // 2:  # before that, the order is not worth keeping
            self.values[key] = self.values.pop(key)  # now the last to be forgotten
        return held.value

    cdef bint rests_beyond(self, Py_ssize_t start) except -1:
        for held in self.values.values():
            if (<Held>held).rests_on > start:
                return True
        return False

    cdef int forget_from(self, Py_ssize_t start) except -1:
        for key in [key for key, held in self.values.items() if (<Held>held).rests_on > start]:
            self.forget(key)
        return 0

    cdef forget(self, key):
        cdef Held held = self.values.pop(key, None)
        if held is not None:
            self.nbytes -= held.nbytes + held.key_bytes
        return held
