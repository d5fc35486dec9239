import pytest

from ctxsvc.batch import card_file, output, parquet_source, spill, text_source


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Lets a few thousand cards cross every boundary that millions do."""
    sizes = {
        card_file: {"MOST_SHORTLISTED": 1000},
        output: {"_TEXT_ROWS": 90, "_GROUP_ROWS": 700},
        parquet_source: {
            "BLOCK_ROWS": 128,
            "ID_BLOCK_ROWS": 50,
            "PART_ROWS": 400,
            "MOST_HELD_ROWS": 1000,
        },
        spill: {"RUN_ROWS": 500, "PAGE_ROWS": 32},
        text_source: {"CHUNK_ROWS": 256, "ARROW_BYTES": 0},
    }
    for module, constants in sizes.items():
        for name, size in constants.items():
            monkeypatch.setattr(module, name, size)
