"""The changes to a collection that a model's facts call for, gathered until they are one write."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ctxsvc.base import jsontext
from ctxsvc.memory.card import Card, CardSource, attribution, time_of
from ctxsvc.memory.facts import Fact, learner_of
from ctxsvc.memory.metadata import Metadata, parsed_metadata
from ctxsvc.search.bm25 import query_terms
from ctxsvc.state.cards import provenance
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.lineage import Lineage
from ctxsvc.state.cards.stored import LEARNED_ID, REPLACED, Stats, Texts, sources_of, with_sources
from ctxsvc.state.resident import POSITION_BITS

_LONGEST_SHOWN = 1000  # characters


class Overtaken(Exception):
    """A card that the model judged, or a message that it read, has changed since."""


class Origin(NamedTuple):
    """The conversation that facts are learned from."""

    session: str  # empty for a list of messages
    order: Mapping[str, int]  # of its messages, by id
    undated_at: float  # the time that counts for a message which has none


class _New(NamedTuple):
    text: str
    heir_of: str = ""  # the card whose use and metadata it takes over
    is_rest: bool = False  # it is what still holds of that card, and so has that card's sources


class Lesson:
    """`metadata` goes on each new card. Their ids follow from the collection's `revision`."""

    def __init__(self, origin: Origin, metadata: Metadata, revision: int) -> None:
        self._origin = origin
        self._metadata = metadata
        self._revision = revision
        self._new: dict[str, _New] = {}  # by the id that each will have
        self._sources = defaultdict[str, list[CardSource]](list)  # that each card gains
        self._undated: set[CardSource] = set()
        self._successors: dict[str, str] = {}
        self._late: set[str] = set()  # cards that are older than those they were said to replace
        self._judged: dict[str, Card] = {}  # stored cards, as the model saw them
        self._known: list[str] = []
        self._shown: set[str] = set()

    def to_show(self, stored: Sequence[Card]) -> list[Card]:
        """The cards as they would be by now, the newest first."""
        cards = [*map(self._card, reversed(self._new)), *stored]
        # One that is too long to show could not be replaced without losing the rest of it.
        return [
            card
            for card in cards
            if card.id not in self._successors and len(card.text) <= _LONGEST_SHOWN
        ]

    def _card(self, key: str) -> Card:
        """A card that is new or was judged, with its sources and time as they would be by now."""
        new, gained = self._new.get(key), self._sources[key]
        if new is not None and not new.is_rest:
            times = [source.time or 0.0 for source in gained]
            return Card(key, new.text, stated_at=max(times), sources=gained)
        old = self._judged[key] if new is None else self._card(new.heir_of)
        times = [time_of(old), *(source.time or 0.0 for source in gained)]
        text = old.text if new is None else new.text
        return Card(key, text, stated_at=max(times), sources=[*old.sources, *gained])

    def take(self, facts: Sequence[Fact], shown: Sequence[Card]) -> None:
        """The facts are those of one reply, in its order."""
        stored = {card.id: card for card in shown if card.id not in self._new}
        self._shown.update(stored)
        twins = {(_wording(c.text), attribution(time_of(c), c.sources)[1]): c.id for c in shown}
        became: dict[int, str] = {}  # the card of each fact, by its place in the reply
        heirs: dict[str, Fact] = {}  # for each card, the fact that replaced it

        def twin_of(fact: Fact) -> str | None:
            if not fact.text:
                return fact.card
            wording = _wording(fact.text)
            return twins.get((wording, fact.speaker)) or twins.get((wording, ""))

        def turn(fact: Fact) -> tuple[bool, int]:
            """One that restates its card comes last, to be kept if another fact replaces that."""
            restates = fact.action == "replace" and twin_of(fact) == fact.card
            return restates, self._origin.order[fact.source.id] if fact.source else 0

        for fact in sorted(facts, key=turn):
            twin = twin_of(fact)
            for key in {fact.card, twin or ""} & stored.keys():
                self._judged.setdefault(key, stored[key])
            if twin in self._successors and fact.text:  # this reply has since replaced it
                twin = None
            older = became.get(fact.updates, fact.card if fact.action == "replace" else "")
            while older in self._successors and not _splits(heirs.get(older), fact):
                older = self._successors[older]  # it changed more than once
            became[fact.place] = key = twin or self._add(_New(fact.text, older))
            twins[_wording(fact.text), fact.speaker] = key
            self._credit(key, fact)
            if older not in ("", key):
                self._supersede(older, key, fact.rest)
                if self._successors.get(older) == key:
                    heirs[older] = fact

    def _add(self, new: _New) -> str:
        seed = f"{self._revision}\0{len(self._new)}\0{new.text}".encode()
        self._new[key := LEARNED_ID + hashlib.sha256(seed).hexdigest()[:12]] = new
        return key

    def _credit(self, key: str, fact: Fact) -> None:
        if key not in self._new:
            self._known.append(key)
        if (said := fact.source) is None:
            return
        session, is_dated = self._origin.session, said.time is not None and said.time.is_known
        time = said.time if said.time and is_dated else (self._origin.undated_at, 0)
        source = CardSource(session, said.id, fact.speaker, *time)
        if not is_dated:
            self._undated.add(source)
        # A list may be sent again and again, and with no time it says nothing new of such a card.
        known = self._judged.get(key)
        stands_alone = known and not (known.sources and all(s.session for s in known.sources))
        if session or is_dated or not stands_alone:
            self._sources[key].append(source)

    def _supersede(self, older: str, key: str, rest: str) -> None:
        """The model says that one replaces the other. Their times say which."""
        if self._is_before(self._card(key), self._card(older)):
            if self._link(key, older):
                self._late.add(key)
        elif self._link(older, key) and rest:
            self._add(_New(rest, older, is_rest=True))

    def _link(self, key: str, successor: str) -> bool:
        """A card that one reply splits into several facts names the first of them."""
        last = successor
        while last in self._successors:
            last = self._successors[last]
        if key in self._successors or last == key:
            return False
        self._successors[key] = successor
        return True

    def _is_before(self, card: Card, other: Card) -> bool:
        """Within one conversation, order decides what times cannot."""
        session, order, _ = self._origin
        own, others = (
            [order[s.message] for s in each.sources if s.session == session and s.message in order]
            for each in (card, other)
        )
        is_undated = not self._undated.isdisjoint(card.sources)
        if session and own and others and (is_undated or time_of(card) == time_of(other)):
            return max(own) < max(others)
        return time_of(card) < time_of(other)

    def applied(self, collection: Collection, now: float) -> Lineage:
        """Raises `Overtaken`."""
        lineage = Lineage(collection)
        if self._origin.session and self._has_missed_a_card(collection):
            raise Overtaken
        for key, seen in self._judged.items():
            card = lineage.card(key) if key in lineage else None
            if card is None or card.text != seen.text or card.replaced_by:
                raise Overtaken
            if time_of(card) != time_of(seen) and key in self._successors:
                raise Overtaken
            provenance.add_sources(lineage, key, self._sources[key])
        again = {key for key in self._late if self._is_behind_already(lineage, key)}
        for key, new in self._new.items():
            if key in lineage:
                raise Overtaken
            lineage[key] = self._new_card(lineage, key, new, now)
        for key, successor in self._successors.items():
            (lineage.insert_behind if key in self._late else lineage.replace)(key, successor)
        for key in again:
            lineage.drop(key)
        return lineage

    def _has_missed_a_card(self, collection: Collection) -> bool:
        """Whether another chat of this user's has since taught a card that may be on one topic."""
        first = collection.column("position").searchsorted(self._revision + 1 << POSITION_BITS)
        rows = first + np.flatnonzero(collection.column("deleted")[first:] == 0)
        words = {word for new in self._new.values() for word in query_terms(new.text).words}
        learner = learner_of(self._origin.session, collection.name)
        for key, row in zip(collection.keys_of(rows), rows.tolist(), strict=True):
            texts = collection.read(row)
            sessions = [source.session for source in sources_of(key, texts) if source.session]
            is_own = learner in [learner_of(session, collection.name) for session in sessions]
            is_unseen = not (key in self._shown or texts.replaced_by)
            if is_own and is_unseen and not words.isdisjoint(query_terms(texts.text).words):
                return True
        return False

    def _is_behind_already(self, lineage: Lineage, key: str) -> bool:
        """Whether a late fact's message has been learned before, into the same line of cards."""
        sources = set(self._sources[key])
        older = map(lineage.card, lineage.behind(self._successors[key]))
        return key in self._new and any(sources.issubset(card.sources) for card in older)

    def _new_card(self, lineage: Lineage, key: str, new: _New, now: float) -> tuple[Stats, Texts]:
        stats, old = Stats(0, math.nan, 0.0, now, 0, 0, 0), Texts("", "", "")
        if new.heir_of and key not in self._late:
            stats, old = lineage[new.heir_of]
        texts, sources = Texts(new.text, "", "", (), old.metadata), self._sources[key]
        if new.is_rest:
            sources = [*(sources_of(new.heir_of, old) or [CardSource()]), *sources]
            # Its own `created_at` would make it look new.
            texts = texts._replace(stated_at=old.stated_at)
            sources = [
                each if each.time is not None else replace(each, time=stats.created_at)
                for each in sources
            ]
        else:
            metadata = jsontext.loads(old.metadata.encode() or b"{}")
            metadata |= sources[0].as_metadata | self._metadata
            texts = texts._replace(metadata=jsontext.dumps(metadata).decode())
            parsed_metadata("metadata", texts.metadata)  # past its limits, it could not be read
        tokens, flags = lineage.collection.count(new.text), stats.flags & ~REPLACED
        stats = stats._replace(created_at=now, tokens=tokens, level=0, flags=flags)
        return stats, with_sources(texts, sources)

    def result(self) -> dict[str, Any]:
        known = list(dict.fromkeys(self._known))
        return {"added": list(self._new), "replaced": list(self._successors), "known": known}


def _splits(heir: Fact | None, fact: Fact) -> bool:
    """Whether two facts that replace one card are about different parts of it."""
    return heir is not None and (heir.source == fact.source or bool(heir.rest))


def _wording(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".")
