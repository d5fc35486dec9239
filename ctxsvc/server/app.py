"""What handlers work with: the process's shared parts, and one call's view of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr

from ctxsvc.adapters.models.embedders import EndpointEmbedder, OnnxEmbedder
from ctxsvc.adapters.models.summarizers import EndpointSummarizer
from ctxsvc.adapters.models.table import builtin_models, load_models
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import Limits
from ctxsvc.base.workers import INLINE_BYTES, Workers
from ctxsvc.errors import PermissionDenied
from ctxsvc.history.outside_models import Embedder, Summarizer
from ctxsvc.history.settings import UNSET, Settings
from ctxsvc.selector import Selector
from ctxsvc.server.config import Config
from ctxsvc.state.residents import Residents
from ctxsvc.state.scope import Scope
from ctxsvc.state.sessions.compression import Compressor
from ctxsvc.state.store import Store
from ctxsvc.v1 import selection_pb2
from ctxsvc.wire.settings import read_settings

_WORKER_THREADS = 32


class Tenant:
    def __init__(self, name: str, app: "App") -> None:
        self.selector = Selector(app.models, app.cache, app.limits, name)
        self.scope = Scope(
            tenant=name,
            reader=self.selector.reader,
            limits=app.limits,
            embedder=self.selector.cached_embedder(app.embedder),
            summarizer=self.selector.cached_summarizer(app.summarizer),
        )
        self._cache = app.cache

    def settings(self, message: selection_pb2.SelectionSettings) -> Settings:
        """Callers send the same settings again and again, so each is parsed once."""
        key = self, message.SerializeToString()
        if not key[1]:
            return UNSET
        settings: Settings | None = self._cache.get(key)
        if settings is None:
            settings = read_settings(message, self.scope.limits)
            self._cache.put(key, settings, 2048 + 8 * len(key[1]))
        return settings


class App:
    def __init__(self, config: Config, store: Store, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.limits: Limits = config.limits
        self.models = load_models(config.models) if config.models else builtin_models()
        self.embedder = _embedder(config)
        self.summarizer = _summarizer(config)
        self.cache: ByteCache[Any, Any] = ByteCache(config.cache_bytes)
        # Any call may wait on an endpoint, and those that do must not take every thread.
        waiting = config.max_calls if config.embedder_url or config.summarizer_url else 0
        self.workers = Workers(_WORKER_THREADS + waiting)
        self.residents = Residents(store, self.workers, clock, config.resident_bytes)
        self.compressor = Compressor(self.residents)
        self._tenants: dict[str, Tenant] = {}
        self.models.cautious.tokenizer.count("Loads the vocabularies before the first call.")

    def tenant(self, name: str) -> Tenant:
        if name not in self._tenants:
            self._tenants[name] = Tenant(name, self)
        return self._tenants[name]

    async def close(self) -> None:
        await self.compressor.close()
        self.workers.close()


@dataclass(slots=True)
class Call:
    """`size` is that of the request in hand, in bytes."""

    app: App
    tenant: Tenant
    scope: Scope
    can_write: bool
    size: int = 0

    @property
    def is_large(self) -> bool:
        return self.size > INLINE_BYTES

    def require_write(self) -> None:
        if not self.can_write:
            raise PermissionDenied("this token may only read; use one with write access")


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def _embedder(config: Config) -> Embedder | None:
    url, model = _revealed(config.embedder_url), config.embedder_model
    if url and model:
        key = _revealed(config.embedder_key)
        return EndpointEmbedder(url, model, api_key=key, timeout=config.embedder_timeout)
    return OnnxEmbedder(model) if model else None


def _summarizer(config: Config) -> Summarizer | None:
    url, model = _revealed(config.summarizer_url), config.summarizer_model
    if not (url and model):
        return None
    custom: dict[str, Any] = (
        {"prompt": config.summarizer_prompt} if config.summarizer_prompt else {}
    )
    return EndpointSummarizer(
        url,
        model,
        api_key=_revealed(config.summarizer_key),
        timeout=config.summarizer_timeout,
        max_input_tokens=config.summarizer_input_tokens,
        **custom,
    )
