"""The ways from a tool to the provider, and what each promises."""

from dataclasses import dataclass

HIGHEST_BILL = 1.02  # of any level, as a share of the direct run's


@dataclass(frozen=True)
class Route:
    name: str
    launch_flags: tuple[str, ...] | None = None  # None for no proxy
    highest_bill: float | None = None  # as a share of the direct run's
    may_cut: bool = False
    must_cut: bool = False  # or else the run would show nothing about cuts


DIRECT = Route("direct")
DEFAULT = Route("lossless", (), highest_bill=1)
ROUTES = {
    route.name: route
    for route in (
        DIRECT,
        Route("off", ("--save", "off"), highest_bill=1),
        DEFAULT,
        Route("careful", ("--save", "careful"), highest_bill=HIGHEST_BILL, may_cut=True),
        Route("bold", ("--save", "bold"), highest_bill=HIGHEST_BILL, may_cut=True),
        Route("60k", ("--max-tokens", "60000"), may_cut=True, must_cut=True),
    )
}
