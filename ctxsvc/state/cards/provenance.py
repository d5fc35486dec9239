"""Keeps cards in step with the messages that they were learned from."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctxsvc.base import jsontext, prefixes
from ctxsvc.base.moments import Moment
from ctxsvc.memory.card import Card, CardSource
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.lineage import Lineage
from ctxsvc.state.cards.stored import Texts, sources_of, with_sources
from ctxsvc.state.resident import Draft


class SourceFilter(NamedTuple):
    passes: Callable[[CardSource], bool]
    needles: list[bytes]  # a stored card holds one of these if any of its sources passes


def from_messages(session: str, times: Mapping[str, Moment]) -> SourceFilter:
    """The time tells a message from an earlier one of that id, as in a session that was deleted."""

    def passes(source: CardSource) -> bool:
        if source.session != session or (time := times.get(source.message)) is None:
            return False
        return source.time is None or not time.is_known or source.time == time.seconds

    return SourceFilter(passes, _needles([jsontext.dumps(session)]))


def under(prefix: str) -> SourceFilter:
    starts = [jsontext.dumps(start)[:-1] for start in prefixes.folders_of(prefix)]
    needles = _needles([jsontext.dumps(prefix), *starts])
    return SourceFilter(lambda source: prefixes.covers(prefix, source.session), needles)


def _needles(texts: list[bytes]) -> list[bytes]:
    """Format 2 has the name in the metadata, which is JSON within JSON."""
    nested = [jsontext.dumps(text.decode())[2:-1] for text in texts]
    return list(dict.fromkeys(texts + nested))


def cards_from(collection: Collection, wanted: SourceFilter) -> list[str]:
    rows = collection.rows_holding(wanted.needles)
    found = zip(collection.keys_of(np.array(rows, np.int64)), rows, strict=True)
    return [
        key for key, row in found if any(map(wanted.passes, sources_of(key, collection.read(row))))
    ]


def copies(collection: Collection, wanted: SourceFilter) -> set[CardSource]:
    """The sources that are the same messages as the wanted ones, in other sessions."""
    found = set()
    for key in cards_from(collection, wanted):
        sources = sources_of(key, collection.read(collection.row_of(key)))
        same = {(source.message, source.time) for source in filter(wanted.passes, sources)}
        found |= {s for s in sources if s.session and (s.message, s.time) in same}
    return {source for source in found if not wanted.passes(source)}


def add_sources(lineage: Lineage, key: str, more: Sequence[CardSource]) -> None:
    stats, texts = lineage[key]
    # A card that was put, not learned, stands by itself whatever becomes of these.
    known = sources_of(key, texts) or [CardSource()]
    if not set(more).issubset(known):
        lineage[key] = stats, with_sources(texts, [*known, *more])


def copy_sources(lineage: Lineage, copied: SourceFilter, fork: str) -> None:
    """Each message that was copied to the fork is a source there too."""
    for key in cards_from(lineage.collection, copied):
        sources = filter(copied.passes, lineage.card(key).sources)
        add_sources(lineage, key, [replace(source, session=fork) for source in sources])


def retract(lineage: Lineage, gone: SourceFilter, with_them: Container[CardSource] = ()) -> None:
    """A card goes with its last source. One that loses its newest may be overtaken by an older."""
    weakened = []
    for key in cards_from(lineage.collection, gone):
        stats, texts = lineage[key]
        sources = sources_of(key, texts)
        if left := [s for s in sources if not (gone.passes(s) or s in with_them)]:
            lineage[key] = stats, with_sources(_credited(texts, sources, left), left)
            weakened.append(key)
        else:
            lineage.drop(key)
    for key in weakened:
        lineage.sink(key)


def _credited(texts: Texts, before: list[CardSource], left: list[CardSource]) -> Texts:
    """Its metadata names its first source, which must be one that stands."""
    metadata = jsontext.loads(texts.metadata.encode() or b"{}")
    if before[0] == left[0] or metadata.get("source") != before[0].session:
        return texts
    return texts._replace(metadata=jsontext.dumps(metadata | left[0].as_metadata).decode())


def remove(collection: Collection, ids: Sequence[str]) -> Draft:
    lineage, named = Lineage(collection), list(collection.rows_of("ids", ids))
    return lineage.without(named + superseded(lineage, named))


def superseded(lineage: Lineage, removed: Sequence[str]) -> list[str]:
    """What those cards replaced, which goes with them, or an old fact would outlive the new one."""
    going, listed = list(removed), set(removed)
    for key in going:  # which grows as it goes
        for older in lineage.predecessors(key):
            if older not in listed and not _is_anothers(lineage.card(older), lineage.card(key)):
                listed.add(older)
                going.append(older)
    return going[len(removed) :]


def _is_anothers(card: Card, removed: Card) -> bool:
    """Whether a user stated it who is none of those that stated the removed card."""
    stated = [source for source in removed.sources if source.session or source.speaker]
    return bool(stated) and any(
        all(_differ(source, other) for other in stated) for source in card.sources
    )


def _differ(one: CardSource, other: CardSource) -> bool:
    """Users are told apart by their names, or by the folders that their sessions are in."""
    if one.speaker and other.speaker and one.speaker != other.speaker:
        return True
    shorter, longer = sorted([prefixes.folder_of(one.session), prefixes.folder_of(other.session)])
    return not longer.startswith(shorter)
