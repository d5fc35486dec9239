"""What a caller gives to Assemble beyond a selection's settings, and what comes back."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.selection import Selection

# These go by history's share, since a caller who leaves them out may give the others on any scale.
_OF_HISTORY = {"past": 1 / 6, "passages": 2 / 3}


@dataclass(frozen=True, kw_only=True, slots=True)
class Shares:
    """How the parts that were asked for divide the free room. Only their ratio matters."""

    history: float = 0.6
    prompts: float = 0.25
    cards: float = 0.15
    past: float | None = None
    """None: a sixth of history's."""
    passages: float | None = None
    """None: two thirds of history's."""

    def __post_init__(self) -> None:
        for name in self.__slots__:
            if (share := getattr(self, name)) is not None or name not in _OF_HISTORY:
                object.__setattr__(self, name, checks.real(name, share, least=0, most=1e9))
        if not self.history:
            raise invalid("history", "is 0; give history a share")

    def by_name(self) -> dict[str, float]:
        given = {
            name: share for name in self.__slots__ if (share := getattr(self, name)) is not None
        }
        return {name: part * self.history for name, part in _OF_HISTORY.items()} | given


@dataclass(frozen=True, kw_only=True, slots=True)
class TokenAccount:
    """Where each token went. The fields add up to the context's `tokens`."""

    system: int
    tools: int
    history: int
    prompts: int
    cards: int
    overhead: int
    past: int = 0
    passages: int = 0

    def __repr__(self) -> str:
        shown = [f"{name}={tokens}" for name, tokens in self.parts().items()]
        return f"TokenAccount({', '.join(shown)})"

    def parts(self) -> dict[str, int]:
        """By name, without `past` and `passages` where they have nothing."""
        parts = asdict(self).items()
        return {name: size for name, size in parts if size or name not in ("past", "passages")}


@dataclass(frozen=True, kw_only=True, slots=True)
class Context(Selection):
    """A whole request. Its `messages` include the block."""

    system: Any
    """None for OpenAI chat and typed messages, where the system text is among the messages."""
    tools: Any
    account: TokenAccount
    prompts: list[str]
    """The names of the prompts used, with those of priority 10 first."""
    cards: list[str]
    """The ids of the cards used: those marked `always`, the best matches, then the unmatched."""
    card_collections: list[str] = field(default_factory=list)
    """For each of `cards`, the collection that it is in."""
    past: list[str] = field(default_factory=list)
    """The ids of the messages quoted from other sessions, oldest first."""
    past_sessions: list[str] = field(default_factory=list)
    """For each of `past`, the session that it is in."""
    passages: list[str] = field(default_factory=list)
    """The ids of the passages used, whole or in part, best first."""
