"""The steps of a replay against plain references, and on arrays that do not match."""

import random
from array import array

import pytest

import ctxsvc
from ctxsvc._core.cut import Cut
from ctxsvc._core.cut_steps import Steps, previous_request
from ctxsvc._core.cuts import Replay
from ctxsvc._core.marks import between, last_before
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.base.sizes import footprint
from ctxsvc.history import planner
from ctxsvc.history.budget import Budget
from ctxsvc.history.conversation.entry import MODEL
from ctxsvc.history.cut import Cutter, Thinned
from ctxsvc.history.decisions import Mark
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from tests import conversations
from tests.history.sketches import priced

seeds = pytest.mark.parametrize("seed", range(20))


def read(messages, format=None):
    reader = Reader(builtin_models(), ByteCache(0), DEFAULT_LIMITS)
    return reader.borrow(messages, format, None, None).conversation


def keep_newest(overflow):
    window = overflow.budget.window()
    window.fill(overflow.candidates, overflow.refilled(0.5), Mark.RECENT)
    return Thinned(window.taken(), {}, 0)


@seeds
def test_each_cut_is_at_the_first_send_point_that_does_not_fit(seed):
    chance = random.Random(seed)
    conversation = read(conversations.generate("anthropic", seed, turns=20), "anthropic")
    size, costs = len(conversation), conversation.costs
    changes = sorted(chance.sample(range(size), seed % 4))
    rooms = Rooms(900, tuple((until, chance.randrange(600, 1200)) for until in changes))

    def used(cut, end):
        held = conversation.open_reply(end)
        thinking = conversation.thinking_cost(held) if held < cut.end else 0
        return cut.used + sum(costs[cut.end : end]) + thinking

    steps, cut = Steps(conversation, rooms), Cut()
    while True:
        later = [point for point in conversation.send_points if point > cut.end]
        assert [steps.used(cut, end) for end in later] == [used(cut, end) for end in later]
        end = next((point for point in later if used(cut, point) > rooms.at(point)), 0)
        assert steps.next_cut(cut) == end
        if not end:
            break
        marks = steps.blank_marks(end)
        assert not any(marks)
        budget = Budget(conversation, Request(), rooms.at(end), end, marks=marks)
        sent, cut = steps.sent(cut, end), steps.cut(cut, budget, keep_newest)
        assert cut.kept == list(cut.marks) == sorted(set(cut.kept))
        assert set(cut.kept) <= {*sent, *budget.required}
        assert cut.kept_cost == sum(costs[index] for index in cut.kept)
    assert cut.end


@seeds
def test_previous_request(seed):
    conversation = read(conversations.generate("openai_chat", seed))
    replied = [at for at in conversation.send_points if conversation.entries[at].role is MODEL]
    for end in range(len(conversation) + 1):
        expected = max([at for at in replied if at < end], default=0)
        assert previous_request(conversation, end) == expected


@seeds
def test_searches_in_ascending_indexes(seed):
    indexes = array("q", sorted(random.Random(seed).sample(range(30), seed)))
    for end in range(-1, 32):
        assert last_before(indexes, end) == max([at for at in indexes if at < end], default=-1)
        assert list(between(indexes, 7, end)) == [at for at in indexes if 7 <= at < end]


def test_a_budget_writes_the_marks_of_the_contract():
    roles = "system", "user", "assistant", "user", "assistant", "user", "assistant", "user"
    conversation = read([priced(role, 10) for role in roles])
    budget = Budget(conversation, Request(pins=(3,)), 1000, len(roles))
    wanted = budget.take_priorities()
    opening = [Mark.SYSTEM, Mark.REQUEST, 0, Mark.PINNED]
    assert list(budget.marks) == [*opening, 0, 0, Mark.RECENT, Mark.REQUEST]
    assert (list(wanted.task), list(wanted.open_turn)) == ([1], [6, 7])
    assert budget.free == 950
    assert Budget(conversation, Request(), 1000, 7).marks[6] == Mark.NEWEST


@pytest.mark.parametrize("column", ["running_costs", "needs_after", "costs", "blank_marks"])
def test_columns_that_do_not_match_are_refused(column):
    conversation = read([priced("user", 10), priced("assistant", 10), priced("user", 10)])
    del getattr(conversation, column)[:]
    with pytest.raises((ValueError, IndexError)):
        Replay(conversation, Request(), Rooms(25), Cutter(keep_newest, (), None, 1.0)).last_cut()


@pytest.mark.parametrize("strategy", ["stable", "agent"])
@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"pins": tuple(range(1, 400, 2))},
        {"summary": ctxsvc.Summary("北京 " * 3000, covers=2)},
        {"calibration": ctxsvc.Calibration([(n, 900 + n) for n in range(200)])},
    ],
)
def test_the_key_of_a_remembered_cut_is_counted_in_full(strategy, asked):
    conversation = read([priced(("user", "assistant")[n % 2], 10) for n in range(601)])
    planner.plan(conversation, Request(max_tokens=4000, strategy=strategy, **asked))
    counted = conversation.memo.sizes()
    assert any(isinstance(conversation.memo.get(key), Cut) for key in counted)
    assert all(size >= footprint(key) for key, size in counted.items())
