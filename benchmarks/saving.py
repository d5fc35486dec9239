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

_SCALE = 1.2
_CLEARING = "Clearing old results"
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
    short, long = (
        LevelComparison([*LEVELS, _CLEARING], [each.priced(is_long) for each in runs])
        for is_long in (False, True)
    )
    with report.table(f"{short.requests:,} requests"):
        for name in short.levels[1:]:
            total = short.total(name)
            columns = {
                "Bill": f"{total.bill:.1%}",
                "Worst run's bill": f"{total.worst:.1%}",
                "Requests with a miss": f"{total.miss_rate:.2%}",
                "Bill with an hour's cache": f"{long.total(name).bill:.1%}",
            }
            report.figures(name, columns)
    with report.table("the cost model"):
        pairs = [(each.whole_cost(True), each.whole_cost(False)) for each in runs]
        modelled, billed = map(sum, zip(*pairs, strict=True))
        worst = max(abs(model / bill - 1) for model, bill in pairs)
        columns = {
            "Modelled": f"${modelled:,.2f}",
            "Billed": f"${billed:,.2f}",
            "Worst run's error": f"{worst:.1%}",
        }
        report.figures("All runs, sent whole", columns)
