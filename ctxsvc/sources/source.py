"""What was found for one block, before any of it is given room."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctxsvc.prompts.matcher import Query
from ctxsvc.sources.cards import ShownCard
from ctxsvc.sources.context import Shares
from ctxsvc.sources.prompt_catalog import EarlierRequest, PromptCatalog


@dataclass(frozen=True, kw_only=True, slots=True)
class Sources:
    """None means that the part was not asked for. `cards` are in the order of their claim."""

    catalog: PromptCatalog | None
    tags: Query
    earlier: Sequence[EarlierRequest] = ()  # newest first
    cards: Sequence[ShownCard] | None = None
    max_cards: int
    shares: Shares

    @property
    def can_make_block(self) -> bool:
        return self.catalog is not None or self.cards is not None

    @property
    def fractions(self) -> tuple[float, float]:
        """The prompts' part of the room and the cards'."""
        prompts = self.shares.prompts if self.catalog is not None else 0.0
        cards = self.shares.cards if self.cards is not None else 0.0
        total = self.shares.history + prompts + cards
        return prompts / total, cards / total
