"""A process that makes 500 small selects a second, and reports how long they took."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from benchmarks.chats import chat
from ctxsvc.v1.history_pb2 import SelectRequest
from ctxsvc.wire.rpcs import RPCS

_PERIOD = 0.002
_CALLS = 400


@contextmanager
def small_calls(address: str) -> Iterator[Callable[[], Future[list[float]]]]:
    """Gives a function that starts a round of calls, whose result is the seconds of each."""
    command, pipe = [sys.executable, "-m", "benchmarks.small_calls", address], subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process,
        ThreadPoolExecutor(1) as reader,
    ):
        assert process.stdout and process.stdout.readline()

        def one_round() -> list[float]:
            print(file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield lambda: reader.submit(one_round)


def _serve_rounds(address: str) -> None:
    request = SelectRequest(
        messages={"json": json.dumps(chat(20))}, settings={"max_tokens": 400}, changes_only=True
    ).SerializeToString()
    with grpc.insecure_channel(address) as channel:
        select = channel.unary_unary(RPCS["Select"].path)
        select(request, timeout=30)
        print("ready", flush=True)
        for _ in sys.stdin:
            took = []
            for _ in range(_CALLS):
                start = time.perf_counter()
                select(request, timeout=30)
                took.append(time.perf_counter() - start)
                time.sleep(max(0, _PERIOD - took[-1]))
            print(json.dumps(took), flush=True)


if __name__ == "__main__":
    _serve_rounds(sys.argv[1])
