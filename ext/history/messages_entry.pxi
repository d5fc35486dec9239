# A message as selection sees it, whatever its format. These hold only text, numbers and each
# other, never in a cycle, so the garbage collector need not look at them.

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    int PyUnicode_KIND(object text)


cdef object SYSTEM, USER, MODEL


class Role(Enum):
    SYSTEM = "system"
    USER = "user"
    MODEL = "assistant"
    TOOL = "tool"


SYSTEM, USER, MODEL = Role.SYSTEM, Role.USER, Role.MODEL


cdef inline Py_ssize_t text_size(str text):
    """Text beyond ASCII also keeps the UTF-8 that it was counted in."""
    if text is None:
        return 0
    return 64 + len(text) * (1 if PyUnicode_IS_ASCII(text) else PyUnicode_KIND(text) + 2)


@cython.final
@cython.no_gc
cdef class Call:
    cdef readonly str id
    cdef public int64_t tokens
    cdef public str approval  # the id of a second result that it may have, before its own
    cdef public bint is_optional  # it is valid with no result

    def __cinit__(self, str id not None, int64_t tokens):
        self.id, self.tokens = id, tokens


@cython.final
@cython.no_gc
cdef class Result:
    cdef readonly tuple ids  # some dialects answer several calls at once
    cdef readonly int64_t tokens

    def __cinit__(self, tuple ids not None, int64_t tokens):
        self.ids, self.tokens = ids, tokens


@cython.final
@cython.no_gc
cdef class Body:
    """A part of a tool result that may be shortened. Media has no text, and can only be removed."""

    cdef readonly Py_ssize_t result
    cdef readonly str text
    cdef public int64_t tokens
    cdef public object least  # the tokens of its shortest form, once they are known
    cdef public tuple last_cut  # cap, text, tokens
    cdef readonly str handle  # for its markers to carry
    cdef readonly object part  # if it stands for one, and so is in no result

    def __cinit__(self, Py_ssize_t result, str text, int64_t tokens, str handle="", part=None):
        self.result, self.text, self.tokens = result, text, tokens
        self.handle, self.part = handle, part


@cython.final
@cython.no_gc
cdef class Entry:
    """Costs add up: taking out a call, a result or thinking saves exactly its tokens."""

    cdef readonly object role
    cdef public int64_t tokens
    cdef readonly str text
    cdef public bint has_own_content  # anything but calls, results and signed thinking
    cdef readonly tuple calls
    cdef public tuple results
    cdef public tuple bodies
    cdef public tuple parts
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

    def __cinit__(self, role, int64_t tokens, str text not None=""):
        self.role, self.tokens, self.text = role, tokens, text
        self.calls = self.results = self.bodies = self.parts = self.loads = ()
        self.has_own_content = True
        self.timestamp = NAN

    cdef inline bint only_thinks(self):
        return self.thinking != 0 and not (self.has_own_content or self.calls)

    cdef inline bint is_users(self):
        return self.role is USER and (self.has_own_content or not self.results)

    cdef inline Py_ssize_t size(self):
        cdef Py_ssize_t size = 400 + text_size(self.text) + text_size(self.name)
        cdef Call call
        cdef Result result
        cdef Body body
        for call in self.calls:
            size += 64 + text_size(call.id) + text_size(call.approval)
        for result in self.results:
            size += 112
            for key in result.ids:
                size += text_size(key)
        for key in self.loads:
            size += text_size(key)
        if self.dependencies is not None:
            for keys in self.dependencies:
                for key in keys:
                    size += 100 + text_size(key if isinstance(key, str) else key[1])
        # Each of these may be kept cut as well.
        for body in self.bodies:
            size += 200 + 2 * text_size(body.text)
        for part in self.parts:
            size += 300 + 2 * text_size(part.text)
        return size

    @property
    def is_only_thinking(self):
        return self.only_thinks()

    @property
    def is_from_user(self):
        return self.is_users()

    @property
    def speaker(self):
        if self.results and not self.has_own_content:
            return "tool"
        return f"{self.role.value} ({self.name[:32]})" if self.name else self.role.value

    @property
    def nbytes(self):
        return self.size()


cdef inline Entry entry_at(list entries, Py_ssize_t index):
    if not 0 <= index < len(entries):
        raise IndexError(f"there is no entry {index}")
    return <Entry?>entries[index]
