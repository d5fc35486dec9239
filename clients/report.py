"""The table of runs, and the promises that a run broke."""

from collections.abc import Iterator

from clients.measures import Measures
from clients.routes import DIRECT, HIGHEST_BILL
from clients.run import Run

# Two runs of one job differ by the ids and timings that a tool puts in its results.
_NOISE = 0.001
_COLUMNS = [
    "Tool",
    "Job",
    "Run",
    "Steps",
    "Largest request",
    "Input bill",
    "Of direct",
    "Cuts",
    "Written twice",
    "Summaries",
    "Refused",
    "Retried",
    "Lost",
]


def heading() -> str:
    return _row(_COLUMNS) + "\n" + "|---" * len(_COLUMNS) + "|"


def row(run: Run, got: Measures, direct: Measures | None) -> str:
    lost = ", ".join(f"{name} in {count} of {got.sent[name]}" for name, count in got.lost.items())
    return _row(
        [
            f"{run.tool.title} {run.tool.package.version}",
            run.tool.job.name,
            run.route.name,
            str(got.steps),
            f"{got.largest:,}",
            f"${got.bill:.2f}",
            f"{got.bill / direct.bill:.1%}" if direct and direct.bill else "",
            *(f"{n:,}" for n in (got.cuts, got.written_twice, got.summaries)),
            *(f"{n:,}" for n in (got.refused, got.retried)),
            lost or "nothing",
        ]
    )


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def failures(run: Run, got: Measures, direct: Measures | None) -> Iterator[str]:
    yield from run.failures
    for name in run.tool.sends:
        if not got.sent[name]:
            yield f"the tool never sent the {name}"
    notice = run.tool.background_notice
    if notice and not any(each.prompt.holds(notice) for each in run.sent):
        yield "the tool never sent the background notice"
    # A refusal in a direct run is between the tool and the provider.
    if got.refused and run.route is not DIRECT:
        yield f"{got.refused} requests were refused: {sorted(set(run.provider.refusals))[:3]}"
    for name, count in got.lost.items():
        yield f"the {name} did not reach the model whole in {count} of {got.sent[name]} requests"
    if got.altered_calls:
        yield f"{got.altered_calls} requests showed the model a call that it did not write"
    if got.incomplete and not run.route.may_cut:
        yield f"what the tool sent cannot be rebuilt from {got.incomplete} requests"
    if run.tool.job.compacts and run.route is DIRECT and not got.summaries:
        yield "the tool never compacted, so the job did not outgrow its window"
    if got.written_twice:
        yield f"{got.written_twice:,} tokens of history were written to the cache twice"
    if run.route.must_cut and not got.cuts:
        yield "nothing was cut, so the job is too small to show anything"
    if (share := run.route.highest_bill) is not None:
        if got.bill > share * got.bill_as_sent:
            yield f"it cost ${got.bill:.4f}, and the same requests ${got.bill_as_sent:.4f} directly"
        # A level can move the step at which the tool compacts.
        most = HIGHEST_BILL if run.tool.job.compacts else max(share, 1 + _NOISE)
        if direct and got.bill > most * direct.bill:
            yield f"it cost ${got.bill:.4f}, and the direct run ${direct.bill:.4f}"
