"""What each request of a conversation would have cost, had other messages been sent in it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.history.prices import USUAL_PRICES, Prices
from ctxsvc.replay.needs import Needs
from ctxsvc.replay.run import Cache, Recording, shared_prefix

# Given how many of the messages there are so far, gives the messages to send.
Sender = Callable[[int], list[Any]]


class Tariff(NamedTuple):
    cache: Cache
    prices: Prices | None = None  # in place of each model's own
    scale: float | None = None  # billed tokens for each that we count. Unset: at most 1.
    is_simulated: bool = False  # the clock says what was cached, even where the log does


class Charge(NamedTuple):
    """One request. Its cost is in dollars, or with no known price in plain tokens."""

    messages: int  # of the history so far
    tokens: int
    cached: int
    cost: float
    lost: Needs


class _Size(NamedTuple):
    """Of a request, in billed tokens."""

    direct: float  # with everything sent
    history: float  # the part of that which is messages
    saved: float

    def saved_within(self, prefix: float) -> float:
        """Takes the savings to be spread evenly over the messages."""
        share = (prefix - (self.direct - self.history)) / self.history if self.history else 0
        return self.saved * min(1, max(0, share))


def charges(
    recording: Recording,
    send: Sender,
    tariff: Tariff,
    on_step: Callable[[], object] = lambda: None,
    requests: Sequence[LoggedRequest] = (),
) -> list[Charge]:
    """The log gives each size where it can, so only what `send` takes out is our own count.

    `requests` stand in for the recording's own.
    """
    found, cold_at = [], set(tariff.cache.cold_at)
    before: _Size | None = None
    previous: list[Any] = []
    entries = recording.entries_of(previous)
    unlogged = 0  # tokens that are billed but not in the file, such as the tools'
    for request in requests or recording.requests:
        counted = recording.tokens_at(request.at)
        if request.usage is not None:
            unlogged = request.usage.input_tokens - counted
        direct = max(1, counted + unlogged)
        scale = tariff.scale or min(1, direct / max(1, counted))

        sent = send(request.at)
        same = shared_prefix(sent, previous)
        changed = scale * sum(entry.tokens for entry in entries[same:])
        entries[same:] = recording.entries_of(sent[same:])
        history = scale * (counted - recording.tokens_at(0))
        size = _Size(direct, history, history - scale * sum(entry.tokens for entry in entries))

        usage = None if tariff.is_simulated else request.usage
        if usage is not None:
            read = float(usage.cache_read_tokens)
        else:
            read = 0 if before is None or request.at in cold_at else before.direct
        cached = read - (before or size).saved_within(read)
        if before is not None and changed:
            cached = min(cached, before.direct - before.saved - changed)
        tokens = max(0, direct - size.saved)
        cached = min(max(0, cached), tokens)

        prices, is_long = _prices(recording, request, tariff), bool(tariff.cache.is_long)
        cost = prices.of_request(tokens, cached, is_long)
        if usage is not None:  # so that sending everything costs just what was billed
            cost += prices.of_usage(usage) - prices.of_request(direct, read, is_long)
        lost = recording.lost(request.at, entries)
        found.append(Charge(request.at, round(tokens), round(cached), max(0, cost), lost))
        before, previous = size, sent
        on_step()
    return found


def _prices(recording: Recording, request: LoggedRequest, tariff: Tariff) -> Prices:
    return tariff.prices or recording.prices(request.model) or USUAL_PRICES
