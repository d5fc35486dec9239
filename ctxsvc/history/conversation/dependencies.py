"""What a message needs beyond its neighbours, and which settings are still in force.

Few histories have either. A conversation makes its index at the first message that needs one.
"""

from array import array
from bisect import bisect_left, insort
from collections.abc import Container, Iterator

from ctxsvc._core.pairing import Pairing
from ctxsvc.history.conversation.entry import (
    ALL_BEFORE,
    ANY_CALL,
    SYSTEM,
    THIS_TURN,
    USER,
    Dependencies,
    Entry,
)
from ctxsvc.history.conversation.repair import Repairs

_NO_BONDS = Dependencies()
_NOBODY = -1
_SHIFT = 32  # a tie is one number: the message that needs, then the one that it needs
_AMENDED, _SET, _CLEARED = range(3)


class _Log:
    """By name, the value that each message gave it. The newest messages can be taken back."""

    def __init__(self) -> None:
        self.events: dict[str, list[tuple[int, int]]] = {}
        self._order: list[tuple[int, str]] = []

    def __len__(self) -> int:
        return len(self._order)

    def add(self, name: str, index: int, value: int) -> None:
        self.events.setdefault(name, []).append((index, value))
        self._order.append((index, name))

    def last(self, name: str) -> int:
        events = self.events.get(name)
        return events[-1][1] if events else _NOBODY

    def forget_from(self, start: int) -> None:
        while self._order and self._order[-1][0] >= start:
            self.events[self._order.pop()[1]].pop()


class DependencyIndex:
    """For each append: `notice`, then `amend` once paired, then `record` once repaired."""

    def __init__(self) -> None:
        self.needs = array("q")  # ascending, as `Window` takes them
        self._made: list[tuple[int, int]] = []  # each tie, after the later of its two messages
        self._offers, self._open_calls, self._settings = _Log(), _Log(), _Log()
        self._lasting_systems = array("q")
        self._left_out: set[int] = set()
        self._noticed = 0
        self.compacted_at = _NOBODY  # the newest of the provider's own summaries
        # Calls that the provider runs, each as its message and its position there.
        self._awaited: dict[str, tuple[int, int]] = {}
        self._abandoned: dict[str, tuple[int, int]] = {}

    @property
    def nbytes(self) -> int:
        events = sum(map(len, (self._offers, self._open_calls, self._settings)))
        return 250 * (events + len(self._made) + len(self._abandoned)) + 8 * len(
            self._lasting_systems
        )

    def notice(self, entries: list[Entry]) -> int:
        """Reads the new entries, and gives the first message that must be linked again."""
        first = self._noticed
        for index in range(self._noticed, len(entries)):
            entry = entries[index]
            if self._awaited and entry.is_from_user:
                first = min(first, *(caller for caller, _ in self._awaited.values()))
                self._abandoned |= self._awaited
                self._awaited.clear()
            if entry.dependencies:
                if ALL_BEFORE in entry.dependencies.sets:
                    first, self.compacted_at = 0, index
                for name in entry.dependencies.joins:
                    self._awaited.pop(name, None)
                    if name in self._abandoned:
                        first = min(first, self._abandoned.pop(name)[0])
                self._awaited |= {name: (index, place) for place, name in entry.dependencies.awaits}
        self._noticed = len(entries)
        return first

    def amend(self, entries: list[Entry], start: int, pairing: Pairing) -> None:
        """A result for a call that was left open is no orphan. An abandoned call is unanswered."""
        self._open_calls.forget_from(start)
        for index, position in self._abandoned.values():
            if index >= start:
                pairing.unanswered[index].add(position)
        for index in range(start, len(entries)):
            entry = entries[index]
            if entry.results:
                self._pair_late(entry, index, pairing)
            elif entry.dependencies:
                for call_id in entry.dependencies.opens:
                    self._open_calls.add(call_id, index, index)
            elif entry.role is USER and self._open_calls.last(ANY_CALL) >= 0:
                self._open_calls.add(ANY_CALL, index, _NOBODY)

    def _pair_late(self, entry: Entry, index: int, pairing: Pairing) -> None:
        calls, running = self._open_calls, (entry.dependencies or _NO_BONDS).opens
        for position, result in enumerate(entry.results):
            call_id = result.ids[0]
            if position not in pairing.orphans.get(index, ()):
                if call_id in running:
                    calls.add(call_id, index, index)
                continue
            opener = calls.last(call_id)
            if opener < 0 and (opener := calls.last(ANY_CALL)) < 0:
                continue
            if is_final := call_id not in running:
                calls.add(call_id, index, _NOBODY)
            pairing.late.setdefault(index, []).append((position, opener, is_final))
            pairing.orphans[index].remove(position)
            if not pairing.orphans[index]:
                del pairing.orphans[index]

    def record(
        self, entries: list[Entry], start: int, previous: int, pairing: Pairing, repairs: Repairs
    ) -> None:
        """`previous` is the last message before `start` that is present."""
        self._forget_from(start, len(entries))
        for index in range(start, len(entries)):
            entry = entries[index]
            if index in pairing.late and self._is_stranded(entries, index, previous, pairing):
                late = {position for position, _, _ in pairing.late.pop(index)}
                repairs.remove(index, entry, set(), late | pairing.orphans.get(index, set()))
            if index in repairs.left_out:
                self._left_out.add(index)
                continue
            for _, opener, is_final in pairing.late.get(index, ()):
                self._tie(index, opener, is_mutual=is_final)
            self._record_needs(entry, index, previous)
            self._record_settings(entry, index)
            previous = index

    def _is_stranded(
        self, entries: list[Entry], index: int, previous: int, pairing: Pairing
    ) -> bool:
        """Repair took a late result's call, or the reply that kept it from following user text."""
        if any(opener in self._left_out for _, opener, _ in pairing.late[index]):
            return True
        is_merged = entries[index].role is USER and previous < index - 1
        return is_merged and entries[previous].is_from_user

    def _record_needs(self, entry: Entry, index: int, previous: int) -> None:
        dependencies, offers = entry.dependencies or _NO_BONDS, self._offers
        # A call needs the message that loaded its tool, if another one did.
        needs = dependencies.needs or {call.name for call in entry.calls}
        for name in sorted({*needs}.difference(dependencies.offers)):
            self._tie(index, offers.last(name))
        for name in dependencies.joins:
            self._tie(index, offers.last(name), is_mutual=True)
        if any(offers.last(name) >= 0 for name in dependencies.apart_from):
            self._tie(index, previous)
        for name in dependencies.offers:
            offers.add(name, index, index)

    def _record_settings(self, entry: Entry, index: int) -> None:
        dependencies, settings = entry.dependencies or _NO_BONDS, self._settings
        for name in dependencies.sets:
            settings.add(name, index, _SET)
        for name in dependencies.amends:
            settings.add(name, index, _AMENDED)
        if entry.role is USER and settings.last(THIS_TURN) == _AMENDED:
            settings.add(THIS_TURN, index, _CLEARED)
        elif entry.role is SYSTEM and not (dependencies.sets or dependencies.amends):
            self._lasting_systems.append(index)

    def _tie(self, index: int, earlier: int, is_mutual: bool = False) -> None:
        if earlier >= 0:
            for tie in (index << _SHIFT | earlier, earlier << _SHIFT | index)[: 1 + is_mutual]:
                insort(self.needs, tie)
                self._made.append((index, tie))

    def _forget_from(self, start: int, end: int) -> None:
        while self._made and self._made[-1][0] >= start:
            del self.needs[bisect_left(self.needs, self._made.pop()[1])]
        self._offers.forget_from(start)
        self._settings.forget_from(start)
        del self._lasting_systems[bisect_left(self._lasting_systems, start) :]
        self._left_out.difference_update(range(start, end))

    def systems(self, end: int) -> "array[int]":
        """The system messages that the model would be shown, of the first `end`."""
        return self._lasting_systems + array("q", self._in_force(THIS_TURN, end))

    def settings(self, end: int) -> "array[int]":
        """The other messages that hold a setting in force after the first `end`."""
        names = [name for name in self._settings.events if name != THIS_TURN]
        return array("q", [index for name in names for index in self._in_force(name, end)])

    def _in_force(self, name: str, end: int) -> Iterator[int]:
        events = self._settings.events.get(name, [])
        for place in reversed(range(bisect_left(events, (end,)))):
            index, change = events[place]
            if change != _CLEARED:
                yield index
            if change != _AMENDED:
                return

    def first_lacking(self, start: int, end: int, kept: Container[int]) -> int | None:
        """The first message in that span which needs one before `start` that is not `kept`."""
        first, last = (bisect_left(self.needs, index << _SHIFT) for index in (start, end))
        for tie in self.needs[first:last]:
            index, needed = divmod(tie, 1 << _SHIFT)
            if needed < start and needed not in kept:
                return index
        return None
