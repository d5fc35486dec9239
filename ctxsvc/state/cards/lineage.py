"""Which card replaced which, as it changes when cards are added, taken back or removed.

A line of cards runs from the oldest statement of a fact to the newest, each naming the next in
`replaced_by`. Only the newest is found.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctxsvc.base.inline import spend
from ctxsvc.memory.card import Card, time_of
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.stored import (
    ALWAYS,
    PINNED,
    REPLACED,
    Stats,
    Texts,
    card_item,
    card_of,
    texts_json,
)
from ctxsvc.state.cards.writes import check_growth
from ctxsvc.state.resident import Draft

_CARD_COST = 128  # what reading any card costs, as bytes of text


class Lineage:
    """The collection as it would be after some changes, which then become one draft."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._changed: dict[str, tuple[Stats, Texts]] = {}
        self._gone: dict[str, None] = {}
        self._by_successor: defaultdict[str, dict[str, None]] | None = None

    def __contains__(self, key: str) -> bool:
        return key in self._changed or (key not in self._gone and self.collection.row_of(key) >= 0)

    def __getitem__(self, key: str) -> tuple[Stats, Texts]:
        if key in self._changed:
            return self._changed[key]
        row = self.collection.row_of(key)
        return self.collection.stats(row), self.collection.read(row)

    def __setitem__(self, key: str, card: tuple[Stats, Texts]) -> None:
        """It must not change `replaced_by`."""
        self._changed[key] = card

    def card(self, key: str) -> Card:
        return card_of(key, *self[key])

    def successor(self, key: str) -> str:
        return self[key][1].replaced_by

    def predecessors(self, key: str) -> list[str]:
        return [each for each in self._predecessors.get(key, ()) if each not in self._gone]

    @property
    def _predecessors(self) -> defaultdict[str, dict[str, None]]:
        if self._by_successor is None:
            rows = np.flatnonzero(self.collection.flagged(REPLACED))
            spend(_CARD_COST * len(rows))
            self._by_successor = defaultdict(dict)
            for key, row in zip(self.collection.keys_of(rows), rows.tolist(), strict=True):
                self._by_successor[self.collection.read(row).replaced_by][key] = None
        return self._by_successor

    def behind(self, key: str) -> list[str]:
        """Every card that it replaced, and that those did."""
        line, seen = [key], {key}
        for each in line:  # which grows as it goes
            line += (earlier := [older for older in self.predecessors(each) if older not in seen])
            seen.update(earlier)
        return line[1:]

    def _link(self, key: str, successor: str) -> None:
        """With no successor, the card is found again."""
        stats, texts = self[key]
        self._predecessors[texts.replaced_by].pop(key, None)
        self._predecessors[successor][key] = None
        flags = stats.flags | REPLACED if successor else stats.flags & ~REPLACED
        self._changed[key] = stats._replace(flags=flags), texts._replace(replaced_by=successor)

    def replace(self, key: str, successor: str) -> None:
        """The successor becomes pinned or `always` if the card was."""
        stats, texts = self[successor]
        inherited = self[key][0].flags & (PINNED | ALWAYS)
        self._changed[successor] = stats._replace(flags=stats.flags | inherited), texts
        self._link(key, successor)

    def insert_behind(self, key: str, newer: str) -> None:
        """For an old statement that is learned late. It takes its place in the line by its time."""
        earlier, sources = self.predecessors(newer), set(self.card(key).sources)
        self.replace(key, newer)
        if len(earlier) == 1 and sources.isdisjoint(self.card(earlier[0]).sources):
            self._link(earlier[0], key)
            self.sink(key)

    def sink(self, key: str) -> None:
        """Moves a card behind those that it replaced, for as long as they are newer than it."""
        passed = {key}  # a put can link cards in a circle
        while earlier := [self.card(each) for each in self.predecessors(key) if each not in passed]:
            newest = max(earlier, key=time_of)
            if time_of(newest) <= time_of(self.card(key)):
                return
            passed.add(newest.id)
            for each in self.predecessors(newest.id):
                self._link(each, key)
            self._link(newest.id, self.successor(key))
            self.replace(key, newest.id)

    def drop(self, key: str) -> None:
        """The cards that it replaced take its place."""
        for each in self.predecessors(key):
            successor = self.successor(key)
            self._link(each, "" if successor == each else successor)
        self._changed.pop(key, None)
        self._gone[key] = None

    def without(self, keys: Sequence[str]) -> Draft:
        for key in keys:
            self.drop(key)
        return replace(self.draft(), event="removed")

    @property
    def has_changes(self) -> bool:
        return bool(self._changed or self._gone)

    def draft(self) -> Draft:
        collection = self.collection
        rows: Sequence[int] = collection.find(self._changed)
        gone = [key for key in self._gone if collection.row_of(key) >= 0]
        check_growth(collection, growth := rows.count(-1) - len(gone))
        puts, reworded = [], []
        for place, (row, (key, card)) in enumerate(zip(rows, self._changed.items(), strict=True)):
            stats, texts = card
            position = collection.position(row) if row >= 0 else collection.new_position(place)
            puts.append(card_item(key, position, stats, texts_json(*texts)))
            if row >= 0 and texts.replaced_by:
                reworded.append(key)  # it is no longer searched, so its vector is of no use
        return Draft("put", puts, gone, growth, reworded=reworded)
