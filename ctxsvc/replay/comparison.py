"""Several strategies at several budgets, over many conversations."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctxsvc.history.options import OptionsLike
from ctxsvc.replay.needs import Needs
from ctxsvc.replay.run import Outcome, Recording, Step, Tally

# What the strategies are always shown beside.
EVERYTHING, WINDOW = "everything", "window"


@dataclass(frozen=True, kw_only=True, slots=True)
class Replayed:
    """One conversation. `source` says where it is, and `id` is what its file calls it."""

    source: str
    id: str | None
    format: str
    estimated: bool
    warnings: list[str]
    outcomes: dict[int, dict[str, Outcome]]  # by budget, and then by strategy

    @property
    def requests(self) -> list[Step]:
        """As they were with everything sent."""
        return next(iter(self.outcomes.values()))[EVERYTHING].steps

    @property
    def largest(self) -> int:
        return max((step.tokens or 0 for step in self.requests), default=0)

    def overflows(self, budget: int) -> int:
        return self.outcomes[budget][EVERYTHING].tally.steps


@dataclass(slots=True)
class Loss:
    """A name or a line that `times` requests lacked, and the first of them."""

    text: str
    source: str
    turn: int  # the model's replies, counting from 1
    message: int  # the index of that reply
    times: int = 0


class Losses(NamedTuple):
    """The most often lost come first."""

    names: list[Loss]
    lines: list[Loss]


@dataclass(frozen=True, kw_only=True, slots=True)
class Comparison:
    strategies: Sequence[str]
    budgets: Sequence[int]
    options: OptionsLike
    reserve_tokens: int
    save: str | None  # for the strategies
    conversations: list[Replayed]

    @property
    def rivals(self) -> list[str]:
        return [EVERYTHING, WINDOW, *self.strategies]

    @property
    def requests(self) -> int:
        return sum(len(each.requests) for each in self.conversations)

    def add(
        self, recording: Recording, source: str, id: str | None, advance: Callable[[float], object]
    ) -> None:
        """Replays a conversation. `advance` is told each further share of it that is done."""
        step_count = len(recording.needs) * len(self.budgets) * (len(self.strategies) + 1)
        outcomes = {}
        for budget in self.budgets:
            choosers = {WINDOW: recording.sliding_window()}
            choosers |= {
                name: recording.strategy(name, self.options, self.save) for name in self.strategies
            }
            outcomes[budget] = {EVERYTHING: recording.everything(budget)} | {
                name: recording.replay(choose, budget, lambda: advance(1 / step_count))
                for name, choose in choosers.items()
            }
        self.conversations.append(
            Replayed(
                source=source,
                id=id,
                format=recording.format,
                estimated=recording.estimated,
                warnings=recording.warnings,
                outcomes=outcomes,
            )
        )

    def tally(self, budget: int, rival: str) -> Tally:
        total = Tally()
        for conversation in self.conversations:
            total += conversation.outcomes[budget][rival].tally
        return total

    def losses(self, budget: int, rival: str, most: int) -> Losses:
        """At most so many of each kind, over the requests that overflowed."""
        return most_lost(
            (
                (conversation.source, turn, step.messages, step.lost)
                for conversation in self.conversations
                for turn, step in enumerate(conversation.outcomes[budget][rival].steps, 1)
                if step.overflows
            ),
            most,
        )


def most_lost(requests: Iterable[tuple[str, int, int, Needs]], most: int) -> Losses:
    """From each request's source, turn, number of messages, and what it lacked."""
    kinds: tuple[dict[str, Loss], ...] = {}, {}
    for source, turn, messages, lacked in requests:
        for found, lost in zip(kinds, lacked, strict=True):
            for text in lost:
                found.setdefault(text, Loss(text, source, turn, messages)).times += 1
    ranked = (sorted(found.values(), key=lambda loss: -loss.times)[:most] for found in kinds)
    return Losses(*ranked)
