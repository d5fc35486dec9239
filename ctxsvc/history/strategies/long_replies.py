"""Which of the model's long replies `recall` sends whole, and which as excerpts."""

from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base.inline import spend
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Body, Edit
from ctxsvc.history.conversation.exchanges import LONG_REPLY
from ctxsvc.history.excerpts import Searchable
from ctxsvc.history.shorten import edit_of
from ctxsvc.search.packing import worth
from ctxsvc.search.scores import best_first

_MOST_EXCERPTS = 32


class Ranking(NamedTuple):
    values: NDArray[np.float32]  # by which to take each message whole
    excerpts: list[tuple[float, int]]  # the value of an excerpt and its reply, best first


def excerpt_tokens(room: int) -> int:
    return max(LONG_REPLY, room // 48)


def ranked(
    scores: NDArray[np.float32], costs: NDArray[np.int64], long: "array[int]", room: int
) -> Ranking:
    """A reply is excerpted only if its excerpt would earn a place in the room and its rest not.

    The one that matches best is what the query most likely asks to see again, so it comes whole.
    """
    values = worth(scores, costs)
    if not long:
        return Ranking(values, [])
    brief = excerpt_tokens(room)
    replies = np.array(long)
    replies = replies[(scores[replies] > 0) & (costs[replies] > brief)]
    if not len(replies):
        return Ranking(values, [])
    as_excerpts = worth(scores[replies], brief)
    could_fit = costs[replies] <= room // 2
    of_rests = np.where(could_fit, values[replies], 0)
    if could_fit[best := as_excerpts.argmax()]:
        of_rests[best] = as_excerpts[best]

    # Each excerpt and each rest competes as an item of its own.
    offers, prices = np.concatenate([values, of_rests]), np.concatenate([costs, costs[replies]])
    offers[replies], prices[replies] = as_excerpts, brief
    prices[len(costs) :] -= brief
    order = best_first(offers)
    has_place = np.zeros(len(offers), bool)
    has_place[order] = prices[order].clip(0).cumsum() <= room
    is_whole = has_place[len(costs) :] & could_fit

    values[replies[is_whole]] = as_excerpts[is_whole]
    others = best_first(as_excerpts)
    others = others[~is_whole[others]][:_MOST_EXCERPTS]
    pairs = zip(as_excerpts[others].tolist(), replies[others].tolist(), strict=True)
    return Ranking(values, list(pairs))


def excerpt(conversation: Conversation, index: int, query: str, most: int) -> Edit | None:
    """The sentences that match, or the opening of a reply that only its neighbours speak for."""
    if index in conversation.repairs:
        return None
    count, parts, cuts = conversation.format.count, conversation.entries[index].parts, []
    for part in parts:
        spend(len(part.text))
        text, share = Searchable(part.text, is_prose=True), most // len(parts)
        found = text.excerpt(query, share, count) or text.opening(share, count)
        if found is not None and found[1] < (tokens := count(part.text)):
            cuts.append((-1, Body(-1, part.text, tokens, part=part), *found))
    return edit_of(cuts)
