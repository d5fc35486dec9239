"""Several paths, globs, folders, compressed files and partitions."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ctxsvc
from ctxsvc import InvalidArgument
from tests.batch.card_samples import (
    expected,
    expected_rows,
    ranked,
    read,
    rows_of,
    sample,
    save,
    sliced,
    with_users,
)

CARDS = with_users(sample(900))
BY_USER = {"group_by": "user_id", "keep": ["text"]}


def saved(path, cards):
    path.parent.mkdir(parents=True, exist_ok=True)
    if codec := {".gz": "gzip", ".zst": "zstd"}.get(path.suffix):
        plain = save(cards, path.with_suffix(""))
        path.write_bytes(pa.compress(plain.read_bytes(), codec, asbytes=True))
        plain.unlink()
        return path
    return save(cards, path)


def in_thirds(folder, *names, cards=CARDS):
    return [
        saved(folder / n, sliced(cards, at * 300, at * 300 + 300)) for at, n in enumerate(names)
    ]


def test_paths_of_mixed_kinds_are_one_input_in_the_order_given(tmp_path):
    paths = in_thirds(tmp_path, "z.csv.gz", "y.parquet", "x.jsonl.zst")
    assert ranked(paths) == ranked([*paths, tmp_path / "y.parquet"]) == expected(CARDS)
    assert ranked(paths, limit=400) == expected(CARDS, limit=400)
    for cutoffs in ({"limit": 2}, {"below": 1.0}):
        assert rows_of(paths, **BY_USER, **cutoffs) == expected_rows(CARDS, **BY_USER, **cutoffs)


def test_row_numbers_and_stand_in_ids_go_on_from_file_to_file(tmp_path):
    bare = sliced(CARDS, 0, 900, without=("id", "user_id", "text"))
    paths = in_thirds(tmp_path, "a.jsonl", "b.parquet", "c.csv", cards=bare)
    assert read(paths).ids.tolist() == [str(row) for row in range(1, 901)]
    header = "user_id,note_id,hits,last_used\n"
    (tmp_path / "1.csv").write_text(f"{header}u,a,1,\nu,b,1,\n")
    (tmp_path / "2.csv").write_text(f"{header}u,c,1,\n")
    assert read(tmp_path / "[12].csv").ids.tolist() == ["a", "b", "c"]


def test_a_folder_of_text(tmp_path):
    in_thirds(tmp_path, "a/part-2.csv", "a/part-10.jsonl.gz", "b.csv.zst")
    for name in ("_SUCCESS", "empty.csv", ".b.csv.crc", "README.md"):
        (tmp_path / name).touch()
    assert ranked(tmp_path) == expected(CARDS)
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.warns(UserWarning, match=r"not read: .*manifest\.json"):
        assert rows_of(tmp_path) == expected_rows(CARDS)


def test_a_folder_with_parquet_is_only_its_parquet(tmp_path):
    in_thirds(tmp_path, "a.parquet", "b.csv")
    with pytest.warns(UserWarning, match=r"not read: .*b\.csv"):
        assert rows_of(tmp_path) == expected_rows(sliced(CARDS, 0, 300))


@pytest.mark.parametrize("pattern", ["*/*.csv", "**/p?.csv", "d*", "**", "d[12]/*"])
def test_globs(tmp_path, pattern):
    in_thirds(tmp_path, "d1/p1.csv", "d1/p2.csv", "d2/p1.csv")
    saved(tmp_path / "_temporary/p1.csv", CARDS)
    (tmp_path / "d2/_SUCCESS").touch()
    (tmp_path / "d2/q1_again.csv").symlink_to(tmp_path / "d2/p1.csv")
    assert ranked(tmp_path / pattern, limit=99) == expected(CARDS, limit=99)
    with pytest.raises(InvalidArgument, match="is the input"):
        ctxsvc.rank_file(tmp_path / pattern, output=tmp_path / "d2/p1.csv")


def test_a_name_is_not_taken_for_a_glob_or_for_its_ending(tmp_path):
    path = save(CARDS, tmp_path / "c[1].csv").rename(tmp_path / "c[1].csv.gz")
    assert ranked(path, limit=5) == expected(CARDS, limit=5)
    with pytest.raises(InvalidArgument, match="matches no files"):
        ranked(tmp_path / "*.parquet")


def test_faults_in_a_compressed_file_name_it(tmp_path):
    (path := tmp_path / "c.csv.gz").write_bytes(
        gzip.compress(b"id,hits\na,1\n") + gzip.compress(b"b,many\n")
    )
    with pytest.raises(InvalidArgument, match=r"c\.csv\.gz, line 3: access_count 'many'"):
        ranked(path)
    for name in ("c.csv.gz", "c.csv.zst"):
        path = saved(tmp_path / name, CARDS)
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(InvalidArgument, match=f"{name}: cannot be unpacked"):
            ranked(path)


def test_long_json_lines_are_read_as_short_ones_are(tmp_path):
    cards = [{"id": row, "user": "u"} for row in range(600)]
    cards[-1] |= {"Hits": 3, "last_used": "13/01/2024"}
    cards[300] |= {"last_accessed": "01/02/2024", "access_count": 1}
    (path := tmp_path / "c.jsonl").write_text("\n\n".join(map(json.dumps, cards)))
    (whole := tmp_path / "c.json").write_text(json.dumps(cards, indent=1))
    assert ranked(path) == ranked(whole)
    assert [card_id for _, card_id, _ in ranked(path)[-2:]] == ["300", "599"]
    for line, said in [('{"id": 1, "hits": -1}', "access_count -1"), ('{"id": 1,}', "comma")]:
        path.write_text("\n".join([*map(json.dumps, cards), line]))
        with pytest.raises(InvalidArgument, match=f"line 601.*{said}"):
            ranked(path)


def by_id(rows):
    return {row["id"]: (row["score"], row["user_id"]) for row in rows}


def test_partitions_as_pyarrow_writes_them(tmp_path):
    cards = sliced(CARDS, 0, 60)
    cards["user_id"] = [user and f"{user[-1]}/é=%" for user in cards["user_id"]]
    times = pa.array(
        [time and int(time * 1000) for time in cards["last_accessed"]], pa.timestamp("ms")
    )
    table = pa.table(cards | {"last_accessed": times})
    pq.write_to_dataset(table, tmp_path, partition_cols=["user_id", "last_accessed"])
    for path in (tmp_path, sorted(tmp_path.glob("*/*/*.parquet"))):
        assert by_id(rows_of(path, group_by="user_id")) == by_id(expected_rows(cards, **BY_USER))


def test_partitions_of_text_and_a_files_own_columns(tmp_path):
    for folder, text in {
        "pinned=true/last_accessed=2027-01-15": "id,hits,dwell\na,0,0\n",
        "pinned=false/last_accessed=2027-01-08T08%3A00%3A00": "id,hits,dwell\nb,0,0\n",
        "pinned=false/last_accessed=2027-01-15": "id,hits,dwell,last_used\nc,0,0,\n",
    }.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "0.csv").write_text(text)
    assert ranked(tmp_path, spare_pinned=True) == [(1, "c", 0), (0, "b", pytest.approx(0.2))]
    saved(tmp_path / "last_accessed=soon/0.csv", {"hits": [1]})
    with pytest.raises(InvalidArgument, match="in its folder's name, last_accessed 'soon'"):
        ranked(tmp_path)


def test_parquet_that_has_only_ids(tmp_path):
    saved(tmp_path / "zip=1234/hits=0/last_used=2027-01-15T08:00:00/0.parquet", {"id": ["a", "b"]})
    assert ranked(tmp_path, limit=5) == [(0, "a", 0.4), (1, "b", 0.4)]


@pytest.mark.parametrize(
    ("mark", "kind"),
    [("metadata/00001-a.metadata.json", "Iceberg"), ("_delta_log/0.json", "Delta")],
)
@pytest.mark.parametrize(
    "given", ["", "table", "table/data", "table/data/*.parquet", "**/*.parquet"]
)
def test_a_table_with_a_log_is_refused(tmp_path, mark, kind, given):
    saved(tmp_path / "table/data/0.parquet", sliced(CARDS, 0, 5))
    saved(tmp_path / "table" / mark, {})
    with pytest.raises(InvalidArgument, match=f"table: is an? {kind} table"):
        ranked(tmp_path / given)
