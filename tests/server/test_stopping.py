"""A server that is told to stop finishes what it began, and its clients carry on afterwards."""

import os
import queue
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import grpc
import pytest

from ctxsvc.testing import Server
from tests.server.probes import channel_to, detail, eventually, start_call, user


def test_sigterm_ends_endless_streams_finishes_others_and_keeps_what_it_acknowledged():
    def append(number):
        messages = {"typed": [user("a") | {"id": str(number)}]}
        return {"items": [{"append": {"session": "s", "messages": messages}}]}

    def read_to_the_end(call):
        with pytest.raises(grpc.RpcError) as raised:
            for reply in call:
                acknowledged.extend(reply.results[0].appended.ids)
        return detail(raised.value).reason

    acknowledged, chunks = [], queue.SimpleQueue()
    with (
        Server(grace=timedelta(minutes=2)) as server,
        channel_to(server.address) as channel,
        ThreadPoolExecutor(1) as pool,
    ):
        watch = start_call(channel, "WatchSession", [{"session": "quiet"}])
        upload = start_call(channel, "StreamCards", iter(chunks.get, None))
        chunks.put({"collection": "c", "cards": [{"id": "before"}]})
        assert (next(watch).revision, next(upload).revision) == (0, 1)
        busy = start_call(channel, "StreamSession", map(append, range(50_000)))
        ending = pool.submit(read_to_the_end, busy)
        eventually(lambda: len(acknowledged) > 20)

        os.kill(server.pid, signal.SIGTERM)
        assert ending.result() == detail(watch.exception()).reason == "ERROR_REASON_UNAVAILABLE"
        chunks.put({"collection": "c", "cards": [{"id": "during"}]})
        chunks.put(None)
        assert [reply.revision for reply in upload] == [2]
        eventually(lambda: '"stopped"' in server.log)

        server.restart()
        with server.client() as client:
            assert [record.id for record in client.session("s").records()] == acknowledged
            assert [card.id for card in client.cards("c").list()] == ["before", "during"]
        assert '"level":"error"' not in server.log


def test_a_damaged_session_does_not_keep_later_ones_from_being_erased(tmp_path):
    def query(statement):
        with closing(sqlite3.connect(tmp_path / "store.db")) as database, database:
            return database.execute(statement).fetchall()

    with Server(
        store=f"sqlite:///{tmp_path}/store.db", retention=0.05, resident_bytes=1024
    ) as server:
        with server.client() as client:
            for ttl, name in enumerate(["damaged", "sound"], 1):
                client.session(name).create(ttl=ttl)
                client.session(name).append(user(name))
        query("UPDATE things SET meta = x'7b' WHERE name = 'damaged'")
        server.clock.advance(60)
        with_text = "SELECT DISTINCT name FROM things JOIN items ON thing = id"
        eventually(lambda: query(with_text) == [("damaged",)])
        assert "STORE_UNUSABLE" in server.log
