"""Our counts of recorded requests, against the input tokens that providers billed for them."""

import json
from collections.abc import Iterator
from statistics import fmean, median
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
    with report.table("requests"):
        for work, kinds in (
            ("Text, tools or a schema", JUDGED),
            ("Media", ("media",)),
            ("Sealed reasoning", ("sealed",)),
        ):
            group = [each for each in counted if each.kind in kinds]
            columns = {
                "Number": f"{len(group):,}",
                "Median ratio": f"{median(each.tokens / each.billed for each in group):.2f}×",
                "Close": f"{fmean(each.is_close for each in group):.1%}",
                "Under": f"{sum(each.is_under for each in group)}",
            }
            report.figures(work, columns)
