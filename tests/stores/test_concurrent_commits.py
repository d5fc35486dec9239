"""What both stores promise when calls overlap, in one store object or in two."""

import asyncio
import random

import asyncpg
import pytest

from ctxsvc.state.store import Stale, Version
from tests.stores.things import Thing, eventually, item, together


async def test_stores_that_open_together_share_one_schema(url, opened):
    stores = await asyncio.gather(*(opened(url) for _ in range(6)))
    thing = Thing()
    for store in stores:
        await thing.write(store)
    assert await thing.logged(stores[0]) == [1, 2, 3, 4, 5, 6]


async def test_one_of_several_rivals_wins(store):
    thing = Thing()
    for _ in ("making it", "changing it"):
        writes = [thing.next(item(f"{thing.head.revision}-{rival}")) for rival in range(5)]
        outcomes = await together(*map(store.commit, writes))
        [winner] = [row for row, outcome in enumerate(outcomes) if not isinstance(outcome, Stale)]
        thing.head = writes[winner].head._replace(id=outcomes[winner])
        assert writes[winner].puts[0].key in await thing.keys(store)
    assert len(await thing.keys(store)) == 2


async def test_a_request_id_sent_twice_at_once_applies_once(store):
    thing = await Thing().write(store)
    first = thing.next(item("first"), request_id="r")
    following = first._replace(head=first.head._replace(revision=3), puts=[item("second")])
    outcomes = await together(*map(store.commit, (first, first, following)))
    assert [type(outcome) for outcome in outcomes].count(Stale) == 2
    assert await thing.keys(store) == ["first"]


async def test_each_write_in_a_group_has_its_own_outcome(store):
    things = [await Thing(name).write(store, item("old"), request_id="r") for name in "edcba"]
    stale, repeated, swapped, deleted, grown = things
    new = Thing("bb")
    stale.head = stale.head._replace(revision=7)
    outcomes = await together(
        stale.write(store, item("x"), removes=["old"]),
        repeated.delete(store, request_id="r"),
        swapped.write(store, item("y"), removes=["old"], request_id="s"),
        deleted.delete(store),
        new.write(store, item("n"), request_id="s"),
        grown.write(store, item("z", 1)),
    )
    assert [type(outcome) for outcome in outcomes] == [Stale, Stale, Thing, Thing, Thing, Thing]
    held = [await thing.keys(store) for thing in (*things, new)]
    assert held == [["old"], ["old"], ["y"], [], ["old", "z"], ["n"]]
    logs = [await store.changes(thing.key, 1, 9) for thing in (swapped, deleted, grown)]
    assert [log[0].keys for log in logs] == [["y", "old"], [], ["z"]]
    versions = await together(*(store.version(each.key) for each in (grown, Thing("no"), new)))
    assert versions == [grown.version, None, new.version]


async def test_writers_on_two_stores_lose_nothing_and_readers_see_whole_writes(url, opened):
    stores = [await opened(url), await opened(url)]
    names = [str(number) for number in range(12)]
    acknowledged = {name: {} for name in names}

    async def append(store, name, text):
        thing = Thing(name)
        while True:
            if snapshot := await store.read(thing.key, None):
                thing.head = snapshot.head
                assert len(snapshot.items) == snapshot.head.size
            try:
                await thing.write(store, item(text, thing.head.revision), request_id=text)
            except Stale:
                continue
            assert acknowledged[name].setdefault(thing.head.revision, text) == text
            for other in stores:
                assert await other.version(thing.key) >= thing.version
            return

    async def writer(number):
        for name in random.Random(number).sample(names, len(names)):
            await append(stores[number % 2], name, f"writer {number}")

    await asyncio.gather(*map(writer, range(16)))
    for name, texts in acknowledged.items():
        assert await Thing(name).keys(stores[0]) == [texts[number] for number in range(1, 17)]


async def test_groups_that_cross_do_not_deadlock_with_each_other_or_with_pruning(url, opened):
    one, other = await opened(url), await opened(url)
    things = []
    for turn in range(10):
        things += [Thing(f"{number}-{turn}") for number in range(20)]
        writes = [thing.next(item(str(turn), turn), at=turn) for thing in things]
        *outcomes, pruned, pruned_too = await together(
            *map(one.commit, writes),
            *map(other.commit, reversed(writes)),
            one.prune(turn),
            other.prune(turn),
        )
        assert pruned is pruned_too is None
        for row, (thing, write) in enumerate(zip(things, writes, strict=True)):
            [number] = [each for each in (outcomes[row], outcomes[~row]) if type(each) is not Stale]
            thing.head = write.head._replace(id=int(number))
    assert await things[0].keys(one) == [str(turn) for turn in range(10)]


async def test_cancelled_calls_leave_whole_writes_and_spare_the_rest(store):
    chance = random.Random(0)
    for turn in range(12):
        things = [Thing(f"{turn}-{number}") for number in range(8)]
        writes = [asyncio.create_task(each.write(store, item("a"), item("b"))) for each in things]
        reads = [asyncio.create_task(store.read(each.key, None)) for each in things[:2]]
        checks = [asyncio.create_task(store.version(each.key)) for each in things]
        for _ in range(turn):
            await asyncio.sleep(0)
        for task in (*chance.sample(writes, 4), *reads, *checks[::2]):
            task.cancel()
        for outcome in await together(*reads, *checks):
            assert not isinstance(outcome, Exception)
        for thing, outcome in zip(things, await together(*writes), strict=True):
            snapshot = await store.read(thing.key, None)
            if snapshot is None:
                assert isinstance(outcome, asyncio.CancelledError)
            else:
                assert len(snapshot.items) == 2


async def test_closing_finishes_the_commits_that_were_accepted(store, url, opened):
    things = [Thing(str(number)) for number in range(1000)]
    writes = [asyncio.create_task(thing.write(store)) for thing in things]
    await asyncio.sleep(0)
    await store.close()
    await asyncio.gather(*writes)
    heads = await (await opened(url)).heads("acme", "session", "", 2000, 0)
    stored = {name: Version(head.id, head.revision) for name, head in heads}
    assert stored == {thing.key.name: thing.version for thing in things}


async def test_a_write_that_waits_on_an_erasure_does_not_make_the_thing_again(postgres_url, opened):
    store = await opened(postgres_url)
    thing = await Thing().write(store, item("a"))
    eraser = await asyncpg.connect(postgres_url)
    await eraser.execute("BEGIN; DELETE FROM ctxsvc.things")
    writing = asyncio.ensure_future(store.commit(thing.next(item("b"))))
    await eventually(lambda: eraser.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    await eraser.execute("COMMIT")
    await eraser.close()
    assert isinstance((await together(writing))[0], Stale)
    assert await store.version(thing.key) is None


async def test_writes_together_apply_wholly_and_only_while_what_was_read_stands(store):
    one, other, read = [await Thing(name).write(store) for name in ("one", "other", "read")]
    writes, absent = [each.next(item("new")) for each in (one, other)], Thing("absent").key
    late = writes[1]._replace(head=writes[1].head._replace(revision=9))
    for refused in (
        ([writes[0], late], {}),
        (writes, {read.key: Version(read.head.id, 9)}),
        (writes, {read.key: None}),
        (writes, {absent: read.version}),
    ):
        with pytest.raises(Stale):
            await store.commit_together(*refused)
        assert await one.keys(store) == []
    ids = await store.commit_together(writes, {read.key: read.version, absent: None})
    assert (ids, await other.keys(store)) == ([one.head.id, other.head.id], ["new"])
