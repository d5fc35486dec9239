"""What a model's prompt puts around the text that it is given. The numbers are in `models.toml`."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from ctxsvc.base import checks
from ctxsvc.errors import invalid

STYLES = ("json", "typescript", "declarations", "words")


@dataclass(frozen=True, kw_only=True, slots=True)
class Framing:
    """`models.toml` describes each field."""

    style: str = "json"
    exact: bool = False
    request: int = 0
    system: int = 0
    message: int = 0
    reply: int = 0
    call: int = 0
    parallel_call: int = 0
    argument: int = 0
    result: int = 0
    names_results: bool = False
    bills_signatures: bool = True
    tool: int = 0
    tool_preamble: int = 0
    forced_tools: int = 0
    deferred_tools: int = 0
    schema: int = 0
    thinking: int = 0
    pro_mode: int = 0

    def changed(self, values: dict[str, Any]) -> "Framing":
        """With the values of a row, whose keys are all in `KEYS`."""
        for key, value in values.items():
            if key == "style":
                if value not in STYLES:
                    raise invalid("framing.style", f"is unknown; give one of {', '.join(STYLES)}")
            elif isinstance(getattr(self, key), bool):
                checks.flag(f"framing.{key}", value)
            else:
                checks.whole(f"framing.{key}", value)
        return dataclasses.replace(self, **values)


KEYS = tuple(field.name for field in dataclasses.fields(Framing))
