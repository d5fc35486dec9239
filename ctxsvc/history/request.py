"""Everything that a selection depends on, apart from the messages."""

from typing import Any, NamedTuple

from ctxsvc.base.outside_models import Embedder, Summarizer
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.options import DEFAULT_OPTIONS, Options
from ctxsvc.history.saving.levels import NO_SAVING, Saving
from ctxsvc.history.selection import Summary


class Request(NamedTuple):
    """Its values have been checked. `Ask.request` makes one from what a caller gave."""

    max_tokens: int | None = None
    reserve_tokens: int = 0
    strategy: str = "auto"
    options: Options = DEFAULT_OPTIONS
    system: Any = None
    tools: Any = None
    query: str | None = None
    explain: bool = False
    pins: tuple[int, ...] = ()  # ascending
    summary: Summary | None = None
    embedder: Embedder | None = None
    summarizer: Summarizer | None = None
    # Thinking before this message was signed over a prefix that has since changed, in a way that
    # the messages do not show: a session was edited, or Assemble's block is another.
    stale_before: int = 0
    cache_breakpoints: bool = False
    calibration: Calibration | None = None
    # Where the messages or pins were changed, and how many messages there were then.
    disturbed: tuple[int, ...] = ()
    extras: dict[str, Any] | None = None  # the other fields of a body that change the bill
    recalls: bool = False  # what was cut is searched even with no query
    saving: Saving = NO_SAVING
    tool_tokens: int | None = None
