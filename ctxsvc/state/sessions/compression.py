"""Rolls a session's summary forward. The summary is stored beside the originals, which stay."""

import asyncio
import logging
from dataclasses import dataclass, replace

from ctxsvc.errors import Error, invalid
from ctxsvc.history import summarize
from ctxsvc.history.budget import between
from ctxsvc.history.format import Format
from ctxsvc.history.options import DEFAULT_OPTIONS, adaptive_choice, should_compress
from ctxsvc.history.selection import Summary
from ctxsvc.state.resident import NO_GUARD, Done, Draft, Guard
from ctxsvc.state.residents import Residents
from ctxsvc.state.scope import Scope
from ctxsvc.state.sessions.session import Session

log = logging.getLogger("ctxsvc")

_NO_GAIN = "a summary would be no smaller than what it replaces, so none was made"
_NOTHING_NEW = "there are no messages to add to the summary"
_BACKGROUND_JOBS = 4


def has_outgrown(session: Session, strategy: str | None, more: int = 0) -> bool:
    """`should_compress` for the messages after the summary, and `more` that are to be appended."""
    if strategy is None or strategy in ("auto", "stable", "recall"):
        return False
    summary, options = session.notes.summary, session.notes.settings.options
    count = len(session.ids) + more - (summary.covers if summary else 0)
    return should_compress(count, strategy=strategy, options=options)


def is_due(session: Session, more: int = 0) -> bool:
    """`adaptive` chooses by the whole length, and must then find its summary ready."""
    settings = session.notes.settings
    if settings.strategy == "adaptive":
        chosen = adaptive_choice(len(session.ids) + more, settings.options or DEFAULT_OPTIONS)
        if chosen == "summary" and has_outgrown(session, chosen, more):
            return True
    return has_outgrown(session, settings.strategy, more)


@dataclass(frozen=True, slots=True)
class _Source:
    """What a summary is made from, taken so that the session is free while a model writes it."""

    format: Format
    earlier: Summary | None
    messages: list[bytes]
    passages: list[str]
    tokens: int
    most: int


def _source(session: Session, keep_recent: int | None, growth: int) -> _Source | str:
    settings, earlier = session.notes.settings, session.notes.summary
    options, conversation = settings.options or DEFAULT_OPTIONS, session.conversation(settings)
    if keep_recent is None:
        keep_recent = {
            "sliding_window": options.sliding_window.window_size,
            "relevance": options.relevance.top_k,
        }.get(settings.strategy or "", options.summary.keep_recent)
    start = earlier.covers if earlier else 0
    others = between(conversation.others, start, len(conversation))
    older = max(0, len(others) - keep_recent)
    # A tool round stays whole on one side of the boundary.
    while 0 < older < len(others) and conversation.after[others[older - 1]] == others[older]:
        older -= 1
    if not older:
        return _NOTHING_NEW
    entries = [conversation.entries[index] for index in others[:older]]
    tokens = sum(entry.tokens for entry in entries)
    tokens += summarize.cost_of(conversation, earlier) if earlier else 0
    if tokens <= session.notes.refused_tokens * growth:
        return _NO_GAIN
    most = options.summary_max_tokens
    if settings.max_tokens is not None:
        most = summarize.allowance(options, settings.max_tokens)
    covered = session.messages[: others[older - 1] + 1]
    passages = summarize.passages(earlier, entries)
    most = min(most, max(48, tokens * 3 // 4))
    return _Source(conversation.format, earlier, covered, passages, tokens, most)


class Compressor:
    def __init__(self, residents: Residents) -> None:
        self._residents = residents
        self._jobs: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._turn = asyncio.Semaphore(_BACKGROUND_JOBS)

    async def compress(
        self, scope: Scope, name: str, guard: Guard, keep_recent: int | None, growth: int = 1
    ) -> Done:
        """A source that was refused is not tried again until it has grown by `growth` times."""
        residents = self._residents
        while True:
            async with residents.open(scope, Session, name) as session:
                source = await residents.workers.run(
                    True, lambda: _source(session, keep_recent, growth)
                )
            done = await self._store(scope, name, guard, source)
            if not done.result.get("again"):
                return done

    async def _store(self, scope: Scope, name: str, guard: Guard, source: _Source | str) -> Done:
        text, warnings = "", list[str]()
        if isinstance(source, _Source):
            text, warnings = await self._residents.workers.run(
                True,
                lambda: summarize.write(
                    source.format, source.passages, source.most, scope.summarizer
                ),
            )

        def draft(session: Session) -> Draft | Done:
            if isinstance(source, str):
                return Done(session.head.revision, {"warnings": [source]})
            covers, notes = len(source.messages), session.notes
            if notes.summary != source.earlier or session.messages[:covers] != source.messages:
                return Done(session.head.revision, {"again": True})
            if not text or summarize.summary_tokens(source.format, text) >= source.tokens:
                refused = replace(notes, refused_tokens=source.tokens).item()
                return Draft("updated", [refused], result={"warnings": [*warnings, _NO_GAIN]})
            stored = with_summary(session, Summary(text, covers=covers))
            stored.result["warnings"] = warnings
            return stored

        return await self._residents.write(scope, Session, name, guard, draft)

    def start(self, scope: Scope, name: str) -> None:
        """Compresses in the background, if that is due and not already under way."""
        if (scope.tenant, name) not in self._jobs:
            self._jobs[scope.tenant, name] = asyncio.create_task(self._run(scope, name))

    async def _run(self, scope: Scope, name: str) -> None:
        try:
            async with self._turn:
                seen = None
                while True:
                    async with self._residents.open(scope, Session, name) as session:
                        if session.head.revision == seen or not is_due(session):
                            return
                        seen = session.head.revision
                    await self.compress(scope, name, NO_GUARD, None, growth=2)
        except Error as error:
            log.warning("background compression stopped", extra={"reason": error.reason})
        finally:
            del self._jobs[scope.tenant, name]

    async def close(self) -> None:
        jobs = list(self._jobs.values())
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)


def with_summary(session: Session, summary: Summary) -> Draft:
    if summary.covers > len(session.ids):
        problem = f"covers {summary.covers} messages, but the session has {len(session.ids)}"
        raise invalid("summary", f"{problem}; lower covers")
    made = replace(summary, made_at=len(session.ids))
    return Draft("compressed", [replace(session.notes, summary=made, refused_tokens=0).item()])
