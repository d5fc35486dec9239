"""The levels of `save` over many conversations, and which of them to recommend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ctxsvc.replay.comparison import Losses, most_lost
from ctxsvc.replay.costing import Charge, Tariff, charges
from ctxsvc.replay.lowered_usage import baseline
from ctxsvc.replay.run import Recording

# What `careful` must show, to be recommended over `lossless`.
LEAST_GAIN, MOST_MISSES, LEAST_EVIDENCE = 0.03, 0.01, 200
_DEARER = 1.005  # times the direct cost, from which a conversation counts as costing more


@dataclass(frozen=True, kw_only=True, slots=True)
class Priced:
    """One conversation."""

    source: str
    charges: dict[str, list[Charge]]  # by level, with "off"
    id: str | None = None
    tool: str | None = None
    has_prices: bool = False
    has_times: bool = False
    has_usage: bool = False
    was_lowered: bool = False  # it went through ctxsvc, so the cost of "off" is an estimate
    has_falls: bool = False  # its usage fell where its history grew, for no reason that we know
    needy: int = 0  # requests whose reply needed a name or a line, and so could have had a miss

    def cost(self, level: str) -> float:
        return sum(charge.cost for charge in self.charges[level])

    def bill(self, level: str) -> float:
        return _share(self.cost(level), self.cost("off"))

    def misses(self, level: str) -> int:
        return sum(any(charge.lost) for charge in self.charges[level])


class Total(NamedTuple):
    cost: float
    bill: float  # as a share of the direct cost
    worst: float  # the largest such share of any conversation
    misses: int  # requests that lacked a name or a line
    miss_rate: float
    lines_lost: int

    @property
    def is_ever_dearer(self) -> bool:
        return self.worst >= _DEARER


@dataclass(frozen=True, slots=True)
class LevelComparison:
    levels: Sequence[str]  # from "off"
    conversations: list[Priced] = field(default_factory=list)

    @property
    def requests(self) -> int:
        return sum(len(each.charges["off"]) for each in self.conversations)

    @property
    def has_prices(self) -> bool:
        return any(each.has_prices for each in self.conversations)

    @property
    def costed(self) -> list[Priced]:
        """Those whose costs add up, since dollars and tokens do not."""
        has_prices = self.has_prices
        return [each for each in self.conversations if each.has_prices == has_prices]

    def add(
        self,
        recording: Recording,
        source: str,
        id: str | None,
        tool: str | None,
        advance: Callable[[float], object],
    ) -> None:
        """Replays a conversation. `advance` is told each further share of it that is done."""
        tariff = Tariff(recording.cache())
        requests, was_lowered, has_falls = baseline(recording, tariff.cache)
        on_step = partial(advance, 1 / max(1, len(requests) * len(self.levels)))
        self.conversations.append(
            Priced(
                source=source,
                id=id,
                tool=tool,
                has_prices=recording.prices() is not None,
                has_times=any(each.seconds is not None for each in requests),
                has_usage=any(each.usage for each in requests),
                was_lowered=was_lowered,
                has_falls=has_falls,
                needy=sum(map(any, recording.needs.values())),
                charges={
                    level: charges(
                        recording, recording.saving(level, tariff.cache), tariff, on_step, requests
                    )
                    for level in self.levels
                },
            )
        )

    def total(self, level: str) -> Total:
        cost, direct = (sum(each.cost(name) for each in self.costed) for name in (level, "off"))
        every = [charge for each in self.conversations for charge in each.charges[level]]
        misses = sum(each.misses(level) for each in self.conversations)
        return Total(
            cost=cost,
            bill=_share(cost, direct),
            worst=max((each.bill(level) for each in self.conversations), default=1),
            misses=misses,
            miss_rate=misses / max(1, len(every)),
            lines_lost=sum(len(charge.lost.lines) for charge in every),
        )

    def losses(self, level: str, most: int) -> Losses:
        return most_lost(
            (
                (each.source, turn, charge.messages, charge.lost)
                for each in self.conversations
                for turn, charge in enumerate(each.charges[level], 1)
            ),
            most,
        )

    def recommended(self) -> str:
        """Never `bold`, since nothing here shows what its misses would do to the task."""
        if not {"lossless", "careful"} <= {*self.levels}:
            return self.levels[-1]
        return "lossless" if self.doubt_about_careful() else "careful"

    def doubt_about_careful(self) -> str | None:
        careful = self.total("careful")
        if self.total("lossless").bill - careful.bill < LEAST_GAIN:
            return "would save little more"
        if careful.miss_rate > MOST_MISSES:
            return f"would have a miss in over {MOST_MISSES:.0%} of requests"
        if careful.is_ever_dearer:
            return "would make a conversation cost more"
        if sum(each.needy for each in self.conversations) < LEAST_EVIDENCE:
            return "would save more, but these logs are too few to show what it loses"
        return None


def _share(cost: float, direct: float) -> float:
    return cost / direct if direct else 1
