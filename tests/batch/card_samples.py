"""Seeded cards, saved in each format, and what the in-memory functions make of them."""

import json
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import ctxsvc
from ctxsvc.batch import CardFile
from ctxsvc.batch.scored import joined

NOW = 1_800_000_000.0


def sample(size=3000):
    """Few distinct values, so that ties cross every boundary."""
    random = np.random.default_rng(7)
    times = NOW - random.integers(0, 6, size) * 86400.5
    return {
        "id": [f"card-{number}" for number in random.permutation(size)],
        "access_count": random.integers(0, 9, size).tolist(),
        "last_accessed": [None if random.random() < 0.2 else time for time in times.tolist()],
        "dwell": (random.integers(0, 8, size) / 4).tolist(),
    }


def save(cards, path, **parquet_options):
    rows = [dict(zip(cards, row, strict=True)) for row in zip(*cards.values(), strict=True)]
    if path.suffix == ".parquet":
        pq.write_table(pa.table(cards), path, **{"row_group_size": 170, **parquet_options})
    elif path.suffix == ".json":
        path.write_text(json.dumps({"cards": rows}))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        for row in rows:
            time = row["last_accessed"]
            row["last_accessed"] = datetime.fromtimestamp(time, UTC).isoformat() if time else ""
        lines = [",".join(cards), *(",".join(map(str, row.values())) for row in rows)]
        path.write_text("\n".join(lines) + "\n")
    return path


def inputs(cards):
    return cards["access_count"], cards["last_accessed"], cards["dwell"]


def expected(cards, **options):
    ranking = ctxsvc.rank_cards(*inputs(cards), now=NOW, **options)
    indexes = ranking.indexes.tolist()
    ids = [cards["id"][index] for index in indexes]
    return list(zip(indexes, ids, ranking.scores.tolist(), strict=True))


def listed(batches):
    cards = joined(list(batches))
    return list(zip(cards.indexes.tolist(), cards.ids, cards.scores.tolist(), strict=True))


def ranked(path, *, limit=None, below=None, **options):
    with CardFile(path, now=NOW, **options) as cards:
        return listed(cards.rank(limit=limit, below=below))


def read(path, **options):
    """Every card in input order."""
    with CardFile(path, now=NOW, **options) as cards:
        return joined(list(cards.scores()))
