"""A loopback relay that crashes a server at the worst moment: a write is done, and not answered."""

import asyncio
import threading
from contextlib import suppress

# Seconds. The pauses between the five attempts of the service config come to 4.5 at most.
LONGER_THAN_THE_RETRIES = 5


class CrashingRelay:
    """Passes everything on until a request holds `marker`. From then on replies are lost. Once
    `is_stored()`, the server is killed and started again, and stays away `outage` seconds."""

    def __init__(self, server, marker, is_stored, outage):
        self._server, self._marker = server, marker.encode()
        self._is_stored, self._outage = is_stored, outage
        self._writers = set()
        self._is_muted = self._is_away = False
        self._crash = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self.times_sent = 0
        self.has_crashed = False

    def __enter__(self):
        listen = asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._listener = self._loop.run_until_complete(listen)
        self.address = f"127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self._thread.start()
        return self

    def __exit__(self, *_):
        try:
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _close(self):
        self._listener.close()
        if self._crash:
            await self._crash
        self._hang_up()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    def _hang_up(self):
        for writer in self._writers:
            writer.close()

    async def _serve(self, from_client, to_client):
        if self._is_away:
            to_client.close()
            return
        from_server, to_server = await asyncio.open_connection(*self._server.address.split(":"))
        self._writers |= {to_client, to_server}
        await asyncio.gather(
            self._pass_requests(from_client, to_server), self._pass_replies(from_server, to_client)
        )

    async def _pass_requests(self, reader, writer):
        seen = b""
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                seen = seen[1 - len(self._marker) :] + data
                self.times_sent += seen.count(self._marker)
                if self.times_sent and not self._crash:
                    self._is_muted = True
                    self._crash = asyncio.create_task(self._crash_and_restart())
                writer.write(data)
        writer.close()

    async def _pass_replies(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                if not self._is_muted:
                    writer.write(data)
        writer.close()

    async def _crash_and_restart(self):
        async with asyncio.timeout(120):
            while not await asyncio.to_thread(self._is_stored):
                await asyncio.sleep(0.02)
        self._server.kill()
        self._hang_up()
        self.has_crashed = self._is_away = True
        await asyncio.gather(asyncio.to_thread(self._server.start), asyncio.sleep(self._outage))
        self._is_muted = self._is_away = False
