"""Each way to change a collection, as a draft."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.inline import COPIED_PER_READ, spend
from ctxsvc.base.records import to_record
from ctxsvc.errors import check_limit, invalid
from ctxsvc.history import summaries
from ctxsvc.history.extractive import ExtractiveSummarizer
from ctxsvc.memory.card import LARGEST_ACCESS_COUNT, LEVELS, CardBatch, check_distinct, shown_text
from ctxsvc.memory.exposure import LOW_EXPOSURE, Exposure
from ctxsvc.state.cards import reads
from ctxsvc.state.cards.collection import (
    DEFAULT_GRACE_PERIOD,
    Collection,
    Stats,
    Texts,
    card_item,
    card_items,
    texts_json,
)
from ctxsvc.state.model_answers import ModelNeeded, Question
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.store import Item

_IDS_REPORTED = 10_000
_CARD_COST = 128  # what a write to any card costs, as bytes of text
_TITLE_TOKENS = 12
_FENCES = "```", "~~~"
_SUMMARY_TOKENS = 16, 96  # the range of a quarter of the text


def _counter(collection: Collection) -> Callable[[str], int]:
    return collection.scope.reader.format("message", None).count


def configure(collection: Collection, exposure: Exposure | None, grace: float | None) -> Draft:
    given = {"exposure": exposure and to_record(exposure), "grace_period": grace}
    changed = {name: value for name, value in given.items() if value is not None}
    return Draft("updated", meta=collection.meta | changed)


def put(collection: Collection, batches: Sequence[CardBatch], now: float) -> Draft:
    ids = [key for batch in batches for key in batch.ids]
    check_distinct(ids)
    rows = collection.find(ids)
    growth = rows.count(-1)
    total, limit = collection.head.size + growth, collection.scope.limits.cards
    check_limit("cards", total, limit, "cards in the collection", "evict some, or split it")
    puts: list[Item] = []
    for batch in batches:
        checkpoint()
        place = len(puts)
        puts += _items(collection, batch, rows[place : place + len(batch.ids)], place, now)
    return Draft("put", puts, growth=growth)


def _items(
    collection: Collection, batch: CardBatch, rows: list[int], first_place: int, now: float
) -> Iterator[Item]:
    titles, abstracts, levels = batch.titles.copy(), batch.summaries.copy(), batch.levels.copy()
    made: list[Sequence[str]] = [()] * len(rows)
    first = collection.new_position(first_place)
    positions = list(range(first, first + len(rows)))
    for at, row in enumerate(rows):
        if row >= 0:
            positions[at] = collection.position(row)
            if titles[at] or abstracts[at]:
                new = Texts(batch.texts[at], titles[at], abstracts[at])
                new, levels[at] = _replacing(collection.read(row), new, levels[at])
                _, titles[at], abstracts[at], made[at] = new
    stats = collection.records(rows, absent=Stats(0, math.nan, 0.0, now, 0, 0, False))
    for name, (values, mask) in batch.given.items():
        np.copyto(stats[name], values, "unsafe", mask)
    texts = batch.texts, titles, abstracts
    stats["level"] = levels
    stats["tokens"] = list(map(_counter(collection), map(shown_text, levels, *texts)))
    return card_items(batch.ids, positions, stats, map(texts_json, *texts, made))


def _replacing(old: Texts, new: Texts, level: int) -> tuple[Texts, int]:
    """A card that was read, edited and put back must not go on showing its old text's summary."""
    echoed = [name for name in old.made if getattr(new, name) == getattr(old, name)]
    if not echoed or new.text == old.text:
        return new._replace(made=echoed), level
    title, summary = ("" if name in echoed else getattr(new, name) for name in ("title", "summary"))
    return Texts(new.text, title, summary), 0


def delete(collection: Collection, ids: Sequence[str]) -> Draft:
    gone = list(collection.rows_of("ids", ids))
    return Draft("removed", removes=gone, growth=-len(gone))


def record_access(collection: Collection, ids: Sequence[str], dwell: float, at: float) -> Draft:
    puts = []
    for key, row in collection.rows_of("ids", ids).items():
        old, texts = collection.stats(row), collection.texts[row]
        spend(_CARD_COST + len(texts) // (1 if old.level else COPIED_PER_READ))
        stats = old._replace(
            access_count=min(old.access_count + 1, LARGEST_ACCESS_COUNT),
            last_accessed=old.last_accessed if old.last_accessed > at else at,
            dwell=min(old.dwell + dwell, sys.float_info.max),
            tokens=_counter(collection)(collection.read(row).text) if old.level else old.tokens,
            level=0,
        )
        puts.append(card_item(key, collection.position(row), stats, texts))
    return Draft("accessed", puts)


@dataclass(frozen=True, kw_only=True, slots=True)
class Trim:
    below: float | None
    target_tokens: int | None
    limit: int | None
    dry_run: bool

    @property
    def is_unbounded(self) -> bool:
        return self.below is None and self.target_tokens is None and self.limit is None


class _Trimming:
    """Walks the cards that may be trimmed, least exposed first, until a bound is met."""

    def __init__(self, collection: Collection, trim: Trim, now: float) -> None:
        self.collection, self.trim, self.now = collection, trim, now
        live = collection.column("deleted") == 0
        self.before = self.tokens = int(collection.column("tokens").sum(where=live, dtype="i8"))
        self.ids: list[str] = []
        self.warnings: list[str] = []
        self.questions: list[Question] = []

    @property
    def has_met_target(self) -> bool:
        return self.trim.target_tokens is not None and self.tokens <= self.trim.target_tokens

    def cards(self) -> Iterator[tuple[str, int]]:
        collection, trim = self.collection, self.trim
        grace = collection.meta.get("grace_period", DEFAULT_GRACE_PERIOD)
        is_new = (collection.column("created_at") > self.now - grace) & (grace > 0)
        below = LOW_EXPOSURE if trim.is_unbounded else trim.below
        spare = collection.column("pinned") | is_new
        rows = reads.rank(collection, self.now, None, below, spare).indexes
        if not len(rows) and (young := int(is_new.sum(where=collection.column("deleted") == 0))):
            self.warnings.append(f"cards within the grace period are spared, and {young:,} are")
        for place in range(len(rows)):
            checkpoint()
            if self.has_met_target or len(self.ids) == trim.limit:
                return
            yield collection.ids.keys(rows[place : place + 1])[0], int(rows[place])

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
        raise invalid("trim", "has no bound; give below, target_tokens or limit")
    trimming = _Trimming(collection, trim, now)
    for key, row in trimming.cards():
        trimming.ids.append(key)
        trimming.tokens -= collection.stats(row).tokens
    return trimming.finish(Draft("removed", removes=trimming.ids, growth=-len(trimming.ids)))


def compact(collection: Collection, trim: Trim, now: float) -> Draft | Done:
    trimming, count = _Trimming(collection, trim, now), _counter(collection)
    puts: list[Item] = []
    for key, row in trimming.cards():
        stats = old = collection.stats(row)
        text, title, summary, made = before = collection.read(row)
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
            texts = texts_json(text, title, summary, made)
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
