"""A selection as a caller asks for it. Its settings can be a session's defaults."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from ctxsvc.base import checks
from ctxsvc.base.outside_models import Embedder, Summarizer
from ctxsvc.history.calibration import Calibration, as_calibration
from ctxsvc.history.options import (
    DEFAULT_OPTIONS,
    SHARED_OPTIONS,
    Options,
    OptionsLike,
    as_options,
)
from ctxsvc.history.request import Request
from ctxsvc.history.saving.levels import NO_SAVING, Saving, as_level
from ctxsvc.history.selection import Summary
from ctxsvc.history.strategies import as_strategy

_own_options = attrgetter(*vars(DEFAULT_OPTIONS).keys() - SHARED_OPTIONS)


class Settings(NamedTuple):
    """None is unset. Without a `strategy`, `options` holds only those that all strategies share."""

    max_tokens: int | None = None
    reserve_tokens: int | None = None
    strategy: str | None = None
    options: Options | None = None
    model: str | None = None
    system: Any = None
    tools: Any = None
    cache_breakpoints: bool | None = None
    calibration: Calibration | None = None
    save: str | None = None

    def over(self, defaults: "Settings") -> "Settings":
        if self is UNSET or defaults is UNSET:
            return defaults if self is UNSET else self
        both = Settings._make([b if a is None else a for a, b in zip(self, defaults, strict=True)])
        if both.calibration is not self.calibration and both.model != defaults.model:
            both = both._replace(calibration=None)  # it was learned from another model's bills
        if self.strategy is None and self.options and defaults.options:
            shared = {name: getattr(self.options, name) for name in SHARED_OPTIONS}
            return both._replace(options=replace(defaults.options, **shared))
        return both


UNSET = Settings()


class Ask(NamedTuple):
    """What a caller asks of one selection, whichever history it is made from."""

    settings: Settings = UNSET
    query: str | None = None
    explain: bool = False
    cold_at: tuple[int, ...] = ()  # ascending
    tool_tokens: int | None = None  # only for a whole body

    def over(self, defaults: Settings) -> "Ask":
        return Ask(self.settings.over(defaults), *self[1:])

    def request(
        self,
        pins: tuple[int, ...],
        summary: Summary | None,
        embedder: Embedder | None,
        summarizer: Summarizer | None,
        stale_before: int = 0,
    ) -> Request:
        settings = self.settings
        return Request(
            settings.max_tokens,
            settings.reserve_tokens or 0,
            settings.strategy or "auto",
            settings.options or DEFAULT_OPTIONS,
            settings.system,
            settings.tools,
            (self.query or "").strip() or None,
            self.explain,
            pins,
            summary,
            embedder,
            summarizer,
            stale_before,
            bool(settings.cache_breakpoints),
            settings.calibration,
            saving=Saving(settings.save, self.cold_at) if settings.save else NO_SAVING,
            tool_tokens=self.tool_tokens,
        )


def checked_pins(pins: Iterable[int]) -> tuple[int, ...]:
    return _ascending("pin", pins)


def checked_cold_at(lengths: Iterable[int]) -> tuple[int, ...]:
    return _ascending("cold_at", lengths)


def checked_tool_tokens(tokens: int | None) -> int | None:
    return None if tokens is None else checks.whole("tool_tokens", tokens)


def _ascending(field: str, numbers: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted({checks.whole(field, number) for number in checks.listed(field, numbers)}))


def checked_settings(
    max_tokens: int | None = None,
    reserve_tokens: int | None = None,
    strategy: str | None = None,
    options: OptionsLike = None,
    model: str | None = None,
    system: Any = None,
    tools: Any = None,
    cache_breakpoints: bool | None = None,
    calibration: Calibration | Mapping[str, Any] | None = None,
    save: str | None = None,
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
        None if cache_breakpoints is None else checks.flag("cache_breakpoints", cache_breakpoints),
        None if calibration is None else as_calibration(calibration),
        None if save is None else as_level(save),
    )
