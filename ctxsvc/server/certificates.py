"""The server's certificates. New connections get them as they were last read."""

import ssl
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from ctxsvc.errors import invalid


def tls_context(cert: Path, key: Path | None, client_ca: Path | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        problem = f"cannot be loaded with its key and CA ({error}); give matching PEM files"
        raise invalid("tls_cert", problem) from None
    return context


class _Loaded(NamedTuple):
    for_http: ssl.SSLContext
    for_grpc: grpc.ServerCertificateConfiguration


class Certificates:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._files = cert, key, client_ca
        self._requires_client = client_ca is not None
        self._loaded = self._load()
        self._unfetched: list[_Loaded] = []

    def _load(self) -> _Loaded:
        cert, key, client_ca = self._files
        # grpc only says that it could not bind, so it is the context that finds a fault.
        context = tls_context(cert, key, client_ca)
        roots = client_ca.read_bytes() if client_ca else None
        pair = key.read_bytes(), cert.read_bytes()
        return _Loaded(context, grpc.ssl_server_certificate_configuration([pair], roots))

    def reload(self) -> None:
        """If they cannot be loaded it raises, and the earlier ones stay."""
        self._loaded = self._load()
        self._unfetched = [self._loaded]

    def for_grpc(self) -> grpc.ServerCredentials:
        def changed() -> Any:
            """Asked at each handshake. None keeps those in use."""
            return self._unfetched.pop().for_grpc if self._unfetched else None

        return grpc.dynamic_ssl_server_credentials(
            self._loaded.for_grpc, changed, self._requires_client
        )

    def for_http(self) -> ssl.SSLContext:
        def use_newest(connection: ssl.SSLObject, *_: object) -> None:
            connection.context = self._loaded.for_http

        first = self._loaded.for_http
        first.sni_callback = use_newest
        return first
