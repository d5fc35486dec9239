"""What the proxy knows of the provider's cache of one conversation."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import NamedTuple

from ctxsvc.history.plan import Plan


@dataclass(slots=True)
class SharedCache:
    """One for all branches of a conversation, since a request on any may renew their prefix."""

    expires: float | None = None  # by the wall clock, which unlike the monotonic one counts sleep
    is_in_use: bool = False  # a bill has shown a read or a write

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and now > self.expires

    def renew(self, until: float) -> None:
        self.expires = max(until, self.expires or until)


class Accepted(NamedTuple):
    """A request that the upstream accepted. Tokens are as we count them."""

    length: int  # of the history that was given
    tokens: int
    left_out: int
    changes: int = 0  # from `changes_before`
    holds_stale_thinking: bool = False  # which the next request takes out


class CacheState(NamedTuple):
    shared: SharedCache
    cold_at: tuple[int, ...] = ()
    last: Accepted | None = None
    cuts: int = 0

    def at(self, length: int, now: float) -> "CacheState":
        """For a request with that many messages, which may have taken some back."""
        cold_at = self.cold_at[: bisect_right(self.cold_at, length)]
        if self.shared.has_expired(now) and length not in cold_at[-1:]:
            cold_at += (length,)
        last = self.last if self.last and self.last.length <= length else None
        return self._replace(cold_at=cold_at, last=last)

    @property
    def has_cooled(self) -> bool:
        """Since the last request that was accepted. One that failed may have come between."""
        return bool(self.cold_at and self.last and self.cold_at[-1] > self.last.length)


def changes_before(plan: Plan, end: int) -> int:
    """A hash of what the plan does to the first `end` messages, thinking aside. 0 for nothing."""
    dropped = end - bisect_left(plan.kept, end)
    edits = frozenset(
        (index, edit.bodies, edit.parts)
        for index, edit in plan.edits.items()
        if index < end and (edit.bodies or edit.parts)
    )
    added = tuple((each.place, each.tokens) for each in plan.additions if each.place < end)
    return hash((dropped, edits, added)) if dropped or edits or added else 0
