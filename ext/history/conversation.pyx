# cython: boundscheck=True
"""What a conversation holds, where the other kernels can read it without going through Python."""

from cpython.array cimport array, clone
from libc.stdint cimport int64_t

from ctxsvc._core.indexes cimport count_below, push, shorten, value_at
from ctxsvc._core.memo cimport Memo

cdef array EMPTY = array("q")


cdef inline array new_column():
    return clone(EMPTY, 0, False)


cdef class Columns:
    """A history as parallel arrays. `conversation.pxd` says what each holds."""

    def __cinit__(self, format):
        self.format, self.entries, self.memo = format, [], Memo.__new__(Memo)
        self.costs, self.costs_without_thinking = new_column(), new_column()
        self.running_costs, self.blank_marks = new_column(), bytearray()
        self.needs_before, self.needs_after = new_column(), new_column()
        self.present, self.systems, self.non_system = new_column(), new_column(), new_column()
        self.requests, self.replies, self.results = new_column(), new_column(), new_column()
        self.pins, self.send_points, self.with_images = new_column(), new_column(), new_column()
        self.repairs, self.faults = {}, {}
        self.with_thinking, self.loads_tools = set(), set()
        self.estimates, self.unsized = set(), set()
        push(self.running_costs, 0)

    def __len__(self):
        return len(self.entries)

    cdef int cut_back(self, Py_ssize_t size) except -1:
        """Forgets what was recorded of all but the first `size` messages. Their entries stay."""
        cdef array column
        cdef set marked
        cdef Py_ssize_t index
        if self.faults:
            for index in range(size, len(self.costs)):
                self.repairs.pop(index, None)
                self.faults.pop(index, None)
        for marked in (self.with_thinking, self.estimates, self.unsized, self.loads_tools):
            for index in range(size, len(self.costs) if marked else 0):
                marked.discard(index)
        for column in (self.costs, self.costs_without_thinking):
            shorten(column, size)
        for column in (self.needs_before, self.needs_after):
            shorten(column, size)
        shorten(self.running_costs, size + 1)
        del self.blank_marks[size:]
        for column in (self.systems, self.non_system, self.requests, self.replies):
            shorten(column, count_below(column, size))
        for column in (self.results, self.present, self.pins, self.send_points, self.with_images):
            shorten(column, count_below(column, size))
        return 0

    cpdef int64_t thinking_cost(self, Py_ssize_t index) except? -1:
        """What stripping a message's thinking saves. An index of -1 is no message."""
        if index < 0:
            return 0
        return value_at(self.costs, index) - value_at(self.costs_without_thinking, index)
