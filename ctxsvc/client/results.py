"""What calls on stored resources give. Times are Unix seconds."""

from dataclasses import dataclass, field
from typing import Any

from ctxsvc.history.selection import Summary
from ctxsvc.memory.columns import Floats
from ctxsvc.memory.exposure import Exposure


@dataclass(frozen=True, kw_only=True, slots=True)
class _Stored:
    name: str
    revision: int
    created_at: float
    updated_at: float


@dataclass(frozen=True, kw_only=True, slots=True)
class SessionInfo(_Stored):
    """In a list of sessions, `settings` and the fields on learning are empty, with no `summary`."""

    format: str | None
    message_count: int
    ttl: float | None
    settings: dict[str, Any]
    """The default selection, as keyword arguments of `create`."""
    summary: Summary | None
    learn_into: str = ""
    backlog: int = 0
    """How many of the user's messages wait to be learned."""
    set_aside: int = 0
    """How many were given up on, after three replies of the model that could not be used."""
    learning_failure: str = ""
    """Why the last try to learn the backlog failed, if it did."""
    learned_through: str = ""
    """The id of the last message up to which all have been learned."""
    learned_into: list[str] = field(default_factory=list)
    """The collections that may hold cards from its messages."""


@dataclass(frozen=True, kw_only=True, slots=True)
class CollectionInfo(_Stored):
    card_count: int
    exposure: Exposure
    grace_period: float


@dataclass(frozen=True, kw_only=True, slots=True)
class LibraryInfo(_Stored):
    prompt_count: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Appended:
    revision: int
    ids: list[str]


@dataclass(frozen=True, kw_only=True, slots=True)
class StoredMessage:
    id: str
    message: Any
    pinned: bool
    time: float | None = field(default=None, compare=False)
    """When it was written. None if that is not known."""
    utc_offset: int = field(default=0, compare=False)
    """Its speaker's, in seconds east."""


@dataclass(frozen=True, kw_only=True, slots=True)
class SessionEvent:
    revision: int
    kind: str
    """created, appended, edited, removed, pinned, unpinned, compressed, updated or deleted."""
    ids: list[str]
    messages: list[StoredMessage]
    """Those of `ids` that still exist, as they are now, up to 3 MiB."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Compressed:
    revision: int
    summary: Summary | None
    warnings: list[str]


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class CardRanking:
    """Cards from the least exposed up, with ties in the order in which they were first put."""

    ids: list[str]
    scores: Floats

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, kw_only=True, slots=True)
class Trimmed:
    """`ids` holds the first 10,000 of the `count` cards, least exposed first."""

    revision: int
    count: int
    ids: list[str]
    tokens_before: int
    tokens_after: int
    warnings: list[str]


@dataclass(frozen=True, kw_only=True, slots=True)
class Synced:
    revision: int
    added: int
    changed: int
    removed: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Erased:
    """Each list has its first 3,000 names, and `count` says how many there were in all."""

    sessions: list[str]
    collections: list[str]
    libraries: list[str]
    count: int
    cards: dict[str, int] = field(default_factory=dict, repr=False)
    """Other collections that had learned from the sessions, and how many of their cards."""


def from_reply(kind: Any, reply: Any, **converted: Any) -> Any:
    """Fills the fields that are not given from the reply's fields of the same name."""
    for name in kind.__dataclass_fields__.keys() - converted:
        value = getattr(reply, name)
        converted[name] = value if isinstance(value, str | int | float) else value[:]
    return kind(**converted)
