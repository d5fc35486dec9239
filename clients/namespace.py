"""Keeps the tools off the network, and ends whatever they leave running."""

import socket
import subprocess
import sys

_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
_WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


def run_inside(command: list[str]) -> int:
    """Runs `command` in a new network namespace, and gives its exit status."""
    trial = subprocess.run([*_UNSHARE, *_WITH_LOOPBACK, "true"], capture_output=True, text=True)
    if trial.returncode:
        sys.exit(f"No tool was run, as no network namespace could be made: {trial.stderr.strip()}")
    return subprocess.run([*_UNSHARE, *_WITH_LOOPBACK, *command]).returncode


def require_only_loopback() -> None:
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit(f"No tool was run, as the network has more than loopback: {', '.join(others)}")
