"""Parquet as different programs write it, and what is said when it is wrong."""

import math
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from ctxsvc import InvalidArgument
from ctxsvc.adapters.files.columns import Column
from ctxsvc.adapters.files.dates import parse_times
from ctxsvc.batch import CardFile
from tests.batch.card_samples import expected, ranked, read, sample, save

MIDNIGHT = datetime(2024, 1, 15, tzinfo=UTC)
SECONDS = int(MIDNIGHT.timestamp())
CARDS = sample(1000)


@pytest.fixture
def two_cards(tmp_path):
    def write(options=None, **columns):
        cards = {"id": ["a", "b"], "access_count": [1, 2], "last_accessed": [SECONDS, None]}
        pq.write_table(pa.table(cards | columns), tmp_path / "c.parquet", **options or {})
        return tmp_path / "c.parquet"

    return write


@pytest.mark.parametrize(
    "times",
    [
        *(
            pa.array([MIDNIGHT, None], pa.timestamp(unit, zone))
            for unit in ("s", "ms", "us", "ns")
            for zone in (None, "UTC", "Asia/Kolkata")
        ),
        *(pa.array([SECONDS * scale, None]) for scale in (1, 10**3, 10**6, 10**9)),
        pa.array([date(2024, 1, 15), None]),
        pa.array([date(2024, 1, 15), None], pa.date64()),
        pa.array([SECONDS, math.nan], pa.float64()),
        pa.array([SECONDS, None], pa.int32()),
        pa.array([Decimal(SECONDS), None], pa.decimal128(18, 3)),
        pa.array([20240115, None]),
        pa.array(["15 Jan 2024", ""]),
        pa.array(["2024-01-15T01:00:00+01:00", None]).dictionary_encode(),
    ],
    ids=lambda times: str(times.type),
)
def test_times_of_every_kind(two_cards, times):
    assert_array_equal(read(two_cards(last_accessed=times)).last_accessed, [SECONDS, math.nan])


def test_the_timestamps_of_spark_and_hive(two_cards):
    times = [datetime(9999, 1, 1, tzinfo=UTC), MIDNIGHT]
    path = two_cards({"use_deprecated_int96_timestamps": True}, last_accessed=times)
    assert read(path).last_accessed.tolist() == [time.timestamp() for time in times]


def test_numbers_are_the_same_times_as_in_a_table(tmp_path):
    random = np.random.default_rng(0)
    numbers = np.floor(10 ** random.uniform(0, 19.9, 3000)) * random.choice([1, 1, -1], 3000)
    numbers = [*numbers.tolist(), 20240115, 202401151030, 20240115103000, 45306.5, 0]
    path = save({"last_accessed": pa.array(numbers, pa.float64())}, tmp_path / "c.parquet")
    times = parse_times(Column("", "", numbers, range(len(numbers))), serial_days=False)
    assert_array_equal(read(path).last_accessed, times)


@pytest.mark.parametrize(
    "kind",
    [pa.int8(), pa.uint64(), pa.float32(), pa.float64(), pa.decimal128(22, 2), pa.string()],
    ids=str,
)
def test_numbers_of_every_kind_with_null_for_zero(two_cards, kind):
    numbers = pa.array([3, None]).cast(kind)
    cards = read(two_cards(access_count=numbers, dwell=numbers))
    assert cards.access_count.tolist() == cards.dwell.tolist() == [3, 0]


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (pa.array([2**63, 7], pa.uint64()), [str(2**63), "7"]),
        (pa.array([1.0, 2.0]), ["1", "2"]),
        (pa.array([Decimal(10**20), Decimal(2)]), [str(10**20), "2"]),
        (pa.array(["007", " é "], pa.large_string()), ["007", "é"]),
        (pa.array(["x", "y"], pa.string_view()), ["x", "y"]),
        (pa.array(["x", "y"]).dictionary_encode(), ["x", "y"]),
        (pa.array([b"x", b"y"]), ["x", "y"]),
        (pa.array([b"a" * 16, b"b" * 16], pa.uuid()), [str(UUID(n * 16)) for n in ("61", "62")]),
    ],
)
def test_ids_of_every_kind_become_text(two_cards, ids, text):
    path = two_cards(id=ids, access_count=[90, 0])
    assert read(path).ids.tolist() == text
    assert ranked(path, limit=1)[0][1] == text[1]


def test_nan_is_a_missing_number(two_cards):
    cards = read(two_cards(access_count=[3, math.nan], dwell=[math.nan, 0.5]))
    assert (cards.access_count.tolist(), cards.dwell.tolist()) == ([3, 0], [0, 0.5])


def test_other_names_for_columns_and_a_missing_one(tmp_path):
    cards = {"Hits": [5, 0], "Last used (UTC)": [None, None], "tags": [["x"], []]}
    with CardFile(save(cards, tmp_path / "c.parquet")) as file:
        (lowest,) = file.rank(limit=5)
        assert (lowest.ids.tolist(), file.absent) == (["2", "1"], ("dwell",))


def test_dates_in_text_are_settled_by_the_whole_file(tmp_path):
    path = save({"last_accessed": ["01/02/2024"] * 900 + ["13/02/2024"]}, tmp_path / "c.parquet")
    assert read(path).last_accessed[0] == datetime(2024, 2, 1, tzinfo=UTC).timestamp()


def test_a_folder_is_its_files_in_order_of_path(tmp_path):
    (tmp_path / "day=1").mkdir()
    names = ["day=1/part.2.parquet", "day=1/part.10.parquet", "empty.parquet", "z.parquet"]
    for name, rows in zip(names, [(0, 450), (450, 700), (0, 0), (700, 1000)], strict=True):
        save({key: cells[slice(*rows)] for key, cells in CARDS.items()}, tmp_path / name)
    (tmp_path / "z.parquet").rename(tmp_path / os.fsdecode(b"z\xff_0"))
    (tmp_path / "day=1" / "loop").symlink_to(tmp_path)
    for name in ("_SUCCESS", ".z.parquet.crc", "._z.parquet", "README"):
        (tmp_path / name).write_text("not cards")
    assert ranked(tmp_path, limit=300) == expected(CARDS, limit=300)
    assert ranked(tmp_path) == expected(CARDS)


def test_ids_are_read_only_for_the_winners(tmp_path):
    cards = {"id": [f"c{row}" for row in range(1000)], "access_count": list(range(1000))}
    path = save(cards, tmp_path / "c.parquet")
    footer, content = pq.read_metadata(path), bytearray(path.read_bytes())
    for group in range(1, footer.num_row_groups):
        at = footer.row_group(group).column(0).dictionary_page_offset
        content[at : at + 30] = b"\xff" * 30
    path.write_bytes(content)
    assert [card_id for _, card_id, _ in ranked(path, limit=2)] == ["c0", "c1"]
    with pytest.raises(InvalidArgument, match=r"c\.parquet: cannot be read as Parquet"):
        ranked(path)


PAGED = {"write_batch_size": 10, "data_page_size": 100, "row_group_size": 600}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False, "compression": "zstd", "write_page_checksum": True},
        {"dictionary_pagesize_limit": 2000, "data_page_version": "2.0"},
        {"use_dictionary": False, "column_encoding": {"id": "DELTA_BYTE_ARRAY"}},
    ],
)
@pytest.mark.parametrize("padding", [0, 900])
def test_winners_keep_their_ids_however_pages_are_written(tmp_path, options, padding):
    ids = [card_id + "x" * padding for card_id in CARDS["id"]]
    cards = {"place": [{"x": 1, "y": [2]}] * 1000, **CARDS, "id": ids}
    path = save(cards, tmp_path / "c.parquet", **PAGED, **options)
    for limit in (1, 7, 60, 999):
        assert ranked(path, limit=limit) == expected(cards, limit=limit)


def test_pages_before_a_winner_are_not_decoded(tmp_path):
    cards = {"id": [f"c{row}" for row in range(600)], "access_count": list(range(600, 0, -1))}
    plain = {"use_dictionary": False, "compression": None, "write_statistics": False}
    path = save(cards, tmp_path / "c.parquet", **PAGED, **plain)
    path.write_bytes(path.read_bytes().replace(b"\4\0\0\0c300", b"\0\0\0\x7fc300"))
    assert ranked(path, limit=1)[0][1] == "c599"
    with pytest.raises(InvalidArgument, match="cannot be read as Parquet"):
        ranked(path)


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("access_count", -1, "access_count -1 is not a count; give a whole number"),
        ("access_count", 1.5, "access_count 1.5 is not a count"),
        ("access_count", 1e30, "access_count 1e+30 is not a count"),
        ("dwell", -0.5, "dwell -0.5 is out of range; give a finite number"),
        ("dwell", math.inf, "dwell inf is out of range"),
        ("last_accessed", math.inf, "last_accessed inf is too large for a time"),
        ("id", None, "id is empty; fill it in"),
        ("id", " ", "id is empty; fill it in"),
    ],
)
@pytest.mark.parametrize("limit", [None, 1000])
def test_the_first_bad_value_is_named_by_its_file_and_row(tmp_path, field, value, said, limit):
    cards = {**CARDS, field: [*CARDS[field][:677], value, *CARDS[field][678:-1], value]}
    save({key: cells[:100] for key, cells in cards.items()}, tmp_path / "a.parquet")
    save({key: cells[100:] for key, cells in cards.items()}, tmp_path / "b.parquet")
    with pytest.raises(InvalidArgument) as raised:
        ranked(tmp_path, limit=limit)
    assert f"b.parquet, row 578: {said}" in str(raised.value)
    assert (raised.value.field, raised.value.row) == (field, 578)


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"dwell": [timedelta(1)] * 2}, "column 'dwell' holds 'duration.*give dwell as numbers"),
        ({"access_count": [True, False]}, "holds 'bool'"),
        ({"id": [[1], [2]]}, "give id as text or integers"),
        ({"id": [b"a", b"\xff"]}, "row 2: id .* is not text"),
        ({"dwel": [1, 2]}, "has 'dwel' but no dwell column; rename it"),
        ({"Access Count": [1, 2]}, "both .* name the access_count column"),
    ],
)
def test_a_wrong_column_is_named(two_cards, columns, said):
    with pytest.raises(InvalidArgument, match=rf"c\.parquet\b.*{said}"):
        ranked(two_cards(**columns))


def test_what_is_not_whole_parquet_is_refused(tmp_path):
    with pytest.raises(InvalidArgument, match="holds no Parquet files"):
        ranked(tmp_path)
    with pytest.raises(InvalidArgument, match="does not exist"):
        ranked(tmp_path / "c.parquet")
    path = save(CARDS, tmp_path / "c.parquet")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InvalidArgument, match=r"cannot be read as Parquet .* copy it again"):
        ranked(path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InvalidArgument, match="is a Delta table"):
        ranked(tmp_path)
