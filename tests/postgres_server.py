"""A real PostgreSQL on loopback, in a folder of its own, for tests and benchmarks."""

import atexit
import importlib.util
import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_PATIENCE = 60


def programs_folder():
    on_path = shutil.which("initdb")
    packaged = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(packaged, key=lambda path: float(path.parts[-3]), default=None)
    found = Path(on_path).resolve() if on_path else newest
    return found.parent if found else None


def why_missing():
    """What has to be installed before a server can be started and used, if anything."""
    if importlib.util.find_spec("asyncpg") is None:
        return "asyncpg is missing; install the postgres extra"
    if programs_folder() is None:
        return "PostgreSQL is missing; install the postgresql package"
    return None


class PostgresServer:
    """`stop` keeps the data and the port for the next `start`. `close` removes them.

    `with` starts and closes it, and one that is forgotten is closed when Python exits.
    """

    def __init__(self, parent=None):
        self.password = secrets.token_hex(12)
        self.port = _free_port()
        self._programs = programs_folder()
        self._folder = Path(tempfile.mkdtemp(prefix="ctxsvc-postgres-", dir=parent))
        self._numbers = itertools.count(1)
        self._process = None
        self._account = {}
        atexit.register(self.close)
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            user = pwd.getpwnam("nobody")
            self._account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            os.chown(self._folder, user.pw_uid, user.pw_gid)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def start(self):
        if self._process is not None:
            return self
        if not (self._folder / "data").exists():
            self._make_cluster()
        settings = "listen_addresses=127.0.0.1", "unix_socket_directories=", f"port={self.port}"
        with (self._folder / "log").open("ab") as log:
            # A child rather than a daemon, so that a signal to the test run's group ends it too.
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *(f"--{each}" for each in settings)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._surroundings(),
            )
        deadline = time.monotonic() + _PATIENCE
        while self._run("pg_isready", "-d", self.url("postgres"), check=False).returncode:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop("immediate")
                raise RuntimeError(f"PostgreSQL did not start:\n{self.log()}")
            time.sleep(0.02)
        return self

    def stop(self, mode="fast"):
        """The modes are pg_ctl's. `immediate` is a crash, which the next start recovers from."""
        if self._process is not None:
            self._process.send_signal(_SIGNALS[mode])
            self._process.wait(_PATIENCE)
            self._process = None

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self._folder, ignore_errors=True)
        atexit.unregister(self.close)

    def url(self, database):
        return f"postgresql://ctxsvc:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """The URL of an empty database. `options` are those of CREATE DATABASE."""
        name = f"test_{next(self._numbers)}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def sql(self, url, statement):
        """What psql prints, with a row to a line and `|` between columns."""
        return self._run("psql", "-XqAt", "-d", url, "-c", statement).stdout.strip()

    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def _make_cluster(self):
        password_file = self._folder / "password"
        password_file.write_text(self.password)
        password_file.chmod(0o644)
        options = "--username=ctxsvc", "--pwfile=password", "--auth=scram-sha-256"
        self._run("initdb", "-D", "data", "--encoding=UTF8", "--locale=C", "--no-sync", *options)

    def _surroundings(self):
        environment = {name: value for name, value in os.environ.items() if name[:2] != "PG"}
        return {"cwd": self._folder, "env": environment | {"LC_ALL": "C"}, **self._account}

    def _run(self, program, *arguments, check=True):
        done = subprocess.run(
            [self._programs / program, *arguments],
            capture_output=True,
            text=True,
            timeout=_PATIENCE,
            **self._surroundings(),
        )
        if check and done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
        return done


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def postgres():
    if reason := why_missing():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database, on a server that is running even if an earlier test stopped it."""
    url = postgres.start().new_database()
    yield url
    name = url.rpartition("/")[2]
    postgres.start().sql(postgres.url("postgres"), f"DROP DATABASE {name} WITH (FORCE)")
