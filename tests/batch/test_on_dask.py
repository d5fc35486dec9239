"""A Dask cluster gives the same results and errors as this process."""

import gc
import socket

import pytest
from distributed import Client, LocalCluster

from ctxsvc import Exposure, InvalidArgument, Unavailable
from ctxsvc.batch import workers
from tests.batch.card_samples import (
    NOW,
    expected,
    expected_rows,
    listed,
    ranked,
    read,
    rows_of,
    sample,
    save,
    with_users,
)

CARDS = sample()


def local_cluster(size):
    return LocalCluster(
        n_workers=size,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as started:
        yield started


@pytest.mark.parametrize("name", ["cards.parquet", "cards.csv", "cards.jsonl"])
def test_the_same_results(cluster, tmp_path, monkeypatch, name):
    save(CARDS, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    address, exposure = cluster.scheduler_address, Exposure(half_life=3600)
    tasks_before = cluster.scheduler.n_tasks
    for options in ({"limit": 400, "exposure": exposure}, {"below": 1.0}):
        assert ranked(name, dask=address, **options) == expected(CARDS, **options)
    assert listed([read(name, dask=address)]) == listed([read(name)])
    assert cluster.scheduler.n_tasks - tasks_before >= 27


@pytest.mark.parametrize("name", ["cards.parquet", "cards.csv"])
def test_the_same_groups(cluster, tmp_path, name):
    cards = with_users(sample(1500)) | {"pinned": [row % 4 == 0 for row in range(1500)]}
    cards["replaced_by"] = ["newer" if row % 50 == 1 else None for row in range(1500)]
    cards["created_at"] = [NOW - row % 3 * 86_400 for row in range(1500)]
    path, tasks_before = save(cards, tmp_path / name), cluster.scheduler.n_tasks
    for cutoff in ({"limit": 3}, {"below": 1.0}):
        options = {"group_by": "user_id", "keep": ["text"], **cutoff}
        rows = rows_of(path, dask=cluster.scheduler_address, **options)
        assert rows == rows_of(path, **options) != expected_rows(cards, **options)
    assert cluster.scheduler.n_tasks - tasks_before >= 10


def test_the_same_error(cluster, tmp_path):
    path = save({**CARDS, "dwell": [0] * 2000 + [-1] * 1000}, tmp_path / "cards.parquet")
    with pytest.raises(InvalidArgument, match=r"cards\.parquet, row 2001: dwell -1 is") as raised:
        ranked(path, limit=5, dask=cluster.scheduler_address)
    assert (raised.value.field, raised.value.row) == ("dwell", 2001)


def test_a_cluster_that_cannot_work_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "DASK_WAIT_SECONDS", 1)
    path = save(CARDS, tmp_path / "cards.parquet")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(Unavailable, match="no Dask scheduler answers"):
            ranked(path, dask=address)
        with pytest.raises(InvalidArgument, match="give a scheduler's address"):
            ranked(path, dask=f"nonsense://{address}")
    left = [made for made in gc.get_objects() if type(made) is Client]
    assert all(client.status == "closed" for client in left)


@pytest.mark.timed
def test_a_cluster_with_no_workers_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "DASK_WAIT_SECONDS", 1)
    path = save(CARDS, tmp_path / "cards.parquet")
    with local_cluster(0) as empty, pytest.raises(Unavailable, match="has no workers"):
        ranked(path, dask=empty.scheduler_address)
