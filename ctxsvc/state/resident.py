"""A stored resource in memory, and a write that is worked out against it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ctxsvc.base import checks
from ctxsvc.errors import NotFound
from ctxsvc.state.scope import Scope
from ctxsvc.state.store import Backlog, Head, Item

# An item's position is the revision that added it, above its place in that write. So positions
# only grow, on every replica, with no counter to keep.
POSITION_BITS = 24


@dataclass(frozen=True, slots=True)
class Guard:
    request_id: str | None = None
    expected_revision: int | None = None
    digest: int = 0
    age: float = 0.0  # seconds since the caller first tried


NO_GUARD = Guard()


@dataclass(slots=True)
class Draft:
    event: str
    puts: Sequence[Item] = ()
    removes: Sequence[str] = ()
    growth: int = 0
    meta: dict[str, Any] | None = None
    result: dict[str, Any] = field(default_factory=dict)  # repeated to a retry; holds no text
    reworded: Sequence[str] = ()  # keys among the puts whose vectors no longer hold
    backlog: Backlog | None = None
    is_erasure: bool = False


@dataclass(frozen=True, slots=True)
class Done:
    revision: int
    result: dict[str, Any]


class Resident(ABC):
    kind: ClassVar[str]

    def __init__(self, scope: Scope, name: str) -> None:
        self.scope = scope
        self.name = name
        self.head = Head()
        self.meta: dict[str, Any] = {}
        # While the store has it under this id, its name has not been erased since this time.
        self.unerased_since = time.monotonic()

    @abstractmethod
    def apply(self, puts: Sequence[Item], removes: Sequence[str]) -> None:
        """Takes in committed changes, ordered by position. `head` and `meta` are already new."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    def is_slow_to_apply(self, puts: Sequence[Item], removes: Sequence[str]) -> bool:
        """Whether a small change still means work in proportion to the whole."""
        return False

    def new_position(self, place: int) -> int:
        return (self.head.revision + 1) << POSITION_BITS | place

    def missing(self, field: str, what: str, key: str, row: int | None = None) -> NotFound:
        shown = key[: checks.LONGEST_NAME]
        text = f"{field}: {self.kind} {self.name!r} has no {what} {shown!r}; list them to see which"
        return NotFound(text, field=field, row=row)
