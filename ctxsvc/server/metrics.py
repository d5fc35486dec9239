"""Prometheus metrics. No label names a tenant or anything stored."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    start_http_server,
)
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from ctxsvc.base import tallies
from ctxsvc.base.addresses import host_and_port
from ctxsvc.errors import invalid
from ctxsvc.history.decisions import count_fates

_BUCKETS = 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 5, 30


class _Tallies(Collector):
    def collect(self) -> Iterator[CounterMetricFamily]:
        for name, description, label, counts in (
            ("cache_hits", "Items that were found in a cache.", "cache", tallies.hits),
            ("cache_misses", "Items that had to be read or made.", "cache", tallies.misses),
            ("fallbacks", "Times that something stood in for a model.", "to", tallies.fallbacks),
        ):
            family = CounterMetricFamily(f"ctxsvc_{name}", description, labels=[label])
            for value, count in counts.items():
                family.add_metric([value], count)
            yield family


class Metrics:
    def __init__(self, address: str, offset: int) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        seconds = Histogram(
            "ctxsvc_call_seconds",
            "Calls and their duration, by method and by OK, CANCELLED or an error's reason.",
            ["method", "outcome"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._series = cache(seconds.labels)
        self._registry.register(_Tallies())
        self._add_tokens = self.counter("tokens", "Input tokens given, and sent on.", "kind")
        self._add_messages = self.counter("messages", "Messages, by what became of them.", "fate")
        self._add_blocks = self.counter("blocks", "Assemble's blocks, filled or empty.", "state")
        self._lost_instructions = Counter(
            "ctxsvc_lost_instructions",
            "Instructions that could not be kept whole.",
            registry=self._registry,
        )
        host, port = host_and_port("metrics", address)
        try:
            self._http = start_http_server(port + offset, host, self._registry)[0]
        except (OSError, OverflowError) as error:
            raise invalid(
                "metrics", f"cannot listen on {address} ({error}); choose another"
            ) from None

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        Gauge(f"ctxsvc_{name}", description, registry=self._registry).set_function(read)

    def counter(self, name: str, description: str, label: str) -> Callable[[str, float], None]:
        """Gives a function that adds to the count under one value of the label."""
        counter = Counter(f"ctxsvc_{name}", description, [label], registry=self._registry)
        series = cache(counter.labels)
        return lambda value, amount: series(value).inc(amount)

    def count_tokens(self, by_kind: Mapping[str, int]) -> None:
        for kind, count in by_kind.items():
            self._add_tokens(kind, max(0, count))

    def count_losses(self, marks: bytearray, instructions: int) -> None:
        for fate, count in count_fates(marks).items():
            self._add_messages(fate, count)
        self._lost_instructions.inc(instructions)

    def count_block(self, is_filled: bool) -> None:
        self._add_blocks("filled" if is_filled else "empty", 1)

    def observe(self, method: str, outcome: str, seconds: float) -> None:
        self._series(method, outcome).observe(seconds)

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()
