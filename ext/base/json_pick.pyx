"""Picks a few values out of JSON text that arrives in pieces, and holds nothing of the rest.

A general streaming parser builds each string whole, and a reply's image can be one of many MB.
"""

cdef enum:
    DEEPEST = 64  # of the containers on the way to a wanted value
    LONGEST_KEY = 128


cdef class Picker:
    """`wanted` maps each key either to another such map, or to a label for the value under it.

    An array stands for each of its elements. Keys must be spelled with no escapes. A value is cut
    to `longest` bytes. The text is not validated, so a value may be malformed.
    """

    cdef dict root
    cdef list entered  # the map for each open container
    cdef dict ahead  # the map for the next one
    cdef Py_ssize_t longest
    cdef bytearray kept  # the last key, or the wanted value so far
    cdef bint in_string, is_escaped
    cdef bint is_passing  # through a value, with no look at its keys
    cdef Py_ssize_t depth  # within that value
    cdef object label  # of that value, or None if it is not wanted

    def __init__(self, dict wanted not None, Py_ssize_t longest):
        self.root, self.longest = wanted, longest
        self.reset()

    def reset(self):
        """Begins a new text."""
        self.entered, self.ahead, self.kept = [], self.root, bytearray()
        self.in_string = self.is_escaped = self.is_passing = False

    def feed(self, bytes text not None):
        """The label and the text of each wanted value that ends in this piece, nulls aside."""
        cdef const char *at = text
        cdef const char *end = at + len(text)
        cdef const char *start
        cdef list found = []
        while at < end:
            start = at
            if self.is_passing:
                at = self.value_end(at, end)
                if self.label is not None:
                    self.keep(start, at, self.longest)
                if at < end:
                    self.is_passing = False
                    if self.label is not None and (value := bytes(self.kept).strip()) != b"null":
                        found.append((self.label, value))
            elif self.in_string:
                at = self.string_end(at, end)
                self.keep(start, at, LONGEST_KEY)
                at += at < end
            else:
                self.follow(at[0])
                at += 1
        return found

    cdef int follow(self, char mark) except -1:
        if mark == b'"':
            self.in_string = True
            del self.kept[:]
        elif mark == b"{" or mark == b"[":
            if len(self.entered) == DEEPEST:
                raise ValueError("JSON nests too deeply")
            self.entered.append(self.ahead)
        elif self.entered and (mark == b"}" or mark == b"]"):
            self.ahead = self.entered.pop()
        elif self.entered and mark == b":":
            below = self.entered[len(self.entered) - 1].get(bytes(self.kept))
            del self.kept[:]
            if isinstance(below, dict):
                self.ahead = below
            else:
                self.is_passing, self.label, self.depth = True, below, 0
        return 0

    cdef const char *value_end(self, const char *at, const char *end) noexcept:
        """The comma or the bracket after the value, or `end`."""
        while at < end:
            if self.in_string:
                at = self.string_end(at, end)
                if at == end:
                    break
            elif at[0] == b'"':
                self.in_string = True
            elif at[0] == b"{" or at[0] == b"[":
                self.depth += 1
            elif self.depth == 0 and at[0] in b",}]":
                break
            elif at[0] == b"}" or at[0] == b"]":
                self.depth -= 1
            at += 1
        return at

    cdef const char *string_end(self, const char *at, const char *end) noexcept:
        """The closing quote, or `end`."""
        cdef bint is_escaped = self.is_escaped
        while at < end and (is_escaped or at[0] != b'"'):
            is_escaped = not is_escaped and at[0] == b"\\"
            at += 1
        self.in_string, self.is_escaped = at == end, is_escaped
        return at

    cdef int keep(self, const char *start, const char *end, Py_ssize_t most) except -1:
        cdef Py_ssize_t size = min(end - start, most - len(self.kept))
        if size > 0:
            self.kept.extend(start[:size])
        return 0
