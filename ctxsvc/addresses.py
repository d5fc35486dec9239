"""Addresses to listen on or connect to: HOST:PORT, or unix:PATH."""

import ipaddress

from ctxsvc.errors import invalid

DEFAULT_ADDRESS = "127.0.0.1:50051"


def socket_path(address: str) -> str | None:
    return address.removeprefix("unix:").removeprefix("//") if address.startswith("unix:") else None


def host_and_port(field: str, address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise invalid(
            field, f"{address!r} is not an address; give HOST:PORT, as in {DEFAULT_ADDRESS}"
        )
    return host.strip("[]"), int(port)


def is_local(address: str) -> bool:
    """Whether only this machine can reach it."""
    host = address.rpartition(":")[0].strip("[]")
    try:
        return (
            address.startswith("unix:")
            or host == "localhost"
            or ipaddress.ip_address(host).is_loopback
        )
    except ValueError:
        return False
