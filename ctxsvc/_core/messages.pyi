from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any, Self, final

from typing_extensions import disjoint_base

from ctxsvc._core.conversation import Columns
from ctxsvc.adapters.models.table import Model
from ctxsvc.history.conversation.entry import Dependencies, MessagePart

LONG_PART: int

class Role(Enum):
    SYSTEM = "system"
    USER = "user"
    MODEL = "assistant"
    TOOL = "tool"

class ResultPlace(Enum):
    NEXT_MESSAGES = 1
    NEXT_MESSAGE = 2
    ANYWHERE_LATER = 3

@final
class Call:
    id: str
    tokens: int
    approval: str | None
    is_optional: bool

@final
class Result:
    ids: tuple[str, ...]
    tokens: int

@final
class Body:
    result: int
    text: str | None
    tokens: int
    least: int | None
    last_cut: tuple[int, str, int] | None
    handle: str
    part: MessagePart | None
    def __new__(
        cls,
        result: int,
        text: str | None,
        tokens: int,
        handle: str = "",
        part: MessagePart | None = None,
    ) -> Self: ...

@final
class Entry:
    role: Role
    tokens: int
    text: str
    has_own_content: bool
    calls: tuple[Call, ...]
    results: tuple[Result, ...]
    bodies: tuple[Body, ...]
    parts: tuple[MessagePart, ...]
    thinking: int
    is_reasoning: bool
    joins_previous: bool
    estimated: bool
    has_media: bool
    loads: tuple[str, ...]
    unsized: bool
    pinned: bool
    name: str | None
    timestamp: float
    importance: float
    dependencies: Dependencies | None
    def __new__(cls, role: Role, tokens: int, text: str = "") -> Self: ...
    @property
    def is_only_thinking(self) -> bool: ...
    @property
    def is_from_user(self) -> bool: ...
    @property
    def speaker(self) -> str: ...
    @property
    def nbytes(self) -> int: ...

@disjoint_base
class Tally:
    entry: Entry
    model: Model
    count: Callable[[str], int]
    bodies: list[Body]
    calls: list[Call]
    is_in_result: bool
    def __new__(cls, model: Model, role: Role, overhead: int) -> Self: ...
    def finish(self) -> Entry: ...
    def text(self, text: str) -> None: ...
    def searchable(self, text: str) -> None: ...
    def content(self, text: str | None, tokens: int) -> None: ...
    def add_body(self, text: str | None, tokens: int) -> None: ...
    def call(self, call_id: str, name: str, arguments: str, extra_tokens: int = 0) -> None: ...
    def add_call(self, call_id: str, tokens: int) -> None: ...
    def begin_result(self) -> None: ...
    def end_result(self, *ids: str) -> None: ...

@final
class PlainMessages:
    def __new__(cls, model: Model, openings: dict[str, tuple[Role, int]]) -> Self: ...
    def read(self, message: object) -> Entry | None: ...
    def read_each(
        self, messages: list[Any], longest: int
    ) -> tuple[list[Entry | None], list[int]]: ...

@final
class Pairing:
    last_answer: dict[int, int]
    unanswered: defaultdict[int, set[int]]
    orphans: defaultdict[int, set[int]]
    held_by_provider: set[int]
    in_the_way: list[int]
    late: dict[int, list[tuple[int, int, bool]]]
    has_reasoning: bool

@disjoint_base
class Linked(Columns):
    entry_bytes: int
    @property
    def settled(self) -> int: ...
    def extend(self, entries: Iterable[Entry]) -> None: ...

@final
class Instructions:
    def before(self, end: int, entries: list[Entry]) -> array[int]: ...

def json_text(value: Any) -> str: ...
def readable(text: str) -> str: ...
def string(holder: Mapping[str, Any], key: str) -> str: ...
def member(holder: Mapping[str, Any], key: str) -> dict[str, Any]: ...
def open_plain_turns(messages: list[Any], start: int, end: int) -> int: ...
