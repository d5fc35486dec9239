"""`ctxsvc serve` as a command: several processes on one port, and errors at the start."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import ctxsvc
from tests.server.probes import eventually, user

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it follows processes in /proc")


@contextmanager
def command(folder, *flags, **variables):
    own = {name: value for name, value in os.environ.items() if not name.startswith("CTXSVC_")}
    program = [sys.executable, "-c", "from ctxsvc.cli import main; main()", "serve"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [*program, "--store", f"sqlite:///{folder}/store.db", *flags],
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=own | variables,
        )
    with process:
        try:
            yield process
        finally:
            process.terminate()


def served_so_far(folder):
    lines = map(json.loads, (folder / "log").read_text().split("\n")[:-1])
    return [line["pid"] for line in lines if line["event"] == "serving"]


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_workers_share_a_store_and_a_dead_one_is_replaced(tmp_path):
    (tmp_path / "serve.toml").write_text('listen = "overridden"\nlog_level = "debug"\nworkers = 9')
    flags = "--config", str(tmp_path / "serve.toml"), "--listen", "127.0.0.1:0"
    with command(tmp_path, *flags, CTXSVC_WORKERS="2") as process:
        address = process.stdout.readline().split()[-1]
        first, _ = served_so_far(tmp_path)

        def append_on_new_connections(numbers):
            for number in numbers:
                with ctxsvc.Client(address) as client:
                    assert client.session("s").append(user("a")).revision == number

        append_on_new_connections(range(1, 25))
        lines = map(json.loads, (tmp_path / "log").read_text().splitlines())
        assert len({line["pid"] for line in lines if line["event"] == "call"}) == 2
        os.kill(first, signal.SIGKILL)
        append_on_new_connections(range(25, 30))
        eventually(lambda: len(served_so_far(tmp_path)) == 3, 120)
        append_on_new_connections(range(30, 40))
        process.terminate()
        assert process.wait(60) == 0
    assert not any(map(is_running, served_so_far(tmp_path)))


def test_workers_do_not_outlive_a_supervisor_that_is_killed(tmp_path):
    with command(tmp_path, "--listen", "127.0.0.1:0", "--workers", "2") as process:
        process.stdout.readline()
        workers = served_so_far(tmp_path)
        assert list(map(is_running, workers)) == [True, True]
        process.kill()
        eventually(lambda: not any(map(is_running, workers)))


def test_workers_do_not_join_another_server_on_its_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as owner:
        address = f"127.0.0.1:{owner.getsockname()[1]}"
        with command(tmp_path, "--listen", address, "--workers", "2") as process:
            assert process.wait(120) != 0
    said = (tmp_path / "log").read_text()
    assert f"cannot listen on {address}" in said and "Traceback" not in said
