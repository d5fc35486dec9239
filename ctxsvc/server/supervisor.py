"""Runs several server processes on one port, and replaces any that dies."""

import logging
import multiprocessing
import signal
import socket
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from ctxsvc.base.addresses import host_and_port
from ctxsvc.errors import Error
from ctxsvc.server import lifecycle
from ctxsvc.server.config import Config
from ctxsvc.server.logs import configure_logs

log = logging.getLogger("ctxsvc")

_POLL_SECONDS = 0.2


def run_workers(config: Config, ready: Callable[[str], None]) -> None:
    configure_logs(config.log_level)
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    workers: dict[int, BaseProcess] = {}
    with _reserve(config.listen) as reserved:
        address = f"{config.listen.rpartition(':')[0]}:{reserved.getsockname()[1]}"
        config = config.model_copy(update={"listen": address})
        try:
            for worker in range(config.workers):
                workers[worker] = _start(config, worker)
            ready(address)
            while not signals:
                wait([each.sentinel for each in workers.values() if each.is_alive()], _POLL_SECONDS)
                for worker, process in workers.items():
                    if not (process.is_alive() or signals):
                        workers[worker] = _replacement(config, worker, process)
        finally:
            for process in workers.values():
                process.terminate()
            for process in workers.values():
                process.join()


def _replacement(config: Config, worker: int, dead: BaseProcess) -> BaseProcess:
    log.error("a worker died and is being replaced", extra={"worker": worker})
    try:
        return _start(config, worker)
    except Error as error:
        log.error("it could not start", extra={"worker": worker, "reason": error.reason})
        return dead


def _reserve(address: str) -> socket.socket:
    """Holds the port without listening. Binding it unshared first finds any other server."""
    host, port = host_and_port("listen", address)
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        with socket.create_server((host, port), family=family) as trial:
            port = trial.getsockname()[1]
        reserved = socket.socket(family)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reserved.bind((host, port))
    except OSError:
        raise lifecycle.address_taken(address) from None
    return reserved


def _start(config: Config, worker: int) -> BaseProcess:
    context = multiprocessing.get_context("spawn")  # grpc does not survive a fork
    news, reporter = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(config, worker, reporter))
    process.start()
    reporter.close()
    try:
        outcome = news.recv()
    except EOFError:
        outcome = Error(f"worker {worker} ended as it started; see the log")
    if isinstance(outcome, Error):
        process.join()
        raise outcome
    return process


def _work(config: Config, worker: int, reporter: Connection) -> None:
    parent = multiprocessing.parent_process()
    try:
        lifecycle.run(
            config, reporter.send, worker=worker, lifeline=parent.sentinel if parent else None
        )
    except Error as error:
        reporter.send(error)
