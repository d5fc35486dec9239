"""What a caller gives to Assemble beyond a selection's settings, and what comes back."""

from dataclasses import dataclass, field
from typing import Any

from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.selection import Selection


@dataclass(frozen=True, kw_only=True, slots=True)
class Shares:
    """How the parts that were asked for divide the free room. Only their ratio matters."""

    history: float = 0.6
    prompts: float = 0.25
    cards: float = 0.15

    def __post_init__(self) -> None:
        for name in self.__slots__:
            share = checks.real(name, getattr(self, name), least=0, most=1e9)
            object.__setattr__(self, name, share)
        if not self.history:
            raise invalid("history", "is 0; give history a share")


@dataclass(frozen=True, kw_only=True, slots=True)
class TokenAccount:
    """Where each token went. The fields add up to the context's `tokens`."""

    system: int
    tools: int
    history: int
    prompts: int
    cards: int
    overhead: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Context(Selection):
    """A whole request. Its `messages` include the block of prompts and cards."""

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
