"""Installs the tools, runs them in a network namespace, and prints the table."""

import argparse
import asyncio
import os
import shutil
import sys
from itertools import product
from pathlib import Path

from clients import namespace, report
from clients.job import Job
from clients.measures import measure
from clients.replaying import replay
from clients.routes import DIRECT, ROUTES
from clients.run import run
from clients.tools import TOOLS
from clients.tools.base import HELPERS

_PROGRAMS = ("unshare", "ip", "npm", *HELPERS)
_JOBS = [Job(compacts=False).name, Job(compacts=True).name]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m clients", description=__doc__)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--runs", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--steps", type=int, default=Job.steps, help="files to read or write")
    parser.add_argument("--jobs", nargs="+", choices=_JOBS, default=_JOBS)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.steps < 32:
        parser.error("--steps must be at least 32")
    scratch = Path(os.environ.get("CTXSVC_CLIENTS", Path(__file__).parents[1] / ".clients"))
    scratch = scratch.resolve()

    if options.inside:
        namespace.require_only_loopback()
        jobs = [Job(options.steps, compacts=compacts) for compacts in (False, True)]
        chosen = [job for job in jobs if job.name in options.jobs]
        return _run_all(options.tools, options.runs, chosen, scratch)
    if missing := [program for program in _PROGRAMS if not shutil.which(program)]:
        sys.exit(f"These programs are needed, and are not on PATH: {', '.join(missing)}")
    for name in options.tools:
        TOOLS[name].package.install(scratch)
    return namespace.run_inside([sys.executable, "-m", "clients", "--inside", *sys.argv[1:]])


def _run_all(tools: list[str], routes: list[str], jobs: list[Job], scratch: Path) -> int:
    failures = []
    print(report.heading(), flush=True)
    for name, job in product(tools, jobs):
        direct = None
        for route in (route for route in ROUTES.values() if route.name in routes):
            if route.must_cut and job.compacts:
                continue  # The tool would compact first.
            done = asyncio.run(run(TOOLS[name], route, job, scratch))
            got = measure(done)
            if route is DIRECT:
                direct = got
            print(report.row(done, got, direct), flush=True)
            found = list(report.failures(done, got, direct))
            if route is not DIRECT and (fault := replay(TOOLS[name], done.kept)):
                found.append(fault)
            failures += [f"{name}, {job.name}, {route.name}: {each}" for each in found]
    print("", *failures, f"The requests and logs are in {scratch / 'runs'}", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
