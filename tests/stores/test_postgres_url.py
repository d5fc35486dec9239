"""Each of libpq's connection parameters either connects or is refused by name."""

import asyncio
import traceback

import pytest

from ctxsvc.adapters.stores import open_store
from ctxsvc.errors import InvalidArgument, Unavailable
from tests.stores.things import Thing, item

ACCEPTED = """
    connect_timeout=5 connect_timeout=0 connect_timeout=-1 connect_timeout= keepalives=1
    keepalives=0 keepalives_idle=30 keepalives_interval=5 keepalives_count=3 tcp_user_timeout=9000
    channel_binding=prefer channel_binding=disable gssencmode=prefer gssencmode=disable
    gssdelegation=0 gsslib=gssapi krbsrvname=postgres load_balance_hosts=disable replication=false
    min_protocol_version=3.0 max_protocol_version=latest target_session_attrs=read-write
    client_encoding=auto client_encoding=LATIN1 application_name=a fallback_application_name=b
    options=-c%20work_mem%3D8MB work_mem=8MB sslmode=prefer sslnegotiation=postgres requiressl=0
    sslcompression=0 sslcertmode=allow sslsni=1 sslpassword=x passfile=absent service=absent
    ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version=TLSv1.3
"""
REFUSED = """
    channel_binding=require gssencmode=require gssdelegation=1 load_balance_hosts=random
    replication=database min_protocol_version=3.2 sslcertmode=require sslsni=0 hostaddr=127.0.0.1
    require_auth=scram-sha-256 requirepeer=SECRET servicefile=SECRET sslcrldir=SECRET
    sslkeylogfile=SECRET scram_client_key=SECRET scram_server_key=SECRET oauth_issuer=SECRET
    oauth_client_id=SECRET oauth_client_secret=SECRET oauth_scope=SECRET connect_timeout=SECRET
    keepalives=SECRET keepalives_idle=1';SECRET requiressl=SECRET tcp_user_timeout=SECRET
    sslrootcert=system&sslmode=verify-full sslcert=SECRET&sslmode=require
    pgbouncer=SECRET options=SECRET shared_buffers=1GB
"""


async def refusal(postgres, url):
    with pytest.raises(InvalidArgument) as caught:
        await open_store(url.replace("SECRET", postgres.password))
    assert postgres.password not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


async def test_parameters_that_can_be_honoured_connect(postgres_url):
    for parameter in [*ACCEPTED.split(), "&".join(ACCEPTED.split())]:
        store = await open_store(f"{postgres_url}?{parameter}")
        try:
            thing = await Thing(f"東 {parameter}").write(store, item("京"))
            assert await thing.keys(store) == ["京"]
        finally:
            await store.close()


async def test_the_others_are_named_without_their_values(postgres, postgres_url):
    for parameter in REFUSED.split():
        name = parameter.partition("=")[0]
        assert name in await refusal(postgres, f"{postgres_url}?{parameter}")


@pytest.mark.parametrize("query", ["SECRET=1", "sslpassword=a&spilt=b", "spilt=b@c"])
async def test_a_name_that_may_be_part_of_a_password_is_not_shown(postgres, postgres_url, query):
    message = await refusal(postgres, f"{postgres_url}?{query}")
    assert "a parameter that PostgreSQL refuses" in message and "spilt" not in message


@pytest.mark.parametrize(
    ("query", "setting", "value"),
    [
        ("keepalives=1&keepalives_idle=31", "tcp_keepalives_idle", "31"),
        ("keepalives_interval=7", "tcp_keepalives_interval", "7"),
        ("keepalives_count=4", "tcp_keepalives_count", "4"),
        ("fallback_application_name=a%26b", "application_name", "a&b"),
        ("application_name=a&fallback_application_name=b", "application_name", "a"),
    ],
)
async def test_parameters_take_effect(postgres_url, query, setting, value):
    from ctxsvc.adapters.stores.postgres_pool import connect

    connection = await connect(f"{postgres_url}?{query}")
    try:
        assert await connection.fetchval(f"SHOW {setting}") == value
    finally:
        await connection.close()


@pytest.mark.parametrize("query", ["requiressl=1", "ssl=true"])
async def test_older_ways_to_ask_for_tls_refuse_a_server_without_it(postgres_url, query):
    with pytest.raises(Unavailable, match="cannot be reached"):
        await open_store(f"{postgres_url}?{query}")


async def test_connect_timeout_replaces_the_default(postgres, monkeypatch):
    monkeypatch.setattr("ctxsvc.adapters.stores.postgres_pool.PATIENCE_SECONDS", 3600)

    async def say_nothing(reader, writer):
        await reader.read()
        writer.close()

    async with await asyncio.start_server(say_nothing, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        with pytest.raises(Unavailable, match="in time"):
            async with asyncio.timeout(30):
                await open_store(f"postgresql://127.0.0.1:{port}/x?connect_timeout=1")
