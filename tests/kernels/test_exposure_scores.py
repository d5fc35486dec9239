import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ctxsvc import Exposure
from ctxsvc._core.exposure import INSTRUCTION_SETS, Scorer
from ctxsvc.memory.columns import Columns
from tests.kernels.reference import DAY, NOW, exposures, random_cards

pytestmark = pytest.mark.parametrize("instructions", INSTRUCTION_SETS)

FREQUENCY = {"frequency_weight": 1, "recency_weight": 0, "dwell_weight": 0}
# Terms are also tried alone, so that a large one cannot hide the error of a small one.
FORMULAS = {
    "default": Exposure(),
    "frequency": Exposure(**FREQUENCY),
    "faded frequency": Exposure(**FREQUENCY, frequency_half_life=30 * DAY),
    "recency": Exposure(frequency_weight=0, recency_weight=1, dwell_weight=0),
    "dwell": Exposure(frequency_weight=0, recency_weight=0),
    "no weight": Exposure(frequency_weight=0, recency_weight=-0.0, dwell_weight=0),
    "short lives": Exposure(half_life=1e-3, frequency_half_life=60),
    "long lives": Exposure(half_life=1e300, frequency_half_life=1e300),
}


def run(instructions, cards, exposure=FORMULAS["default"]):
    weights = exposure.frequency_weight, exposure.recency_weight, exposure.dwell_weight
    lives = exposure.half_life, exposure.frequency_half_life or 0
    scores = np.full(cards.size, np.nan)
    valid = Scorer(*weights, *lives, NOW, instructions).score(*cards, scores)
    return scores if valid else None


def assert_agrees_with_libm(instructions, cards, exposure):
    scores = run(instructions, cards, exposure)
    # Under 2^-1022 a double loses digits, and a faded count multiplies that loss by up to 2^63.
    slack = 2.0 ** (-1010 if exposure.frequency_half_life else -1073)
    assert_allclose(scores, exposures(cards, exposure), rtol=1e-12, atol=slack, equal_nan=False)
    assert not np.signbit(scores).any()


@pytest.mark.parametrize("formula", FORMULAS)
def test_scores_agree_with_libm(instructions, formula):
    assert_agrees_with_libm(instructions, random_cards(1, 20_000), FORMULAS[formula])


def test_every_small_count_and_the_edges_of_each_power_of_two(instructions):
    edges = [int(2 ** (half / 2)) + step for half in range(126) for step in (-1, 0, 1)]
    counts = np.array([*range(10_000), *edges])
    cards = Columns(counts, np.full(len(counts), NOW), np.zeros(len(counts)))
    assert_agrees_with_libm(instructions, cards, FORMULAS["frequency"])


@pytest.mark.parametrize("formula", ["recency", "faded frequency"])
def test_ages_from_a_moment_to_past_underflow(instructions, formula):
    exposure = FORMULAS[formula]
    lives = np.array([*np.arange(0, 1200, 1 / 16), *2.0 ** np.arange(-45, 0), math.inf, -math.inf])
    times = NOW - lives * (exposure.frequency_half_life or exposure.half_life)
    cards = Columns(np.full(len(times), 3), times, np.zeros(len(times)))
    assert_agrees_with_libm(instructions, cards, exposure)


def test_an_unused_card_scores_exactly_zero(instructions):
    cards = Columns(np.array([0]), np.array([np.nan]), np.array([-0.0]))
    assert run(instructions, cards).tobytes() == bytes(8)


@pytest.mark.parametrize("formula", ["default", "short lives"])
def test_a_score_does_not_depend_on_position_or_chunk(instructions, formula):
    cards, exposure = random_cards(2, 300), FORMULAS[formula]
    whole = run(instructions, cards, exposure)
    for size in range(1, 41):
        parts = [cards.rows(start, start + size) for start in range(0, cards.size, size)]
        assert_array_equal(np.hstack([run(instructions, part, exposure) for part in parts]), whole)


def test_a_small_count_scores_the_same_beside_a_huge_one(instructions):
    """Runs of small counts are looked up in a table, and the others are worked out."""
    counts = np.repeat(np.arange(5000), 2)
    cards = Columns(counts, np.full(len(counts), NOW - DAY), np.ones(len(counts)))
    alone = run(instructions, cards)
    counts[1::2] = 10**12
    assert_array_equal(run(instructions, cards)[::2], alone[::2])


@pytest.mark.parametrize("offset", range(8))
def test_unaligned_read_only_views_are_read_in_place(instructions, offset):
    cards = random_cards(3, 101)
    views = [
        np.frombuffer(bytes(offset) + column.tobytes(), column.dtype, offset=offset)
        for column in cards
    ]
    assert_array_equal(run(instructions, Columns(*views)), run(instructions, cards))


@pytest.mark.parametrize(
    ("column", "value"),
    [(0, -1), (0, -(2**63)), (2, -5e-324), (2, np.inf), (2, -np.inf), (2, np.nan), (2, -np.nan)],
)
def test_an_invalid_cell_is_noticed_in_every_lane_and_in_the_tail(instructions, column, value):
    for row in range(167):
        cards = random_cards(4, 167)
        cards.access_count[:128] %= 100
        cards[column][row] = value
        assert run(instructions, cards) is None


def test_arrays_of_the_wrong_length_are_refused(instructions):
    scorer, (counts, times, dwell) = Scorer(1, 1, 1, 1, 0, NOW, instructions), random_cards(5, 9)
    with pytest.raises(ValueError, match="one length"):
        scorer.score(counts, times[:8], dwell, np.empty(9))
    with pytest.raises(ValueError, match="as long as"):
        scorer.score(counts, times, dwell, np.empty(8))
