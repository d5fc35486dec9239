"""The stand-in's server. It checks a request, bills it, and answers from the script."""

from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web

from clients.provider.api import Api, Prompt, Refused, Reply, Usage
from clients.provider.cache import PromptCache
from tests.proxy import replies

REQUEST_NUMBER = "x-request-number"  # a header that ties a request to what the tool sent


class Served(NamedTuple):
    request: int
    prompt: Prompt
    usage: Usage


class Provider:
    def __init__(self, api: Api, window: int, model: Callable[[Prompt], Reply]) -> None:
        self._api, self._window, self._model = api, window, model
        self._cache = PromptCache(api.smallest_cached)
        self.served: list[Served] = []
        self.refusals: list[str] = []

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        api = self._api
        if not request.path.endswith(api.paths):
            return web.json_response(api.error("Not found"), status=404)
        try:
            body = api.admit(await request.json())
            prompt = api.prompt(request.path, body)
            if prompt.sizes[-1] > self._window:
                raise Refused(replies.too_long(api.format, (prompt.sizes[-1], self._window)))
            usage = self._cache.serve(prompt)
            self.served.append(Served(int(request.headers.get(REQUEST_NUMBER, -1)), prompt, usage))
            events = api.events(body, self._model(prompt), usage, len(self.served))
            if not body.get("stream") and ":stream" not in request.path:
                return web.json_response(api.whole(events))
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return web.json_response(api.error(str(refusal)), status=400)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write("".join(replies.as_events(api.format, events)).encode())
        return response
