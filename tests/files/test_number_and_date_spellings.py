import math

import pytest

from ctxsvc.errors import InvalidArgument
from tests.files.ranked import read_cards

DAY = 1_705_276_800  # 15 January 2024
MOMENT = DAY + 37_800  # at 10:30 UTC


@pytest.fixture
def read(saved):
    def column(field, *cells, delimiter=";", **options):
        text = "".join(f'id{delimiter}"{cell}"\n' for cell in (field, *cells))
        return getattr(read_cards(saved(text), **options), field).tolist()

    return column


@pytest.mark.parametrize(
    "cell", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1\u202f234,5", "1’234.5", "1,2345E+03"]
)
def test_weights(read, cell):
    assert read("dwell", cell) == [1234.5]


def test_counts(read):
    cells = ["1,234", "1.234", "1 234", "1234.0", "１２３４", "12,34,567", "N/A", 2**63 - 1]
    assert read("access_count", *cells) == [1234] * 5 + [1_234_567, 0, 2**63 - 1]


@pytest.mark.parametrize("field", ["access_count", "dwell"])
@pytest.mark.parametrize(
    "cell", ["-1", "−1", "inf", "1e999", "1e" + "9" * 30, "1_0", "1,2,3", "5 s", "#N/A"]
)
def test_bad_numbers(read, field, cell):
    with pytest.raises(InvalidArgument, match=f"line 2: {field} '"):
        read(field, cell)


@pytest.mark.parametrize("field", ["access_count", "dwell"])
def test_missing_numbers(read, field):
    assert read(field, "nan", "NaN", "NA", "null", "") == [0] * 5


@pytest.mark.parametrize("cell", ["1.5", 2**63])
def test_bad_counts(read, cell):
    with pytest.raises(InvalidArgument, match="is not a count"):
        read("access_count", cell)


def test_the_column_or_the_option_settles_the_decimal_mark(read):
    assert read("dwell", "1,250", "0,5") == [1.25, 0.5]
    assert read("dwell", "1,250", "0.5") == [1250, 0.5]
    assert read("dwell", "1.250", decimal=",") == [1250]
    assert read("dwell", "1.250", decimal=".") == [1.25]
    assert read("dwell", "1.250", delimiter=",") == [1.25]


@pytest.mark.parametrize(
    ("field", "cells", "options"),
    [
        ("dwell", ["1.250"], {}),
        ("dwell", ["1,250"], {"delimiter": ","}),
        ("dwell", ["1,250", "0.5", "0,5"], {}),
        ("dwell", ["0.5"], {"decimal": ","}),
        ("access_count", ["1.000"], {"delimiter": ","}),
    ],
)
def test_an_unsettled_decimal_mark(read, field, cells, options):
    with pytest.raises(InvalidArgument, match=f"line 2: {field} '{cells[0]}' .*--decimal"):
        read(field, *cells, **options)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-15T10:30:00Z",
        "2024-01-15 10:30",
        "2024-01-15T16:00:00.000+05:30",
        "2024-01-15 05:30:00 -0500",
        "2024-01-15 11:30:00 +0100 CET",
        "2024-01-15 05:30 EST",
        "2024-01-15 11:30 Europe/Berlin",
        "2024/1/15 10:30",
        "2024年1月15日 10:30",
        "20240115T103000Z",
        "20240115103000",
        "15.01.2024, 10:30",
        "1/15/24 10:30\u202fAM",
        "10:30 15-01-2024",
        "15-Jan-24 10:30",
        "January 15th, 2024 at 10:30 am",
        "Mon, 15 Jan 2024 10:30:00 GMT",
        "Mon Jan 15 2024 11:30:00 GMT+0100 (Central European Standard Time)",
        "15.1.2024 10.30",
        MOMENT,
        MOMENT * 10**3,
        MOMENT * 10**6,
        MOMENT * 10**9,
        f"{MOMENT:,}",
        "45306,4375",
    ],
)
def test_times(read, cell):
    assert read("last_accessed", cell) == [MOMENT]


def test_never(read):
    times = read("last_accessed", "", "Never", "NULL", "NaN", "NaT", "-")
    assert [math.isnan(time) for time in times] == [True] * 6


def test_seconds_on_a_small_clock_are_not_day_numbers(read):
    assert read("last_accessed", 0, 43_200, 86_400) == [0, 43_200, 86_400]


@pytest.mark.parametrize(
    "cell",
    [
        *["soon", "10:30", "Jan 15", "March 2024", "2024-13-01", "2024-02-30", "31/31/2024"],
        *["2024-01-15 10:30 IST", "2024-01-15 10:30 No/Where", "2024-01-15 25:00", "1e30"],
    ],
)
def test_bad_times(read, cell):
    with pytest.raises(InvalidArgument, match=f"line 2: last_accessed '{cell}'"):
        read("last_accessed", cell)


def test_the_column_or_the_option_settles_the_date_order(read):
    second, february = DAY - 13 * 86_400, DAY + 17 * 86_400
    assert read("last_accessed", "01/02/2024", "15/01/2024") == [february, DAY]
    assert read("last_accessed", "01/02/2024", "01/15/2024") == [second, DAY]
    assert read("last_accessed", "01/02/2024", date_order="mdy") == [second]
    assert read("last_accessed", "2024-01-02", date_order="dmy") == [second]
    assert read("last_accessed", "01/01/2024") == [second - 86_400]


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        (["01/02/2024"], None),
        (["01/02/2024", "13/01/2024", "01/13/2024"], None),
        (["01/13/2024"], "dmy"),
    ],
)
def test_an_unsettled_date_order(read, cells, order):
    with pytest.raises(InvalidArgument, match=f"line 2: .* '{cells[0]}' .*--date-order"):
        read("last_accessed", *cells, date_order=order)


@pytest.mark.parametrize("option", ["date_order", "decimal"])
def test_unknown_options(read, option):
    with pytest.raises(InvalidArgument, match=f"{option}: is 'x'"):
        read("dwell", "1", **{option: "x"})
