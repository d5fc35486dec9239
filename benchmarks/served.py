"""The real server in a process of its own, with RPCs beside it that do no work.

Those are bare grpc handlers, so they pay for none of the server's own dispatch.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import uvloop

from ctxsvc.server.config import load_config
from ctxsvc.server.lifecycle import serving

DISK = Path(os.environ.get("CTXSVC_BENCHMARK_DISK", "/var/tmp"))


class Served(NamedTuple):
    address: str
    pid: int
    channel: grpc.Channel
    url: str

    def no_op(self) -> Any:
        call = self.channel.unary_unary("/Floor/Unary")
        return lambda: call(b"", timeout=30)

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)


def cpu_seconds(pid: int) -> float:
    """Of all its threads, in user and system time."""
    # Linux's id for a process's CPU clock. /proc has the same time, but in steps of 10 ms.
    return time.clock_gettime(~pid << 3 | 2)


def resident_bytes(pid: int) -> int:
    pages = Path(f"/proc/{pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


@contextmanager
def served() -> Iterator[Served]:
    with tempfile.TemporaryDirectory(dir=DISK) as folder:
        command = [sys.executable, "-m", "benchmarks.served", f"sqlite:///{folder}/store.db"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            assert process.stdout
            address, url = process.stdout.readline().split()
            with grpc.insecure_channel(
                address, [("grpc.max_receive_message_length", -1)]
            ) as channel:
                yield Served(address, process.pid, channel, url)


async def _unary(request: bytes, context: Any) -> bytes:
    return b""


async def _echo(_: AsyncIterator[bytes], context: Any) -> None:
    """Answers each message with as many bytes as the call's metadata asks for."""
    reply = bytes(int(dict(context.invocation_metadata()).get("reply-bytes", 0)))
    while await context.read() is not grpc.aio.EOF:
        await context.write(reply)


async def _swallow(_: AsyncIterator[bytes], context: Any) -> None:
    while await context.read() is not grpc.aio.EOF:
        pass
    await context.write(bytes(int(dict(context.invocation_metadata())["reply-bytes"])))


async def _serve(store: str) -> None:
    floor = {
        "Unary": grpc.unary_unary_rpc_method_handler(_unary),
        "Echo": grpc.stream_stream_rpc_method_handler(_echo),
        "Swallow": grpc.stream_stream_rpc_method_handler(_swallow),
    }
    config = load_config({"listen": "127.0.0.1:0", "http": "127.0.0.1:0", "store": store})
    handlers = [grpc.method_handlers_generic_handler("Floor", floor)]
    async with serving(config, more_handlers=handlers) as (addresses, _):
        print(*addresses, flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1]))
