"""The room that a history has for its messages, which a calibration changes as it grows."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import NamedTuple

from ctxsvc.history.conversation.conversation import Conversation


class Rooms(NamedTuple):
    now: int
    # Ascending: up to that many messages, it had that room.
    earlier: tuple[tuple[int, int], ...] = ()

    def at(self, message_count: int) -> int:
        for until, room in self.earlier:
            if message_count <= until:
                return room
        return self.now

    def each(self, change: Callable[[int], int]) -> "Rooms":
        return Rooms(
            change(self.now), tuple([(until, change(room)) for until, room in self.earlier])
        )

    def first_overflow(
        self, conversation: Conversation, after: int = 0, start: int = 0, used: int = 0
    ) -> int | None:
        """The first send point past `after` at which the history did not fit.

        The messages before `start` cost `used`, and the later ones what they did when given.
        """
        points, running = conversation.send_points, conversation.running_costs
        for until, room in (*self.earlier, (len(conversation), self.now)):
            first_over = bisect_right(running, running[start] + room - used)
            place = bisect_left(points, max(after + 1, first_over))
            if place < len(points) and points[place] <= until:
                return points[place]
            after = max(after, until)
        return None
