# cython: boundscheck=True
"""What is taken before a strategy chooses for itself: the required messages, then the priorities.

The priorities are, in order:

1. The open turn: the user's messages since the last reply, and the reply that they answer.
2. The task: the user's opening turn, while it takes at most half of the free room.
3. Other messages of the user's that set tool work going, within a small share.

A *turn* here is the user's messages in a row, with no reply between them.
"""

cimport cython
from cpython.array cimport array, clone
from libc.stdint cimport int64_t

from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.indexes cimport first_from, last_below, value_at, within
from ctxsvc._core.window cimport Window


cdef enum:  # the numbers of the contract's DecisionReason
    SYSTEM = 1
    PINNED = 2
    REQUEST = 3
    NEWEST = 4
    NEEDED = 5
    RECENT = 6

cdef enum:
    ENDS_OF_A_TURN = 4  # messages that are tried one by one, when a turn does not fit whole

cdef double MOST_GIVEN_UP = 0.5  # of the space that required results could have
cdef double TASK_SHARE = 0.5
cdef double INSTRUCTION_SHARE = 0.1
cdef array NO_INDEXES = array("q")

UNLIMITED = 1 << 60

cdef str LOST_OPEN_TURN = (
    "messages[{}] belongs to the turn that the model is to answer, but was left out because it "
    "did not fit; raise max_tokens"
)
cdef str LOST_TASK = (
    "messages[{}] opens the conversation, but was left out because it would take over half of the "
    "free room; pin it, or raise max_tokens"
)


@cython.final
@cython.no_gc
cdef class Priorities:
    """The messages that were wanted, whether or not they could be taken."""

    def __cinit__(self):
        self.open_turn = self.task = NO_INDEXES

    cpdef list warnings(self, bytearray marks, bint is_current=True):
        """Ask once the strategy has chosen, and before what it left is marked.

        Unless the marks are `is_current`, a reply has since closed the open turn.
        """
        cdef int64_t lost_open = first_unmarked(self.open_turn, marks) if is_current else -1
        cdef int64_t lost_task = first_unmarked(self.task, marks)
        cdef list found = [LOST_OPEN_TURN.format(lost_open)] if lost_open >= 0 else []
        if lost_task >= 0 and lost_task != lost_open:
            found.append(LOST_TASK.format(lost_task))
        return found


cdef int64_t first_unmarked(array wanted, bytearray marks) except -2:
    cdef Py_ssize_t place
    for place in range(len(wanted)):
        if not marks[value_at(wanted, place)]:
            return value_at(wanted, place)
    return -1


cdef class Required:
    """The required ones of the first `end` messages, marked and with earlier thinking stripped.

    A subclass says how their results give way. `_slack()` is what those would save at their
    shortest, and `_shorten()` is called whenever the required messages pass `room`.
    """

    def __init__(
        self,
        Columns conversation not None,
        request,
        int64_t room,
        Py_ssize_t end,
        double share=1.0,
        bytearray marks=None,
        shortenable=None,
        parsed=None,
    ):
        self.conversation, self.end, self.edits = conversation, end, {}
        self.share, self.shortenable, self.parsed = share, shortenable, parsed
        self.marks = conversation.blank_marks[:end] if marks is None else marks
        if len(self.marks) != end:
            raise ValueError("there must be a mark for each of the messages")
        cdef tuple pins = request.pins
        cdef Window window = self.window()
        self.taking = window
        dependencies, systems = conversation.dependencies, conversation.systems
        window.require(last_below(conversation.requests, end), REQUEST)
        if len(systems) and request.options.preserve_system:
            window.fill(dependencies.systems(end) if dependencies else systems, UNLIMITED, SYSTEM)
        self.pins = pins + tuple(dependencies.settings(end)) if dependencies else pins
        if len(conversation.pins):
            window.fill(conversation.pins, UNLIMITED, PINNED)
        if self.pins:
            window.fill(array("q", self.pins), UNLIMITED, PINNED)
        window.require(last_below(conversation.present, end), NEWEST)
        if len(systems):
            window.require(last_below(conversation.non_system, end), NEWEST)
        if conversation.with_thinking:
            held = conversation.open_reply(end)
            window.require(held, NEEDED)
            room -= conversation.thinking_cost(held)
        self.room = room
        self.strictly_required = window.taken()
        self.free_at_first = self.free = room - self.taking.used
        if self.free < 0:
            self._shorten()

    @property
    def required(self):
        """Ascending, and with the priorities that were taken."""
        return self.taking.taken()

    @property
    def required_cost(self):
        return self.taking.used

    cpdef Window window(self, array costs=None):
        """A window over what is not yet taken. Its `used` starts at zero."""
        conversation = self.conversation
        return Window.__new__(
            Window,
            conversation.costs_without_thinking if costs is None else costs,
            conversation.needs_before,
            conversation.needs_after,
            self.marks,
            NEEDED,
            conversation.dependencies.needs if conversation.dependencies else None,
        )

    cpdef Priorities take_priorities(self):
        """Adds them to the required messages, as far as they fit."""
        conversation = self.conversation
        cdef array requests = conversation.requests, replies = conversation.replies
        cdef Priorities wanted = Priorities.__new__(Priorities)
        cdef int64_t newest = last_below(requests, self.end), free = self.free
        if newest < 0:
            return wanted
        cdef int64_t answered = last_below(replies, newest)
        cdef array newest_turn = within(requests, answered + 1, self.end), reply = NO_INDEXES
        cdef bint is_open = last_below(replies, self.end) == answered
        # A reply that called tools was answered by their results, and not by the user.
        if answered >= 0 and not conversation.entries[answered].calls:
            reply = clone(NO_INDEXES, 1, False)
            reply.data.as_longlongs[0] = answered

        if is_open:
            self.keep_turn(newest_turn, 1.0, may_shorten=False)
            self.keep(reply, 1.0, RECENT, may_shorten=False)
            wanted.open_turn, wanted.open_turn_tokens = reply + newest_turn, free - self.free

        cdef int64_t first_reply = first_from(replies, value_at(requests, 0))
        wanted.task = within(requests, 0, first_reply if 0 <= first_reply < self.end else self.end)
        self.keep_turn(wanted.task, TASK_SHARE, may_shorten=True)
        if not is_open:
            self.keep_turn(newest_turn, TASK_SHARE, may_shorten=True)
        if len(conversation.results):
            instructions = conversation.instructions(self.end)
            if instructions:
                self.keep_each(instructions, INSTRUCTION_SHARE, REQUEST)
        if not is_open:  # the plan that "go on" approved
            self.keep(reply, INSTRUCTION_SHARE, RECENT, may_shorten=False)
        return wanted

    cdef int keep_turn(self, array turn, double share, bint may_shorten) except -1:
        """Of a turn that is too large, the ends are likeliest to say what to do with the rest."""
        if not self.keep(turn, share, REQUEST, may_shorten) and len(turn) > 1:
            self.keep_each(turn[::-1][:ENDS_OF_A_TURN] + turn[:1], share, REQUEST)
        return 0

    cdef int keep(self, array indexes, double share, int mark, bint may_shorten) except -1:
        """Treats all of the messages as required, or none, within a share of the free room.

        Required results give way if they `may_shorten`, or have had to be shortened anyway.
        """
        cdef int64_t before = self.taking.used, slack
        cdef bint is_kept = self.taking.take_all(indexes, self.limit(share, 0), mark)
        if not is_kept and (may_shorten or self.is_tight):
            slack = self._slack()
            if slack:
                is_kept = self.taking.take_all(indexes, self.limit(share, slack), mark)
        self.settle(before)
        return is_kept

    cdef int keep_each(self, array indexes, double share, int mark) except -1:
        """As `keep`, for each message in turn and with one share between them."""
        cdef int64_t before = self.taking.used, slack = self._slack() if self.is_tight else 0
        self.taking.take_each(indexes, self.limit(share, slack), mark)
        return self.settle(before)

    cdef int64_t limit(self, double share, int64_t slack) except? -1:
        """The most that the required messages may cost once more are kept."""
        if slack:
            share = min(share, MOST_GIVEN_UP)
        cdef int64_t used = self.taking.used
        cdef int64_t allowed = <int64_t>((self.free_at_first + slack) * share)
        return used + max(0, min(self.room - used + slack, allowed))

    cdef int settle(self, int64_t cost_before) except -1:
        """Pays for what has been kept since."""
        cdef int64_t used = self.taking.used
        if used > cost_before:
            self.free -= used - cost_before
            if used > self.room:
                self._shorten()
        return 0
