"""`stable` with more done at a cut, so that less is lost and what is lost can be fetched.

`thinning` makes a cut, `picking` among the `parts` of old messages by their scores. A `note` says
what went. With a query, older messages that answer it are quoted in a block.
"""

from functools import cache, partial

from ctxsvc._core.cuts import Replay
from ctxsvc._core.marks import fill_blanks
from ctxsvc.history import default_recall, handles, recalled_block, summaries
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.cut import Cutter, first_outgrown
from ctxsvc.history.decisions import Mark
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from ctxsvc.history.strategies.agent import parts, thinning


def choose(conversation: Conversation, request: Request, rooms: Rooms) -> Choice:
    options = request.options
    outgrown_at = first_outgrown(conversation, rooms) if request.query else None
    for_history = rooms
    if outgrown_at is not None:
        for_history = rooms.each(lambda room: room - int(max(0, room) * options.agent.recall_share))
    elif default_recall.is_on(request):
        for_history = default_recall.history_rooms(conversation, rooms)
    for_block = rooms.now - for_history.now
    can_fetch = handles.is_offered(request.tools)
    cutter = Cutter(
        partial(thinning.thin, conversation, request, can_fetch),
        options=(options.agent, options.summary_share, can_fetch),
        summary=request.summary,
        required_share=thinning.required_share(options.agent.refill),
        # A pinned message is required at every cut, and keeps what was worked out for it.
        shortenable=cache(partial(parts.of_required, conversation, can_fetch)),
        edited=Mark.PARTS_CUT,
    )
    replay = Replay(conversation, request, for_history, cutter, overdraft=for_block)
    cut, choice = replay.last_cut()
    if not cut.end:
        return choice
    if cut.set_aside:
        made = summaries.summary_of(conversation, request, 0, cut.set_aside, made_at=cut.end)
        choice = summaries.with_summary(conversation, choice, made)
    if outgrown_at is not None:
        most = min(for_block, rooms.now - replay.used(cut, len(conversation)))
        choice = recalled_block.for_query(conversation, request, cut, choice, most, can_fetch)
        # Until the history outgrew the whole room it was sent whole, and these cuts were not made.
        choice = choice._replace(changes=[*choice.changes, Change(0, outgrown_at)])
    elif for_block:
        choice = default_recall.with_blocks(
            conversation, cut, choice, rooms, for_history, can_fetch
        )
    return choice._replace(marks=fill_blanks(choice.marks, Mark.CUT))
