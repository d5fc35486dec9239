"""The block takes any source, and keeps what it knows of each under its name."""

import json

import pytest

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.settings import Ask, checked_settings
from ctxsvc.pipeline import steps
from ctxsvc.search.packing import first_fit, total
from ctxsvc.service.selector import Selector
from ctxsvc.sources.source import Demand, Piece, Shown, Source, Sources
from ctxsvc.state.sessions.notes import Notes

CHAT = [
    {"role": ("user", "assistant")[turn % 2], "content": f"Turn {turn}. " + "word " * 20}
    for turn in range(201)
]


class Notices(Source):
    """The least that a source has to write."""

    def __init__(self, format, name, count):
        texts = {
            f"{name}{number}": f"Notice {number} is on the board.\n" for number in range(count)
        }
        self.name = name
        self.pieces = [Piece(key, text, format.count(text)) for key, text in texts.items()]

    def demand(self, request):
        return Demand(transient=total(self.pieces))

    def reserve(self, share):
        return int(share)

    def matches(self, room):
        return first_fit(self.pieces, room)


def assembled(strategy, **counts):
    request = Ask(checked_settings(max_tokens=2000, strategy=strategy)).request(
        (), None, None, None
    )
    selector = Selector(builtin_models(), ByteCache(2**20), DEFAULT_LIMITS)
    with selector.job(CHAT, request, "openai_chat", None) as job:
        found = [Notices(job.conversation.format, name, count) for name, count in counts.items()]
        job.sources = Sources(found, {"history": 4, "a": 1, "b": 2, "c": 3})
        steps.run(job)
    tokens = ctxsvc.count_tokens(job.output).tokens
    assert sum(job.assembled.account.values()) == tokens <= 2000
    return job.assembled


@pytest.mark.parametrize("strategy", ["stable", "recall"])
def test_three_sources_divide_the_block_by_their_shares(strategy):
    done = assembled(strategy, a=500, b=500, c=500)
    block = sum(done.account[name] for name in "abc")
    assert block >= 1150
    for share, name in enumerate("abc", 1):
        assert done.account[name] == pytest.approx(block * share / 6, abs=16)
        ids = done.used[name].ids
        assert ids == [f"{name}{number}" for number in range(len(ids))] != []


@pytest.mark.parametrize("hungry", "abc")
def test_what_the_others_leave_goes_to_any_source(hungry):
    done = assembled("recall", **{name: 500 if name == hungry else 1 for name in "abc"})
    assert done.account[hungry] >= 1130
    assert [len(done.used[name].ids) for name in "abc" if name != hungry] == [1, 1]


def test_a_block_that_is_held_for_another_model_charges_no_source_that_it_lacks(client, name):
    client.cards(name).put([ctxsvc.Card(f"c{n}", "Seat 12A, 靠窗的座位. " * 9) for n in range(9)])
    client.session(name).append([{"role": "user", "content": "Which seat?"}])
    for model in ("gpt-4o", "gpt-4"):
        account = client.assemble(session=name, cards=name, model=model).account
        assert account.prompts == 0 < account.cards


def test_a_block_that_was_stored_before_it_was_kept_by_source_is_read():
    text = 'label\n<prompt-summary name="p">\n'
    block = {
        "text": text,
        "cards": ["x", "y"],
        "card_sources": [0, 1],
        "card_tokens": 9,
        "filler": 1,
    }
    held = {"request": "m", "sources": "", "system": 0, "block": block}
    notes = Notes.read(json.dumps({"settings": {}, "summary": None, "held": held}).encode())
    assert notes.held.block.shown == {"prompts": Shown(), "cards": Shown(["x", "y"], [0, 1], 1, 9)}
    assert Notes.read(notes.item().body) == notes
