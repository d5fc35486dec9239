"""Starts one server process, reloads its tokens and certificates, and stops it cleanly."""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

import uvloop

from ctxsvc.errors import Error
from ctxsvc.server import health
from ctxsvc.server.allocation import tune_allocation
from ctxsvc.server.certificates import Certificates
from ctxsvc.server.config import Addresses, Config
from ctxsvc.server.gate import Gate
from ctxsvc.server.grpc.dispatch import Dispatcher
from ctxsvc.server.grpc.listening import enable_reflection, listen, new_server
from ctxsvc.server.health import Health
from ctxsvc.server.logs import configure_logs
from ctxsvc.server.opening import open_gate
from ctxsvc.server.tokens import Tokens
from ctxsvc.service import housekeeping
from ctxsvc.wire.rpcs import SERVICES

log = logging.getLogger("ctxsvc")


class Serving(NamedTuple):
    addresses: Addresses
    reload: Callable[[], None]


def run(
    config: Config,
    ready: Callable[[Addresses], None],
    *,
    clock: Callable[[], float] = time.time,
    worker: int = 0,
    lifeline: int | None = None,
) -> None:
    """Serves until SIGTERM or SIGINT, or until the pipe `lifeline` closes with its owner."""

    async def serve() -> None:
        loop, stop, hung_up = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        loop.add_signal_handler(signal.SIGHUP, hung_up.set)
        if lifeline is not None:
            loop.add_reader(lifeline, stop.set)
        async with serving(config, clock=clock, worker=worker) as (addresses, reload):
            loop.add_signal_handler(signal.SIGHUP, reload)
            if hung_up.is_set():  # perhaps after the files were read
                reload()
            log.info("serving", extra={"address": addresses.grpc, "worker": worker})
            ready(addresses)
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
) -> AsyncIterator[Serving]:
    """On leaving, calls finish and then the store closes."""
    certificates = None
    if config.tls_cert and config.tls_key:
        certificates = Certificates(config.tls_cert, config.tls_key, config.tls_client_ca)
    async with AsyncExitStack() as stack, AsyncExitStack() as http_stack:
        gate = await open_gate(config, clock, worker, stack)
        server, dispatcher = new_server(config, more_handlers), Dispatcher(gate)
        server.add_generic_rpc_handlers(list(map(dispatcher.service_handler, SERVICES)))
        state = Health(server, gate.admission)
        enable_reflection(server, [*SERVICES, health.SERVICE_NAME])
        url = None
        if config.probes:
            await _open_probes(config, config.probes, state, stack)
        if config.http:
            url = await _open_http(config, config.http, gate, state, certificates, http_stack)
        address = listen(server, config, certificates.for_grpc() if certificates else None)
        tune_allocation()
        await state.report_store(True)
        await server.start()
        chores = asyncio.gather(
            housekeeping.follow_store(gate.service, state.report_store),
            housekeeping.resume_learning(gate.service),
            housekeeping.scrub(gate.service),
            housekeeping.sweep(gate.service, config.retention),
        )
        try:
            yield Serving(Addresses(address, url), partial(_reload, config, gate, certificates))
        finally:
            chores.cancel()
            await asyncio.gather(chores, return_exceptions=True)
            await state.report_stopping()
            dispatcher.drain()
            await asyncio.gather(server.stop(config.grace), http_stack.aclose())


# aiohttp is imported only by a server that uses it, since it adds to the memory of an idle one.


async def _open_probes(config: Config, address: str, state: Health, stack: AsyncExitStack) -> None:
    from ctxsvc.server.http.listening import listening
    from ctxsvc.server.http.probes import answer_probe

    probes = listening(
        partial(answer_probe, state), "probes", address, is_shared=config.workers > 1
    )
    await stack.enter_async_context(probes)


async def _open_http(
    config: Config,
    address: str,
    gate: Gate,
    state: Health,
    certificates: Certificates | None,
    stack: AsyncExitStack,
) -> str:
    from ctxsvc.server.http.dispatch import HttpDispatcher
    from ctxsvc.server.http.listening import listening

    checks_host = not (config.tokens or config.insecure)
    dispatcher = HttpDispatcher(gate, state, checks_host, config.body_timeout)
    tls, is_shared = certificates.for_http() if certificates else None, config.workers > 1
    return await stack.enter_async_context(
        listening(
            dispatcher.handle, "http", address, tls=tls, grace=config.grace, is_shared=is_shared
        )
    )


def _reload(config: Config, gate: Gate, certificates: Certificates | None) -> None:
    """What cannot be read stays as it was, and does not hold back the other."""

    def reload_tokens() -> None:
        assert config.tokens is not None
        gate.tokens = Tokens(config.tokens, config.encoding, may_be_empty=True)

    steps = {"tokens": reload_tokens} if config.tokens else {}
    if certificates:
        steps["certificates"] = certificates.reload
    for what, step in steps.items():
        try:
            step()
            log.info("reloaded the %s", what)
        except (Error, OSError) as error:
            log.error("kept the earlier %s", what, extra={"reason": str(error)})
