# cython: boundscheck=True, wraparound=True
"""Says what each message needs beside it to be valid.

A group is a chain whose members need each other. Its first message may also need an earlier one:
the user turn that it answers, or the reasoning that led to it. Where a provider would merge
results with a user turn after them, its last message needs the reply that closed its turn.

Where roles must alternate, a turn's replies need the user's message, and that needs the turn's last
message. So whatever is dropped, each turn that is left begins and ends as it did.
"""

cimport cython

from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.indexes cimport push
from ctxsvc._core.messages cimport Entry, entry_at
from ctxsvc._core.pairing cimport Pairing

from ctxsvc._core.messages import Role

cdef object SYSTEM = Role.SYSTEM, USER = Role.USER, MODEL = Role.MODEL


cdef struct Turn:
    Py_ssize_t end
    bint calls
    bint reasons  # a message of it does nothing else


@cython.final
cdef class Carry:
    """Where linking can start again, and what it must know of the messages before."""

    def __cinit__(self):
        self.behind = Behind(-1, -1, -1, -1, -1, True)


cdef Turn model_turn(list entries, Py_ssize_t start, Py_ssize_t last) except *:
    cdef Turn turn = Turn(start, False, False)
    cdef Entry entry
    while turn.end < last:
        entry = entry_at(entries, turn.end)
        if entry.role is not MODEL:
            break
        turn.calls |= len(entry.calls) > 0
        turn.reasons |= entry.is_reasoning or entry.only_thinks()
        turn.end += 1
    return turn


cdef Carry link(Columns columns, Carry carry, rules, Pairing pairing, set left_out):
    """Appends to `needs_before`, `needs_after` and `send_points`, from `carry.start` on.

    Returns the next carry.
    """
    cdef list entries = columns.entries
    cdef Py_ssize_t size = len(entries), index, member
    if not carry.start == len(columns.needs_before) == len(columns.needs_after):
        raise ValueError("the links must end where the carry starts")
    for _ in range(size - carry.start):
        push(columns.needs_before, -1)
        push(columns.needs_after, -1)
    cdef long long *needs_before = columns.needs_before.data.as_longlongs
    cdef long long *needs_after = columns.needs_after.data.as_longlongs
    cdef bint binds_systems = rules.system_needs_neighbours, needs_reply = rules.results_need_reply
    cdef bint alternates = rules.alternates, opens_with_user = rules.opens_with_user or alternates
    cdef bint long_turns = rules.merges_model_turns or rules.call_follows_user
    cdef bint follows_system, in_group
    cdef Behind behind = carry.behind
    cdef Carry resume = Carry.__new__(Carry)
    cdef Py_ssize_t previous, answered_by = -1, group_start = -1
    cdef Turn turn = Turn(-1, False, False)
    cdef Entry entry
    resume.start, resume.behind = carry.start, behind
    for index in range(carry.start, size):
        entry, previous = entry_at(entries, index), behind.previous
        role = entry.role
        follows_system = (
            binds_systems and previous >= 0 and entry_at(entries, previous).role is SYSTEM
        )
        if index > answered_by and index >= turn.end and not entry.results:
            # A system message's fate is open until what follows it is settled.
            if not follows_system:
                resume.start, resume.behind = index, behind
            if role is MODEL or (role is USER and index and entry_at(entries, index - 1).results):
                push(columns.send_points, index)
        if behind.leading:
            behind.leading = role is SYSTEM or index in pairing.held_by_provider
        if role is MODEL and index >= turn.end:
            turn = model_turn(entries, index, size if long_turns else index + 1)
            group_start = index if turn.calls or turn.reasons else turn.end
            if turn.reasons or not turn.calls:  # only further calls lean on earlier reasoning
                behind.reasoning = -1
        if left_out and index in left_out:
            continue

        in_group = index <= answered_by or (role is MODEL and previous >= group_start)
        if pairing.late and index in pairing.late:
            in_group = True
        if previous >= 0 and (in_group or entry.joins_previous):
            needs_before[index], needs_after[previous] = previous, index
        elif role is MODEL:
            needs_before[index] = behind.reasoning
            if opens_with_user and behind.reasoning < 0:
                needs_before[index] = behind.user_turn
        elif role is USER:
            if alternates and 0 <= behind.user_turn < behind.spoken:
                if needs_after[behind.user_turn] < 0:
                    needs_after[behind.user_turn] = behind.spoken
            behind.user_turn, behind.reasoning = index, -1
        elif role is SYSTEM and binds_systems and not behind.leading:
            needs_before[index] = previous
        if follows_system and needs_before[previous] >= 0:
            needs_after[previous] = index
        if needs_reply and entry.results and in_group:
            behind.open_from = index if behind.open_from < 0 else behind.open_from
        elif behind.open_from >= 0 and role is not SYSTEM:
            if len(entry.calls) <= len(pairing.unanswered.get(index, ())):
                # If the user broke in before any reply, the results stay beside that message.
                for member in range(behind.open_from, index):
                    if entry_at(entries, member).results:
                        needs_after[member] = index
                behind.open_from = -1
        if entry.is_reasoning:
            behind.reasoning = index
        if entry.calls:
            answered_by = max(answered_by, <Py_ssize_t>pairing.last_answer.get(index, -1))
        if role is not SYSTEM:
            behind.spoken = index
        behind.previous = index
    return resume
