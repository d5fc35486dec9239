"""What operations work with: the parts that a process shares, and each tenant's view of them."""

from collections.abc import Callable
from typing import Any

from ctxsvc.adapters.models.table import ModelTable
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import Limits
from ctxsvc.base.outside_models import Chat, Embedder, Summarizer
from ctxsvc.base.workers import Workers
from ctxsvc.service.jobs import Jobs
from ctxsvc.service.selector import Selector
from ctxsvc.state.model_answers import DeferredEmbedder, DeferredSummarizer
from ctxsvc.state.residents import Residents
from ctxsvc.state.scope import Scope
from ctxsvc.state.store import Backlog, Store


class Service:
    """It does not close the store, which is its maker's."""

    def __init__(
        self,
        store: Store,
        *,
        clock: Callable[[], float],
        limits: Limits,
        models: ModelTable,
        embedder: Embedder | None,
        embedder_name: str,
        summarizer: Summarizer | None,
        chat: Chat | None,
        threads: int,
        cache_bytes: int,
        resident_bytes: int,
    ) -> None:
        self.clock = clock
        self.limits = limits
        self.models = models
        self.embedder = embedder
        self.embedder_name = embedder_name  # under which vectors are stored
        self.summarizer = summarizer
        self.chat = chat
        self.cache: ByteCache[Any, Any] = ByteCache(cache_bytes)
        self.workers = Workers(threads)
        self.residents = Residents(store, self.workers, clock, resident_bytes)
        self.jobs = Jobs()
        self.backlog = Backlog()  # of the whole store, when it was last looked at
        self._tenants: dict[str, Tenant] = {}

    def tenant(self, name: str) -> "Tenant":
        if name not in self._tenants:
            self._tenants[name] = Tenant(name, self)
        return self._tenants[name]

    async def close(self) -> None:
        await self.jobs.close()
        self.workers.close()


class Tenant:
    """Tenants share caches, threads and a store, and see nothing of each other in them."""

    def __init__(self, name: str, service: Service) -> None:
        self.name = name
        self.clock = service.clock
        self.limits = service.limits
        self.cache = service.cache
        self.workers = service.workers
        self.residents = service.residents
        self.jobs = service.jobs
        self.embedder = service.embedder  # with no cache in front, unlike the scope's
        self.embedder_name = service.embedder_name
        self.chat = service.chat
        self.selector = Selector(service.models, service.cache, service.limits, name)
        embedder = self.selector.cached_embedder(service.embedder)
        summarizer = self.selector.cached_summarizer(service.summarizer)
        self.scope = Scope(
            tenant=name,
            reader=self.selector.reader,
            limits=service.limits,
            embedder=embedder and DeferredEmbedder(embedder),
            summarizer=summarizer and DeferredSummarizer(summarizer),
        )
