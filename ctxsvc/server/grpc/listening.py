"""Makes the gRPC server, and gives it reflection and its address."""

import socket
from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha import reflection

from ctxsvc.base.addresses import address_taken, socket_path, with_port
from ctxsvc.server.config import Config


def new_server(config: Config, more_handlers: Sequence[Any]) -> grpc.aio.Server:
    return grpc.aio.server(handlers=more_handlers, options=_options(config))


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


class _Pool:
    """Also finds a method by its full name, as ghz and others ask reflection to."""

    def __getattr__(self, name: str) -> Any:
        return getattr(descriptor_pool.Default(), name)

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        pool: Any = descriptor_pool.Default()
        try:
            return pool.FindFileContainingSymbol(symbol)
        except KeyError:
            return pool.FindMethodByName(symbol).containing_service.file


def enable_reflection(server: grpc.aio.Server, services: Sequence[str]) -> None:
    reflection.enable_server_reflection([*services, reflection.SERVICE_NAME], server, _Pool())


def listen(
    server: grpc.aio.Server, config: Config, credentials: grpc.ServerCredentials | None
) -> str:
    path = socket_path(config.listen)
    if path is not None:
        # grpc would unlink a live server's socket and take its place.
        with socket.socket(socket.AF_UNIX) as probe:
            if len(path) > 100 or probe.connect_ex(path) == 0:
                raise address_taken("listen", config.listen)
    try:
        if credentials is None:
            port = server.add_insecure_port(config.listen)
        else:
            port = server.add_secure_port(config.listen, credentials)
    except RuntimeError:
        raise address_taken("listen", config.listen) from None
    return config.listen if path is not None else with_port(config.listen, port)
