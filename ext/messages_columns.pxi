# Writes what linking and repair decided into a conversation's parallel arrays.

cdef enum:
    AT_ONCE = 64


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(16)
cdef class Appender:
    """Appends to an array of type q, many values at a time."""

    cdef object column
    cdef int64_t held[AT_ONCE]
    cdef Py_ssize_t count

    cdef inline int add(self, int64_t value) except -1:
        self.held[self.count] = value
        self.count += 1
        return self.flush() if self.count == AT_ONCE else 0

    cdef int flush(self) except -1:
        if self.count:
            size, self.count = self.count * sizeof(int64_t), 0
            self.column.frombytes(PyBytes_FromStringAndSize(<char *>self.held, size))
        return 0


cdef Appender appender(column, list opened):
    cdef Appender made = Appender.__new__(Appender)
    made.column = column
    opened.append(made)
    return made


def bytes_of(list entries not None, Py_ssize_t start):
    """The memory of the entries from `start` on."""
    cdef Py_ssize_t total = 0, index
    for index in range(start, len(entries)):
        total += entry_at(entries, index).size()
    return total


def has_bonds(list entries not None, Py_ssize_t start):
    cdef Py_ssize_t index
    for index in range(start, len(entries)):
        if entry_at(entries, index).bonds is not None:
            return True
    return False


def record(conversation, Py_ssize_t start, repairs, set standing not None, tuple own_labels):
    """Appends the messages from `start` on to each of the conversation's columns and sets.

    Those in `standing` are required in every selection. A message that begins with one of
    `own_labels` is ours, in a selection that has come back as input. A user may write such a label
    too, so it counts only where ours would hide the real request.
    """
    cdef list entries = conversation.entries, opened = []
    cdef set left_out = repairs.left_out
    cdef dict edits = repairs.edits
    cdef int64_t total = conversation.running_costs[start], cost, bare
    cdef Py_ssize_t index
    cdef Py_ssize_t request = max(conversation.requests[-1:] or [-1])
    cdef Py_ssize_t reply = max(conversation.replies[-1:] or [-1])
    cdef Entry entry
    costs = appender(conversation.costs, opened)
    bare_costs = appender(conversation.costs_without_thinking, opened)
    running_costs = appender(conversation.running_costs, opened)
    present = appender(conversation.present, opened)
    systems = appender(conversation.systems, opened)
    non_system = appender(conversation.non_system, opened)
    requests = appender(conversation.requests, opened)
    replies = appender(conversation.replies, opened)
    results = appender(conversation.results, opened)
    pins = appender(conversation.pins, opened)
    cdef set estimates = conversation.estimates
    for index in range(start, len(entries)):
        entry = entry_at(entries, index)
        cost = bare = entry.tokens
        if left_out and index in left_out:
            cost = bare = -1
        else:
            if edits and index in edits:
                cost = bare = cost - edits[index].saved
            elif entry.thinking:
                bare = 0 if entry.only_thinks() else cost - entry.thinking
                conversation.thinkers.add(index)
            total += cost
            present.add(index)
            (systems if entry.role is SYSTEM else non_system).add(index)
            if entry.role is MODEL:
                reply = index
                replies.add(index)
            elif entry.is_users() and not (reply < request and entry.text.startswith(own_labels)):
                request = index
                requests.add(index)
            if entry.bodies:
                results.add(index)
            if entry.pinned or (standing and index in standing):
                pins.add(index)
            if entry.estimated:
                estimates.add(index)
                if entry.unsized:
                    conversation.unsized.add(index)
                if entry.loads:
                    conversation.loaders.add(index)
        costs.add(cost)
        bare_costs.add(bare)
        running_costs.add(total)
    for each in opened:
        (<Appender>each).flush()
