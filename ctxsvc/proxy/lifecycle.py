"""Starts the proxy, and stops it cleanly."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import uvloop

from ctxsvc.adapters.models.table import builtin_models, load_models
from ctxsvc.adapters.models.tokenizers import openai_encoding
from ctxsvc.base.addresses import is_local
from ctxsvc.base.workers import Workers
from ctxsvc.proxy.callers import Callers
from ctxsvc.proxy.headers import LONGEST_LINE
from ctxsvc.proxy.relay import Relay
from ctxsvc.proxy.savings import Savings
from ctxsvc.proxy.served_windows import ServedWindows
from ctxsvc.proxy.settings import ProxySettings
from ctxsvc.proxy.upstream import Upstream
from ctxsvc.server.admission import Admission
from ctxsvc.server.allocation import tune_allocation
from ctxsvc.server.certificates import tls_context
from ctxsvc.server.http.listening import listening
from ctxsvc.server.logs import configure_logs
from ctxsvc.server.metrics import Metrics

log = logging.getLogger("ctxsvc")

_WORKER_THREADS = 8


def run(settings: ProxySettings, say: Callable[[str], None]) -> None:
    """Serves until SIGTERM or SIGINT."""

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(settings) as (url, savings):
            tune_allocation()
            log.info("serving", extra={"address": url})
            say(f"ctxsvc is proxying on {url}")
            await stop.wait()
        log.info("stopped")
        say(savings.summary())

    configure_logs(settings.log_level)
    uvloop.run(serve())


@asynccontextmanager
async def serving(settings: ProxySettings) -> AsyncIterator[tuple[str, Savings]]:
    """Gives the URL that it listens on. On leaving, calls get `grace` seconds to finish."""
    tls = tls_context(settings.tls_cert, settings.tls_key) if settings.tls_cert else None
    async with AsyncExitStack() as stack:
        relay = _relay(settings, stack)
        async with listening(
            relay.handle,
            "listen",
            settings.listen,
            tls=tls,
            grace=settings.grace,
            max_line_size=LONGEST_LINE,
            max_field_size=LONGEST_LINE,
        ) as url:
            yield url, relay.savings


def _relay(settings: ProxySettings, stack: AsyncExitStack) -> Relay:
    upstream = Upstream(settings.upstream)
    stack.push_async_callback(upstream.close)
    windows = ServedWindows(upstream)
    stack.callback(windows.close)
    file = settings.models
    models = load_models(file, encoding=settings.encoding) if file else builtin_models()
    # Loading it holds the GIL throughout, so even on a thread it would stop every call.
    openai_encoding("o200k_base").count("Loads it.")
    callers, admission = Callers(settings, models), Admission(settings)
    workers = Workers(_WORKER_THREADS)
    stack.callback(workers.close)
    metrics = Metrics(settings.metrics, 0) if settings.metrics else None
    if metrics:
        stack.callback(metrics.close)
        metrics.gauge("calls_in_progress", "Requests in progress.", lambda: admission.calls)
        metrics.gauge("bytes_in_flight", "Bytes of requests in progress.", lambda: admission.bytes)
        metrics.gauge(
            "cache_bytes",
            "Size of what is held between requests.",
            lambda: callers.cache.size + callers.states.size,
        )
    checks_host = is_local(settings.listen) and not settings.insecure
    savings = Savings(metrics)
    return Relay(
        upstream,
        windows,
        callers,
        workers,
        admission,
        savings,
        metrics,
        checks_host,
        settings.body_timeout,
    )
