"""Runs the named benchmarks, or all of them, and prints a table for each."""

import argparse
import dataclasses
import importlib
import json
from pathlib import Path

from benchmarks.report import Report, machine

# Each is a module of this package with a function `run(report)`.
BENCHMARKS = [
    "cards",
    "prompts",
    "finding",
    "tools",
    "history",
    "estimates",
    "recall",
    "card_search",
    "session_search",
    "agent",
    "default_recall",
    "fitting",
    "saving",
    "billed",
    "rpc",
    "http_api",
    "proxy",
    "store",
    "sessions",
    "stored",
    "turns",
    "vectors",
    "large_results",
    "start",
    "batch",
    "grouped",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the rows here too")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is named {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        parser.error(f"cannot write {arguments.json}; name a file in a folder that exists")

    report = Report()
    print(machine())
    for name in arguments.names or BENCHMARKS:
        with report.benchmark(name):
            importlib.import_module(f"benchmarks.{name}").run(report)
        # Saved each time, so that a failure late in a long run loses little.
        if arguments.json:
            rows = [dataclasses.asdict(row) for row in report.rows]
            saved = {"machine": machine(), "rows": rows, "skipped": report.skipped}
            arguments.json.write_text(json.dumps(saved, indent=1) + "\n")
    print(report.tally())


if __name__ == "__main__":
    main()
