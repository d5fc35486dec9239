"""Estimates what a request would have been billed, had it been sent as the client wrote it.

It starts from the real bill. What we left out is put back, and was cached as far as the rest was.
Where we changed what had been sent before, the direct request would have read all of that.
"""

from typing import NamedTuple

from ctxsvc.history.usage import Usage


class Difference(NamedTuple):
    """Between a request as it was given and as it was sent. Tokens are as we count them."""

    tokens: int  # that were sent
    left_out: int = 0
    fixed: int = 0  # of system text and tools
    # The same two of the previous request.
    earlier_tokens: int = 0
    earlier_left_out: int = 0
    lost_the_cache: bool = False  # by our change, and not by its age
    # How far the client's own breakpoints reach, if that is short of the end and they are needed.
    cacheable: int | None = None
    window: int | None = None

    def passes_window(self, usage: Usage, ratio: float) -> bool:
        return self.window is not None and usage.input_tokens + ratio * self.left_out > self.window


def direct_usage(usage: Usage, change: Difference, ratio: float) -> Usage:
    """`ratio` is of billed tokens to counted ones."""
    left_out, earlier_left_out = ratio * change.left_out, ratio * change.earlier_left_out
    new = ratio * (change.tokens - change.earlier_tokens) + left_out - earlier_left_out
    if change.passes_window(usage, ratio):
        # The client would have compacted, to a size that is not known. So no saving is claimed.
        left_out = earlier_left_out = 0
    size, read = usage.input_tokens + left_out, float(usage.cache_read_tokens)
    if change.lost_the_cache:
        read = max(read, size - max(0, new))
    elif (history := ratio * (change.earlier_tokens - change.fixed)) > 0:
        read += earlier_left_out * min(1, max(0, read - ratio * change.fixed) / history)

    written = usage.cache_write_5m_tokens + usage.cache_write_1h_tokens
    plain = max(0, usage.input_tokens - usage.cache_read_tokens - written)
    cacheable = size if change.cacheable is None else min(size, ratio * change.cacheable)
    read = min(read, cacheable)
    # A provider that reports no writes bills them as plain input.
    to_write = max(0, min(cacheable, size - plain) - read) if written else 0
    long = round(to_write * usage.cache_write_1h_tokens / (written or 1))
    return Usage(round(size), round(read), round(to_write) - long, long)
