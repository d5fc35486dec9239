"""The one server that requests go to. A request chooses the path on it, and nothing else."""

import asyncio
import json
import re
import urllib.request
from collections.abc import AsyncIterable
from types import SimpleNamespace
from typing import Any

import aiohttp
from yarl import URL

from ctxsvc.base.addresses import is_local
from ctxsvc.errors import invalid
from ctxsvc.proxy.headers import LONGEST_LINE, Headers

_CONNECT_SECONDS = 30
# Many servers close an idle connection after 5 seconds, and a request sent just then would be lost.
_IDLE_SECONDS = 4
_VERSION = re.compile(r"v\d\w*+")
_LONGEST_ANSWER = 4 * 2**20
_CLOSED = aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError
# These serve each model's published window, and refuse what passes it.
_KNOWN_PROVIDERS = (
    *("openai.com", "azure.com", "anthropic.com", "googleapis.com", "amazonaws.com"),
    *("openrouter.ai", "mistral.ai", "groq.com", "x.ai", "deepseek.com", "moonshot.ai"),
    *("together.xyz", "fireworks.ai", "cerebras.ai", "githubcopilot.com", "chatgpt.com"),
)
_RENTED_MACHINES = re.compile(r"\.(?:compute(?:-\d)?|elb|cloudapp)\.")  # in the same domains


class Upstream:
    """Make it on the event loop."""

    def __init__(self, url: str) -> None:
        self._base = base = _checked(url)
        self._segments = [segment for segment in base.raw_path.split("/") if segment]
        self.is_known_provider = is_known_provider(base.host or "")
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS)
        self._pooled = _session(base, pool, [tracing])
        self._unpooled = _session(base, aiohttp.TCPConnector(limit=0, force_close=True), [])

    async def send(
        self, method: str, target: str, headers: Headers, body: bytes | AsyncIterable[bytes] | None
    ) -> aiohttp.ClientResponse:
        """`target` is a path that begins with a slash and any query, as the caller wrote them.

        Some servers, such as llama.cpp, close a connection that they had said they would keep. A
        request that meets one is sent on a new connection, and one that could not be starts there.
        """
        path, _, query = target.partition("?")
        url = self._url(joined_path(self._segments, path), query)
        request: dict[str, Any] = {"headers": headers, "data": body, "allow_redirects": False}
        can_repeat = not isinstance(body, AsyncIterable)
        if can_repeat or self.is_known_provider:
            trace = {"is_reused": False}
            try:
                return await self._pooled.request(method, url, trace_request_ctx=trace, **request)
            except _CLOSED:
                if not (can_repeat and trace["is_reused"]):
                    raise
        return await self._unpooled.request(method, url, **request)

    async def ask(self, path: str, keys: Headers, seconds: float) -> Any:
        """The JSON at a path beside the API's, or None. The keys go only if they are asked for.

        Raises ConnectionError if the server is not ready, and others for a bad or late answer.
        """
        has_version = self._segments and _VERSION.fullmatch(self._segments[-1])
        root = self._segments[:-1] if has_version else self._segments
        url = self._url("/".join(["", *root]) + path)
        timeout = aiohttp.ClientTimeout(total=seconds)
        for headers in [[], keys] if keys else [[]]:
            try:
                reply = await self._unpooled.get(
                    url, headers=headers, allow_redirects=False, timeout=timeout
                )
            except aiohttp.ClientConnectorError as error:
                raise ConnectionError from error
            async with reply:
                if reply.status == 503:
                    raise ConnectionError
                if reply.status == 200:
                    return json.loads(await start_of(reply, _LONGEST_ANSWER))
                if reply.status not in (401, 403):
                    return None
        raise PermissionError

    async def close(self) -> None:
        await self._pooled.close()
        await self._unpooled.close()

    def _url(self, path: str, query: str = "") -> URL:
        scheme, authority = self._base.scheme, self._base.raw_authority
        return URL.build(
            scheme=scheme, authority=authority, path=path, query_string=query, encoded=True
        )


def is_known_provider(host: str) -> bool:
    is_in_domain = any(f".{host}".endswith(f".{domain}") for domain in _KNOWN_PROVIDERS)
    return is_in_domain and not _RENTED_MACHINES.search(host)


async def start_of(reply: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    try:
        return await reply.content.readexactly(most_bytes)
    except asyncio.IncompleteReadError as ended:
        return ended.partial


def _session(
    base: URL, connector: aiohttp.TCPConnector, tracing: list[aiohttp.TraceConfig]
) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        # A model may think for many minutes. The caller decides how long is too long.
        timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        proxy=_network_proxy(base),
        max_line_size=LONGEST_LINE,
        max_field_size=LONGEST_LINE,
        trace_configs=tracing,
    )


async def _note_reuse(_session: object, context: SimpleNamespace, _details: object) -> None:
    context.trace_request_ctx["is_reused"] = True


def joined_path(base: list[str], path: str) -> str:
    """What both the end of the base and the start of the path say, such as /v1, is said once."""
    if not base:
        return path
    asked = path.split("/")[1:]
    shared = next((n for n in range(len(base), 0, -1) if base[-n:] == asked[:n]), 0)
    if not shared and _VERSION.fullmatch(base[-1]) and _VERSION.fullmatch(asked[0]):
        shared = 1
    return "/" + "/".join(base + asked[shared:])


def _checked(url: str) -> URL:
    """No error quotes it, since it may hold a key."""
    try:
        base = URL(url.strip())
    except ValueError:
        base = URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise invalid("upstream", "is not an http or https URL; give one like https://host/v1")
    if base.raw_user or base.raw_password or base.raw_query_string:
        raise invalid("upstream", "has a user or a query; leave those to the callers")
    return base


def _network_proxy(base: URL) -> str | None:
    """HTTPS_PROXY and its kin. aiohttp's own `trust_env` would also send passwords from .netrc."""
    address = f"{base.host_subcomponent}:{base.port}"
    if is_local(address) or urllib.request.proxy_bypass(address):
        return None
    return urllib.request.getproxies().get(base.scheme)
