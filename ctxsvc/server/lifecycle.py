"""Starts one server process, and stops it cleanly."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from ctxsvc.adapters.stores import open_store
from ctxsvc.base.addresses import socket_path
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.server.admission import Admission
from ctxsvc.server.config import Config
from ctxsvc.server.gate import Gate
from ctxsvc.server.grpc.dispatch import Dispatcher
from ctxsvc.server.grpc.reflection import enable_reflection
from ctxsvc.server.logs import configure_logs
from ctxsvc.server.startup import build_service
from ctxsvc.server.tokens import Tokens
from ctxsvc.service import housekeeping
from ctxsvc.service.tenants import Service
from ctxsvc.wire.rpcs import SERVICES

if TYPE_CHECKING:
    from ctxsvc.server.metrics import Metrics

log = logging.getLogger("ctxsvc")


def run(
    config: Config,
    ready: Callable[[str], None],
    *,
    clock: Callable[[], float] = time.time,
    worker: int = 0,
    lifeline: int | None = None,
) -> None:
    """Serves until SIGTERM or SIGINT, or until the pipe `lifeline` closes with its owner."""

    async def serve() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        if lifeline is not None:
            loop.add_reader(lifeline, stop.set)
        async with serving(config, clock=clock, worker=worker) as address:
            log.info("serving", extra={"address": address, "worker": worker})
            ready(address)
            await stop.wait()
            if lifeline is not None:
                loop.remove_reader(lifeline)
        log.info("stopped")

    configure_logs(config.log_level)
    uvloop.run(serve())


@asynccontextmanager
async def serving(
    config: Config,
    *,
    clock: Callable[[], float] = time.time,
    worker: int = 0,
    more_handlers: Sequence[Any] = (),
) -> AsyncIterator[str]:
    """Gives the address that it listens on. On leaving, calls finish and then the store closes."""
    tokens = Tokens(config.tokens, config.encoding) if config.tokens else None
    credentials = _credentials(config)
    async with AsyncExitStack() as stack:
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
        dispatcher = Dispatcher(Gate(service, admission, tokens, metrics))
        server = grpc.aio.server(handlers=more_handlers, options=_options(config))
        server.add_generic_rpc_handlers(list(map(dispatcher.service_handler, SERVICES)))
        checks = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        enable_reflection(server, [*SERVICES, health.SERVICE_NAME])

        async def report(is_up: bool) -> None:
            statuses = health_pb2.HealthCheckResponse
            for name in ("", *SERVICES):
                serves = is_up or name.endswith("HistoryService")  # which needs no store
                await checks.set(name, statuses.SERVING if serves else statuses.NOT_SERVING)

        address = _listen(server, config, credentials)
        await report(True)
        # A full collection stops every call, and would spend most of its time on imported code.
        gc.freeze()
        # Loading a large thing makes many objects and no cycles. Python's default looks every 700.
        gc.set_threshold(20_000)
        await server.start()
        chores = asyncio.gather(
            housekeeping.follow_store(service, report),
            housekeeping.sweep(service, config.retention),
        )
        try:
            yield address
        finally:
            chores.cancel()
            await asyncio.gather(chores, return_exceptions=True)
            await checks.enter_graceful_shutdown()
            dispatcher.drain()
            await server.stop(config.grace)


def _options(config: Config) -> list[tuple[str, int]]:
    return [
        ("grpc.max_receive_message_length", int(config.max_request_bytes)),
        # Left on, grpc would silently share the port with any other server there.
        ("grpc.so_reuseport", int(config.workers > 1)),
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.keepalive_timeout_ms", 20_000),
        ("grpc.http2.ping_timeout_ms", 20_000),  # later releases of grpc go by this one
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        # A burst of new streams waits here for the loop, and is cancelled past these.
        ("grpc.server.max_pending_requests", config.max_streams + config.max_calls),
        (
            "grpc.server.max_pending_requests_hard_limit",
            2 * (config.max_streams + config.max_calls),
        ),
    ]


def _credentials(config: Config) -> grpc.ServerCredentials | None:
    if not (config.tls_cert and config.tls_key):
        return None
    authority = config.tls_client_ca
    try:
        # grpc only says that it could not bind, so the files are tried here first.
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trial.load_cert_chain(config.tls_cert, config.tls_key, password="")
        if authority:
            trial.load_verify_locations(authority)
    except OSError as error:
        problem = f"cannot be loaded with its key and CA ({error}); give matching PEM files"
        raise invalid("tls_cert", problem) from None
    pair = config.tls_key.read_bytes(), config.tls_cert.read_bytes()
    roots = authority.read_bytes() if authority else None
    return grpc.ssl_server_credentials([pair], roots, require_client_auth=bool(roots))


def address_taken(address: str) -> InvalidArgument:
    problem = f"cannot listen on {address}; stop what is using it, or pass another with --listen"
    return invalid("listen", problem)


def _listen(
    server: grpc.aio.Server, config: Config, credentials: grpc.ServerCredentials | None
) -> str:
    path = socket_path(config.listen)
    if path is not None:
        # grpc would unlink a live server's socket and take its place.
        with socket.socket(socket.AF_UNIX) as probe:
            if len(path) > 100 or probe.connect_ex(path) == 0:
                raise address_taken(config.listen)
    try:
        if credentials is None:
            port = server.add_insecure_port(config.listen)
        else:
            port = server.add_secure_port(config.listen, credentials)
    except RuntimeError:
        raise address_taken(config.listen) from None
    return config.listen if path is not None else f"{config.listen.rpartition(':')[0]}:{port}"


def _add_gauges(metrics: "Metrics", service: Service, admission: Admission) -> None:
    metrics.gauge("calls_in_progress", "Calls and streamed selections.", lambda: admission.calls)
    metrics.gauge("streams_open", "Streams admitted.", lambda: admission.streams)
    metrics.gauge("bytes_in_flight", "Bytes of requests in progress.", lambda: admission.bytes)
    metrics.gauge("cache_bytes", "Size of the message cache.", lambda: service.cache.size)
    metrics.gauge(
        "resident_bytes", "Size of idle stored things.", lambda: service.residents.idle.size
    )
