"""What the readers of the tools' logs share."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar

from ctxsvc.adapters.files.logged_requests import LoggedRequest

Json = dict[str, Any]


@dataclass(slots=True)
class Stretch:
    """Requests between which the history only grew. A compaction or a rewind starts another."""

    messages: list[Json] = field(default_factory=list)
    requests: list[LoggedRequest] = field(default_factory=list)
    system: Any = None
    tools: Any = None


class Log(ABC):
    """Reads one file, a line at a time."""

    tool: ClassVar[str]  # as `ctxsvc launch` calls it
    format: ClassVar[str]

    def __init__(self) -> None:
        self.unknown: Counter[str] = Counter()  # lines, by kind

    @staticmethod
    @abstractmethod
    def recognises(line: Json) -> bool:
        """Whether only this tool would write such a line."""

    @abstractmethod
    def add(self, line: Json) -> None:
        """Raises ValueError for a line of a known kind that lacks what that kind has."""

    @abstractmethod
    def finish(self) -> list[Stretch]: ...


def seconds_of(line: Json) -> float | None:
    try:
        moment = datetime.fromisoformat(line["timestamp"])
    except (KeyError, TypeError, ValueError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def text_at(fields: Any, key: str) -> str | None:
    value = fields.get(key) if isinstance(fields, dict) else None
    return value if isinstance(value, str) else None


def objects(value: Any) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise ValueError("not a list of objects")
    return value
