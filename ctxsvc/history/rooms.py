"""The room that a history has for its messages, which a calibration changes as it grows."""

from collections.abc import Callable
from typing import NamedTuple


class Rooms(NamedTuple):
    now: int
    # Ascending: up to that many messages, it had that room.
    earlier: tuple[tuple[int, int], ...] = ()

    def at(self, message_count: int) -> int:
        for until, room in self.earlier:
            if message_count <= until:
                return room
        return self.now

    def until(self, message_count: int, later: "Rooms") -> "Rooms":
        """These up to that many messages, and then the others."""
        before = [step for step in self.earlier if step[0] < message_count]
        after = [step for step in later.earlier if step[0] > message_count]
        return Rooms(later.now, (*before, (message_count, self.at(message_count)), *after))

    def each(self, change: Callable[[int], int]) -> "Rooms":
        return Rooms(
            change(self.now), tuple([(until, change(room)) for until, room in self.earlier])
        )
