"""A relay that the tool talks to. It records what the tool sent, and the status that it got."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aiohttp import ClientSession, web

from clients.provider.api import Api, Prompt
from clients.provider.server import REQUEST_NUMBER

_CONNECTION_HEADERS = {"host", "connection", "content-length", "transfer-encoding"}


@dataclass
class Sent:
    prompt: Prompt
    status: int | None = None  # None if the tool did not wait for it


class Tap:
    def __init__(
        self, api: Api, upstream: Callable[[], str], session: ClientSession, folder: Path
    ) -> None:
        self._api, self._upstream, self._session, self._folder = api, upstream, session, folder
        self.sent: list[Sent] = []

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        data, sent = await request.read(), None
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _CONNECTION_HEADERS}
        if request.path.endswith(self._api.paths):
            headers[REQUEST_NUMBER] = str(len(self.sent))
            (self._folder / f"{len(self.sent):03}.json").write_bytes(data)
            sent = Sent(self._api.prompt(request.path, json.loads(data)))
            self.sent.append(sent)
        url = self._upstream() + request.raw_path
        async with self._session.request(request.method, url, data=data, headers=headers) as reply:
            if sent:
                sent.status = reply.status
            body = await reply.read()
            return web.Response(body=body, status=reply.status, content_type=reply.content_type)
