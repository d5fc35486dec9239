"""Replays one conversation under several ways of choosing what to send."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import takewhile
from typing import Any, NamedTuple

from ctxsvc import api
from ctxsvc.adapters.formats.reader import Reader
from ctxsvc.adapters.formats.values import as_object
from ctxsvc.adapters.models.table import ModelTable, builtin_models
from ctxsvc.base import checks, jsontext
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, Entry
from ctxsvc.history.options import OptionsLike, SlidingWindowOptions
from ctxsvc.replay.needs import NeedFinder, Needs

# What providers charge for a token, as a multiple of the plain price.
CACHED_PRICE, NEW_PRICE = 0.1, 1.25

# Given how many of the messages there are so far and a budget, gives the messages to send.
Chooser = Callable[[int, int], list[Any]]


class Step(NamedTuple):
    """One request. `tokens` is None if the budget was refused as too small."""

    messages: int  # of the history so far
    tokens: int | None
    cached: int = 0
    lost: Needs = Needs([], [])


@dataclass(slots=True)
class Tally:
    """Sums over the requests whose whole history would not have fitted."""

    steps: int = 0
    refused: int = 0  # and counted nowhere below
    over_budget: int = 0
    tokens: int = 0
    cached: int = 0
    bill: float = 0.0
    bill_of_everything: float = 0.0
    with_task: int = 0
    whole: int = 0  # steps at which no name and no line was missing
    names: int = 0
    names_kept: int = 0
    lines: int = 0
    lines_kept: int = 0

    def __iadd__(self, other: "Tally") -> "Tally":
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))
        return self

    def shares(self) -> dict[str, float | None]:
        """Each from 0 to 1, but for the bill. None where there was nothing to measure."""
        sent = self.steps - self.refused
        parts = {
            "cached": (self.cached, self.tokens),
            "bill": (self.bill, self.bill_of_everything),
            "task": (self.with_task, sent),
            "names": (self.names_kept, self.names),
            "lines": (self.lines_kept, self.lines),
            "whole": (self.whole, sent),
        }
        return {name: part / whole if whole else None for name, (part, whole) in parts.items()}


@dataclass(slots=True)
class Outcome:
    tally: Tally = field(default_factory=Tally)
    steps: list[Step] = field(default_factory=list)  # every request, whether or not it overflowed


class Recording:
    """A saved conversation. `settings` are the format, model, system and tools of `select`."""

    def __init__(
        self, messages: list[Any], settings: Mapping[str, Any], models: ModelTable | None = None
    ) -> None:
        self.messages = messages
        counted = api.count_tokens(messages, **settings, models=models)
        self._settings = {**settings, "format": counted.format, "models": models}
        self._overhead = counted.tokens - sum(counted.per_message)
        self._reader = Reader(models or builtin_models(), ByteCache(2**20), DEFAULT_LIMITS)
        self._format = self._reader.format(counted.format, settings.get("model"))
        self._entries = entries = self._reader.entries(self._format, messages)
        self._by_identity = {id(m): entry for m, entry in zip(messages, entries, strict=True)}
        self._edited: ByteCache[bytes, Entry] = ByteCache(2**25)
        self._task = next((entry.text for entry in entries if entry.is_from_user), "")
        system = [entry.text for entry in entries if entry.role is SYSTEM]
        given = "\n".join([str(settings.get("system") or ""), *system, self._task])
        finder = NeedFinder(entries, given)
        self.needs = {
            start: finder.needs(start, end, self._arguments(start, end))
            for start, end in self._replies()
        }
        """By how many messages each request had."""

    def _replies(self) -> Iterator[tuple[int, int]]:
        entries = self._entries
        for start in range(1, len(entries)):
            if entries[start].role is MODEL and entries[start - 1].role is not MODEL:
                end = start + 1
                while end < len(entries) and entries[end].role is MODEL:
                    end += 1
                yield start, end

    def _arguments(self, start: int, end: int) -> list[Any]:
        callers = [row for row in range(start, end) if self._entries[row].calls]
        places = (self._format.argument_places(as_object(self.messages[r], r)) for r in callers)
        return [value for found in places for _, value in found]

    def strategy(self, name: str, options: OptionsLike = None, reserve_tokens: int = 0) -> Chooser:
        def choose(count: int, budget: int) -> list[Any]:
            return api.select(
                self.messages[:count],
                max_tokens=budget,
                reserve_tokens=reserve_tokens,
                strategy=name,
                options=options,
                **self._settings,
            ).messages

        return choose

    def sliding_window(self) -> Chooser:
        """As many of the newest messages as fit."""
        unbounded = SlidingWindowOptions(window_size=checks.LARGEST_COUNT)
        return self.strategy("sliding_window", unbounded)

    def everything(self) -> Chooser:
        return lambda count, budget: self.messages[:count]

    def replay(
        self, choose: Chooser, budget: int, on_step: Callable[[], object] = lambda: None
    ) -> Outcome:
        outcome, previous = Outcome(), list[Any]()
        whole, earlier_count, earlier_whole = self._overhead, 0, 0
        for count, needs in self.needs.items():
            whole += sum(entry.tokens for entry in self._entries[earlier_count:count])
            try:
                sent = choose(count, budget)
            except BudgetTooSmall:
                step, text = Step(count, None), ""
            else:
                step, text = self._step(count, sent, previous, needs)
                previous = sent
            outcome.steps.append(step)
            if whole > budget:
                outcome.tally += _tally(
                    step, budget, needs, self._task in text, _bill(whole, earlier_whole)
                )
            earlier_count, earlier_whole = count, whole
            on_step()
        return outcome

    def _step(
        self, count: int, sent: list[Any], previous: list[Any], needs: Needs
    ) -> tuple[Step, str]:
        entries = list(map(self._entry, sent))
        pairs = zip(sent, previous, strict=False)
        same = sum(
            1 for _ in takewhile(lambda pair: pair[0] is pair[1] or pair[0] == pair[1], pairs)
        )
        tokens = self._overhead + sum(entry.tokens for entry in entries)
        cached = self._overhead * bool(previous) + sum(entry.tokens for entry in entries[:same])
        text = "\0".join([entry.text for entry in entries])
        lost = Needs(*([each for each in kind if each not in text] for kind in needs))
        return Step(count, tokens, cached, lost), text

    def _entry(self, message: Any) -> Entry:
        if (entry := self._by_identity.get(id(message))) is None:
            text = jsontext.dumps(message)
            if (entry := self._edited.get(text)) is None:
                [entry] = self._reader.entries(self._format, [text])
                self._edited.put(text, entry, len(text) + entry.nbytes)
        return entry


def _bill(tokens: int, cached: int) -> float:
    return CACHED_PRICE * cached + NEW_PRICE * (tokens - cached)


def _tally(
    step: Step, budget: int, needs: Needs, has_task: bool, bill_of_everything: float
) -> Tally:
    if step.tokens is None:
        return Tally(steps=1, refused=1)
    return Tally(
        steps=1,
        over_budget=step.tokens > budget,
        tokens=step.tokens,
        cached=step.cached,
        bill=_bill(step.tokens, step.cached),
        bill_of_everything=bill_of_everything,
        with_task=has_task,
        whole=not (step.lost.names or step.lost.lines),
        names=len(needs.names),
        names_kept=len(needs.names) - len(step.lost.names),
        lines=len(needs.lines),
        lines_kept=len(needs.lines) - len(step.lost.lines),
    )
