"""Replays one conversation under several ways of choosing what to send."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple

from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.adapters.models.table import ModelTable, builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.adapters.providers.values import as_object, shape_of
from ctxsvc.base import checks, jsontext
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history import costs
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, Entry
from ctxsvc.history.options import OptionsLike, SlidingWindowOptions
from ctxsvc.history.plan import EditedMessages
from ctxsvc.history.prices import USUAL_PRICES, Prices
from ctxsvc.history.settings import Ask, Settings, checked_settings
from ctxsvc.pipeline import steps as pipeline
from ctxsvc.pipeline.defaults import PROXY, SELECT, Defaults
from ctxsvc.pipeline.job import BodyFacts, Job
from ctxsvc.replay.needs import NeedFinder, Needs

# The logged requests were not refused, so they fitted the window.
_AS_THE_PROXY = PROXY._replace(fits_the_window=False, cache_breakpoints=False)

# Given how many of the messages there are so far and a budget, gives the messages to send.
Chooser = Callable[[int, int], list[Any]]


class Cache(NamedTuple):
    """The provider's prompt cache, over one conversation."""

    is_long: bool | None  # None if the log does not show
    cold_at: tuple[int, ...]  # the requests that found it expired, by their number of messages


class Step(NamedTuple):
    """One request. `tokens` is None if the budget was refused as too small."""

    messages: int  # of the history so far
    tokens: int | None
    cached: int = 0
    lost: Needs = Needs([], [])
    has_task: bool = True
    overflows: bool = False  # the whole history would not have fitted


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
    """A saved conversation. `settings` are the format, model, system and tools of `select`.

    With no `requests`, there was one before each reply.
    """

    def __init__(
        self,
        messages: list[Any],
        settings: Mapping[str, Any],
        models: ModelTable | None = None,
        reserve_tokens: int = 0,
        requests: Sequence[LoggedRequest] | None = None,
    ) -> None:
        self.messages = messages
        self._reader = reader = Reader(models or builtin_models(), ByteCache(2**20), DEFAULT_LIMITS)
        system, tools = (reader.plain(name, settings.get(name)) for name in ("system", "tools"))
        self._is_model_given = settings.get("model") is not None
        model = settings["model"] if self._is_model_given else _usual_model(requests or ())
        self._settings = checked_settings(None, reserve_tokens, None, None, model, system, tools)
        self._reserve = reserve_tokens
        whole = reader.borrow(messages, settings.get("format"), model, tools).conversation
        self._format = reader.format(whole.format.name, model)
        self._entries = entries = whole.entries
        self._overhead = costs.request_tokens(whole, system, tools)
        self._running_tokens = list(accumulate((e.tokens for e in entries), initial=self._overhead))
        self._by_identity = {id(m): entry for m, entry in zip(messages, entries, strict=True)}
        self._edited: ByteCache[bytes, Entry] = ByteCache(2**25)

        guessed = [row for row, entry in enumerate(entries) if entry.estimated]
        self.format = self._format.name
        self.estimated = bool(guessed) or not self._format.exact
        self.warnings = [*costs.unsized_warnings(whole, guessed), *self._format.warnings]

        self._task_row, self._task = next(
            ((row, entry.text) for row, entry in enumerate(entries) if entry.is_from_user), (0, "")
        )
        instructions = [entry.text for entry in entries if entry.role is SYSTEM]
        given = "\n".join([str(system or ""), *instructions, self._task])
        finder = NeedFinder(entries, given)
        ends = dict(self._replies())
        self.requests = [LoggedRequest(at) for at in ends] if requests is None else requests
        replies = ((each.at, ends.get(each.at, each.at)) for each in self.requests)
        self.needs = {
            start: finder.needs(start, end, self._arguments(start, end)) for start, end in replies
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

    def tokens_at(self, count: int) -> int:
        """Of a request with the first so many messages."""
        return self._running_tokens[count]

    def entries_of(self, messages: list[Any]) -> list[Entry]:
        return list(map(self._entry, messages))

    def lost(self, count: int, sent: Sequence[Entry]) -> Needs:
        def is_lost(text: str) -> bool:
            return not any(text in entry.text for entry in reversed(sent))

        return Needs(*(list(filter(is_lost, kind)) for kind in self.needs[count]))

    def prices(self, model: str | None = None) -> Prices | None:
        """The conversation's own, or those of another model that answered in it."""
        usual = self._format.prices()
        if usual is None or model is None or self._is_model_given:
            return usual
        return self._reader.format(self.format, model).prices() or usual

    def cache(self, is_long: bool | None = None) -> Cache:
        """Unless it is given, the lifetime is that of most of the logged writes."""
        usages = [each.usage for each in self.requests if each.usage]
        short = sum(usage.cache_write_5m_tokens for usage in usages)
        long = sum(usage.cache_write_1h_tokens for usage in usages)
        if is_long is None and (short or long):
            is_long = long > short
        lifetime = self._format.cache_seconds(is_long is not False)
        times = [(each.at, each.seconds) for each in self.requests if each.seconds is not None]
        cold_at = [at for (_, last), (at, now) in pairwise(times) if now - last > lifetime]
        return Cache(is_long, tuple(cold_at))

    def strategy(self, name: str, options: OptionsLike = None, save: str | None = None) -> Chooser:
        """Gives what `select` would."""
        settings = checked_settings(strategy=name, options=options, save=save)
        return self._chooser(settings, SELECT, self.cache())

    def saving(self, level: str, cache: Cache) -> Callable[[int], list[Any]]:
        """Gives what the proxy would send at that level, with no budget."""
        if level == "off":
            return lambda count: self.messages[:count]
        settings = checked_settings(strategy=PROXY.strategy, save=level)
        choose = self._chooser(settings, _AS_THE_PROXY, cache)
        return lambda count: choose(count, checks.LARGEST_COUNT)

    def _chooser(self, given: Settings, defaults: Defaults, cache: Cache) -> Chooser:
        """As a session does, it reads only the messages that are new."""
        settings, body = given.over(self._settings), BodyFacts(has_long_cache=cache.is_long)
        conversation, shape = Conversation(self._format), shape_of(self.messages)
        edited: EditedMessages = {}

        def choose(count: int, budget: int) -> list[Any]:
            nonlocal conversation
            if count < len(conversation):
                conversation = Conversation(self._format)
            conversation.extend(self._entries[len(conversation) : count])
            cold_at = cache.cold_at[: bisect_right(cache.cold_at, count)]
            ask = Ask(settings._replace(max_tokens=budget), cold_at=cold_at)
            request = ask.request((), None, None, None)
            job = Job(conversation, request, self.messages, shape, defaults, body, edited=edited)
            return pipeline.run(job).output

        return choose

    def sliding_window(self) -> Chooser:
        """As many of the newest messages as fit."""
        unbounded = SlidingWindowOptions(window_size=checks.LARGEST_COUNT)
        return self.strategy("sliding_window", unbounded)

    def everything(self, budget: int) -> Outcome:
        """What sending the whole history each time comes to. It loses nothing, and may not fit."""
        return self._outcome(self._whole_steps(budget), budget)

    def replay(
        self, choose: Chooser, budget: int, on_step: Callable[[], object] = lambda: None
    ) -> Outcome:
        steps, previous = [], list[Any]()
        for whole in self._whole_steps(budget):
            try:
                sent = choose(whole.messages, budget)
            except BudgetTooSmall:
                steps.append(whole._replace(tokens=None, cached=0, has_task=False))
            else:
                steps.append(self._step(whole, sent, previous))
                previous = sent
            on_step()
        return self._outcome(steps, budget)

    def _whole_steps(self, budget: int) -> list[Step]:
        steps, cached = [], 0
        for count in self.needs:
            tokens = self._running_tokens[count]
            steps.append(Step(count, tokens, cached, overflows=tokens > budget - self._reserve))
            cached = tokens
        return steps

    def _step(self, whole: Step, sent: list[Any], previous: list[Any]) -> Step:
        entries, same = self.entries_of(sent), shared_prefix(sent, previous)
        return whole._replace(
            tokens=self._overhead + sum(entry.tokens for entry in entries),
            cached=self._overhead * bool(previous) + sum(entry.tokens for entry in entries[:same]),
            lost=self.lost(whole.messages, entries),
            has_task=whole.messages <= self._task_row or any(self._task in e.text for e in entries),
        )

    def _outcome(self, steps: list[Step], budget: int) -> Outcome:
        tally = Tally()
        for step, whole in zip(steps, self._whole_steps(budget), strict=True):
            if step.overflows:
                tally += _tally(step, whole, budget - self._reserve, self.needs[step.messages])
        return Outcome(tally, steps)

    def _entry(self, message: Any) -> Entry:
        if (entry := self._by_identity.get(id(message))) is None:
            text = jsontext.dumps(message)
            if (entry := self._edited.get(text)) is None:
                [entry] = self._reader.entries(self._format, [text])
                self._edited.put(text, entry, len(text) + entry.nbytes)
        return entry


def shared_prefix(sent: list[Any], previous: list[Any]) -> int:
    pairs = zip(sent, previous, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] is pair[1] or pair[0] == pair[1], pairs))


def _usual_model(requests: Sequence[LoggedRequest]) -> str | None:
    models = Counter(each.model for each in requests if each.model)
    return max(models, key=models.__getitem__, default=None)


def _bill(step: Step) -> float:
    return USUAL_PRICES.of_request(step.tokens or 0, step.cached)


def _tally(step: Step, whole: Step, room: int, needs: Needs) -> Tally:
    if step.tokens is None:
        return Tally(steps=1, refused=1)
    return Tally(
        steps=1,
        over_budget=step.tokens > room,
        tokens=step.tokens,
        cached=step.cached,
        bill=_bill(step),
        bill_of_everything=_bill(whole),
        with_task=step.has_task,
        whole=not (step.lost.names or step.lost.lines),
        names=len(needs.names),
        names_kept=len(needs.names) - len(step.lost.names),
        lines=len(needs.lines),
        lines_kept=len(needs.lines) - len(step.lost.lines),
    )
