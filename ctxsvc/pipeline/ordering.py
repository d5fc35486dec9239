"""Keeps our own messages from breaking a model's rules of order.

The links keep the turns that were given alternating. What is added to them joins a user's turn.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence

from ctxsvc.base.inline import spend
from ctxsvc.base.sizes import footprint
from ctxsvc.history import joining
from ctxsvc.history.choice import BY_PLACE, Addition
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import SYSTEM, Edit
from ctxsvc.history.format import Format
from ctxsvc.history.plan import Plan
from ctxsvc.pipeline.job import Job


def join_turns(job: Job) -> None:
    plan, conversation = job.plan, job.conversation
    if not (plan.additions and conversation.format.rules.alternates):
        return
    alone: list[Addition] = []
    by_follower: dict[int, list[Addition]] = defaultdict(list)
    for addition in plan.additions:
        if addition.message["role"] == "user":
            by_follower[follower(conversation, plan.kept, addition.place)].append(addition)
        else:
            alone.append(addition)
    edits, joined, tokens = dict(plan.edits), list[Addition](), plan.tokens
    for index, additions in by_follower.items():
        texts = ["".join(plan.format.words(each.message)) for each in additions]
        if conversation.opens_turn(index):
            earlier = edits.get(index, Edit())
            edits[index], cost = _joined(job, index, earlier, additions, texts)
            joined += additions
        else:
            made = _as_one(plan.format, additions, texts)
            alone.append(made)
            cost = made.tokens
        tokens += cost - sum([conversation.added_tokens(text) for text in texts])
    alone.sort(key=BY_PLACE)
    replace_plan(job, plan._replace(edits=edits, additions=alone, joined=joined), tokens)


def follower(conversation: Conversation, kept: list[int], place: int) -> int:
    """The first message that is sent from there on, system messages aside, or -1."""
    later = (kept[position] for position in range(bisect_left(kept, place), len(kept)))
    return next((index for index in later if conversation.entries[index].role is not SYSTEM), -1)


def _joined(
    job: Job, index: int, edit: Edit, additions: Sequence[Addition], texts: Sequence[str]
) -> tuple[Edit, int]:
    """The edit with those texts too, and what they add to the message's cost."""
    before, after = list[str](), list[str]()
    for addition, text in zip(additions, texts, strict=True):
        # What stands for messages of this very turn comes after the words that began it.
        is_after = addition.place == index and not addition.is_for_one_turn
        (after if is_after else before).append(joining.closed(text))
    edit = edit._replace(before=tuple(before), after=tuple(after))
    return priced(job, index, edit, ("joined", additions[0].is_for_one_turn))


def priced(job: Job, index: int, edit: Edit, key: Hashable) -> tuple[Edit, int]:
    """The edit with the cost of its joined texts, and that cost. It is remembered under `key`."""
    conversation, format = job.conversation, job.conversation.format
    known, tokens = conversation.memo.get(key) or (None, 0)
    if known != (index, edit):
        spend(len(conversation.entries[index].text) + sum(map(len, edit.before + edit.after)))
        tokens = format.read(format.edit(job.shape.opened(job.messages[index]), edit)).tokens
        conversation.memo.put(key, ((index, edit), tokens), rests_on=0, nbytes=footprint(edit))
    cost = tokens - (conversation.entries[index].tokens - edit.saved)
    return edit._replace(saved=edit.saved - cost), cost


def _as_one(format: Format, additions: Sequence[Addition], texts: Sequence[str]) -> Addition:
    """Where the history opens with no turn of the user's, ours make one."""
    message = format.user_message(joining.BREAK.join(texts))
    return additions[0]._replace(message=message, tokens=format.read(message).tokens)


def replace_plan(job: Job, plan: Plan, tokens: int) -> None:
    job.plan = plan._replace(tokens=tokens)
    if job.assembled:
        job.assembled = job.assembled.with_plan(job.plan)
