import math
from array import array
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ctxsvc
from ctxsvc.memory.columns import as_columns
from tests.kernels.reference import DAY, NOW

GOOD = {"access_count": [3, 0, 7], "last_accessed": [NOW - DAY, math.nan, NOW], "dwell": [1, 0, 2]}
TIMES = np.array([int(NOW - DAY), "NaT", int(NOW)], "datetime64[s]")


class NotAvailable:
    """Behaves as pandas' NA does."""

    def __ne__(self, other):
        return self

    def __bool__(self):
        raise TypeError("ambiguous")


@pytest.mark.parametrize(
    ("field", "column"),
    [
        ("access_count", (3.0, 0.0, 7.0)),
        ("access_count", array("B", [3, 0, 7])),
        ("access_count", np.array([3, 0, 7], ">i4")),
        ("access_count", np.array([3, 0, 7], object)),
        ("access_count", np.array([7, 9, 0, 9, 3])[::-2]),
        ("dwell", np.array([1, 0, 2], np.float16)),
        ("dwell", np.array([1, -0.0, 2], ">f8")),
        ("dwell", np.ma.array([1, 0, 2], mask=False)),
        ("last_accessed", [NOW - DAY, None, NOW]),
        ("last_accessed", [NOW - DAY, NotAvailable(), NOW]),
        ("last_accessed", np.ma.array([NOW - DAY, NOW, NOW], mask=[0, 1, 0])),
        ("last_accessed", np.ma.array(TIMES[[0, 0, 2]].astype("M8[ns]"), mask=[0, 1, 0])),
        ("last_accessed", TIMES),
        ("last_accessed", TIMES.astype("datetime64[ns]")),
        ("last_accessed", TIMES.tolist()),
        ("last_accessed", [TIMES[0], TIMES[1], datetime.fromtimestamp(NOW, UTC)]),
        ("last_accessed", ["2027-01-14T09:00:00+01:00", math.nan, "2027-01-15T08:00:00Z"]),
    ],
)
def test_a_column_scores_the_same_in_any_form(field, column):
    scores = ctxsvc.score_cards(**GOOD | {field: column}, now=NOW)
    assert_array_equal(scores, ctxsvc.score_cards(**GOOD, now=NOW))


@pytest.mark.parametrize("now", [int(NOW), TIMES[2], datetime.fromtimestamp(NOW, UTC)])
def test_now_may_be_any_kind_of_time(now):
    assert_array_equal(ctxsvc.score_cards(**GOOD, now=now), ctxsvc.score_cards(**GOOD, now=NOW))


BAD_CELLS = [
    ("access_count", [3, -1, 7], 1),
    ("access_count", [3, 0, 1.5], 2),
    ("access_count", [3, math.nan, 7], 1),
    ("access_count", [3, 10**400, 7], 1),
    ("access_count", np.array([3, 2**63, 7], np.uint64), 1),
    ("access_count", [3, None, 7], 1),
    ("access_count", [3, 0, "7"], 2),
    ("access_count", [True, False, True], 0),
    ("access_count", np.ma.array([3, 0, 7], mask=[0, 0, 1]), 2),
    ("access_count", TIMES.astype("datetime64[ns]"), 0),
    ("last_accessed", [NOW, "yesterday", NOW], 1),
    ("last_accessed", [NOW, {}, NOW], 1),
    ("last_accessed", np.array([NOW, np.zeros(2), NOW], object), 1),
    ("last_accessed", np.array([1, 2, 3], "timedelta64[ns]"), 0),
    ("last_accessed", [NOW, NOW], 2),
    ("dwell", [1, -0.1, 2], 1),
    ("dwell", [1, 0, math.inf], 2),
    ("dwell", [math.nan, 0, 2], 0),
    ("dwell", [1j, 0, 2], 0),
    ("dwell", np.array([1, 2, 3], "timedelta64[ns]"), 0),
    ("dwell", [1, 0, 2, 4], 3),
]
NOT_COLUMNS = [
    ("dwell", value, None) for value in (None, 1.0, "102", {1, 0, 2}, [[1, 0, 2]], [1, [0], 2])
]


@pytest.mark.parametrize("call", [ctxsvc.score_cards, ctxsvc.rank_cards])
@pytest.mark.parametrize(("field", "column", "row"), BAD_CELLS + NOT_COLUMNS)
def test_a_bad_column_names_its_field_row_and_mend(call, field, column, row):
    place = field if row is None else rf"{field}\[{row}\]"
    with pytest.raises(ctxsvc.InvalidArgument, match=f"^{place}: .*; give ") as raised:
        call(**GOOD | {field: column})
    assert (raised.value.field, raised.value.row) == (field, row)


@pytest.mark.parametrize(
    ("field", "column"), [("access_count", [3, 0, 0.5]), ("dwell", [1, 0, "a"]), ("dwell", [1, 0])]
)
def test_rows_of_a_later_chunk_are_counted_from_the_start(field, column):
    with pytest.raises(ctxsvc.InvalidArgument, match=rf"^{field}\[102\]"):
        as_columns(**GOOD | {field: column}, first_row=100)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("now", math.nan),
        ("now", "noon"),
        ("limit", -1),
        ("limit", 2.5),
        ("below", math.nan),
        ("below", "1"),
        ("below", np.ones(3)),
        ("exposure", {"half_life": 1}),
    ],
)
def test_a_bad_option_is_named(field, value):
    with pytest.raises(ctxsvc.InvalidArgument, match=f"^{field}: .*; give "):
        ctxsvc.rank_cards(**GOOD, **{field: value})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("dwell_weight", -1),
        ("recency_weight", math.inf),
        ("half_life", 0),
        ("frequency_half_life", 0),
    ],
)
def test_a_bad_formula_is_named(field, value):
    with pytest.raises(ctxsvc.InvalidArgument, match=f"^{field}: .*; give "):
        ctxsvc.Exposure(**{field: value})
