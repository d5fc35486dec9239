"""What both stores promise to one caller at a time."""

import random
from io import BytesIO

import pytest

from ctxsvc.adapters.stores import sqlite_reads
from ctxsvc.adapters.stores.tables import PRUNED_AT_ONCE
from ctxsvc.errors import Unavailable
from ctxsvc.state.store import Change, Receipt, Snapshot, Stale, Vector, Version
from tests.stores.things import Thing, item, together

ODD_NAMES = [
    *("a", "A", "a ", " a", "a_", "a%", "10", "9", "1e3", "NULL", "null", "{a,b}", "{rows}", "$1"),
    *("'; DROP TABLE things; --", '"', "\\", "\\u0000", "\n", "\x01" * 256, "\x7f", "?"),
    *("\u00e9", "e\u0301", "ß", "中文", "\uffff", "😀", "\U0010ffff" * 64),
]


async def test_an_unknown_thing_has_nothing(store):
    key = Thing().key
    await store.check()
    assert await store.version(key) is None
    assert await store.read(key, None) is None
    assert await store.read(key, Version(1, 1)) is None
    assert await store.receipt(key, "r") is None
    assert await store.changes(key, 0, 10) == []
    assert await store.heads("acme", "session", "", 10, 0) == []
    assert await store.expired(1e12, 10) == []


async def test_a_write_comes_back_exactly_after_reopening(store, url, opened):
    items = [item("", 0, b""), item("z", 1, bytes(range(256))), item("a", 2**62, b"\0")]
    request = {"request_id": "r", "digest": 2**32 - 1, "result": b"\0\xff"}
    thing = await Thing().write(store, *items[::-1], at=1.7e9 + 1e-6, expires_at=1e300, **request)
    await store.close()
    store = await opened(url)
    assert await store.version(thing.key) == thing.version
    assert await store.read(thing.key, None) == Snapshot(thing.head, items, [], whole=True)
    assert await store.receipt(thing.key, "r") == Receipt(1, 2**32 - 1, b"\0\xff")
    assert await store.changes(thing.key, 0, 9) == [Change(1, "put", ["a", "z", ""])]


@pytest.mark.parametrize(
    "bodies", [[b""], [b"", b""], [b"@1", b",", b""], [b"", b"@" * 20_000, b"", b"a,b"]]
)
async def test_empty_and_large_bodies_keep_their_keys(store, bodies):
    items = [item(f'"{place},', place, body) for place, body in enumerate(bodies)]
    thing = await Thing().write(store, *items)
    assert (await store.read(thing.key, None)).items == items


@pytest.mark.parametrize("as_for_an_old_sqlite", [False, True])
async def test_bodies_that_are_not_text_come_back_whole(store, as_for_an_old_sqlite, monkeypatch):
    if as_for_an_old_sqlite:
        monkeypatch.setattr(sqlite_reads, "_NEEDS_HEX", True)
    bodies = [b"", b"\0", b"\xef\xbb\xbf\xff", bytes(20_000), bytes(range(256)), b"\1" * 20_000]
    items = [item(f"k{place}", place, body) for place, body in enumerate(bodies)]
    thing = await Thing().write(store, *items)
    assert (await store.read(thing.key, None)).items == items

    await store.put_vectors(thing.head.id, "m", [Vector(*each) for each in items])
    found = await store.vectors(thing.head.id, "m", ["absent", "k4", "k0", "k1", "k2"])
    read = BytesIO(found.bodies).read
    rows = zip(found.places, found.checksums, map(read, found.sizes), strict=True)
    assert sorted(rows) == [(1, 4, bodies[4]), (2, 0, b""), (3, 1, b"\0"), (4, 2, bodies[2])]
    assert await store.vectors(thing.head.id, "other", ["k1"]) == ([], [], [], b"")


async def test_the_last_put_of_a_key_wins_over_other_puts_and_removes(store):
    thing = await Thing().write(store, item("a"), item("b", 1))
    await thing.write(store, item("a", 5, b"1"), item("a", 6, b"2"), removes=["a", "b", "b", "c"])
    assert (await store.read(thing.key, None)).items == [item("a", 6, b"2")]


@pytest.mark.parametrize(
    "fault", ["made twice", "behind", "ahead", "unknown id", "another's id", "absent", "request"]
)
async def test_a_stale_write_changes_nothing(store, fault):
    thing, other = Thing(), Thing(tenant="other")
    for each in (thing, other):
        await each.write(store, item("a"), request_id="used")
        await each.write(store, item("b", 1))
    write = thing.next(item("c"), removes=["a"], request_id="new")
    head = write.head
    write = {
        "made twice": write._replace(head=head._replace(id=0, revision=1)),
        "behind": write._replace(head=head._replace(revision=2)),
        "ahead": write._replace(head=head._replace(revision=4)),
        "unknown id": write._replace(head=head._replace(id=999)),
        "another's id": write._replace(head=head._replace(id=other.head.id)),
        "absent": write._replace(key=Thing("absent").key),
        "request": write._replace(request_id="used"),
    }[fault]
    for attempt in (write, write._replace(head=write.head._replace(first_revision=0))):
        with pytest.raises(Stale):
            await store.commit(attempt)
    for each in (thing, other):
        assert await store.read(each.key, None) == (each.head, [item("a"), item("b", 1)], [], True)
        assert await each.logged(store) == [1, 2]
        assert await store.receipt(each.key, "new") is None
    assert await store.version(Thing("absent").key) is None


async def test_catching_up_gives_only_what_changed(store):
    thing = await Thing().write(store, item("kept"), item("edited", 1), item("gone", 2))
    since = thing.version
    assert await store.read(thing.key, since) == (thing.head, [], [], False)
    await thing.write(store, item("brief", 3), item("added", 4), removes=["gone"])
    await thing.write(store)
    await thing.write(store, item("edited", 1, b"new"), item("", 0), removes=["brief"])
    changed = [item("", 0), item("edited", 1, b"new"), item("added", 4)]
    assert await store.read(thing.key, since) == (thing.head, changed, ["brief", "gone"], False)


async def test_a_version_that_is_not_in_its_past_gets_the_whole(store):
    thing = await Thing().write(store, item("a"))
    await thing.write(store, item("b", 1))
    number = thing.head.id
    for since in (Version(number + 1, 1), Version(number, 3), Version(number, 0)):
        assert await store.read(thing.key, since) == await store.read(thing.key, None)


async def test_a_thing_made_again_keeps_its_id_revisions_and_request_ids(store):
    thing = await Thing().write(store, item("old"), request_id="r")
    before = thing.version
    await thing.delete(store)
    deleted = thing.version
    assert await store.read(thing.key, before) == (thing.head, [], [], True)
    assert await store.heads("acme", "session", "", 10, 0) == []
    with pytest.raises(Stale):
        await thing.write(store, item("old"), request_id="r")
    await thing.write(store, item("new"))
    assert await store.version(thing.key) == (before.id, 3)
    for since in (before, deleted):
        assert await store.read(thing.key, since) == (thing.head, [item("new")], [], True)


async def test_changes_come_by_page(store):
    thing = await Thing().write(store, item("a"))
    await thing.write(store, item("b"), removes=["a"], event="swapped")
    await thing.delete(store)
    assert await store.changes(thing.key, 1, 1) == [(2, "swapped", ["b", "a"])]
    assert await store.changes(thing.key, 2, 5) == [(3, "deleted", [])]
    assert await store.changes(thing.key, 3, 5) == []


async def test_a_thing_expires_at_its_time_until_it_is_deleted_or_renewed(store):
    late, early = Thing("late"), Thing("early", tenant="other")
    await late.write(store, expires_at=300)
    await early.write(store, expires_at=200)
    never = await Thing("never").write(store)
    assert await store.expired(199.9, 10) == []
    assert await store.expired(300, 10) == [early.key, late.key]
    assert await store.expired(300, 1) == [early.key]
    assert len(await store.heads("acme", "session", "", 10, 299.9)) == 2
    assert await store.heads("acme", "session", "", 10, 300) == [("never", never.head)]
    await early.delete(store)
    await late.write(store, expires_at=400)
    assert await store.expired(300, 10) == []


async def test_pruning_forgets_old_entries_but_no_items(store):
    thing = Thing()
    for number in range(1, 5):
        await thing.write(store, item(str(number), number), at=number, request_id=str(number))
    await store.prune(3)
    assert await thing.logged(store) == [3, 4]
    assert await store.receipt(thing.key, "2") is None
    assert (await store.receipt(thing.key, "3")).revision == 3
    assert (await store.read(thing.key, Version(thing.head.id, 1))).whole
    assert not (await store.read(thing.key, Version(thing.head.id, 2))).whole
    await store.prune(1000)
    assert await thing.logged(store) == []
    assert await store.read(thing.key, thing.version) == (thing.head, [], [], False)
    await thing.write(store, request_id="1")
    assert await thing.keys(store) == ["1", "2", "3", "4"]


async def test_pruning_leaves_no_gap_when_clocks_differ(store):
    thing = Thing()
    for at in (10, 50, 20, 60):
        await thing.write(store, at=at)
    await store.prune(30)
    assert await thing.logged(store) == [4]


async def test_pruning_forgets_things_deleted_long_ago_and_their_ids_are_not_reused(store):
    recent, remade, old = [await Thing(name).write(store, at=1) for name in "abc"]
    await recent.delete(store, at=20)
    await (await remade.delete(store, at=2)).write(store, at=3)
    await old.delete(store, at=2)
    await store.prune(10)
    found = [await store.version(each.key) for each in (recent, remade, old)]
    assert found == [recent.version, remade.version, None]
    with pytest.raises(Stale):
        await old.write(store)
    assert (await Thing("c").write(store)).head.id > old.head.id


async def test_pruning_goes_on_past_one_batch(store):
    things = [Thing(str(number)) for number in range(PRUNED_AT_ONCE + 10)]
    await together(*(thing.write(store) for thing in things))
    await together(*(thing.delete(store) for thing in things))
    assert all(thing.head.revision == 2 for thing in things)
    await store.prune(1000)
    assert set(await together(*(store.version(thing.key) for thing in things))) == {None}


async def test_tenants_and_kinds_are_apart(store):
    places = [("a", "session"), ("A", "session"), ("", "session"), ("a", "library")]
    things = [Thing("same", *place) for place in places]
    for number, thing in enumerate(things):
        await thing.write(store, item("k", 0, b"%d" % number), request_id="r", digest=number)
    await things[0].delete(store)
    for number, thing in list(enumerate(things))[1:]:
        assert (await store.read(thing.key, things[0].version)).items[0].body == b"%d" % number
        assert (await store.receipt(thing.key, "r")).digest == number
        assert await thing.logged(store) == [1]
        assert await store.heads(*thing.key[:2], "", 10, 0) == [("same", thing.head)]


async def test_odd_names_are_kept_as_they_are_and_listed_by_their_bytes(store):
    items = [item(name, position) for position, name in enumerate(ODD_NAMES)]
    for name in ODD_NAMES:
        thing = await Thing(name).write(store, request_id=name)
        since = thing.version
        await thing.write(store, *items)
        assert (await store.read(thing.key, since)).items == items
        assert (await store.changes(thing.key, 1, 1))[0].keys == ODD_NAMES
        assert (await store.receipt(thing.key, name)).revision == 1
    listed = [""]
    while page := await store.heads("acme", "session", listed[-1], 4, 0):
        listed += [name for name, _ in page]
    assert listed[1:] == sorted(ODD_NAMES, key=str.encode)
    assert (await store.heads("acme", "session", "a\0z", 1, 0))[0][0] == "a "


async def test_large_writes(store):
    many = [item(f"k{number}", number) for number in range(20_000)]
    huge = item("huge", 20_000, random.Random(0).randbytes(20 * 2**20))
    thing = await Thing().write(store)
    since = thing.version
    await thing.write(store, *many, huge)
    assert await store.read(thing.key, None) == (thing.head, [*many, huge], [], True)
    gone = sorted(each.key for each in many[::2])
    await thing.write(store, removes=gone)
    assert await store.read(thing.key, since) == (thing.head, [*many[1::2], huge], gone, False)


async def test_a_closed_store_says_so(store):
    thing = await Thing().write(store)
    await store.close()
    calls = store.version(thing.key), store.read(thing.key, None), thing.write(store)
    for outcome in await together(*calls, store.check(), store.prune(0)):
        assert isinstance(outcome, Unavailable)
