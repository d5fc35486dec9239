"""The block of older messages that answer the query, which stands before the newest request.

It is made from what the last cut hid and from the query alone, so it stays the same through the
tool rounds of one turn.
"""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from ctxsvc._core.marks import last_before
from ctxsvc._core.signals import add_up
from ctxsvc.base.outside_models import Embedder
from ctxsvc.base.sizes import footprint
from ctxsvc.history import handles, prefix
from ctxsvc.history.choice import BY_PLACE, Addition, Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import RECALL_LABEL, SYSTEM
from ctxsvc.history.conversation.message_index import WEIGHTS
from ctxsvc.history.cut import Cut
from ctxsvc.history.decisions import UNDECIDED, Mark
from ctxsvc.history.excerpts import searchable
from ctxsvc.history.quoting import quotations, quoted
from ctxsvc.history.relevance import signals
from ctxsvc.history.request import Request

_EXCERPTS = 4  # the most long messages that one block searches inside
_MISFITS = 32  # messages in a row that may fail to fit before the block counts as full
_DAY_TOKENS = 10
_WEAK_MATCH = 0.25  # of the best score; the block is never cached, so padding it is dear
_GOOD_MATCH = 0.5  # of the best score, which may be that of a message that is still shown
_TELLING = "nearby", "date", "meaning"


class Block(NamedTuple):
    text: str
    tokens: int
    quoted: list[int]
    warnings: list[str]


NO_BLOCK = Block("", 0, [], [])


class Question(NamedTuple):
    query: str
    request: int  # the message that it is asked for, or -1
    embedder: Embedder | None
    must_match_well: bool = False


def for_query(
    conversation: Conversation,
    request: Request,
    cut: Cut,
    choice: Choice,
    most: int,
    can_fetch: bool,
) -> Choice:
    """What the choice drops must still be undecided."""
    size = len(conversation)
    place, newest = conversation.turn_start(size), last_before(conversation.requests, size)
    asked = cut, request.query, request.embedder is None, most, place
    known, made = conversation.memo.get("recalled") or (None, NO_BLOCK)
    # An embedder may have failed last time, and has a cache of its own.
    if known != asked or request.embedder is not None:
        question = Question(request.query or "", newest, request.embedder)
        made = block(conversation, question, cut, most, can_fetch)
        nbytes = footprint((request.query, made))
        conversation.memo.put("recalled", (asked, made), rests_on=cut.end, nbytes=nbytes)
    # The last turn's block is gone, and a cut within this turn changed this one's.
    last_place = conversation.turn_start(prefix.previous_request(conversation, size))
    changes = [Change(min(place, last_place), newest + 1 or size), Change(place, cut.end)]
    return added(conversation, choice, [(place, made)], changes)


def added(
    conversation: Conversation,
    choice: Choice,
    blocks: list[tuple[int, Block]],
    changes: list[Change],
) -> Choice:
    """Each block with its place."""
    additions, warnings = list(choice.additions), list(choice.warnings)
    for place, each in blocks:
        for index in each.quoted:
            if choice.marks[index] == UNDECIDED:
                choice.marks[index] = Mark.RECALLED
        if each.text:
            message = conversation.format.user_message(each.text)
            additions.append(Addition(place, message, each.tokens, is_for_one_turn=True))
        warnings += each.warnings
    additions.sort(key=BY_PLACE)
    changes = [*choice.changes, *changes]
    return choice._replace(additions=additions, changes=changes, warnings=warnings)


def block(
    conversation: Conversation, question: Question, cut: Cut, most: int, can_fetch: bool
) -> Block:
    format, query, warnings = conversation.format, question.query, list[str]()
    rows = signals(conversation, cut.end, query, question.embedder, warnings, question.request)
    scores = np.array(add_up(rows, WEIGHTS, cut.end))
    # Sharing a few letters or a speaker with the query is not reason enough to quote a message.
    scores *= sum(np.array(rows[name]) for name in rows.keys() & _TELLING) > 0
    if question.must_match_well:
        scores[question.request :] = 0  # the block stands before those
    best = scores.max()
    scores[[index for index in cut.marks if index not in cut.edits]] = 0
    if question.must_match_well and scores.max() < _GOOD_MATCH * best:
        return NO_BLOCK
    scores[scores < _WEAK_MATCH * scores.max()] = 0
    room = most - format.message_tokens(RECALL_LABEL)
    lines: dict[int, str] = {}  # best first
    days, excerpts, misfits = {""}, 0, 0
    for index in (-scores).argsort(kind="stable")[: np.count_nonzero(scores)].tolist():
        entry = conversation.entries[index]
        if entry.role is SYSTEM or not entry.text.strip():
            continue
        day = _day(entry.timestamp)
        free = room - (0 if day in days else _DAY_TOKENS)
        line = None
        if entry.tokens <= most // 2 and index not in cut.edits:
            line = "\n".join(quotations(entry)) + "\n"
        elif (excerpts := excerpts + 1) <= _EXCERPTS:
            line = _excerpt(conversation, index, query, min(free, most // 2), can_fetch)
        if line is None or (tokens := format.count(line)) > free:
            if (misfits := misfits + 1) == _MISFITS:
                break
            continue
        lines[index], room, misfits = line, free - tokens, 0
        days.add(day)
    while lines:
        text = _written(conversation, lines)
        if (tokens := format.message_tokens(text)) <= most:
            return Block(text, tokens, list(lines), warnings)
        lines.popitem()
    return Block("", 0, [], warnings)


def _excerpt(
    conversation: Conversation, index: int, query: str, most: int, can_fetch: bool
) -> str | None:
    entry = conversation.entries[index]
    texts = [body.text for body in entry.bodies if body.text] + [part.text for part in entry.parts]
    # Only a result or a part has a handle of its own.
    text = max(texts, key=len, default=entry.text)
    handle = handles.of_text(text) if texts else ""
    is_output = any(body.text is text for body in entry.bodies)
    speaker = "tool" if is_output else entry.speaker

    def count_quoted(excerpt: str) -> int:
        return conversation.format.count(quoted(speaker, excerpt))

    found = searchable(conversation, text).excerpt(
        query, most - 16, count_quoted, handle, can_fetch and bool(handle)
    )
    return found and quoted(speaker, found[0]) + "\n"


def _day(timestamp: float) -> str:
    if math.isnan(timestamp) or not 0 <= timestamp < 2**35:
        return ""
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d}"


def _written(conversation: Conversation, lines: dict[int, str]) -> str:
    written, last_day = [RECALL_LABEL], ""
    for index in sorted(lines):
        if (day := _day(conversation.entries[index].timestamp)) not in ("", last_day):
            written.append(f"On {day}:\n")
            last_day = day
        written.append(lines[index])
    return "".join(written).rstrip().encode(errors="replace").decode()
