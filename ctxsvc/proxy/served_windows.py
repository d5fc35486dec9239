"""Asks a self-hosted upstream for the window that it serves, often far less than the model's."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

from ctxsvc.adapters.providers.reading import member
from ctxsvc.proxy.headers import Headers
from ctxsvc.proxy.upstream import Upstream

_WAIT_SECONDS = 2
_FRESH_SECONDS, _SILENT_SECONDS = 60, 600  # before asking again, by whether it told of a window
_SMALLEST, _LARGEST = 128, 10**8
_ANY_MODEL = ""

Found = Iterator[tuple[Any, Any]]  # models' names, each with its window


def _listed(holder: Any, key: str) -> list[dict[str, Any]]:
    items = holder.get(key)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def _vllm(reply: dict[str, Any]) -> Found:
    for model in _listed(reply, "data"):
        yield model.get("id"), model.get("max_model_len")


def _llama_cpp(reply: dict[str, Any]) -> Found:
    yield _ANY_MODEL, member(reply, "default_generation_settings").get("n_ctx")


def _ollama(reply: dict[str, Any]) -> Found:
    for model in _listed(reply, "models"):
        yield model.get("name") or model.get("model"), model.get("context_length")


def _lm_studio(reply: dict[str, Any]) -> Found:
    for model in _listed(reply, "models"):
        for loaded in _listed(model, "loaded_instances"):
            for name in model.get("key"), loaded.get("id"):
                yield name, member(loaded, "config").get("context_length")


_READERS: dict[str, Callable[[dict[str, Any]], Found]] = {
    "/v1/models": _vllm,
    "/props": _llama_cpp,
    "/api/ps": _ollama,
    "/api/v1/models": _lm_studio,
}
_ONCE_LOADED = "/api/ps", "/api/v1/models"  # these tell of a model only while it is in memory


class ServedWindows:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        # An idle model is unloaded, and will come back as it was. So none is forgotten.
        self._windows: dict[str, int] = {}
        self._loads_on_demand = False
        self._is_wanted = True  # whether an answer is worth waiting for
        self._due = 0.0
        self._asking: asyncio.Task[None] | None = None

    def of(self, model: str | None) -> int | None:
        window = self._windows.get(_plain(model or "")) or self._windows.get(_ANY_MODEL)
        if window is None and self._loads_on_demand:
            self._is_wanted = True  # this request will load it
        return window

    async def refresh(self, keys: Headers) -> None:
        if self._upstream.is_known_provider:
            return
        if self._asking is None and (self._is_wanted or time.monotonic() >= self._due):
            self._asking = asyncio.create_task(self._ask(keys))
        if self._asking and self._is_wanted:
            await asyncio.shield(self._asking)

    def close(self) -> None:
        if self._asking:
            self._asking.cancel()

    async def _ask(self, keys: Headers) -> None:
        try:
            asked = (self._upstream.ask(path, keys, _WAIT_SECONDS) for path in _READERS)
            replies = await asyncio.gather(*asked, return_exceptions=True)
        finally:
            self._asking = None
        for (path, read), reply in zip(_READERS.items(), replies, strict=True):
            if not isinstance(reply, dict):
                continue
            self._loads_on_demand |= path in _ONCE_LOADED and "models" in reply
            for name, window in read(reply):
                if isinstance(name, str) and type(window) is int and _SMALLEST <= window < _LARGEST:
                    self._windows[_plain(name)] = window
        # A server that is not up, or is still loading its model, is asked with the next request.
        self._is_wanted = all(isinstance(reply, ConnectionError) for reply in replies)
        may_tell = self._windows or any(isinstance(reply, Exception) for reply in replies)
        self._due = time.monotonic() + (_FRESH_SECONDS if may_tell else _SILENT_SECONDS)


def _plain(name: str) -> str:
    return name.lower().removesuffix(":latest")
