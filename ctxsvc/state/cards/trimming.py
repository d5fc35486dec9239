"""Compaction and eviction, as drafts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import invalid
from ctxsvc.history import summaries
from ctxsvc.history.extractive import ExtractiveSummarizer
from ctxsvc.memory import retirement
from ctxsvc.memory.card import LEVELS, shown_text
from ctxsvc.memory.columns import Flags, Integers
from ctxsvc.memory.exposure import LOW_EXPOSURE
from ctxsvc.memory.metadata import Filter
from ctxsvc.memory.ranking import Ranking, cutoffs
from ctxsvc.state.cards import provenance, reads
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.lineage import Lineage
from ctxsvc.state.cards.stored import ALWAYS, PINNED, REPLACED, card_item, texts_json
from ctxsvc.state.model_answers import ModelNeeded, Question
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.store import Item

_IDS_REPORTED = 10_000
_TITLE_TOKENS = 12
_FENCES = "```", "~~~"
_SUMMARY_TOKENS = 16, 96  # the range of a quarter of the text


@dataclass(frozen=True, kw_only=True, slots=True)
class Trim:
    below: float | None
    target_tokens: int | None
    limit: int | None
    dry_run: bool
    where: Filter
    ids: Sequence[str] = ()  # empty for any card

    @property
    def is_unbounded(self) -> bool:
        return (self.below, self.target_tokens, self.limit) == (None, None, None) and not self.ids


class _Trimming:
    """Walks the cards that may be trimmed, in the order in which they go, until a bound is met."""

    def __init__(self, collection: Collection, trim: Trim, now: float) -> None:
        self.collection, self.trim, self.now = collection, trim, now
        self.is_replaced = collection.flagged(REPLACED)
        self._matching: Flags = collection.left_out(trim.where) == 0
        shown = self._matching & ~self.is_replaced
        self.before = self.tokens = int(collection.column("tokens").sum(where=shown, dtype="i8"))
        self.ids: list[str] = []
        self.warnings: list[str] = []
        self.questions: list[Question] = []

    @property
    def has_met_target(self) -> bool:
        return self.trim.target_tokens is not None and self.tokens <= self.trim.target_tokens

    def cards(self, *, with_replaced: bool) -> Iterator[tuple[str, int]]:
        asked = self._asked()
        rows = self._in_order(asked if with_replaced else asked & ~self.is_replaced)
        for place in range(len(rows)):
            checkpoint()
            if self.has_met_target or len(self.ids) == self.trim.limit:
                return
            yield self.collection.ids.keys(rows[place : place + 1])[0], int(rows[place])

    def _asked(self) -> Flags:
        """A card that has gone since it was ranked is passed over."""
        if not self.trim.ids:
            return self._matching
        named = np.zeros(len(self._matching), bool)
        named[[row for row in self.collection.find(self.trim.ids) if row >= 0]] = True
        return named & self._matching

    def _in_order(self, asked: Flags) -> Integers:
        collection, trim, now = self.collection, self.trim, self.now

        def rank(among: Flags, below: float) -> Ranking:
            return reads.rank(collection, now, None, below, {}, among)

        grace = collection.meta.get("grace_period", retirement.DEFAULT_GRACE_PERIOD)
        is_new = retirement.in_grace_period(collection.column("created_at"), now, grace)
        may_go = retirement.candidates(
            collection.flagged(PINNED | ALWAYS), self.is_replaced, is_new
        )
        _, below = cutoffs(None, LOW_EXPOSURE if trim.is_unbounded else trim.below)
        rows = may_go.among(asked).ranked(rank, below).indexes
        if not len(rows) and (young := int(is_new.sum(where=asked))):
            self.warnings.append(f"cards within the grace period are spared, and {young:,} are")
        return rows

    def finish(self, draft: Draft) -> Draft | Done:
        if self.trim.target_tokens is not None and not self.has_met_target:
            self.warnings.append("the token target is out of reach within the other bounds")
        draft.result = {
            "count": len(self.ids),
            "ids": self.ids[:_IDS_REPORTED],
            "tokens_before": self.before,
            "tokens_after": self.tokens,
            "warnings": list(dict.fromkeys(self.warnings)),
        }
        return Done(self.collection.head.revision, draft.result) if self.trim.dry_run else draft


def evict(collection: Collection, trim: Trim, now: float) -> Draft | Done:
    if trim.is_unbounded:
        raise invalid("trim", "has no bound; give below, target_tokens, limit or ids")
    trimming = _Trimming(collection, trim, now)
    live = []
    for key, row in trimming.cards(with_replaced=True):
        trimming.ids.append(key)
        if not trimming.is_replaced[row]:
            live.append(key)
            trimming.tokens -= collection.stats(row).tokens
    # `ids` or `where` may have left out a card that one of these replaced.
    lineage, taken = Lineage(collection), set(trimming.ids)
    for key in provenance.superseded(lineage, live):
        if key not in taken and not lineage[key][0].flags & (PINNED | ALWAYS):
            trimming.ids.append(key)
    return trimming.finish(lineage.without(trimming.ids))


def compact(collection: Collection, trim: Trim, now: float) -> Draft | Done:
    trimming, count = _Trimming(collection, trim, now), collection.count
    puts: list[Item] = []
    # The model never sees a replaced card, so shortening one saves nothing.
    for key, row in trimming.cards(with_replaced=False):
        stats = old = collection.stats(row)
        before = collection.read(row)
        text, title, summary, made = before[:4]
        for level in range(old.level + 1, len(LEVELS)):
            if level == 1:
                summary = summary or _summary(trimming, text, old.tokens)
            else:
                title = title or _title(text, count)
            tokens = count(shown_text(level, text, title, summary))
            # A step that saves nothing is passed over.
            if tokens < stats.tokens:
                trimming.tokens -= stats.tokens - tokens
                stats = stats._replace(tokens=tokens, level=level)
                if trim.target_tokens is None or trimming.has_met_target:
                    break
        if stats is not old:
            trimming.ids.append(key)
            if title != before.title:
                made = [*made, "title"]
            if summary != before.summary:
                made = [*made, "summary"]
            texts = texts_json(*before._replace(title=title, summary=summary, made=made))
            puts.append(card_item(key, collection.position(row), stats, texts))
    if trimming.questions:
        raise ModelNeeded(trimming.questions)
    return trimming.finish(Draft("compacted", puts))


def _summary(trimming: _Trimming, text: str, tokens: int) -> str:
    collection, warnings = trimming.collection, trimming.warnings
    least, most = _SUMMARY_TOKENS
    if tokens <= least:
        return ""
    format = collection.scope.reader.format("message", None)
    size = min(most, max(least, tokens // 4)) + summaries.summary_tokens(format, "")
    # Once the model has failed, waiting on it again for every card would take far too long.
    summarizer = None if len(warnings) > 2 else collection.scope.summarizer
    try:
        summary, problems = summaries.write(format, [text], size, summarizer)
    except ModelNeeded as needed:
        # An extractive one stands in, so that a single pass finds all that must be asked.
        trimming.questions += needed.questions
        summary, problems = summaries.write(format, [text], size, None)
    warnings += problems
    return summary


def _title(text: str, count: Callable[[str], int]) -> str:
    """The first line that says something, and after a very short one the lines that follow."""
    lines = [line.strip() for line in text[:4096].splitlines()]
    lines = [line for line in lines if any(map(str.isalnum, line)) and line[:3] not in _FENCES]
    is_title = bool(lines) and (lines[0][0] == "#" or len(lines[0].split()) > 2)
    title = " ".join(lines[:1] if is_title else lines).lstrip("# ")
    return ExtractiveSummarizer(count).head(title, _TITLE_TOKENS)
