"""Hears of other replicas' writes, on a connection of its own that it keeps alive."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import orjson

from ctxsvc.adapters.stores import postgres_pool
from ctxsvc.errors import Error
from ctxsvc.state.store import Key

CHANNEL = "ctxsvc_changes"
_PAUSES = 0.05, 2.0  # the first and the longest, in seconds


async def listen(url: str, origin: str, changed: Callable[[Key], None]) -> None:
    """Runs until it is cancelled. Writes made while it is reconnecting go unreported."""

    def hear(_connection: object, _process: int, _channel: str, payload: str) -> None:
        try:
            sender, *names = orjson.loads(payload)
            key = Key(*map(str, names))
        except (ValueError, TypeError):  # any session may send on the channel
            return
        if sender != origin:
            changed(key)

    loop, pause = asyncio.get_running_loop(), _PAUSES[0]
    while True:
        began = loop.time()
        with suppress(Error, *postgres_pool.FAILURES):
            await _until_lost(url, hear)
        pause = _PAUSES[0] if loop.time() - began > _PAUSES[1] else min(2 * pause, _PAUSES[1])
        await asyncio.sleep(pause)


async def _until_lost(url: str, hear: Callable[..., None]) -> None:
    patience = postgres_pool.PATIENCE_SECONDS
    connection = await postgres_pool.connect(url)
    try:
        lost = asyncio.Event()
        connection.add_termination_listener(lambda _: lost.set())
        async with asyncio.timeout(patience):
            await connection.add_listener(CHANNEL, hear)
        while not lost.is_set():
            try:
                async with asyncio.timeout(patience):
                    await lost.wait()
            except TimeoutError:  # a connection that the network dropped is silent too
                await connection.execute("SELECT", timeout=patience)
    finally:
        connection.terminate()
