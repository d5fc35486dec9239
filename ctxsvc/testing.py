"""A real server for your tests, in a process of its own, with a clock that you control."""

import json
import mmap
import os
import select
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from ctxsvc.base import checks
from ctxsvc.client.blocking_client import Client
from ctxsvc.errors import Error, invalid

__all__ = ["Clock", "Server"]

_START_SECONDS = 120


class Clock:
    """The server's time, in Unix seconds. It stands still until it is moved."""

    def __init__(self, file: Path) -> None:
        with file.open("r+b") as shared:
            self._cell = memoryview(mmap.mmap(shared.fileno(), 8)).cast("d")

    def now(self) -> float:
        return self._cell[0]

    def set(self, moment: float | datetime) -> None:
        self._cell[0] = checks.moment("moment", moment)

    def advance(self, by: float | timedelta) -> None:
        self.set(self.now() + checks.seconds("by", by, least=0))


class Server:
    """Starts on entering a `with` block, on a free loopback port, with a store of its own.

    `settings` are those of `ctxsvc serve`, with underscores. CTXSVC_* variables are ignored.
    """

    def __init__(self, *, now: float | datetime | None = None, **settings: Any) -> None:
        if settings.get("workers", 1) != 1:
            raise invalid("workers", "is not for a test server; start several on one store")
        self._folder = tempfile.TemporaryDirectory(prefix="ctxsvc-")
        folder = Path(self._folder.name)
        self._clock_file, self._log_file = folder / "clock", folder / "log"
        self._clock_file.write_bytes(bytes(8))
        self._settings = {
            "listen": "127.0.0.1:0",
            "store": f"sqlite:///{folder}/store.db",
        } | settings
        self._process: subprocess.Popen[bytes] | None = None
        self._url: str | None = None
        self.clock = Clock(self._clock_file)
        self.clock.set(time.time() if now is None else now)

    @property
    def address(self) -> str:
        """It stays the same when the server is started again."""
        return str(self._settings["listen"])

    @property
    def url(self) -> str | None:
        """Of its HTTP transport, if it was given `http="127.0.0.1:0"`."""
        return self._url

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def client(self, **options: Any) -> Client:
        return Client(self.address, **options)

    def start(self) -> None:
        """Returns once the server is serving."""
        if self._process is not None:
            return
        environment = {k: v for k, v in os.environ.items() if not k.startswith("CTXSVC_")}
        command = [sys.executable, "-P", "-c", "from ctxsvc.testing import _serve; _serve()"]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        order = json.dumps([self._clock_file, self._settings], default=_as_setting)
        with self._log_file.open("ab") as log:
            pipe = subprocess.PIPE
            process = subprocess.Popen(
                command, 0, stdin=pipe, stdout=pipe, stderr=log, env=environment
            )
        self._process = process
        assert process.stdin and process.stdout
        process.stdin.write(order.encode() + b"\n")
        is_ready = select.select([process.stdout], [], [], _START_SECONDS)[0]
        if not (is_ready and (addresses := process.stdout.readline())):
            self.kill()
            raise Error(f"the test server did not start: {self.log[-2000:].strip()}")
        self._settings["listen"], self._url = json.loads(addresses)
        if self._url:
            self._settings["http"] = self._url.partition("://")[2]

    def stop(self) -> None:
        """Stops it as SIGTERM does. Its store stays for the next `start`."""
        if self._process is not None:
            self._process.terminate()
            self._reap()

    def kill(self) -> None:
        """Stops it as a crash would. Its store stays for the next `start`."""
        if self._process is not None:
            self._process.kill()
            self._reap()

    def restart(self) -> None:
        self.stop()
        self.start()

    def _reap(self) -> None:
        if self._process is not None:
            self._process.communicate()
        self._process = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._folder.cleanup()


def _as_setting(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else os.fspath(value)


def _serve() -> None:
    from ctxsvc.server import lifecycle
    from ctxsvc.server.config import load_config

    clock_file, settings = json.loads(sys.stdin.readline())
    try:
        lifecycle.run(
            load_config(settings),
            lambda addresses: print(json.dumps(addresses), flush=True),
            clock=Clock(Path(clock_file)).now,
            lifeline=sys.stdin.fileno(),
        )
    except Error as error:
        sys.exit(str(error))
