"""A loopback relay in front of the tests' PostgreSQL, which can go silent as a network does."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Relay:
    def __init__(self, port):
        self._port = port
        self._writers = []
        self._muted = set()
        self.url = None

    def lose_replies(self):
        """On the connections that are open now. Requests still arrive."""
        self._muted.update(self._writers[::2])

    def cut(self):
        for writer in self._writers:
            writer.close()

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += to_client, to_server
        await asyncio.gather(self._pass(from_client, to_server), self._pass(from_server, to_client))

    async def _pass(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                if writer not in self._muted:
                    writer.write(data)
        writer.close()


@asynccontextmanager
async def relay_to(server, url):
    relay = Relay(server.port)
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as listening:
        relay.url = url.replace(f":{server.port}/", f":{listening.sockets[0].getsockname()[1]}/")
        try:
            yield relay
        finally:
            relay.cut()
