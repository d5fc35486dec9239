"""Costs against values worked out by hand, and the recommendation that follows from them."""

import pytest

from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.history.prices import USUAL_PRICES
from ctxsvc.history.usage import Usage
from ctxsvc.replay.costing import Charge, Tariff, charges
from ctxsvc.replay.levels import LevelComparison, Priced
from ctxsvc.replay.needs import Needs
from ctxsvc.replay.run import Cache, Recording
from tests.replay.logs import LINE, RUN

SHORT = RUN[3] | {"content": "gone", "token_count": 10}  # 30 tokens fewer


def recording(reads=(0, 1020, 1070, 1120), times=(0, 1, 2, 3), model=None):
    """Each request is billed 1,000 tokens more than its messages have."""
    sizes = 1020, 1070, 1120, 1140
    requests = [
        LoggedRequest(at, seconds, model, Usage(size, read, size - read))
        for at, seconds, size, read in zip((2, 4, 6, 8), times, sizes, reads, strict=True)
    ]
    return Recording(RUN, {"format": "message"}, requests=requests)


def shortening_from(first):
    return lambda count: [SHORT if m is RUN[3] and count >= first else m for m in RUN[:count]]


def sizes(run, send, **tariff):
    found = charges(run, send, Tariff(Cache(False, tariff.pop("cold_at", ())), **tariff))
    assert [each.cost for each in found] == pytest.approx(
        [0.1 * each.cached + 1.25 * (each.tokens - each.cached) for each in found]
    )
    return [(each.tokens, each.cached) for each in found]


def test_a_result_that_is_short_from_the_start_spoils_no_cache():
    expected = [(1020, 0), (1040, 1020), (1090, 1040), (1110, 1090)]
    assert sizes(recording(), shortening_from(0)) == expected


def test_a_cut_writes_again_from_the_message_that_it_changed():
    assert sizes(recording(), shortening_from(8))[3] == (1110, 1030)


def test_nothing_is_cached_that_the_log_shows_was_not():
    assert sizes(recording((0, 1020, 900, 0)), shortening_from(0))[2:] == [(1090, 900), (1110, 0)]


def test_a_simulation_goes_by_the_clock_and_scales_what_was_taken_out():
    found = sizes(recording((0,) * 4), shortening_from(0), is_simulated=True, scale=2, cold_at=(8,))
    assert found == [(1020, 0), (1010, 1020 - 10), (1060, 1010), (1080, 0)]


def test_sending_everything_costs_what_was_billed():
    usage = Usage(1000, 500, 100, 200)
    run = Recording(RUN, {"format": "message"}, requests=[LoggedRequest(4, usage=usage)])
    [charge] = charges(run, run.saving("off", run.cache()), Tariff(run.cache(), USUAL_PRICES))
    assert charge.cost == pytest.approx(200 + 50 + 125 + 400)


def test_a_request_that_lacks_a_quoted_line_has_a_miss():
    run = recording()
    found = charges(run, shortening_from(0), Tariff(run.cache()))
    assert [each.lost.lines for each in found] == [[], [], [LINE], []]


def test_a_pause_past_the_lifetime_finds_the_cache_cold():
    run = recording(times=(0, 300, 601, 5000), model="claude-sonnet-4-5")
    assert (run.cache(), run.cache(is_long=True)) == (Cache(False, (6, 8)), Cache(True, (8,)))


def priced(careful, misses=0, requests=200):
    def level(cost, misses=0):
        return [
            Charge(1, 0, 0, cost, Needs(["a_name"] * (n < misses), [])) for n in range(requests)
        ]

    levels = {"off": level(1), "lossless": level(0.9), "careful": level(careful, misses)}
    return Priced(source="", charges=levels | {"bold": level(0.1)}, needy=requests)


@pytest.mark.parametrize(
    ("conversations", "level"),
    [
        ([priced(0.8, misses=2)], "careful"),
        ([priced(0.8, misses=3)], "lossless"),
        ([priced(0.88)], "lossless"),
        ([priced(0.8, requests=199)], "lossless"),
        ([priced(0.5), priced(1.1, requests=1)], "lossless"),
    ],
)
def test_careful_is_recommended_only_on_good_evidence(conversations, level):
    levels = ["off", "lossless", "careful", "bold"]
    assert LevelComparison(levels, conversations).recommended() == level
