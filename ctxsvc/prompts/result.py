"""What a match gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ctxsvc.base.lazy import LazySequence


@dataclass(frozen=True, kw_only=True, slots=True)
class MatchedPrompt:
    """`summary` is empty under `remaining`, and `content` under `index_only` too."""

    name: str
    score: float = 0.0
    matched_tags: tuple[str, ...] = ()
    summary: str = ""
    content: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class PromptMatch:
    """The first three lists are in score order, and `remaining` is in input order."""

    full_content: Sequence[MatchedPrompt]
    excerpts: Sequence[MatchedPrompt]
    """With `chapters`: the matching chapters of prompts that do not fit whole."""
    index_only: Sequence[MatchedPrompt]
    remaining: Sequence[MatchedPrompt]
    omitted: int
    """How many entries `max_names` left off `index_only` and `remaining`."""
    bytes_used: int
    over_budget: bool
    """Whether the priority-10 prompts alone are larger than the budget."""
    warnings: tuple[str, ...] = ()
    """Such as that the embedder failed, and keywords were used."""


class Entries(LazySequence[MatchedPrompt]):
    """One for each of some items, made when it is read."""

    def __init__(self, items: Sequence[Any], entry: Callable[[Any], MatchedPrompt]) -> None:
        self._items = items
        self._entry = entry

    def __len__(self) -> int:
        return len(self._items)

    def _item(self, index: int) -> MatchedPrompt:
        return self._entry(self._items[index])
