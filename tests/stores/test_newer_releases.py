"""Releases share a store during an upgrade, so what one writes must not look like damage."""

import json
import sqlite3
from contextlib import closing

import pytest

import ctxsvc
from ctxsvc.testing import Server

SESSION_NOTES = "items", "body", "key = '' AND thing = (SELECT id FROM things WHERE name = ?)"
PROMPT = "items", "body", "thing = (SELECT id FROM things WHERE name = ?)"
META = "things", "meta", "name = ?"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("shared") / "store.db"


@pytest.fixture(scope="module")
def replica(path):
    with Server(store=f"sqlite:///{path}") as server, server.client() as client:
        yield client


def stored(path, place, name):
    table, column, condition = place
    with closing(sqlite3.connect(path)) as database:
        row = database.execute(f"SELECT {column} FROM {table} WHERE {condition}", [name]).fetchone()
    return json.loads(row[0])


def write_as_newer(path, place, name, keys, value):
    """A gap in the revisions makes the replica read the whole thing again."""
    record = branch = stored(path, place, name)
    for key in keys[:-1]:
        branch = branch.setdefault(key, {})
    branch[keys[-1]] = value
    table, column, condition = place
    with closing(sqlite3.connect(path)) as database, database:
        update = f"UPDATE {table} SET {column} = ? WHERE {condition}"
        database.execute(update, [json.dumps(record).encode(), name])
        database.execute("UPDATE things SET revision = revision + 2 WHERE name = ?", [name])


def test_only_options_that_differ_from_their_defaults_are_stored(replica, path, name):
    replica.session(name).create(strategy="stable", options={"stable": {"refill": 0.5}})
    assert stored(path, SESSION_NOTES, name) == {
        "settings": {"strategy": "stable", "options": {"stable": {"refill": 0.5}}},
        "summary": None,
        "refused_tokens": 0,
        "stale_before": 0,
        "held": None,
    }
    assert replica.session(name).info().settings["options"].stable.refill == 0.5


def test_options_that_are_all_defaults_are_still_set(replica, name):
    replica.session(name).create(strategy="stable", options=ctxsvc.Options())
    assert replica.session(name).info().settings["options"] == ctxsvc.Options()


@pytest.mark.parametrize(
    ("place", "keys", "value", "unknown"),
    [
        (SESSION_NOTES, ["future"], 1, "future"),
        (SESSION_NOTES, ["settings", "future"], 1, "future"),
        (SESSION_NOTES, ["settings", "strategy"], "telepathy", "telepathy"),
        (SESSION_NOTES, ["settings", "options", "future"], {"depth": 1}, "future"),
        (SESSION_NOTES, ["settings", "options", "stable", "future"], 1, "future"),
        (META, ["format"], "runes", "runes"),
    ],
)
def test_a_session_of_a_newer_release_is_reported_and_left_alone(
    replica, path, name, place, keys, value, unknown
):
    session = replica.session(name)
    session.create(max_tokens=100)
    write_as_newer(path, place, name, keys, value)
    written = stored(path, place, name)
    for call in (session.select, lambda: session.update(max_tokens=5)):
        with pytest.raises(ctxsvc.StoreUnusable, match=f"newer release, and uses '{unknown}'"):
            call()
    assert stored(path, place, name) == written
    assert name in [each.name for each in replica.list_sessions()]


def test_so_are_a_collection_and_a_library(replica, path):
    replica.cards("cards").configure(exposure=ctxsvc.Exposure(dwell_weight=1))
    replica.library("library").put([ctxsvc.Prompt("voice", "Be kind.")])
    write_as_newer(path, META, "cards", ["exposure", "future"], 1)
    write_as_newer(path, PROMPT, "library", ["future"], 1)
    for call in (
        replica.cards("cards").rank,
        replica.list_collections,
        replica.library("library").list,
    ):
        with pytest.raises(ctxsvc.StoreUnusable, match="newer release, and uses 'future'"):
            call()
