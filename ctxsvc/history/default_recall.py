"""Searches what a cut left out for the user's newest request, when the caller gave no query.

A block is new text in every turn, so it is never read from the cache, and taking it out again
makes the provider write all that followed it once more. Hence two rules. A block spends only what
the cut saves on that request. And after a turn with tool calls, it stays until the next cut.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from ctxsvc._core.marks import last_before
from ctxsvc.base.sizes import footprint
from ctxsvc.history import prefix, recalled_block
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import MODEL
from ctxsvc.history.cut import Cut, first_outgrown
from ctxsvc.history.prices import USUAL_PRICES
from ctxsvc.history.recalled_block import NO_BLOCK, Block, Question
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from ctxsvc.search.bm25 import query_terms

_SHARE, _MOST = 0.08, 2048  # of the room, and in tokens, for blocks
_SHARE_IF_IT_STAYS = 3  # such blocks fit in that
_SPENT_SHARE = 0.82  # of what a cut saves. A chat may end before the cut has been repaid.
_USUALLY_KEPT = 0.55  # of the room, by a cut
_SMALLEST = 64  # tokens
_LONGEST_QUERY = 2000  # characters, from the end, where the question usually is
_SMALL_TALK = frozenset(
    query_terms(
        "ok okay yes yeah yep no nope sure thanks thank please great good nice cool perfect fine "
        "hi hey hello bye go ahead continue proceed again next done right sounds looks"
    ).words
)


class _Turn(NamedTuple):
    place: int  # for its block
    request: int


def is_on(request: Request) -> bool:
    agent = request.options.agent
    is_wanted = request.recalls or agent.recall_by_default
    return is_wanted and agent.recall_share > 0 and not request.query


def history_rooms(conversation: Conversation, rooms: Rooms) -> Rooms:
    """Room is set aside from the first turn that could use it, so one long task loses none."""
    outgrown_at = first_outgrown(conversation, rooms)
    for first in _turns(conversation, outgrown_at - 1) if outgrown_at else ():
        room = rooms.at(first.request + 1)
        kept = int(room * _USUALLY_KEPT)
        left_out = conversation.running_costs[first.request] - kept
        if _affordable(conversation, first, left_out, kept, room) >= _SMALLEST:
            break
    else:
        return rooms
    less = rooms.each(lambda room: room - min(_MOST, int(max(0, room) * _SHARE)))
    return rooms.until(first.request, less)


def _turns(conversation: Conversation, start: int) -> Iterator[_Turn]:
    """Those whose request is from `start` on, and follows a reply."""
    requests, entries = conversation.requests, conversation.entries
    for position in range(bisect_left(requests, start), len(requests)):
        request = requests[position]
        after = bisect_left(conversation.non_system, request) + 1
        following = conversation.non_system[after : after + 1]
        if entries[request].results or (following and entries[following[0]].role is not MODEL):
            continue
        place = conversation.turn_start(request + 1)
        if 0 <= last_before(conversation.replies, request) < place:
            yield _Turn(place, request)


def _follows_calls(conversation: Conversation, turn: _Turn) -> bool:
    last_request = max(0, last_before(conversation.requests, turn.place))
    return last_before(conversation.results, turn.request) >= last_request


def _affordable(
    conversation: Conversation, turn: _Turn, left_out: int, kept: int, room: int
) -> int:
    """The tokens of a block that a cut pays for, if it keeps and leaves out so many."""
    rates = (conversation.format.prices() or USUAL_PRICES).rates(0)
    saving = rates.read * left_out
    if not _follows_calls(conversation, turn):
        # A turn like the last is written twice, and has its part in bringing on the next cut.
        running, requests = conversation.running_costs, conversation.requests
        grown = running[turn.request] - running[max(0, last_before(requests, turn.place))]
        rewritten = grown * (1 + kept / max(1, room - kept))
        saving = _SPENT_SHARE * saving - (rates.write - rates.read) * rewritten
    return int(saving / rates.write)


def with_blocks(
    conversation: Conversation, cut: Cut, choice: Choice, rooms: Rooms, less: Rooms, can_fetch: bool
) -> Choice:
    """`less` are the `history_rooms`. What the choice drops must still be undecided."""
    start = last_before(conversation.requests, cut.end)
    reserved = [
        t for t in _turns(conversation, start) if less.at(t.request + 1) < rooms.at(t.request + 1)
    ]
    if not reserved or cut.shortfall:
        return choice
    maker = _Maker(conversation, cut, rooms, less, can_fetch)
    sent, replaced, spent = [], [], 0
    for turn, following in zip(reserved, [*reserved[1:], None], strict=True):
        if following is None or maker.stays(turn, following):
            block = maker.block(turn, spent)
            sent.append((turn.place, block))
            spent += block.tokens
        else:
            replaced.append((turn, following, spent))
    # The blocks that stood under the cut before this one have gone.
    earlier = conversation.turn_start(cut.earlier_end) if cut.earlier_end else cut.end
    changes = [Change(min(earlier, reserved[0].place), cut.end)]
    previous = prefix.previous_request(conversation, len(conversation))
    for turn, following, before in reversed(replaced):
        if following.request < previous and not conversation.with_thinking:
            break
        if maker.block(turn, before).text:
            changes.append(Change(turn.place, following.request + 1))
            break
    return recalled_block.added(conversation, choice, sent, changes)


class _Maker:
    def __init__(
        self, conversation: Conversation, cut: Cut, rooms: Rooms, less: Rooms, can_fetch: bool
    ) -> None:
        self._conversation, self._cut, self._can_fetch = conversation, cut, can_fetch
        self._rooms, self._less = rooms, less

    def stays(self, turn: _Turn, following: _Turn) -> bool:
        """Any change takes out earlier thinking, and so may rewrite the turns before it too."""
        thinking = self._conversation.with_thinking
        has_thinking = any(self._cut.end <= index < following.request for index in thinking)
        start = min(turn.request, self._cut.end) if has_thinking else turn.request
        return last_before(self._conversation.results, following.request) >= start

    def block(self, turn: _Turn, spent: int) -> Block:
        conversation, cut = self._conversation, self._cut
        most = self._allowance(turn, spent)
        known: tuple[Cut, dict[tuple[_Turn, int], Block]] | None = conversation.memo.get("blocks")
        blocks = known[1] if known and known[0] is cut else {}
        if (turn, most) not in blocks:
            blocks[turn, most] = self._search(turn, most) if most >= _SMALLEST else NO_BLOCK
            conversation.memo.put("blocks", (cut, blocks), cut.end, footprint(blocks))
        return blocks[turn, most]

    def _allowance(self, turn: _Turn, spent: int) -> int:
        conversation, cut, end = self._conversation, self._cut, turn.request + 1
        running, room = conversation.running_costs, self._less.at(max(end, cut.end))
        reserve = min(self._rooms.now - self._less.now, self._rooms.at(end) - self._less.at(end))
        most = reserve // _SHARE_IF_IT_STAYS if _follows_calls(conversation, turn) else reserve
        affordable = _affordable(conversation, turn, running[cut.end] - cut.used, cut.used, room)
        return min(most, reserve - spent, affordable)

    def _search(self, turn: _Turn, most: int) -> Block:
        conversation, cut = self._conversation, self._cut
        query = conversation.entries[turn.request].text[-_LONGEST_QUERY:]
        words = set(query_terms(query).words) - _SMALL_TALK
        if not (words and conversation.index(cut.end).has_rare(words, turn.request < cut.end)):
            return NO_BLOCK
        question = Question(query, turn.request, None, must_match_well=True)
        return recalled_block.block(conversation, question, cut, most, self._can_fetch)
