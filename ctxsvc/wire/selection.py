"""Selections on the wire, whole or as a change against a list that the other side has."""

from typing import Any

import numpy as np

from ctxsvc._core.marks import picked, runs
from ctxsvc.adapters.models.embedders import SuppliedVectors
from ctxsvc.base import checks, jsontext
from ctxsvc.base.lazy import LazySequence
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.decisions import Decision, Decisions, Mark, Scores, fate_of
from ctxsvc.history.plan import Plan
from ctxsvc.history.selection import Summary
from ctxsvc.v1 import selection_pb2
from ctxsvc.wire.messages import format_name, format_number, write_transcript

NEW = -1
_NUMBERS_PER_ITEM = 32
_FATES = {mark.value: selection_pb2.Fate.Value(f"FATE_{fate_of(mark).upper()}") for mark in Mark}


def write_summary(into: selection_pb2.Summary, summary: Summary | None) -> None:
    if summary is not None:
        checks.instance("summary", summary, Summary)
        into.text, into.covers, into.made_at = summary.text, summary.covers, summary.made_at


def read_summary(holder: Any) -> Summary | None:
    if not holder.HasField("summary"):
        return None
    summary = holder.summary
    try:
        return Summary(summary.text, covers=summary.covers, made_at=summary.made_at)
    except InvalidArgument as error:
        raise error.at("summary") from None


def write_vectors(into: selection_pb2.Vectors, vectors: SuppliedVectors) -> None:
    into.query.extend(vectors.query.tolist())
    into.messages.extend(vectors.messages.ravel().tolist())


def read_vectors(vectors: selection_pb2.Vectors) -> SuppliedVectors:
    query, rows = np.array(vectors.query, np.float32), np.array(vectors.messages, np.float32)
    if not len(query) or len(rows) % len(query):
        raise invalid(
            "vectors", "has uneven lengths; give each message as many numbers as the query"
        )
    return SuppliedVectors(rows.reshape(-1, len(query)), query)


def items_in(plan: Plan, typed: bool) -> int:
    """How much a reply has to build. JSON is only joined, where each typed message is built."""
    numbers = len(plan.kept) + (len(plan.scores.values) if plan.scores else 0)
    return numbers // _NUMBERS_PER_ITEM + (len(plan.kept) if typed else 0)


def write_plan(into: selection_pb2.Selection, plan: Plan, decisions: bool = True) -> None:
    """Everything but the messages."""
    into.kept.extend(plan.kept)
    into.tokens, into.estimated = plan.billed_tokens, plan.estimated
    into.strategy, into.format = plan.strategy, format_number(plan.format.name)
    into.unchanged_prefix = plan.unchanged_prefix
    if plan.warnings:
        into.warnings.extend(plan.warnings)
    if plan.summary:
        write_summary(into.summary, plan.summary)
    if decisions:
        write_decisions(into, plan.marks, plan.scores)


def write_decisions(into: selection_pb2.Selection, marks: bytearray, scores: Scores | None) -> None:
    add = into.decisions.add
    for start, count, mark in runs(marks):
        add(start=start, count=count, fate=_FATES[mark], reason=mark)
    if scores:
        into.scores.MergeFrom(selection_pb2.ScoreTable(**scores._asdict()))


def write_edits(
    into: selection_pb2.Selection, plan: Plan, given: list[Any], messages: list[Any], typed: bool
) -> None:
    """The messages as a change against the request's."""
    sources, new = plan.kept, []
    if plan.edits or plan.additions or plan.has_breakpoints:
        sources = plan.sources(NEW)
        for position, message in enumerate(messages):
            if sources[position] == NEW or message is not given[sources[position]]:
                sources[position] = NEW
                new.append(message if type(message) is bytes else jsontext.dumps(message))
    into.sources.extend(sources)
    write_transcript(into.messages, new, typed)


def write_change(
    into: selection_pb2.Selection, base: list[bytes], messages: list[bytes], typed: bool
) -> None:
    """The messages as a change against an earlier selection's."""
    if messages[: len(base)] == base:
        new = messages[len(base) :]
        sources = [*range(len(base)), *[NEW] * len(new)]
    else:
        places = dict(zip(base, range(len(base)), strict=True))
        sources = [places.get(message, NEW) for message in messages]
        new = [message for message in messages if message not in places]
    into.sources.extend(sources)
    write_transcript(into.messages, new, typed)


def applied(selection: selection_pb2.Selection, base: list[Any], new: list[Any]) -> list[Any]:
    """The whole list, given the base and the selection's own messages."""
    sources, arrivals = selection.sources[:], iter(new)
    if not new:
        return picked(base, sources)
    return [next(arrivals) if source == NEW else base[source] for source in sources]


class _SentDecisions(LazySequence[Decision]):
    """Most callers never look at them, so they are decoded at the first look."""

    def __init__(self, selection: selection_pb2.Selection) -> None:
        self._selection = selection
        self._known: Decisions | None = None

    @property
    def _decoded(self) -> Decisions:
        if self._known is None:
            self._known = self._decode()
        return self._known

    def _decode(self) -> Decisions:
        selection = self._selection
        marks = b"".join([bytes([run.reason]) * run.count for run in selection.decisions])
        table = selection.scores
        return Decisions(marks, Scores(tuple(table.parts), table.indexes[:], table.values[:]))

    def __len__(self) -> int:
        return len(self._decoded)

    def _item(self, index: int) -> Decision:
        return self._decoded[index]


def read_fields(selection: selection_pb2.Selection) -> dict[str, Any]:
    """Every field of a `Selection` but its messages."""
    return {
        "kept": selection.kept[:],
        "tokens": selection.tokens,
        "estimated": selection.estimated,
        "strategy": selection.strategy,
        "format": format_name(selection.format),
        "summary": read_summary(selection),
        "unchanged_prefix": selection.unchanged_prefix,
        "decisions": _SentDecisions(selection),
        "warnings": selection.warnings[:],
    }
