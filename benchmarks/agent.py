"""What each way of cutting a history keeps of real agent runs, what it costs, and how fast it is.

The measures are those of `ctxsvc replay`. They show presence, and not task success.
"""

import json
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count

import ctxsvc
from benchmarks import agent_questions
from benchmarks.agent_peers import PEERS
from benchmarks.report import Report
from benchmarks.samples import Json, joined, sample_path
from benchmarks.timing import Fresh, medians
from ctxsvc.replay.run import Chooser, Recording, Tally
from tests import validity

BUDGETS = (12_000, 24_000)
OURS = ("auto", "agent")  # With no query, auto is stable.
RIVALS: dict[str, Callable[[Recording], Chooser]] = {
    "auto": lambda run: run.strategy("auto"),
    "agent": lambda run: run.strategy("agent"),
    "a sliding window": Recording.sliding_window,
    **PEERS,
}

_TIMED_ROUNDS = 5
_salts = count()


def run(report: Report) -> None:
    runs = recorded_runs()
    for budget in BUDGETS:
        with report.table(f"{len(runs)} agent runs, steps that overflow {budget:,} tokens"):
            _keeping(report, runs, budget)
    with report.table("questions spread through LoCoMo's chats, at 8,000 tokens"):
        agent_questions.measure(report)
    with report.table("the time that agent takes"):
        for budget in BUDGETS:
            _between_cuts(report, runs, budget)
        _cold(report, joined([run.messages for run in runs]))


def recorded_runs() -> list[Recording]:
    files = sorted(sample_path("runs").glob("*.jsonl"))
    lines = [line for file in files for line in file.read_bytes().splitlines()]
    return [Recording(json.loads(line)["messages"], {}) for line in lines]


def _keeping(report: Report, runs: list[Recording], budget: int) -> None:
    tallies: dict[str, Tally] = defaultdict(Tally)
    invalid = Counter[str]()

    def checked(name: str, choose: Chooser, length: int, budget: int) -> list[Json]:
        sent = choose(length, budget)
        invalid[name] += bool(validity.faults("openai_chat", sent))
        return sent

    for name, chooser in RIVALS.items():
        for run in runs:
            tallies[name] += run.replay(partial(checked, name, chooser(run)), budget).tally
    for name, tally in tallies.items():
        _overview(report, name, tally, invalid[name])
    for name in OURS:
        _guarantees(report, name, tallies[name], invalid[name])
    _gains(report, tallies["agent"], tallies["auto"], least_lead=8 if budget == 12_000 else None)


def _percents(tally: Tally) -> dict[str, float]:
    return {name: 100 * share for name, share in tally.shares().items() if share is not None}


def _overview(report: Report, name: str, tally: Tally, invalid: int) -> None:
    shares = _percents(tally)
    whole = shares.pop("whole")
    shares["over budget"] = 100 * tally.over_budget / tally.steps
    figures = ", ".join(f"{measure} {share:.1f}%" for measure, share in shares.items())
    figures += f", {invalid:,} invalid" + (f", {tally.refused:,} refused" if tally.refused else "")
    ours, peer = (figures, "") if name in OURS else ("", figures)
    report.add(name, whole, "% whole", ours=ours, peer=peer)


def _guarantees(report: Report, name: str, tally: Tally, invalid: int) -> None:
    faults = {
        "without the task": tally.steps - tally.with_task,  # a refused step is one of these
        "invalid": invalid,
        "over budget": tally.over_budget,
    }
    for fault, found in faults.items():
        report.add(f"{name}: steps {fault}", found, ours=f"{found} of {tally.steps:,}", at_most=0)


def _gains(report: Report, agent: Tally, stable: Tally, least_lead: float | None) -> None:
    ours, theirs = _percents(agent), _percents(stable)

    def both(measure: str) -> dict[str, str]:
        return {"ours": f"{ours[measure]:.1f}%", "peer": f"stable: {theirs[measure]:.1f}%"}

    report.add("agent: names kept", ours["names"], "%", **both("names"), at_least=98)
    missing, stable_missing = agent.steps - agent.whole, stable.steps - stable.whole
    report.add(
        "agent: steps with something missing",
        missing / stable_missing,
        "× as many",
        ours=f"{missing:,}",
        peer=f"stable: {stable_missing:,}",
        at_most=0.5,
    )
    lead = ours["lines"] - theirs["lines"]
    report.add("agent: lead in lines kept", lead, " points", **both("lines"), at_least=least_lead)
    report.add("agent: bill", agent.bill / stable.bill, "× as much", **both("bill"), at_most=1.06)


def _between_cuts(report: Report, runs: list[Recording], budget: int) -> None:
    """The mean over the steps at which both strategies only append, of each step's median."""
    seconds: dict[str, list[float]] = {"stable": [], "agent": []}
    for run in runs:
        rounds = [
            {name: _appending_steps(run, name, budget) for name in seconds}
            for _ in range(_TIMED_ROUNDS)
        ]
        for step in rounds[0]["stable"].keys() & rounds[0]["agent"].keys():
            for name, taken in seconds.items():
                taken.append(statistics.median(each[name][step] for each in rounds))
    stable, agent = map(statistics.fmean, seconds.values())
    work = f"A step between cuts, at {budget:,} tokens"
    report.costlier(work, agent, "stable", stable, at_most=1.5)


def _appending_steps(run: Recording, strategy: str, budget: int) -> dict[int, float]:
    """The seconds of each step that comes after a cut, and just appends the new messages."""
    seconds, previous, earlier = {}, list[Json](), 0
    # Unmarked, a step could take up what another strategy's pass left in the cache, and redo cuts.
    messages = [run.messages[0] | {"id": str(next(_salts))}, *run.messages[1:]]
    for length in run.needs:
        given = messages[:length]
        start = time.perf_counter()
        sent = ctxsvc.select(given, max_tokens=budget, strategy=strategy).messages
        taken = time.perf_counter() - start
        if sent != given and sent == previous + given[earlier:]:
            seconds[length] = taken
        previous, earlier = sent, length
    return seconds


def _cold(report: Report, history: list[Json]) -> None:
    """The first call on a history works out every cut that it has had."""
    system, turns = history[0], history[1:1000]

    def unseen(copies: int) -> list[Json]:
        marked = (old | {"content": f"{old['content']} #{next(_salts)}"} for old in turns * copies)
        return [system, *marked]

    select = partial(ctxsvc.select, max_tokens=BUDGETS[0], strategy="agent")
    sizes = {"short": Fresh(partial(unseen, 1), select), "long": Fresh(partial(unseen, 10), select)}
    took = medians(sizes, rounds=3)
    # Linear growth gives 10, and quadratic 100.
    report.costlier("10,000 messages never seen", took["long"], "1,000", took["short"], at_most=15)
