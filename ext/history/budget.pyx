# cython: boundscheck=True
"""What is taken before a strategy chooses for itself: the required messages, then the priorities.

The priorities are, in order:

1. The open turn: the user's messages since the last reply, and the reply that they answer.
2. The task: the user's opening turn, while it takes at most half of the free room.
3. The tiers of `priorities.py`: instructions that came through tools, and pasted files.
4. Other messages of the user's that set tool work going, within a small share.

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


@cython.final
@cython.no_gc
cdef class Priorities:
    """The messages that were wanted, whether or not they could be taken."""

    def __cinit__(self):
        self.open_turn = self.task = NO_INDEXES
        self.tiers = []


cdef class Required:
    """The required ones of the first `end` messages, marked and with earlier thinking stripped.

    A subclass says how their results give way. `_slack()` is what those would save at their
    shortest, and `_shorten()` is called whenever the required messages pass `room`.
    `_shorten_neighbours()` gives what it saved, and `_tiers()` says what else is wanted.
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
        self.conversation, self.request, self.end, self.edits = conversation, request, end, {}
        self.is_cut, self.neighbours = marks is not None, {}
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
        self.strictly_required = window.taken()
        if self.is_cut and len(conversation.results) and NEEDED in self.marks_of_required():
            room += self._shorten_neighbours()
        self.room = room
        self.free_at_first = self.free = room - self.taking.used
        if self.free < 0:
            self._shorten()

    cdef list marks_of_required(self):
        return [self.marks[index] for index in self.strictly_required]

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
            self.keep_tiers(wanted)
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
        cdef int64_t before = self.taking.used
        self.keep_turn(wanted.task, TASK_SHARE, may_shorten=True)
        wanted.left_for_task = self.left_of(TASK_SHARE, before)
        if not is_open:
            self.keep_turn(newest_turn, TASK_SHARE, may_shorten=True)
        self.keep_tiers(wanted)
        if len(conversation.results):
            instructions = conversation.instructions(self.end)
            if instructions:
                self.keep_each(instructions, INSTRUCTION_SHARE, REQUEST)
        if not is_open:  # the plan that "go on" approved
            self.keep(reply, INSTRUCTION_SHARE, RECENT, may_shorten=False)
        return wanted

    cdef int keep_tiers(self, Priorities wanted) except -1:
        cdef int64_t before, limit, slack
        for tier, indexes in self._tiers():
            before, limit = self.taking.used, self.limit(tier.share, 0)
            if not self.taking.take_all(indexes, limit, REQUEST):
                slack = self._slack()
                limit = max(limit, self.limit(tier.share, slack))
                self.taking.take_each(indexes, limit, REQUEST)
            self.settle(before)
            tier.left = self.left_of(tier.share, before)
            wanted.tiers.append(tier)
        return 0

    cdef int64_t left_of(self, double share, int64_t cost_before) except? -1:
        """What remains of a share of the free room, after what has been kept since."""
        cdef int64_t whole = <int64_t>(max(self.free_at_first, self.free) * share)
        return max(0, whole - (self.taking.used - cost_before))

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
