"""The levels of `save` on real Claude Code runs, by the measures of `ctxsvc replay`.

A request's size is what was billed, less 1.2 times the o200k tokens taken out. A cached token costs
0.1, and any other 1.25, or 2 with the cache of an hour. A miss shows presence, not task success.
"""

from typing import Any, NamedTuple

from benchmarks.report import Report
from benchmarks.samples import sample_path
from ctxsvc.adapters.files.conversations import ConversationFile, read_conversations
from ctxsvc.history.prices import USUAL_PRICES
from ctxsvc.history.saving.levels import LEVELS
from ctxsvc.replay.costing import Sender, Tariff, charges
from ctxsvc.replay.levels import LevelComparison, Priced
from ctxsvc.replay.run import Recording

# The most bill and the most requests with a miss, in percent.
TARGETS = {"lossless": (92.5, 0.1), "careful": (85, 0.8), "bold": (79, 3)}
MOST_ERROR = 5  # percent, of the cost model

_SCALE = 1.2
_CLEARING = "Clearing old results at 100,000 tokens"
_TRIGGER, _KEPT_RESULTS = 100_000, 3
_CLEARED = "[Tool result cleared to save context]"


class Run(NamedTuple):
    billed: Recording  # under its own model, as the proxy would have it
    measured: Recording  # counted in o200k

    @classmethod
    def of(cls, saved: ConversationFile) -> "Run":
        billed = Recording(saved.messages, {}, requests=saved.requests)
        return cls(billed, Recording(saved.messages, {"model": "gpt-4o"}, requests=saved.requests))

    def priced(self, is_long: bool) -> Priced:
        cache = self.billed.cache(is_long)
        tariff = Tariff(cache, USUAL_PRICES, _SCALE, is_simulated=True)
        senders = {level: self.billed.saving(level, cache) for level in LEVELS}
        senders[_CLEARING] = self._clearing()
        found = {name: charges(self.measured, send, tariff) for name, send in senders.items()}
        return Priced(source="", charges=found)

    def _clearing(self) -> Sender:
        """Anthropic's defaults: past the trigger, all but the newest results go for good."""
        run, sent = self.measured, list[Any]()
        sizes = {each.at: each.usage.input_tokens for each in run.requests if each.usage}

        def send(count: int) -> list[Any]:
            sent.extend(run.messages[len(sent) : count])
            kept = run.tokens_at(0) + sum(entry.tokens for entry in run.entries_of(sent))
            if sizes[count] - _SCALE * (run.tokens_at(count) - kept) > _TRIGGER:
                results = [row for row, message in enumerate(sent) if message["role"] == "tool"]
                for row in results[:-_KEPT_RESULTS]:
                    sent[row] = sent[row] | {"content": _CLEARED}
            return sent.copy()

        return send

    def whole_cost(self, is_simulated: bool) -> float:
        run, cache = self.billed, self.billed.cache()
        tariff = Tariff(cache, is_simulated=is_simulated)
        return sum(charge.cost for charge in charges(run, run.saving("off", cache), tariff))


def run(report: Report) -> None:
    runs = list(map(Run.of, read_conversations(sample_path("billed_runs/claude-code.jsonl"))))
    for is_long, lifetime in ((False, "five minutes"), (True, "one hour")):
        compared = LevelComparison([*LEVELS, _CLEARING], [each.priced(is_long) for each in runs])
        size = f"{compared.requests:,} requests of {len(runs)} runs"
        with report.table(f"{size}, with a cache of {lifetime}"):
            report.add("Sending everything: bill", 100, "%")
            for name in compared.levels[1:]:
                _add_level(report, compared, name, is_long)
    with report.table("the cost model against the real bill, for the runs sent whole"):
        pairs = [(each.whole_cost(True), each.whole_cost(False)) for each in runs]
        modelled, billed = map(sum, zip(*pairs, strict=True))
        error = 100 * abs(modelled / billed - 1)
        ours, peer = f"${modelled:,.2f}", f"billed: ${billed:,.2f}"
        report.add("Error over all runs", error, "%", ours=ours, peer=peer, at_most=MOST_ERROR)
        errors = [100 * abs(model / bill - 1) for model, bill in pairs]
        close = f"{sum(each <= MOST_ERROR for each in errors)} of {len(runs)} within {MOST_ERROR}%"
        report.add("Error of the worst run", max(errors), "%", ours=close)


def _add_level(report: Report, compared: LevelComparison, name: str, is_long: bool) -> None:
    total = compared.total(name)
    bill, misses = (None, None) if is_long else TARGETS.get(name, (None, None))
    report.add(f"{name}: bill", 100 * total.bill, "%", at_most=bill)
    report.add(
        f"{name}: requests with a miss",
        100 * total.miss_rate,
        "%",
        ours=str(total.misses),
        at_most=misses,
    )
    most_worst = 100 if name in TARGETS else None
    report.add(f"{name}: bill of the worst run", 100 * total.worst, "%", at_most=most_worst)
    if name == "lossless":
        report.add(f"{name}: lines lost", total.lines_lost, at_most=0)
