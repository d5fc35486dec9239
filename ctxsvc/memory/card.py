"""A memory card, and the results of working on stored ones."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from numpy.typing import NDArray

from ctxsvc.base import checks, jsontext
from ctxsvc.base.moments import Moment, checked_offset
from ctxsvc.errors import invalid
from ctxsvc.memory.metadata import metadata_json, parsed_metadata

Level: TypeAlias = Literal["full", "summary", "title"]
LEVELS: tuple[Level, ...] = get_args(Level)
LARGEST_ACCESS_COUNT = 2**62
NO_SESSION = "messages"  # the `source` in the metadata of a card that was learned from a list
UNDATED = 0.0  # the time of a statement of unknown age, which is older than any other


@dataclass(frozen=True, slots=True)
class CardSource:
    """A message that stated a card's fact. The card goes when its last source is taken back."""

    session: str = ""
    """Empty for a message that was in no session, or for the card's own put."""
    message: str = ""
    """Its id, or its index in a list."""
    speaker: str = ""
    time: float | None = None
    """Unix seconds. With None, the card's `created_at` stands in."""
    utc_offset: int = 0
    """The speaker's, in seconds east."""

    def __post_init__(self) -> None:
        for name in ("session", "message", "speaker"):
            if getattr(self, name) != "":
                checks.name(name, getattr(self, name))
        if self.time is not None:
            object.__setattr__(self, "time", checks.unix_time("time", self.time))
        checked_offset("utc_offset", self.utc_offset)

    @property
    def as_metadata(self) -> dict[str, str]:
        """How a learned card's metadata names its first source."""
        return {"source": self.session or NO_SESSION, "source_message": self.message}


_NO_SOURCE = CardSource()


@dataclass(frozen=True, slots=True, eq=False)
class Card:
    """`text` is the original, and `level` says how much of the card goes into a context.

    Times are Unix seconds or a `datetime`. In a put, a field that is None keeps the stored card's
    value. A card that is read back has None only for a `last_accessed` of never.
    """

    id: str
    text: str
    _: KW_ONLY
    title: str = ""
    summary: str = ""
    access_count: int | None = None
    last_accessed: float | datetime | None = None
    dwell: float | None = None
    created_at: float | datetime | None = None
    pinned: bool | None = None
    level: Level = "full"
    metadata: Mapping[str, Any] | None = None
    """Any JSON object. `where` filters on it, and the model never sees it."""
    always: bool | None = None
    """It goes into every block that Assemble makes, whatever the request."""
    replaced_by: str = ""
    """The id of the card that took its place. A replaced card is kept, but no longer found."""
    stated_at: float | datetime | None = None
    """When its fact was last stated. With None, `created_at` stands in."""
    sources: Sequence[CardSource] = ()
    """The messages that it was learned from. A put adds to those of the stored card."""

    def __post_init__(self) -> None:
        checks.name("id", self.id)
        for name in ("text", "title", "summary"):
            checks.text(name, getattr(self, name))
        if self.pinned is not None:
            checks.flag("pinned", self.pinned)
        if self.always is not None:
            checks.flag("always", self.always)
        if self.replaced_by != "":
            checks.name("replaced_by", self.replaced_by)
        if self.metadata is not None:
            is_empty = self.metadata == {}
            text = "" if is_empty else metadata_json("metadata", self.metadata)
            object.__setattr__(self, "metadata", parsed_metadata("metadata", text) if text else {})
        if self.access_count is not None:
            count = checks.whole("access_count", self.access_count, most=LARGEST_ACCESS_COUNT)
            object.__setattr__(self, "access_count", count)
        if self.dwell is not None:
            object.__setattr__(self, "dwell", checks.real("dwell", self.dwell, least=0))
        for name in ("last_accessed", "created_at", "stated_at"):
            if (time := getattr(self, name)) is not None:
                object.__setattr__(self, name, checks.moment(name, time) if time == time else None)
        if self.stated_at is not None:
            checks.unix_time("stated_at", self.stated_at)
        if self.sources != ():
            object.__setattr__(self, "sources", _checked_sources(self.sources))
        if self.level not in LEVELS:
            raise invalid("level", f"{self.level!r} is unknown; use one of {', '.join(LEVELS)}")

    def __eq__(self, other: object) -> bool:
        """Leaving out `metadata` or `always` is the same as having none. Where and when a card
        was stated is not compared."""
        if not isinstance(other, Card):
            return NotImplemented
        is_alike = _PLAIN_FIELDS(self) == _PLAIN_FIELDS(other)
        extras = [(card.metadata or {}, bool(card.always)) for card in (self, other)]
        return is_alike and extras[0] == extras[1]

    def __hash__(self) -> int:
        return hash(_PLAIN_FIELDS(self))

    @property
    def shown(self) -> str:
        """The text at the card's level."""
        return shown_text(LEVELS.index(self.level), self.text, self.title, self.summary)


_NOT_PLAIN = "metadata", "always", "stated_at", "sources"
_PLAIN_FIELDS = attrgetter(*(name for name in Card.__slots__ if name not in _NOT_PLAIN))


def _checked_sources(sources: Any) -> tuple[CardSource, ...]:
    """Each may be the dict of its fields, as in an export."""
    return tuple(
        CardSource(**each)
        if isinstance(each, dict)
        else checks.instance("sources", each, CardSource)
        for each in checks.listed("sources", sources)
    )


class Provenance(NamedTuple):
    stated_at: float | None = None
    sources: Sequence[CardSource] = ()


class CardBatch(NamedTuple):
    """Checked cards as columns, which is many times cheaper than a `Card` for each."""

    ids: list[str]
    texts: list[str]
    titles: list[str]
    summaries: list[str]
    levels: list[int]  # places in `LEVELS`
    metadata: list[str]  # JSON objects, or empty where it is None
    replaced_by: list[str]
    # For each field that may be None: its values, and a mask of the cards in which it is not.
    given: dict[str, tuple[NDArray[Any], NDArray[Any]]]
    provenance: Mapping[int, Provenance] = {}  # by row, of the few cards that are given one


def sources_json(card: Card) -> str:
    """For one cell of a table. Empty if it has none."""
    return jsontext.dumps(card.sources).decode() if card.sources else ""


def time_of(card: Card) -> float:
    """When the fact of a stored card was last stated."""
    return checks.moment("time", card.created_at if card.stated_at is None else card.stated_at)


def attribution(time: float, sources: Sequence[CardSource]) -> tuple[str, str]:
    """The day of a card's time, as its newest speaker saw it, and that speaker.

    Each is empty if it is not known.
    """
    newest = max(sources, key=lambda source: source.time or 0, default=_NO_SOURCE)
    day = Moment(time, newest.utc_offset).day if time > UNDATED else None
    return day.isoformat() if day else "", newest.speaker


def check_distinct(ids: list[str]) -> None:
    """For ids that have each been checked."""
    if len(set(ids)) < len(ids):
        checks.distinct_names("cards", ids)


def shown_text(level: int, text: str, title: str, summary: str) -> str:
    return (title if level == 2 else "") or (summary if level else "") or text


@dataclass(frozen=True, slots=True)
class CardHit:
    """`relevance` runs from 0 to 1, and `exposure_bonus` from 0 to 0.05."""

    card: Card
    relevance: float
    exposure_bonus: float

    @property
    def score(self) -> float:
        return self.relevance + self.exposure_bonus


@dataclass(frozen=True, kw_only=True, slots=True)
class Learned:
    """What `learn` did, or with `dry_run` would do."""

    revision: int
    added: list[Card]
    """The new cards, those that take an older one's place included."""
    replaced: list[Card]
    """The older cards. Each names its successor in `replaced_by`."""
    known: list[str]
    """The ids of cards that already held a fact that came up."""
    warnings: list[str]
