"""Two replicas on one PostgreSQL, while replicas die and the database restarts."""

import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

import ctxsvc
from ctxsvc.testing import Server
from tests.server.probes import channel_to, eventually, health_of, user
from tests.soak import IS_SOAK

FAULTS = 50 if IS_SOAK else 3
PATIENCE = 180


@pytest.fixture
def replicas(postgres_url):
    pair = [Server(store=postgres_url) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(Server.start, pair))  # together, so that both try to make the schema
    with pair[0], pair[1]:
        yield pair
        assert not any("internal error" in replica.log for replica in pair)


def test_health_follows_the_store_and_a_new_client_waits_for_it(postgres, postgres_url):
    with (
        Server(store=postgres_url) as server,
        channel_to(server.address) as channel,
        server.client(timeout=PATIENCE) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        postgres.stop()
        write = pool.submit(client.session("s").append, user("a"))
        eventually(lambda: health_of(channel) == "NOT_SERVING")
        assert health_of(channel, "ctxsvc.v1.SessionService") == "NOT_SERVING"
        assert health_of(channel, "ctxsvc.v1.HistoryService") == "SERVING"
        time.sleep(2.5)  # longer than a client waits for an address that has never answered
        postgres.start()
        eventually(lambda: health_of(channel) == "SERVING")
        assert write.result().revision == 1


class Write(NamedTuple):
    text: str
    revision: int
    floor: int  # the highest revision that anyone had been told of when it was sent


class Traffic:
    """Writers and watchers of one session. None of them handles an error."""

    def __init__(self):
        self.writes, self.watched, self.accesses = {}, [], []
        self.highest = 0
        self.is_over = False

    async def write(self, writer, append):
        own = self.writes[writer] = []
        while not self.is_over:
            text, floor = f"{writer}-{len(own)}", self.highest
            revision = (await append(user(text), ids=[text])).revision
            own.append(Write(text, revision, floor))
            self.highest = max(self.highest, revision)
            await asyncio.sleep(0.02)

    async def read(self, client):
        while not self.is_over:
            floor = self.highest
            assert (await client.session("s").info()).revision >= floor
            self.accesses.append(await client.cards("c").record_access(["card"]))
            await asyncio.sleep(0.02)

    async def watch(self, client):
        self.watched.append(seen := [])
        async for event in client.session("s").watch(after_revision=1):
            seen.append((event.revision, event.ids))

    async def until(self, condition, tasks):
        async with asyncio.timeout(PATIENCE):
            while not condition():
                for task in tasks:
                    assert not task.done() or task.result() is None
                await asyncio.sleep(0.02)

    async def until_all_have_moved_on(self, tasks):
        lists = [*self.writes.values(), *self.watched, self.accesses]
        marks = [(each, len(each) + 3) for each in lists]
        await self.until(lambda: all(len(each) > mark for each, mark in marks), tasks)


def in_threads(method):
    return lambda *args, **kwargs: asyncio.to_thread(method, *args, **kwargs)


@pytest.mark.soak
async def test_nothing_acknowledged_is_lost_doubled_or_reordered(postgres, replicas):
    first, second = replicas
    targets = [f"ipv4:{a.address},{b.address}" for a, b in itertools.permutations(replicas)]
    clients = [ctxsvc.AsyncClient(target, timeout=PATIENCE) for target in targets]
    # Once both have failed over, only clients of a single replica keep the two competing.
    clients += [ctxsvc.AsyncClient(each.address, timeout=PATIENCE) for each in replicas]
    blocking = ctxsvc.Client(targets[0], timeout=PATIENCE)
    blocking.session("s").create()
    blocking.cards("c").put([ctxsvc.Card(id="card", text="a")])
    appends = [client.session("s").append for client in clients]
    appends += [client.session("s").stream().append for client in clients[:2]]
    appends += map(
        in_threads, (blocking.session("s").append, blocking.session("s").stream().append)
    )

    traffic = Traffic()
    workers = [asyncio.create_task(traffic.write(*each)) for each in enumerate(appends)]
    workers += [asyncio.create_task(traffic.read(client)) for client in clients[:2]]
    watchers = [asyncio.create_task(traffic.watch(client)) for client in clients]
    faults = [
        (first.kill, first.start),
        (lambda: postgres.restart("immediate"),),
        (second.kill, second.start),
        (postgres.restart,),
        (first.restart,),
    ]
    try:
        await asyncio.sleep(0)
        for steps in itertools.islice(itertools.cycle(faults), FAULTS):
            await traffic.until_all_have_moved_on(workers + watchers)
            for step in steps:
                await asyncio.to_thread(step)
        await traffic.until_all_have_moved_on(workers + watchers)
        traffic.is_over = True
        await asyncio.gather(*workers)

        writes = sorted(itertools.chain(*traffic.writes.values()), key=lambda each: each.revision)
        assert [write.revision for write in writes] == list(range(2, len(writes) + 2))
        assert all(write.revision > write.floor for write in writes)
        for client in clients[2:]:
            assert await client.session("s").messages() == [user(write.text) for write in writes]
            assert (await client.cards("c").get("card")).access_count == len(traffic.accesses)
        await traffic.until(lambda: min(map(len, traffic.watched)) >= len(writes), watchers)
        assert traffic.watched == [[(each.revision, [each.text]) for each in writes]] * 4
    finally:
        for task in workers + watchers:
            task.cancel()
        await asyncio.gather(*workers, *watchers, return_exceptions=True)
        blocking.close()
        for client in clients:
            await client.close()
