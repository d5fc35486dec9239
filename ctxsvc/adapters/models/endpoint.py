"""JSON over HTTP to a model's server, under one deadline.

A socket's timeout starts again with each byte, so it cannot stop a server that drips them, and a
blocked thread cannot see that its caller has gone. Requests therefore run on a background event
loop, where they can be cancelled at any point, and the calling thread waits for them.
"""

import asyncio
import base64
import concurrent.futures
import contextlib
import email.utils
import functools
import os
import random
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC
from typing import TYPE_CHECKING, Any

import orjson

from ctxsvc.base import checks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.locks import fork_safe_lock
from ctxsvc.base.outside_models import ModelFailure
from ctxsvc.errors import invalid

if TYPE_CHECKING:
    import httpx

_ATTEMPTS = 3
_FIRST_PAUSE = 0.25
_POLL = 0.05
_STARTING = fork_safe_lock()
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
_MENDS = {
    401: "check the API key",
    403: "check the API key",
    404: "check the URL and the model's name",
    413: "lower the size of its input",
}


class Refused(ModelFailure):
    """A status that trying again will not change. `body` may quote secrets: never show it."""

    def __init__(self, message: str, body: bytes, status: int) -> None:
        super().__init__(message)
        self.body = body
        self.status = status


@dataclass(frozen=True, slots=True)
class _Reply:
    status: int
    seconds_asked: float
    body: bytes = field(repr=False)


class Endpoint:
    """One route below a base URL such as `https://host/v1`. Safe to share between threads."""

    def __init__(
        self, url: str, route: str, *, api_key: str | None, timeout: float, reply_bytes: int
    ) -> None:
        base = _parse(url)
        path = base.path.rstrip("/").removesuffix(route) + route
        self._url = base.copy_with(path=path, userinfo=b"", fragment=None)
        self._timeout = checks.real("timeout", timeout, least=0.001)
        self._reply_bytes = reply_bytes
        self._headers = {
            "Accept": "application/json",
            # Uncompressed, so that the bound on the bytes read is a bound on memory.
            "Accept-Encoding": "identity",
            "Content-Type": "application/json",
            "User-Agent": "ctxsvc",
            **_authorization(base, api_key),
        }

    def deadline(self) -> float:
        """When work that starts now must end, on the monotonic clock."""
        return time.monotonic() + self._timeout

    def failure(self, problem: str) -> ModelFailure:
        # The host alone: keys turn up in paths and queries too.
        return ModelFailure(f"the endpoint at {self._url.netloc.decode()} {problem}")

    def post(self, payload: dict[str, Any], deadline: float) -> Any:
        """The parsed reply. Tries again after 408, 429, 5xx or a broken connection."""
        import httpx

        request = httpx.Request(
            "POST", self._url, headers=self._headers, content=orjson.dumps(payload)
        )
        for attempt in range(1, _ATTEMPTS + 1):
            pause = _FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(0.5, 1)
            try:
                reply = self._wait_for(request, deadline)
            except (httpx.HTTPError, OSError) as error:
                problem = f"could not be reached ({type(error).__name__})"
            else:
                if reply.status not in (408, 429) and reply.status < 500:
                    return self._parsed(reply)
                problem = f"answered {reply.status}"
                pause = max(pause, reply.seconds_asked)
            if attempt < _ATTEMPTS:
                if time.monotonic() + pause >= deadline:
                    raise self.failure(f"{problem}, and the next try would be past the deadline")
                checkpoint(pause)
        raise self.failure(f"{problem} on the last of {_ATTEMPTS} tries")

    def _parsed(self, reply: _Reply) -> Any:
        if 300 <= reply.status < 400:
            raise self.failure(f"answered {reply.status}, a redirect; configure the final URL")
        if reply.status >= 400:
            mend = _MENDS.get(reply.status, "check the model's name and its input limit")
            problem = self.failure(f"answered {reply.status}; {mend}")
            raise Refused(str(problem), reply.body, reply.status)
        try:
            return orjson.loads(reply.body)
        except orjson.JSONDecodeError:
            raise self.failure("sent a reply that is not JSON") from None

    def _wait_for(self, request: "httpx.Request", deadline: float) -> _Reply:
        checkpoint()
        with _STARTING:
            loop, client = _network(os.getpid())
        if time.monotonic() < deadline:
            exchange = asyncio.run_coroutine_threadsafe(self._exchange(client, request), loop)
            try:
                while (left := deadline - time.monotonic()) > 0:
                    if concurrent.futures.wait([exchange], min(left, _POLL)).done:
                        return exchange.result()
                    checkpoint()
            finally:
                exchange.cancel()
        raise self.failure(f"did not finish within the timeout of {self._timeout:g} s")

    async def _exchange(self, client: "httpx.AsyncClient", request: "httpx.Request") -> _Reply:
        response = await client.send(request, stream=True)
        body = bytearray()
        try:
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > self._reply_bytes:
                    raise self.failure(f"sent more than {self._reply_bytes:,} bytes")
        finally:
            await response.aclose()
        return _Reply(response.status_code, _seconds_asked(response.headers), bytes(body))


@functools.cache
def _network(process_id: int) -> "tuple[asyncio.AbstractEventLoop, httpx.AsyncClient]":
    """A loop and a connection pool for each process, since a thread does not survive a fork."""
    import httpx

    try:
        client = httpx.AsyncClient(timeout=None, follow_redirects=False)
    except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
        raise ModelFailure(
            f"HTTP could not be set up ({type(error).__name__}); "
            "check the proxy and certificate variables in the environment"
        ) from None
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ctxsvc-http", daemon=True).start()
    return loop, client


def _parse(url: str) -> "httpx.URL":
    import httpx

    fault = invalid("url", "is not an http or https URL; give a base such as https://host/v1")
    address = checks.text("url", url).strip()
    try:
        parsed = httpx.URL(address)
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 1) < 2**16:
            return parsed
    except (httpx.InvalidURL, ValueError):
        pass  # Its text would quote the URL.
    raise fault


def _authorization(url: "httpx.URL", api_key: str | None) -> dict[str, str]:
    # A key read from a file ends in a line break.
    key = "" if api_key is None else checks.text("api_key", api_key).strip()
    if not (key.isascii() and key.isprintable()):
        raise invalid("api_key", "has a character that a header cannot carry; copy it again")
    if key:
        # Azure reads a key from a header of its own, and an Entra token, a JWT, as others do.
        is_token = key.startswith("eyJ") and key.count(".") == 2
        own = {"api-key": key} if _is_azure(url) and not is_token else {}
        return {"Authorization": f"Bearer {key}", **own}
    if url.userinfo:
        pair = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        return {"Authorization": f"Basic {pair}"}
    return {}


def _is_azure(url: "httpx.URL") -> bool:
    """Behind a gateway or a private name, only the form of the URL tells."""
    return (
        url.host.endswith(_AZURE_HOSTS)
        or "/openai/deployments/" in url.path
        or "api-version" in url.params
    )


def _seconds_asked(headers: "httpx.Headers") -> float:
    """The wait that a reply asks for, in milliseconds, in seconds or as a date. Otherwise 0."""
    for name, unit in (
        ("retry-after-ms", 0.001),
        ("x-ms-retry-after-ms", 0.001),
        ("retry-after", 1),
    ):
        with contextlib.suppress(ValueError):
            if (wait := float(headers.get(name, ""))) >= 0:
                return wait * unit
    try:
        when = email.utils.parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):
        return 0
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp() - time.time()
