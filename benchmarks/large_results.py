"""What huge tool results cost the server: memory, and the wait of a health check meanwhile."""

import http.client
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from benchmarks.report import Report
from tests.large_results import REQUESTS, gemini_request_with, request_with
from tests.server.probes import MIB, MeteredServer, free_address, memory_of, reset_peak

SHAPES = {
    "JSON rows, as text": "rows",
    "JSON rows, as values in the body": "rows as a value",
    "JSON rows with one emoji": "rows with an emoji",
}
FIT = "/v1/fit?max_tokens=30000"


def run(report: Report) -> None:
    with report.table("Fitting a huge result over HTTP"):
        for name, shape in SHAPES.items():
            report.figures(name, _measured([REQUESTS[shape](40 * MIB)]))
        six = [REQUESTS["rows"](10 * MIB + 100 * number) for number in range(6)]
        report.figures("Six at once", _measured(six))


def _measured(bodies: list[bytes]) -> dict[str, str]:
    size, longest = sum(map(len, bodies)), 0.0
    with MeteredServer(http=(address := free_address())) as server, ThreadPoolExecutor(6) as pool:
        for warming in request_with("Loads the code. " * 20_000), gemini_request_with("1"):
            _ask(address, FIT, warming)
        before = reset_peak(server)
        calls = [pool.submit(_ask, address, FIT, body) for body in bodies]
        while wait(calls, timeout=0.005).not_done:
            longest = max(longest, _ask(address, "/healthz"))
        for call in calls:
            call.result()
        peak = memory_of(server, "VmHWM") - before
    return {
        "Requests": f"{size / MIB:.0f} MiB",
        "Peak memory": f"{peak / size:.1f}×",
        "Longest wait of a health check": f"{longest * 1000:.0f} ms",
    }


def _ask(address: str, path: str, body: bytes | None = None) -> float:
    start = time.perf_counter()
    with closing(http.client.HTTPConnection(address, timeout=300)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST" if body else "GET", path, body, headers)
        assert connection.getresponse().status == 200
    return time.perf_counter() - start
