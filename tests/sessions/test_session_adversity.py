"""Crashes, a store that fails, callers who leave, and too little memory."""

import asyncio
import random
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from threading import Event

import grpc
import httpx
import pytest

import ctxsvc
from ctxsvc.testing import Server
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.v1.session_pb2_grpc import SessionServiceStub
from tests.sessions.talk import eventually, turns, user
from tests.soak import IS_SOAK


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def own_server(path):
    with Server(store=f"sqlite:///{path}") as server:
        yield server
        assert "internal error" not in server.log


@pytest.mark.soak
def test_nothing_acknowledged_is_lost_doubled_or_reordered_by_a_crash(own_server):
    server, done, chance = own_server, Event(), random.Random(0)
    acknowledged = [[] for _ in range(6)]

    def write(number):
        """Writers share sessions in pairs, one with single calls and one on a stream."""
        chat, mine = client.session(f"chat-{number // 2}"), acknowledged[number]
        with chat.stream() as stream:
            while not done.is_set():
                messages = [user(f"{number} {len(mine)} {part}") for part in "ab"]
                mine.append(((stream if number % 2 else chat).append(messages), messages))

    def let_each_write():
        counts = list(map(len, acknowledged))
        eventually(lambda: all(len(a) > n for a, n in zip(acknowledged, counts, strict=True)))

    with server.client(timeout=120) as client, ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, number) for number in range(6)]
        try:
            for _ in range(50 if IS_SOAK else 3):
                let_each_write()
                time.sleep(chance.uniform(0, 0.1))
                server.kill()
                server.start()
            let_each_write()
        finally:
            done.set()
        for writer in writers:
            writer.result()
        for number in range(3):
            pair = acknowledged[2 * number : 2 * number + 2]
            for mine in pair:
                assert mine == sorted(mine, key=lambda write: write[0].revision)
            writes = sorted(pair[0] + pair[1], key=lambda write: write[0].revision)
            assert [ack.revision for ack, _ in writes] == list(range(1, len(writes) + 1))
            stored = [
                (each.id, each.message) for each in client.session(f"chat-{number}").records()
            ]
            assert stored == [
                one for ack, sent in writes for one in zip(ack.ids, sent, strict=True)
            ]


def fill_the_disk(folder):
    ballast, held = Path(folder, "ballast"), []
    ballast.write_bytes(bytes(2**20))
    with Server(store=f"sqlite:///{folder}/store.db") as server, server.client() as client:
        chat = client.session("chat")
        with pytest.raises(ctxsvc.StoreFull, match="free some space"):
            for message in turns(50, padding=" lengthening" * 4000):
                chat.append(message)
                held.append(message)
        assert chat.messages() == held != []
        ballast.unlink()
        chat.append(last := user("There is room again."))
        server.kill()
        server.start()
        assert chat.messages() == [*held, last]


def test_a_full_disk_is_reported_and_only_what_it_holds_is_acknowledged(tmp_path):
    def on_small_disk(*command):
        mount = ["sh", "-c", 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"', tmp_path]
        return subprocess.run(["unshare", "-rm", *mount, *command], cwd=Path(__file__).parents[2])

    if not shutil.which("unshare") or on_small_disk("true").returncode:
        pytest.skip("a process cannot mount a disk of its own here")
    program = (
        f"import tests.sessions.{Path(__file__).stem} as t; t.fill_the_disk({str(tmp_path)!r})"
    )
    on_small_disk(sys.executable, "-c", program).check_returncode()


def test_a_locked_store_refuses_writes_serves_reads_and_recovers(own_server, path):
    with own_server.client(timeout=20) as client, closing(sqlite3.connect(path)) as other:
        chat, idle = client.session("chat"), client.session("idle")
        chat.append(turns(1))
        idle.append(turns(1))
        other.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor() as pool, grpc.insecure_channel(own_server.address) as channel:
            request = pb.DeleteSessionRequest(session="chat")
            refused = pool.submit(SessionServiceStub(channel).DeleteSession, request)
            assert idle.select().messages == turns(1)
            assert refused.exception().code() is grpc.StatusCode.UNAVAILABLE
            assert "locked" in refused.exception().details()
        other.rollback()
        chat.append(turns(1, 1))
        assert chat.messages() == turns(2)


def test_damage_is_reported_and_spares_other_sessions(own_server, path):
    with own_server.client() as client:
        for name in ("broken", "sound"):
            client.session(name).append([user(name)], ids=[name])
        own_server.stop()
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE items SET body = substr(body, 1, 9) WHERE key = 'broken'")
        own_server.start()
        broken = client.session("broken")
        for call in (broken.select, broken.messages, lambda: broken.append(turns(1))):
            with pytest.raises(ctxsvc.StoreUnusable, match="'broken' is damaged"):
                call()
        assert client.session("sound").messages() == [user("sound")]
        with pytest.raises(ctxsvc.RevisionConflict):
            broken.delete(expected_revision=7)
        assert broken.delete(request_id="once") == broken.delete(request_id="once") == 2
        broken.append(turns(1))
        assert broken.messages() == turns(1)
        path.unlink()
        with pytest.raises(ctxsvc.StoreUnusable, match="removed or replaced"):
            client.session("sound").append(turns(1))


async def test_a_cancelled_write_applies_whole_or_not_at_all_and_its_retry_once(server, name):
    chance, expected = random.Random(0), []
    async with ctxsvc.AsyncClient(server.address) as client:
        chat = client.session(name)
        await chat.create()
        async with chat.stream() as stream:
            for number in range(40):
                # The larger ones are read and taken in on a worker thread.
                messages = turns(chance.choice((2, 100)), len(expected), " and so on" * 40)
                append = chance.choice((chat, stream)).append
                with suppress(TimeoutError):
                    async with asyncio.timeout(chance.uniform(0, len(messages) / 4000 + 0.002)):
                        await append(messages, request_id=str(number))
                assert (await chat.info()).message_count - len(expected) in (0, len(messages))
                assert (await append(messages, request_id=str(number))).revision == number + 2
                expected += messages
            assert (await stream.select()).messages == expected


def test_resident_sessions_stay_within_their_bound_and_reload():
    with socket.create_server(("127.0.0.1", 0)) as free:
        metrics = f"127.0.0.1:{free.getsockname()[1]}"

    def resident_bytes():
        lines = httpx.get(f"http://{metrics}/metrics", trust_env=False).text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith("ctxsvc_resident"))

    with Server(resident_bytes=1_000_000, metrics=metrics) as server, server.client() as client:
        # Settings count too, and so does what a refused write has read.
        client.session("wordy").create(system="Be brief. " * 10_000)
        assert (before := resident_bytes()) > 100_000
        with pytest.raises(ctxsvc.InvalidArgument):
            client.session("wordy").append(turns(2, 0, " lengthening" * 5000), ids=["a", "a"])
        assert resident_bytes() > before + 100_000
        sessions = {str(n): turns(20, n, " lengthening" * 200) for n in range(0, 60, 2)}
        for name, messages in sessions.items():
            client.session(name).append(messages)
            assert resident_bytes() <= 1_000_000
        for name, messages in sessions.items():
            assert client.session(name).select().messages == messages
        assert 500_000 < resident_bytes() <= 1_000_000
