"""A table that is read in pieces, some of them by pyarrow, has one encoding throughout."""

import pytest

from ctxsvc.batch import CardFile


def saved(folder, ids, encoding):
    rows = "".join(f"{name},1,1700000000\n" for name in ids)
    (folder / "cards.csv").write_text(f"id,access_count,last_accessed\n{rows}", encoding)
    return folder / "cards.csv"


def ids_in(path, **options):
    with CardFile(path, now=0, **options) as cards:
        return [name for batch in cards.scores() for name in batch.ids]


@pytest.mark.parametrize(
    ("encoding", "warned"), [("utf-8", 0), ("utf-16", 0), ("utf-16-le", 0), ("cp1252", 1)]
)
def test_an_accent_in_the_last_row(tmp_path, recwarn, encoding, warned):
    ids = [*(f"card-{row}" for row in range(2000)), "café"]
    assert ids_in(saved(tmp_path, ids, encoding)) == ids
    assert sum(warning.category is UnicodeWarning for warning in recwarn) == warned


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "Рё"), ("cp1252", "Ã©")])
def test_a_named_encoding_holds_where_the_bytes_pass_for_utf8(tmp_path, encoding, name):
    ids = [f"{name}{row}" for row in range(600)]
    assert ids_in(saved(tmp_path, ids, encoding), encoding=encoding) == ids
