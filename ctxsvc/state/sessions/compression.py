"""Rolls a session's summary forward. The summary is stored beside the originals, which stay."""

from dataclasses import dataclass, replace

from ctxsvc._core.marks import between
from ctxsvc.base.outside_models import Summarizer
from ctxsvc.errors import invalid
from ctxsvc.history import strategies, summaries
from ctxsvc.history.format import Format
from ctxsvc.history.options import DEFAULT_OPTIONS
from ctxsvc.history.selection import Summary
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.sessions.session import Session

_NO_GAIN = "a summary would be no smaller than what it replaces, so none was made"
_NOTHING_NEW = "there are no messages to add to the summary"
OVERTAKEN = {"again": True}  # the result when the source changed while it was being summarized


def _is_outgrown(session: Session, chosen_by: int | None) -> bool:
    """A strategy that switches does so by `chosen_by` messages, or by those after the summary."""
    settings, summary = session.notes.settings, session.notes.summary
    options = settings.options or DEFAULT_OPTIONS
    count = len(session.ids) - (summary.covers if summary else 0)
    strategy = strategies.resolved(settings.strategy or "auto", options, chosen_by or count)
    needs_it = chosen_by is None or strategy.summarizes(options)
    return needs_it and strategy.is_outgrown(count, options)


def has_outgrown(session: Session) -> bool:
    """`should_compress` for the messages after the summary."""
    return _is_outgrown(session, None)


def is_due(session: Session) -> bool:
    """A selection switches by the whole length, and must then find its summary ready."""
    if session.notes.settings.strategy is None:
        return False
    return has_outgrown(session) or _is_outgrown(session, len(session.ids))


@dataclass(frozen=True, slots=True)
class SummaryInput:
    """What a summary is made from, taken so that the session is free while a model writes it."""

    format: Format
    earlier: Summary | None
    messages: list[bytes]
    passages: list[str]
    tokens: int
    most: int

    def summarized(self, summarizer: Summarizer | None) -> tuple[str, list[str]]:
        """The text, and any warnings."""
        return summaries.write(self.format, self.passages, self.most, summarizer)


def source_of(session: Session, keep_recent: int | None, growth: int) -> SummaryInput | str:
    """Or why there is none. One that was refused must first grow by `growth` times."""
    settings, earlier = session.notes.settings, session.notes.summary
    options, conversation = settings.options or DEFAULT_OPTIONS, session.conversation(settings)
    if keep_recent is None:
        keep_recent = strategies.TABLE[settings.strategy or "auto"].keep_recent(options)
    start = earlier.covers if earlier else 0
    others = between(conversation.non_system, start, len(conversation))
    older = max(0, len(others) - keep_recent)
    # A tool round stays whole on one side of the boundary.
    while 0 < older < len(others) and conversation.needs_after[others[older - 1]] == others[older]:
        older -= 1
    if not older:
        return _NOTHING_NEW
    entries = [conversation.entries[index] for index in others[:older]]
    tokens = sum(entry.tokens for entry in entries)
    tokens += summaries.cost_of(conversation, earlier) if earlier else 0
    if tokens <= session.notes.refused_tokens * growth:
        return _NO_GAIN
    most = options.summary_max_tokens
    if settings.max_tokens is not None:
        most = summaries.allowance(options, settings.max_tokens)
    covered = session.messages[: others[older - 1] + 1]
    passages = summaries.passages(earlier, entries)
    most = min(most, max(48, tokens * 3 // 4))
    return SummaryInput(conversation.format, earlier, covered, passages, tokens, most)


def left_alone(session: Session, why: str) -> Done:
    return Done(session.head.revision, {"warnings": [why]})


def rolled(session: Session, source: SummaryInput, written: tuple[str, list[str]]) -> Draft | Done:
    (text, warnings), covers, notes = written, len(source.messages), session.notes
    if notes.summary != source.earlier or session.messages[:covers] != source.messages:
        return Done(session.head.revision, OVERTAKEN)
    if not text or summaries.summary_tokens(source.format, text) >= source.tokens:
        refused = replace(notes, refused_tokens=source.tokens).item()
        return Draft("updated", [refused], result={"warnings": [*warnings, _NO_GAIN]})
    stored = with_summary(session, Summary(text, covers=covers))
    stored.result["warnings"] = warnings
    return stored


def with_summary(session: Session, summary: Summary) -> Draft:
    if summary.covers > len(session.ids):
        problem = f"covers {summary.covers} messages, but the session has {len(session.ids)}"
        raise invalid("summary", f"{problem}; lower covers")
    made = replace(summary, made_at=len(session.ids))
    return Draft("compressed", [replace(session.notes, summary=made, refused_tokens=0).item()])
