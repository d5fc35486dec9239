"""What stays the same from one selection to the next, and so can be a session's default."""

from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from ctxsvc.base import checks
from ctxsvc.history.options import (
    DEFAULT_OPTIONS,
    SHARED_OPTIONS,
    Options,
    OptionsLike,
    Strategy,
    as_options,
    as_strategy,
)
from ctxsvc.history.selection import Ask

_own_options = attrgetter(*vars(DEFAULT_OPTIONS).keys() - SHARED_OPTIONS)


class Settings(NamedTuple):
    """None is unset. Without a `strategy`, `options` holds only those that all strategies share."""

    max_tokens: int | None = None
    reserve_tokens: int | None = None
    strategy: Strategy | None = None
    options: Options | None = None
    model: str | None = None
    system: Any = None
    tools: Any = None

    def over(self, defaults: "Settings") -> "Settings":
        if self is UNSET or defaults is UNSET:
            return defaults if self is UNSET else self
        both = Settings._make([b if a is None else a for a, b in zip(self, defaults, strict=True)])
        if self.strategy is None and self.options and defaults.options:
            shared = {name: getattr(self.options, name) for name in SHARED_OPTIONS}
            return both._replace(options=replace(defaults.options, **shared))
        return both

    def ask(self, query: str, explain: bool) -> Ask:
        return Ask(
            self.max_tokens,
            self.reserve_tokens or 0,
            self.strategy or "auto",
            self.options or DEFAULT_OPTIONS,
            query.strip() or None,
            explain=explain,
            system=self.system,
            tools=self.tools,
        )


UNSET = Settings()


def checked_settings(
    max_tokens: int | None = None,
    reserve_tokens: int | None = None,
    strategy: str | None = None,
    options: OptionsLike = None,
    model: str | None = None,
    system: Any = None,
    tools: Any = None,
) -> Settings:
    given = None if options is None else as_options(options)
    if strategy is None and given and _own_options(given) != _own_options(DEFAULT_OPTIONS):
        strategy = "auto"
    return Settings(
        None if max_tokens is None else checks.whole("max_tokens", max_tokens),
        None if reserve_tokens is None else checks.whole("reserve_tokens", reserve_tokens),
        None if strategy is None else as_strategy(strategy),
        given,
        checks.optional_text("model", model),
        system,
        tools,
    )
