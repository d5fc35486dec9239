"""`stable` with more done at a cut, so that less is lost and what is lost can be fetched.

`thinning` makes a cut, `picking` among the `parts` of old messages by their `scores`. A `note` says
what went. With a query, older messages that answer it are `recalled` in a block.
"""

from functools import partial

from ctxsvc._core.window import fill_blanks
from ctxsvc.history import prefix, summaries
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.cuts import Cutter, Replay
from ctxsvc.history.decisions import Mark
from ctxsvc.history.request import Request
from ctxsvc.history.strategies.agent import parts, thinning
from ctxsvc.history.strategies.agent.recalled import with_recalled


def choose(conversation: Conversation, request: Request, room: int) -> Choice:
    options = request.options
    is_recalling = bool(request.query) and conversation.running_costs[-1] > room
    for_block = int(max(0, room) * options.agent.recall_share) if is_recalling else 0
    cutter = Cutter(
        partial(thinning.thin, conversation, request),
        depends_on=(options.agent, options.summary_share, request.summary),
        required_share=thinning.required_share(options.agent.refill),
        shortenable=partial(parts.of_required, conversation),
        edited=Mark.PARTS_CUT,
    )
    replay = Replay(conversation, request, room - for_block, cutter, overdraft=for_block)
    cut, choice = replay.last_cut()
    if not cut.end:
        return choice
    if cut.set_aside:
        made = summaries.summary_of(conversation, request, 0, cut.set_aside, made_at=cut.end)
        choice = summaries.with_summary(conversation, choice, made)
    if for_block:
        most = min(for_block, room - replay.used(cut, len(conversation)))
        choice = with_recalled(conversation, request, cut, choice, most)
        # Until the history outgrew the whole room it was sent whole, and these cuts were not made.
        first_cut = Change(0, prefix.first_overflow(conversation, room))
        choice = choice._replace(changes=[*choice.changes, first_cut])
    return choice._replace(marks=fill_blanks(choice.marks, Mark.CUT))
