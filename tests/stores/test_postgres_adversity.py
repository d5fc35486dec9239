"""PostgreSQL when it is set up oddly, restarts, goes silent or refuses."""

import asyncio
import itertools
import traceback
from contextlib import nullcontext
from unittest import mock

import pytest

from ctxsvc.adapters.stores import open_store
from ctxsvc.errors import Error, StoreFull, StoreUnusable, Unavailable
from ctxsvc.state.store import Stale
from tests.stores.relay import relay_to
from tests.stores.things import Thing, eventually, item, together

POOL = "ctxsvc.adapters.stores.postgres_pool"
MIGRATIONS = "ctxsvc.adapters.stores.postgres_schema.MIGRATIONS"


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture
def sql(postgres, url):
    return lambda statement: postgres.sql(url, statement)


@pytest.fixture
async def relay(postgres, url):
    async with relay_to(postgres, url) as relay:
        yield relay


def impatient():
    """Only around what is meant to time out, so that a slow machine fails nothing else."""
    return mock.patch(f"{POOL}.PATIENCE_SECONDS", 1.0)


def on_each_item(sql, action):
    sql(
        "CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS"
        f" $$ BEGIN {action}; RETURN NEW; END $$;"
        "CREATE TRIGGER act BEFORE INSERT ON ctxsvc.items FOR EACH ROW EXECUTE FUNCTION act()"
    )


async def test_the_databases_own_defaults_do_not_weaken_the_store(postgres, opened):
    url = postgres.start().new_database("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    for setting in ("synchronous_commit = off", "default_transaction_isolation = serializable"):
        postgres.sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting}")
    store = await opened(url)
    settings = "current_setting('synchronous_commit') || current_setting('transaction_isolation')"
    on_each_item(lambda text: postgres.sql(url, text), f"NEW.body = ({settings})::bytea")
    for name in "aBéZ":
        thing = await Thing(name).write(store, item("a"))
    assert (await store.read(thing.key, None)).items[0].body == b"onread committed"
    assert [name for name, _ in await store.heads("acme", "session", "", 9, 0)] == list("BZaé")


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
async def test_a_database_that_is_not_utf8_is_refused(postgres, encoding):
    url = postgres.start().new_database(f"TEMPLATE template0 ENCODING '{encoding}'")
    with pytest.raises(StoreUnusable, match=f"{encoding}.*UTF8"):
        await open_store(url)


async def test_a_newer_schema_is_refused_untouched(store, url, sql):
    sql("UPDATE ctxsvc.store_format SET version = 99")
    before = sql("SELECT xmin, version FROM ctxsvc.store_format")
    for outcome in await together(open_store(url), store.check()):
        assert isinstance(outcome, StoreUnusable) and "format 99" in str(outcome)
    assert sql("SELECT xmin, version FROM ctxsvc.store_format") == before


async def test_other_tables_are_left_alone(url, sql, opened):
    sql("CREATE TABLE public.items (a int); CREATE SCHEMA ctxsvc; CREATE TABLE ctxsvc.mine (a int)")
    with pytest.raises(StoreUnusable, match="another program"):
        await opened(url)
    sql("DROP TABLE ctxsvc.mine")
    await Thing().write(await opened(url), item("a"))
    assert sql("SELECT count(*) FROM public.items") == "0"


async def test_a_user_needs_only_a_schema_of_its_own(url, sql, opened):
    sql("CREATE USER modest PASSWORD 'a/b'")
    modest = f"postgresql://modest:a%2Fb@{url.partition('@')[2]}"
    with pytest.raises(Unavailable, match="permission"):
        await opened(modest)
    sql("CREATE SCHEMA ctxsvc AUTHORIZATION modest")
    assert (await Thing().write(await opened(modest))).head.id == 1


async def test_migrations_run_once_and_wholly_or_not_at_all(store, url, sql, opened, monkeypatch):
    from ctxsvc.adapters.stores.postgres_schema import MIGRATIONS as FIRST

    thing = await Thing().write(store, item("a"))
    good = "CREATE TABLE extra AS SELECT 1 AS a FROM pg_sleep(0.2)"
    monkeypatch.setattr(MIGRATIONS, [*FIRST, good, "SELECT 1 / 0"])
    with pytest.raises(Unavailable):
        await opened(url)
    assert sql("SELECT version FROM ctxsvc.store_format") == str(len(FIRST))
    monkeypatch.setattr(MIGRATIONS, [*FIRST, good])
    for replica in await asyncio.gather(*(opened(url) for _ in range(4))):
        assert await thing.keys(replica) == ["a"]
    assert sql("SELECT version, a FROM ctxsvc.store_format, ctxsvc.extra") == f"{len(FIRST) + 1}|1"


async def test_a_failure_to_connect_says_why_and_never_holds_the_password(postgres, url):
    password = postgres.password

    async def refusal(url):
        with pytest.raises(Error) as caught:
            await open_store(url)
        assert password not in "".join(traceback.format_exception(caught.value))
        return str(caught.value)

    assert "password" in await refusal(url.replace(password, f"{password}x"))
    assert "no database" in await refusal(f"{url}_absent")
    assert "percent-encoded" in await refusal(f"postgresql://127.0.0.1:x{password}/x")
    assert "percent-encoded" in await refusal(f"{url}?sslmode={password}")
    assert "cannot be reached" in await refusal(f"{url}?sslmode=require")
    postgres.stop()
    assert "Connection refused" in await refusal(url)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
async def test_a_restart_loses_nothing_and_needs_no_help(postgres, store, mode):
    thing = await Thing().write(store, item("a"))
    await asyncio.gather(*(thing.keys(store) for _ in range(8)))
    postgres.restart(mode)  # on the loop, so the store has not seen its connections close
    assert await store.version(thing.key) == thing.version
    await thing.write(store, item("b", 1))

    postgres.stop(mode)
    for outcome in await together(thing.write(store), store.check(), store.version(thing.key)):
        assert isinstance(outcome, Unavailable)
    postgres.start()
    await thing.write(store, item("c", 2))
    assert await thing.keys(store) == ["a", "b", "c"]


@pytest.mark.parametrize("ending", ["cut", "silence"])
async def test_a_commit_whose_reply_is_lost_is_unavailable(store, relay, opened, ending):
    distant = await opened(relay.url)
    thing = await Thing().write(distant)
    write = thing.next(item("a"), request_id="r")
    relay.lose_replies()
    with impatient() if ending == "silence" else nullcontext():
        commit = asyncio.create_task(distant.commit(write))
        if ending == "cut":
            await eventually(lambda: store.receipt(thing.key, "r"))
            relay.cut()
        with pytest.raises(Unavailable):
            await commit
    await eventually(lambda: store.receipt(thing.key, "r"))
    with pytest.raises(Stale):
        await distant.commit(write)
    assert await thing.logged(distant) == [1, 2]


async def test_a_silent_server_is_given_up_on(relay, opened):
    store = await opened(relay.url)
    relay.lose_replies()
    with impatient(), pytest.raises(Unavailable, match="in time"):
        await store.version(Thing().key)
    assert await store.version(Thing().key) is None


async def test_one_silent_connection_retires_the_rest(relay, opened):
    store = await opened(relay.url)
    thing = await Thing().write(store, item("a"))
    await asyncio.gather(*(thing.keys(store) for _ in range(20)))
    relay.lose_replies()
    with impatient(), pytest.raises(Unavailable, match="in time"):
        await store.check()
    assert await asyncio.gather(*(thing.keys(store) for _ in range(20))) == [["a"]] * 20


async def test_a_lock_held_elsewhere_is_not_waited_on_for_ever(url, opened):
    import asyncpg

    with impatient():  # its connection keeps the short wait for a lock
        store = await opened(f"{url}?connect_timeout=60")
    thing = await Thing().write(store)
    other = await asyncpg.connect(url)
    await other.execute("BEGIN; SELECT FROM ctxsvc.things FOR UPDATE")
    with pytest.raises(Unavailable, match="locked"):
        await thing.write(store)
    await other.close()
    assert (await thing.write(store)).head.revision == 2


@pytest.mark.parametrize(
    ("condition", "kind"),
    [("disk_full", StoreFull), ("data_corrupted", StoreUnusable), ("check_violation", Unavailable)],
)
async def test_a_refused_write_fails_alone_and_is_not_quoted(store, sql, condition, kind):
    refuse = f"RAISE {condition} USING MESSAGE = NEW.key, DETAIL = NEW.key"
    on_each_item(sql, f"IF NEW.key = 'secret' THEN {refuse}; END IF")
    outcomes = await together(*(Thing(key).write(store, item(key)) for key in ("a", "secret", "z")))
    assert [type(outcome) for outcome in outcomes] == [Thing, kind, Thing]
    assert "secret" not in str(outcomes[1])
    assert [name for name, _ in await store.heads("acme", "session", "", 9, 0)] == ["a", "z"]


@pytest.mark.parametrize("trouble", ["restart", "silence", "noise"])
async def test_other_replicas_writes_are_heard(postgres, store, relay, sql, opened, trouble):
    listening, heard, numbers = (
        await opened(f"{relay.url}?connect_timeout=60"),
        [],
        itertools.count(),
    )
    with impatient():
        listening.listen(heard.append)
        await asyncio.sleep(0)

    async def is_heard():
        await Thing(f"own {next(numbers)}").write(listening)
        await Thing(f'"é\\ {next(numbers)}').write(store)
        return heard

    await eventually(is_heard)
    if trouble == "restart":
        await asyncio.to_thread(postgres.restart)
    elif trouble == "silence":
        relay.lose_replies()
    else:
        sql("NOTIFY ctxsvc_changes, 'noise'; NOTIFY ctxsvc_changes, '7'")
    with impatient():
        await together(listening.check(), store.check())
    heard.clear()
    await eventually(is_heard)
    assert {(tenant, kind, name[:3]) for tenant, kind, name in heard} == {
        ("acme", "session", '"é\\')
    }
