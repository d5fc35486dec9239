"""Our counts of recorded requests, against the input tokens that providers billed for them."""

import json
from collections.abc import Iterator
from itertools import groupby
from statistics import median
from typing import NamedTuple

from benchmarks.report import Report
from benchmarks.samples import sample_path
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import Limits
from ctxsvc.history import costs

JUDGED = ("text", "tools", "schema")
# Under the one other kind, `server`, the provider added input of its own.
KINDS = (*JUDGED, "media", "sealed")
MOST_UNDER, LEAST_CLOSE, LEAST_EQUAL = 1, 90, 98  # percent
_SLACK = 25  # tokens


class Counted(NamedTuple):
    source: str
    format: str
    kind: str
    billed: int
    tokens: int
    is_exact: bool

    @property
    def is_under(self) -> bool:
        return self.billed - self.tokens > max(_SLACK, 0.03 * self.billed)

    @property
    def is_close(self) -> bool:
        return abs(self.billed - self.tokens) <= max(_SLACK, 0.1 * self.billed)

    @property
    def is_equal(self) -> bool:
        return self.billed == self.tokens


def recordings() -> Iterator[dict]:
    for file in sorted(sample_path("billed").glob("*.jsonl")):
        recorded = map(json.loads, file.read_text("utf-8").splitlines())
        yield from (recording for recording in recorded if recording["kind"] in KINDS)


def counts() -> list[Counted]:
    """Of every recording whose format is known."""
    reader = Reader(builtin_models(), ByteCache(2**26), Limits())
    return [_counted(reader, each) for each in recordings() if each["format"] in FORMATS]


def _counted(reader: Reader, recording: dict) -> Counted:
    name = recording["format"]
    parts = FORMATS[name].split(recording["body"])
    conversation = reader.borrow(parts.messages, name, recording["model"], parts.tools).conversation
    beside = parts.system, parts.tools, parts.extras
    tokens = sum(conversation.given_costs())
    return Counted(
        recording["source"],
        name,
        recording["kind"],
        recording["input_tokens"],
        tokens + costs.request_tokens(conversation, *beside),
        conversation.format.is_exact(*beside) and not conversation.estimates,
    )


def run(report: Report) -> None:
    counted = counts()
    with report.table("requests of the kinds text, tools and schema"):
        judged = [each for each in counted if each.kind in JUDGED]
        exact = [each for each in judged if each.is_exact]
        for work, among, holds, bound in (
            ("Under the bill by more than 25 tokens and 3%", judged, "is_under", MOST_UNDER),
            ("Within 25 tokens or 10% of the bill", judged, "is_close", LEAST_CLOSE),
            ("Equal to the bill, of those called exact", exact, "is_equal", LEAST_EQUAL),
        ):
            found = sum(getattr(each, holds) for each in among)
            target = {"at_most" if holds == "is_under" else "at_least": bound}
            ours = f"{found} of {len(among)}"
            report.add(work, 100 * found / len(among), "%", ours=ours, **target)
        if unread := sum(each["format"] not in FORMATS for each in recordings()):
            report.add("Skipped, of any kind, as their format is not read", unread, " requests")
    with report.table("our count over the bill, by format and kind"):
        counted.sort(key=lambda each: (each.format, KINDS.index(each.kind)))
        for (name, kind), run in groupby(counted, lambda each: (each.format, each.kind)):
            group = list(run)
            ratios = [each.tokens / each.billed for each in group]
            report.add(
                f"{name}, {kind}: {len(group)} requests",
                100 * sum(each.is_close for each in group) / len(group),
                "% within 25 tokens or 10%",
                ours=f"median {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}",
                peer=f"{sum(each.is_under for each in group)} under",
            )
