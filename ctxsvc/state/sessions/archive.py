"""Copies of several sessions, under one index."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.signals import add_up, near_best
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.moments import Moment
from ctxsvc.errors import InvalidArgument, StoreUnusable
from ctxsvc.history.conversation.entry import OWN_LABELS, SYSTEM, Entry
from ctxsvc.history.conversation.message_index import WEIGHTS, MessageIndex
from ctxsvc.search.words import telling_words
from ctxsvc.state.leases import apply_snapshot
from ctxsvc.state.scope import Scope
from ctxsvc.state.sessions.said import own_time
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.store import Head, Snapshot

_MOST_CLEARED = 2000  # messages. Taking more out of the index is slower than building it again.
_WEAK_MATCH = 0.5  # of the best score
_ROW_BYTES = 128
_NEVER_READ = Head()


class PastMessage(NamedTuple):
    session: str
    id: str
    place: int
    entry: Entry
    time: Moment

    @property
    def order(self) -> tuple[float, str, int]:
        """By time. One that has none is older than any other."""
        return self.time.seconds if self.time.is_known else -np.inf, self.session, self.place


@dataclass(slots=True, eq=False)
class _Copy:
    session: Session
    head: Head
    entries: list[Entry] = field(default_factory=list)
    nbytes: int = 0
    # Of its messages, the first `seen` have been offered to the index, which took these.
    seen: int = 0
    indexed: list[Entry] = field(default_factory=list)
    first_row: int = 0

    def message(self, index: int) -> PastMessage:
        session, entry = self.session, self.entries[index]
        if not (time := session.time(index)).is_known:
            time = own_time(entry, session.messages[index]) or time
        return PastMessage(session.name, session.ids[index], index, entry, time)


class Archive:
    """Each session is one run of the index's rows. It grows in place only if it is the last.

    Call `update_index` between changing it and searching it.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._copies: dict[str, _Copy] = {}
        self._copy_bytes = 0
        self.unreadable: set[str] = set()
        self._start_index()

    def _start_index(self) -> None:
        self._index = MessageIndex()
        self._rows: list[tuple[_Copy, int] | None] = []
        self._is_live = bytearray()
        self._last: _Copy | None = None
        self._to_clear: list[tuple[int, list[Entry]]] = []
        self._cleared_rows = 0
        self._to_write = dict(self._copies)
        for copy in self._copies.values():
            copy.seen, copy.indexed = 0, []

    @property
    def names(self) -> Collection[str]:
        return self._copies.keys()

    def head_of(self, name: str) -> Head:
        return copy.head if (copy := self._copies.get(name)) else _NEVER_READ

    def take_in(self, name: str, snapshot: Snapshot) -> None:
        if snapshot.whole:
            self.remove(name)
            self._copies[name] = _Copy(Session(self._scope, name), snapshot.head)
        copy = self._copies[name]
        session, copy.head, earlier = copy.session, snapshot.head, copy.entries
        try:
            apply_snapshot(session, snapshot)
            copy.entries = [*session.conversation(session.notes.settings).entries]
        except (InvalidArgument, StoreUnusable):  # one session must not hide all the others
            copy.session, copy.entries = Session(self._scope, name), []
            self.unreadable.add(name)
        self._copy_bytes -= copy.nbytes
        copy.nbytes = copy.session.nbytes + name.__sizeof__()
        self._copy_bytes += copy.nbytes
        if copy.entries != earlier:
            if copy is not self._last or copy.entries[: len(earlier)] != earlier:
                self._unindex(copy)
            self._to_write[name] = copy

    def remove(self, name: str) -> None:
        if copy := self._copies.pop(name, None):
            self._unindex(copy)
            self._copy_bytes -= copy.nbytes
            self._to_write.pop(name, None)
            self.unreadable.discard(name)

    def _unindex(self, copy: _Copy) -> None:
        if size := len(copy.indexed):
            rows = slice(copy.first_row, copy.first_row + size)
            self._rows[rows], self._is_live[rows] = [None] * size, bytes(size)
            self._to_clear.append((copy.first_row, copy.indexed))
            self._cleared_rows += size
        copy.seen, copy.indexed = 0, []
        if copy is self._last:
            self._last = None

    @property
    def is_indexed(self) -> bool:
        return not (self._to_clear or self._to_write)

    def update_index(self) -> None:
        are_many = sum([len(entries) for _, entries in self._to_clear]) > _MOST_CLEARED
        if are_many or self._cleared_rows > self._is_live.count(1):
            self._start_index()
        while self._to_clear:
            self._index.clear(*self._to_clear.pop())
        if self._last and self._to_write.pop(self._last.session.name, None):
            self._write(self._last)
        # The one written last is the likeliest to grow.
        for copy in sorted(self._to_write.values(), key=lambda each: each.head.updated_at):
            self._index.end_conversation()
            gap = len(self._index) - len(self._rows)
            self._rows += [None] * gap
            self._is_live += bytes(gap)
            copy.first_row, self._last = len(self._rows), copy
            self._write(copy)
        self._to_write.clear()

    def _write(self, copy: _Copy) -> None:
        unseen = range(copy.seen, len(copy.entries))
        said = [copy.message(index) for index in unseen if _was_said(copy.entries[index])]
        entries = [message.entry for message in said]
        self._index.extend(entries, [message.time.seconds for message in said])
        self._rows += [(copy, message.place) for message in said]
        self._is_live += b"\1" * len(said)
        copy.indexed += entries
        copy.seen = len(copy.entries)

    def message(self, session: str, id: str) -> PastMessage | None:
        copy = self._copies.get(session)
        return copy.message(row) if copy and (row := copy.session.row_of(id)) >= 0 else None

    def search(
        self,
        query: str,
        now: float,
        limit: int,
        *,
        strong_only: bool = False,
        is_wanted: Callable[[PastMessage], bool] = bool,
    ) -> list[tuple[float, PastMessage]]:
        """Best first, and among equals the newest. A message that forks share comes once."""
        if not self._rows:
            return []
        scores, count = self._scores(query, now, strong_only), limit
        while True:
            checkpoint()
            rows = near_best(scores, count, 0, _WEAK_MATCH if strong_only else 0)
            found = [(float(scores[row]), self._message_at(row)) for row in rows]
            found.sort(key=lambda hit: (hit[0], hit[1].order), reverse=True)
            hits = [hit for hit in _each_once(found) if is_wanted(hit[1])]
            if len(hits) >= limit or len(rows) < count:
                return hits[:limit]
            count *= 4

    def _message_at(self, row: int) -> PastMessage:
        place = self._rows[row]
        assert place is not None
        return place[0].message(place[1])

    def _scores(self, query: str, now: float, strong_only: bool) -> NDArray[np.float32]:
        rows, is_open = self._index.signals(query, -1, now), np.array(self._is_live, bool)
        # A row between two sessions may score best, and must not set the scale.
        nearby = np.asarray(rows["nearby"])
        nearby *= is_open
        nearby /= nearby.max() or 1
        if strong_only:  # near a word that names the query's subject, or at a date that it names
            subject = self._index.signals(" ".join(telling_words(query)), -1, now)["nearby"]
            is_open &= np.asarray(subject) + np.asarray(rows.get("date", 0)) > 0
        scores = np.asarray(add_up(rows, WEIGHTS, len(self._rows)), np.float32)
        scores *= is_open
        return scores

    @property
    def nbytes(self) -> int:
        return 2048 + self._copy_bytes + self._index.nbytes + _ROW_BYTES * len(self._rows)


def _was_said(entry: Entry) -> bool:
    """The system text is much the same in every session, and our own blocks are quotations."""
    is_ours = entry.text.startswith(OWN_LABELS) and not entry.is_from_user
    return bool(entry.text.strip()) and entry.role is not SYSTEM and not is_ours


def _each_once(hits: list[tuple[float, PastMessage]]) -> Iterator[tuple[float, PastMessage]]:
    seen = set()
    for score, message in hits:
        if (key := (message.id, message.time, message.entry.text)) not in seen:
            seen.add(key)
            yield score, message
