"""Holds a request to the number of images that its model takes.

The oldest give way to a marker, half of the limit at a time, so that the requests between two such
steps begin alike and the provider's cache holds.
"""

from bisect import bisect_right
from collections.abc import Iterator

from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit, Image
from ctxsvc.history.decisions import Mark, fate_of
from ctxsvc.history.request import Request
from ctxsvc.history.shorten import MEDIA_MARKER

Shown = tuple[int, Image]  # with the index of its message

_TOO_MANY = "the model takes {:,} images in a request, so the oldest {:,} were left out"


def within_limit(conversation: Conversation, request: Request, choice: Choice) -> Choice:
    limit, entries = conversation.format.max_images, conversation.entries
    if sum([len(entries[index].images) for index in conversation.with_images]) <= limit:
        return choice
    shown = list(_shown(conversation, choice))
    # A cut may bring back images that the request before it had to do without.
    changes = [Change(index, cut.made_at) for index, _ in shown[:1] for cut in choice.changes]
    step, gone = max(1, limit // 2), list[Shown]()
    removable = _in_order_of_going(conversation, request, shown, limit)
    while len(shown) - len(gone) > limit and (going := removable[len(gone) : len(gone) + step]):
        one_too_many, _ = shown[limit + len(gone)]
        first = min(index for index, _ in going)
        changes.append(Change(first, _request_with(conversation, one_too_many)))
        gone += going
    choice = choice._replace(changes=[*choice.changes, *changes])
    return _without(conversation, choice, gone) if gone else choice


def _shown(conversation: Conversation, choice: Choice) -> Iterator[Shown]:
    for index in sorted(set(conversation.with_images).intersection(choice.kept)):
        cut = dict(choice.edits.get(index, Edit()).bodies)
        whole = {position for position, _ in conversation.bodies(index) if position not in cut}
        for image in conversation.entries[index].images:
            if image.body is None or image.body in whole:
                yield index, image


def _in_order_of_going(
    conversation: Conversation, request: Request, shown: list[Shown], limit: int
) -> list[Shown]:
    """Those of the task and of pinned messages go last, if they are few."""
    removable = [each for each in shown if each[1].body is not None or each[1].replacement]
    wanted = {*conversation.requests[:1], *conversation.pins, *request.pins}
    if sum(index in wanted for index, _ in removable) > limit // 4:
        return removable
    return sorted(removable, key=lambda each: each[0] in wanted)


def _request_with(conversation: Conversation, index: int) -> int:
    """How many messages there were when that one was first sent."""
    points = conversation.send_points
    place = bisect_right(points, index)
    return points[place] if place < len(points) else len(conversation)


def _without(conversation: Conversation, choice: Choice, gone: list[Shown]) -> Choice:
    edits, marker_tokens = dict(choice.edits), conversation.format.count(MEDIA_MARKER)
    for index, image in gone:
        edit = edits.get(index, Edit())
        if image.replacement:
            edit = edit._replace(parts=(*edit.parts, image.replacement))
        elif image.body is not None:
            edit = edit._replace(bodies=(*edit.bodies, (image.body, MEDIA_MARKER)))
        edits[index] = edit._replace(saved=edit.saved + image.tokens - marker_tokens)
        if fate_of(choice.marks[index]) == "kept":
            choice.marks[index] = Mark.PARTS_CUT if image.replacement else Mark.RESULT_CUT
    warning = _TOO_MANY.format(conversation.format.max_images, len(gone))
    return choice._replace(edits=edits, warnings=[*choice.warnings, warning])
