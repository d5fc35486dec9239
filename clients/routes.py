"""The ways from a tool to the provider, and what each promises."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.proxy.running import Proxy


@dataclass(frozen=True)
class Route:
    name: str
    proxy_flags: tuple[str, ...] | None = None  # None for no proxy
    highest_bill: float | None = None  # as a share of the direct run's
    must_cut: bool = False  # or else the run would show nothing about cuts

    @contextmanager
    def opened(self, provider: str, log: Path) -> Iterator[str]:
        """Gives the URL that leads to `provider` this way."""
        if self.proxy_flags is None:
            yield provider
            return
        with Proxy(provider, *self.proxy_flags, environment={}) as proxy:
            try:
                yield proxy.url
            finally:
                log.write_text(proxy.log)


DIRECT = Route("direct")
ROUTES = {
    route.name: route
    for route in (
        DIRECT,
        Route("proxy", (), highest_bill=1),
        Route("proxy-60k", ("--max-tokens", "60000"), must_cut=True),
    )
}
