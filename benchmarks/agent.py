"""What each way of cutting a history keeps of real agent runs, and what it costs.

The measures are those of `ctxsvc replay`. They show presence, and not task success.
"""

import json
from collections.abc import Callable
from functools import partial

from benchmarks.agent_peers import PEERS
from benchmarks.report import Report
from benchmarks.samples import Json, sample_path
from ctxsvc.replay.run import Chooser, Recording, Tally
from tests import validity

BUDGET = 12_000
RIVALS: dict[str, Callable[[Recording], Chooser]] = {
    "ctxsvc, `stable`": lambda run: run.strategy("stable"),
    "ctxsvc, `agent`": lambda run: run.strategy("agent"),
    **PEERS,
}


def run(report: Report) -> None:
    runs = recorded_runs()
    with report.table(f"{len(runs)} runs at {BUDGET:,} tokens"):
        for name, chooser in RIVALS.items():
            _keeping(report, name, chooser, runs)


def recorded_runs() -> list[Recording]:
    files = sorted(sample_path("runs").glob("*.jsonl"))
    lines = [line for file in files for line in file.read_bytes().splitlines()]
    return [Recording(json.loads(line)["messages"], {}) for line in lines]


def _keeping(
    report: Report, name: str, chooser: Callable[[Recording], Chooser], runs: list[Recording]
) -> None:
    def checked(choose: Chooser, length: int, budget: int) -> list[Json]:
        sent = choose(length, budget)
        assert not validity.faults("openai_chat", sent)
        return sent

    tally = Tally()
    for run in runs:
        tally += run.replay(partial(checked, chooser(run)), BUDGET).tally
    assert not tally.refused
    shares = tally.shares() | {"over budget": tally.over_budget / tally.steps}
    report.figures(name, {key.capitalize(): f"{share:.1%}" for key, share in shares.items()})
