"""Opens what stands behind every transport: the store, the service, and what watches over calls."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from ctxsvc.adapters.stores import open_store
from ctxsvc.errors import invalid
from ctxsvc.server.admission import Admission
from ctxsvc.server.config import Config
from ctxsvc.server.gate import Gate
from ctxsvc.server.startup import build_service
from ctxsvc.server.tokens import Tokens
from ctxsvc.service.tenants import Service

if TYPE_CHECKING:
    from ctxsvc.server.metrics import Metrics
    from ctxsvc.server.traces import Traces


async def open_gate(
    config: Config, clock: Callable[[], float], worker: int, stack: AsyncExitStack
) -> Gate:
    """The stack closes it all."""
    tokens = Tokens(config.tokens, config.encoding) if config.tokens else None
    traces = _traces(config.traces.get_secret_value()) if config.traces else None
    if traces:
        stack.callback(traces.close)
    store = await open_store(config.store_url)
    stack.push_async_callback(store.close)
    service, admission = build_service(config, store, clock), Admission(config)
    stack.push_async_callback(service.close)
    metrics = None
    if config.metrics:
        from ctxsvc.server.metrics import Metrics

        metrics = Metrics(config.metrics, worker)
        stack.callback(metrics.close)
        _add_gauges(metrics, service, admission)
    return Gate(service, admission, tokens, metrics, traces)


def _traces(url: str) -> "Traces":
    try:
        from ctxsvc.server.traces import Traces
    except ModuleNotFoundError:
        raise invalid("traces", "needs OpenTelemetry; install the otel extra") from None
    return Traces(url)


def _add_gauges(metrics: "Metrics", service: Service, admission: Admission) -> None:
    metrics.gauge("calls_in_progress", "Calls and streamed selections.", lambda: admission.calls)
    metrics.gauge("streams_open", "Streams admitted.", lambda: admission.streams)
    metrics.gauge("bytes_in_flight", "Bytes of requests in progress.", lambda: admission.bytes)
    metrics.gauge("jobs_in_progress", "Work that follows writes.", lambda: service.jobs.count)
    metrics.gauge(
        "learning_backlog",
        "Messages in the store yet to be learned.",
        lambda: service.backlog.unread,
    )
    metrics.gauge("learning_set_aside", "Messages given up on.", lambda: service.backlog.set_aside)
    metrics.gauge("cache_bytes", "Size of the message cache.", lambda: service.cache.size)
    metrics.gauge(
        "resident_bytes", "Size of idle stored resources.", lambda: service.residents.idle.size
    )
