"""A table gives the same cards, or the same error, whether or not pyarrow reads it."""

import random

import pytest

from ctxsvc import InvalidArgument
from ctxsvc.batch import CardFile, plain_csv, text_source
from ctxsvc.batch.scored import joined

ROWS = 4
ZONES = ["Z", "+05:30", "-08", "+0545"]
TIMES = [
    lambda r: f"{r.randint(10**8, 10**10 - 1)}",
    lambda r: f"{r.uniform(1e9, 2e9):.{r.randint(1, 9)}f}",
    lambda r: f"{r.randint(10**12, 10**13 - 1)}",
    lambda r: f"{r.randint(1900, 2199)}-02-28",
    lambda r: f"{r.randint(1900, 2199)}-12-31 23:59:59.{r.randint(0, 999999)}",
    lambda r: f"2024-01-15T10:30:00.{r.randint(0, 999999)}{r.choice(ZONES)}",
]
ODD_CELLS = [
    *("", " ", " 7", "7 ", "-1", "+1", "1.0", "1.250", "0,5", "1,250", "1e400", ".5", "5.", "0x10"),
    *("NaN", "null", "N/A", "inf", "٣", "9" * 19, "45306", "12", "20240115", "202401151030"),
    *("2023-02-30", "2024-01-15T24:00:00Z", "2024-01-15T10:30:60", "2024-01-15T10:30:00Z"),
    *("2024-01-15T10:30:00.123456789Z", "0000-00-00", "01/02/2024", "13/02/2024", "1700000000"),
    *('"', '""', '"a""b"', 'a"b', '"a" ', ' "a"', '"a\nb"', '"a,b"', "a\rb", "a\0b", "\\", "a\\"),
    *("\ufeffa", "\xa0", "a\u2003", "é", "\udce9", "Total", "---", "#", "\x1a", "\x85"),
    *("'-5", '"\'@b"', "'a"),
]
ODD_LINES = ["", "# note", "---", ",,,", "Total,5,,2.5", "a,1", "a,1,,2,3,4,5"]


def table(r):
    names = ["id", "access_count", "last_accessed", "dwell", "text", "created_at"]
    names = r.sample(names, 6) if r.random() < 0.5 else names[: r.choice([3, 4, 4, 4])]
    delimiter, time, digits = r.choice(",,,;\t|"), r.choice(TIMES), r.choice([1, 3, 17])
    quote = r.choice(["", "", '"'])
    makers = {
        "id": lambda: r.choice(["c", "é", "=", "0"]) + str(r.randint(0, 99)),
        "access_count": lambda: str(r.randint(0, 10 ** r.randint(0, 14))),
        "last_accessed": lambda: r.choice([time(r), time(r), ""]),
        "created_at": lambda: time(r),
        "dwell": lambda: r.choice([f"{r.uniform(0, 3):.{digits}f}", repr(r.random() ** 30), ""]),
        "text": lambda: r.choice(["two words", "", " x"]),
    }
    rows = [[quote + makers[n]() + quote for n in names] for _ in range(r.randint(1, 4 * ROWS))]
    for _ in range(r.choice([0, 1, 1, 2])):
        r.choice(rows)[r.randrange(len(names))] = r.choice(ODD_CELLS)
    lines = [delimiter.join(row) for row in [names, *rows]]
    if r.random() < 0.3:
        odd = r.choice([*ODD_LINES, lines[0]]).replace(",", delimiter)
        lines.insert(r.choice([len(lines), r.randint(0, len(lines))]), odd)
    end = r.choice(["\n", "\r\n"])
    text = r.choice(["", "\ufeff"]) + end.join(lines) + r.choice(["", end, end * 2])
    return text.encode(errors="surrogateescape")


def values(cards):
    return list(cards.ids), *(
        column.tobytes() for column in (cards.access_count, cards.last_accessed + 0, cards.dwell)
    )


def outcome(path, **options):
    try:
        with CardFile(path, **options) as file:
            cards = joined(list(file.scores()))
    except InvalidArgument as error:
        return str(error)
    cards.last_accessed[cards.last_accessed != cards.last_accessed] = float("nan")
    return values(cards)


@pytest.fixture
def plain_chunks(monkeypatch):
    """Collects the chunks that pyarrow reads."""
    seen, real = [], plain_csv.plain_chunks

    def watched(*arguments):
        for chunk in real(*arguments):
            seen.append(chunk)
            yield chunk

    monkeypatch.setattr(text_source, "CHUNK_ROWS", ROWS)
    monkeypatch.setattr(plain_csv, "plain_chunks", watched)
    return seen


@pytest.mark.filterwarnings("ignore::UnicodeWarning")
def test_random_tables_with_odd_cells(tmp_path, monkeypatch, plain_chunks):
    path, errors = tmp_path / "cards.csv", 0
    for seed in range(400):
        r = random.Random(seed)
        path.write_bytes(table(r))
        options = {"decimal": r.choice([None] * 6 + [".", ","])}
        fast = outcome(path, **options)
        with monkeypatch.context() as patch:
            patch.setattr(text_source, "has_arrow", lambda: False)
            assert fast == outcome(path, **options), seed
            if isinstance(fast, str):
                errors += 1
            else:
                patch.setattr(text_source, "CHUNK_ROWS", 100 * ROWS)
                assert fast == outcome(path, **options), seed
    assert len(plain_chunks) > 300
    assert 50 < errors < 300


@pytest.mark.parametrize(("last", "first_dwell"), [("0.5", 1.25), ("0,5", 1250)])
def test_a_number_with_two_readings_is_settled_by_a_later_chunk(
    tmp_path, plain_chunks, last, first_dwell
):
    path = tmp_path / "cards.csv"
    path.write_text("access_count;dwell\n" + "1;1.250\n" * 3 * ROWS + f"1;{last}\n")
    with CardFile(path) as file:
        assert next(file.scores()).dwell[0] == first_dwell
    assert plain_chunks


def test_a_fault_after_plain_chunks_is_named_by_its_line(tmp_path, plain_chunks):
    path = tmp_path / "cards.csv"
    path.write_text("id,access_count\n" + "a,1\n" * 2 * ROWS + "b,1\n\nc,-4\n")
    assert "cards.csv, line 12: access_count '-4' is not a count" in outcome(path)
    assert len(plain_chunks) == 2
