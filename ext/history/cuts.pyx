# cython: boundscheck=True, nonecheck=True
"""Finds where a growing history was cut, for strategies that cut rarely and deeply.

Nothing is stored between calls. The history is replayed from its start, and at each point where a
request was sent it is checked against the budget. If it overflows there, the strategy thins it
out, and that is a *cut*. After a cut, messages are only appended, until the next overflow.

A cut is also made when a new message needs one that was dropped, to bring that one back.

So the same arguments always give the same cuts. The last one is kept in the conversation's memo
only to spare the next call the replay.

After a crowded cut nearly every request overflows, and replaying them all would be quadratic. So
for a stretch each is cut by itself, from the crowded cut, and the replay passes over them.
"""

cimport cython
from cpython.array cimport array, clone, resize
from libc.stdint cimport int64_t

from ctxsvc._core.budget cimport Priorities, Required
from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.indexes cimport count_below, first_from, last_below, last_of, push, value_at

from ctxsvc._core.messages import Role
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.sizes import footprint
from ctxsvc.history.budget import Budget, Shortfall
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.decisions import Mark

# A cut that keeps this many messages and leaves this little room is *crowded*.
CROWD, CROWDED_SHARE = 256, 0.97
KEPT_FOR_EACH_SKIPPED = 32

cdef object MODEL = Role.MODEL
cdef array NO_INDEXES = array("q")
cdef Priorities NOTHING_WANTED = Priorities()

include "cuts_cut.pxi"
include "cuts_steps.pxi"
include "cuts_replay.pxi"
