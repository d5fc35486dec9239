"""What a request's input costs. Cuts, the proxy's report and replay all price it here."""

from typing import NamedTuple

from ctxsvc.history.usage import Usage


class Rates(NamedTuple):
    """For one token."""

    plain: float
    read: float  # from the cache
    write: float
    write_long: float  # to a cache that lasts longer than the provider's default


class Prices(NamedTuple):
    """In US dollars. A tier prices the whole of a request that has more than so many tokens."""

    tiers: tuple[tuple[int, Rates], ...]  # ascending, from 0

    def rates(self, tokens: float) -> Rates:
        for above, rates in reversed(self.tiers):
            if tokens > above:
                return rates
        return self.tiers[0][1]

    @property
    def has_cache(self) -> bool:
        rates = self.tiers[0][1]
        return rates.read < rates.plain

    def of_request(self, tokens: float, cached: float, is_long: bool = False) -> float:
        """All that is not read from the cache is written to it."""
        rates = self.rates(tokens)
        cached = min(cached, tokens)
        return cached * rates.read + (tokens - cached) * (rates.write, rates.write_long)[is_long]

    def of_usage(self, usage: Usage) -> float:
        rates, read = self.rates(usage.input_tokens), usage.cache_read_tokens
        written, written_long = usage.cache_write_5m_tokens, usage.cache_write_1h_tokens
        plain = max(0, usage.input_tokens - read - written - written_long)
        cached = read * rates.read + written * rates.write + written_long * rates.write_long
        return plain * rates.plain + cached


# For a model with no known price, as multiples of a plain token's.
USUAL_PRICES = Prices(((0, Rates(1, 0.1, 1.25, 2)),))
