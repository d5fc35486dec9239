"""What each way in does when the caller sets nothing. docs/fit.md has the same table."""

from typing import NamedTuple


class Defaults(NamedTuple):
    strategy: str
    cache_breakpoints: bool
    fits_the_window: bool  # with no budget. Only a whole body says how long its reply may be.
    # What it cannot mend goes on as it came, and faults stay in until the provider refuses them.
    passes_on: bool
    save: str = "off"
    recalls: bool = True  # what a budget cuts is searched for the newest request
    answers_searches: bool = True  # whether its caller can answer our search tool


# Also sessions and replay: for callers who build the request themselves.
SELECT = Defaults(
    "auto", cache_breakpoints=False, fits_the_window=False, passes_on=False, recalls=False
)
ASSEMBLE = SELECT._replace(recalls=True)
# The frameworks write the body, and have their own settings for caching.
INTEGRATIONS = Defaults("agent", cache_breakpoints=False, fits_the_window=False, passes_on=False)
FIT = Defaults("agent", cache_breakpoints=True, fits_the_window=True, passes_on=False)
# Its caller cannot handle an error of ours, and it can try again after a refusal.
PROXY = FIT._replace(passes_on=True, save="lossless", answers_searches=False)
