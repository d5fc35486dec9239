"""Notices that a logged run went through ctxsvc, and puts back what its usage then lacks.

A tool logs its whole history, but the usage of what the proxy sent. So where a result arrives that
`lossless` shortens, the usage of such a run grows only by the shortened result.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import sub
from statistics import median_low
from typing import NamedTuple

from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.history.direct_usage import Difference, direct_usage
from ctxsvc.history.saving.levels import BARS
from ctxsvc.replay.run import Cache, Recording, shared_prefix

_TELLING_TOKENS = 100  # less is lost among what a log leaves out, such as reminders
_UNCHANGED, _SHORTENED = 0.05, 0.15  # shares of a request's growth that `lossless` takes out
_LEAST_FALL = 2000  # tokens
_LIKE_OUR_CUT = 0.25  # how far a fall may be from a level's cut, as a share of that


class Baseline(NamedTuple):
    """What `off` is priced from."""

    requests: Sequence[LoggedRequest]
    was_lowered: bool  # by ctxsvc, so the usage is now an estimate
    has_falls: bool  # that no level explains. What the tool or a budget left out stays out.


class _Growth(NamedTuple):
    """Of a request, since the one before."""

    billed: int
    whole: int  # by our count
    saved: int  # of that, by a level

    def shortfall(self, ratio: float) -> float:
        """In billed tokens. `ratio` is of those to counted ones."""
        return ratio * self.whole - self.billed

    def is_fall(self, ratio: float) -> bool:
        """Whether old text must have gone too."""
        return self.billed < 0.5 * ratio * (self.whole - self.saved) - _LEAST_FALL


def baseline(recording: Recording, cache: Cache) -> Baseline:
    growths = dict(_growths(recording, "lossless", cache))
    # The first also has what the log lacks, such as the tools.
    later = dict(list(growths.items())[1:])
    ratio = _billed_per_counted(later.values())
    falls = {position for position, each in later.items() if each.is_fall(ratio)}
    if not _follows_our_rewriting(later.values(), ratio):
        return Baseline(recording.requests, was_lowered=False, has_falls=bool(falls))
    cutting = (dict(_growths(recording, level, cache)) for level in (BARS if falls else ()))
    explained = (_falls_like_cuts(growths, each, falls, ratio) for each in cutting)
    cuts = max(explained, key=len, default=set[int]())
    requests = _put_back(recording, cache, growths, cuts, ratio)
    return Baseline(requests, was_lowered=True, has_falls=falls != cuts)


def _growths(recording: Recording, level: str, cache: Cache) -> Iterator[tuple[int, _Growth]]:
    """Of the requests that have usage, by their position."""
    send, before = recording.saving(level, cache), (0, 0, 0)
    previous: list[object] = []
    entries = recording.entries_of(previous)
    for position, request in enumerate(recording.requests):
        if request.usage is None:
            continue
        sent = send(request.at)
        same = shared_prefix(sent, previous)
        entries[same:] = recording.entries_of(sent[same:])
        whole = recording.tokens_at(request.at) - recording.tokens_at(0)
        size = request.usage.input_tokens, whole, whole - sum(entry.tokens for entry in entries)
        yield position, _Growth(*map(sub, size, before))
        before, previous = size, sent


def _billed_per_counted(growths: Iterable[_Growth]) -> float:
    """From the growth that is the same with and without ctxsvc."""
    ratios = [
        (each.billed / each.whole, each.whole)
        for each in growths
        if min(each.billed, each.whole) >= _TELLING_TOKENS
        and abs(each.saved) < _UNCHANGED * each.whole
    ]
    remaining = sum(weight for _, weight in ratios) / 2
    for ratio, weight in sorted(ratios):  # to the weighted median
        if (remaining := remaining - weight) <= 0:
            return ratio
    return 1


def _follows_our_rewriting(growths: Iterable[_Growth], ratio: float) -> bool:
    """Most shortened results must show it, since one bill may fall short for another reason."""
    shares = [
        each.shortfall(ratio) / (ratio * each.saved)  # near 1 if it was sent so, and 0 if whole
        for each in growths
        if each.saved >= max(_TELLING_TOKENS, _SHORTENED * each.whole) and each.billed > 0
    ]
    return bool(shares) and median_low(shares) > 0.5


def _falls_like_cuts(
    lossless: dict[int, _Growth], cutting: dict[int, _Growth], falls: set[int], ratio: float
) -> set[int]:
    """Those that take out about what a level has cut since the last of them.

    The proxy may have cut later than the replay does, as it knew the tools and the cache better.
    """
    found, cut = set(), 0.0
    for position, growth in lossless.items():
        cut += ratio * (cutting[position].saved - growth.saved)
        fall = growth.shortfall(ratio) - ratio * growth.saved
        if position in falls and abs(fall - cut) <= _LIKE_OUR_CUT * cut:
            found.add(position)
            cut = 0
    return found


def _put_back(
    recording: Recording, cache: Cache, growths: dict[int, _Growth], cuts: set[int], ratio: float
) -> list[LoggedRequest]:
    requests, before, history = list(recording.requests), Difference(0), 0.0
    for position, growth in growths.items():
        request, is_cut = requests[position], position in cuts
        assert request.usage is not None
        saved = growth.shortfall(ratio) if is_cut else ratio * growth.saved
        history += ratio * growth.whole - saved
        before = change = Difference(
            tokens=request.usage.input_tokens,
            left_out=before.left_out + round(saved),
            fixed=max(0, request.usage.input_tokens - round(history)),
            earlier_tokens=before.tokens,
            earlier_left_out=before.left_out,
            lost_the_cache=is_cut and request.at not in cache.cold_at,
        )
        requests[position] = request._replace(usage=direct_usage(request.usage, change, ratio=1))
    return requests
