"""What stays the same from one selection to the next, and so can be a session's default."""

from dataclasses import asdict
from typing import Any, NamedTuple

from ctxsvc import checks
from ctxsvc.history.options import (
    DEFAULT_OPTIONS,
    Options,
    OptionsLike,
    Strategy,
    as_options,
    as_strategy,
)
from ctxsvc.history.selection import Ask


class Settings(NamedTuple):
    """None is unset. `strategy` and `options` are set or unset together."""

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
        return Settings._make([b if a is None else a for a, b in zip(self, defaults, strict=True)])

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

    def as_json(self) -> dict[str, Any]:
        fields = self._asdict() | {"options": self.options and asdict(self.options)}
        return {name: value for name, value in fields.items() if value is not None}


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
    is_set = strategy is not None or options is not None
    return Settings(
        None if max_tokens is None else checks.whole("max_tokens", max_tokens),
        None if reserve_tokens is None else checks.whole("reserve_tokens", reserve_tokens),
        as_strategy("auto" if strategy is None else strategy) if is_set else None,
        as_options(options) if is_set else None,
        checks.optional_text("model", model),
        system,
        tools,
    )
