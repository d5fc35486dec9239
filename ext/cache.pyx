"""A least-recently-used cache bounded in bytes, which every call goes to several times.

It has no lock. Another thread can run only while a key is hashed or compared, or an object is made
or freed, and at those moments the ring holds exactly the items of the dict. As in any dict, a
key must keep its hash.
"""

cimport cython
from cpython.object cimport PyObject

from types import GenericAlias


@cython.final
@cython.internal
cdef class Item:
    cdef object key, value
    cdef Py_ssize_t size
    cdef PyObject *older  # the dict owns the items, so a long ring is not freed by recursion
    cdef PyObject *newer


@cython.final
cdef class ByteCache:
    """Safe to share between threads. Callers state each value's size."""

    cdef public Py_ssize_t capacity
    cdef readonly Py_ssize_t size
    cdef object __weakref__
    cdef dict items
    cdef Item ends  # in the ring between the newest and the oldest

    def __cinit__(self, Py_ssize_t capacity):
        self.capacity, self.items, self.ends = capacity, {}, Item.__new__(Item)
        self.ends.older = self.ends.newer = <PyObject *>self.ends

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def __len__(self):
        return len(self.items)

    def __contains__(self, key):
        return key in self.items

    def sizes(self):
        """By key, the bytes that were stated."""
        return {key: (<Item>item).size for key, item in self.items.copy().items()}

    cpdef get(self, key):
        cdef Item item = self.items.get(key)
        if item is None:
            return None
        self.unlink(item)
        self.link(item)
        return item.value

    def get_each(self, keys):
        return [self.get(key) for key in keys]

    cpdef pop(self, key):
        cdef Item item = self.items.pop(key, None)
        if item is None:
            return None
        self.unlink(item)
        return item.value

    def pop_first(self, keys):
        """Takes out the value of the first key that is present."""
        for key in keys:
            if (value := self.pop(key)) is not None:
                return value

    cpdef put(self, key, value, Py_ssize_t size):
        """Stores the value, unless it is larger than the whole cache."""
        if size > self.capacity:
            self.pop(key)
        else:
            self.hold(key, value, size)
        while self.size > self.capacity and self.items:
            oldest = (<Item>self.ends.newer).key
            self.pop(oldest)

    def put_each(self, items):
        for key, value, size in items:
            self.put(key, value, size)

    cdef hold(self, key, value, Py_ssize_t size):
        cdef Item held, new = Item.__new__(Item)
        new.key, new.value, new.size = key, value, size
        held = self.items.setdefault(key, new)
        if held is not new:
            self.unlink(held)
            held.value, new.value, held.size = value, held.value, size  # the old goes with `new`
        self.link(held)

    cdef inline void link(self, Item item) noexcept:
        item.older, item.newer = self.ends.older, <PyObject *>self.ends
        (<Item>item.older).newer = <PyObject *>item
        self.ends.older = <PyObject *>item
        self.size += item.size

    cdef inline void unlink(self, Item item) noexcept:
        (<Item>item.older).newer, (<Item>item.newer).older = item.newer, item.older
        self.size -= item.size
