"""How long the command takes to start and how much an idle server holds, beside bare programs."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from benchmarks.report import Report
from benchmarks.served import DISK, resident_bytes
from benchmarks.timing import medians

_BARE_COMMAND = "import typer; typer.run(lambda: None)"
_BARE_SERVER = """
import asyncio, grpc

async def serve():
    server = grpc.aio.server()
    server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print("serving", flush=True)
    await server.wait_for_termination()

asyncio.run(serve())
"""
_VOCABULARY = """
import toktok
toktok.batch_count(["text"], "o200k_base")
"""


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory(dir=DISK) as folder, report.table("starting"):
        # Every program reads compiled bytecode, as it does once it is installed.
        ignored = "CTXSVC_", "PYTHONDONTWRITEBYTECODE"
        environment = {k: v for k, v in os.environ.items() if not k.startswith(ignored)}
        environment["PYTHONPYCACHEPREFIX"] = folder
        _help(report, environment)
        _idle_memory(report, environment, f"sqlite:///{folder}/store.db")


def _help(report: Report, environment: dict[str, str]) -> None:
    def python(*arguments: str) -> None:
        command = [sys.executable, *arguments]
        subprocess.run(command, env=environment, capture_output=True, check=True)

    bare = partial(python, "-c", _BARE_COMMAND, "--help")
    took = medians({"ours": partial(python, "-m", "ctxsvc", "--help"), "bare": bare}, rounds=5)
    report.costlier("`ctxsvc --help`", took["ours"], "an empty Typer command", took["bare"])


def _idle_memory(report: Report, environment: dict[str, str], store: str) -> None:
    def mebibytes(*arguments: str) -> float:
        command, quiet = [sys.executable, *arguments], subprocess.DEVNULL
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=quiet
        ) as server:
            try:
                assert server.stdout and b"serving" in server.stdout.readline()
                time.sleep(0.5)
                return resident_bytes(server.pid) / 2**20
            finally:
                server.terminate()

    def idle(*arguments: str) -> float:
        mebibytes(*arguments)  # this one compiles the bytecode
        return mebibytes(*arguments)

    ours = idle("-m", "ctxsvc", "serve", "--listen", "127.0.0.1:0", "--store", store)
    bare = idle("-c", _VOCABULARY + _BARE_SERVER)
    shown = {"ours": f"{ours:.0f} MiB", "peer": f"bare grpc with the vocabulary: {bare:.0f} MiB"}
    report.add("An idle server's memory", ours / bare, "× as much", **shown)
