from enum import Enum
from typing import Self, final

from ctxsvc.history.conversation.entry import Dependencies, Image, MessagePart

class Role(Enum):
    SYSTEM = "system"
    USER = "user"
    MODEL = "assistant"
    TOOL = "tool"

@final
class Call:
    id: str
    name: str
    arguments: str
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
    is_paged: bool
    part: MessagePart | None
    def __new__(
        cls,
        result: int,
        text: str | None,
        tokens: int,
        handle: str = "",
        part: MessagePart | None = None,
        is_paged: bool = False,
    ) -> Self: ...

@final
class Entry:
    role: Role
    tokens: int
    has_own_content: bool
    calls: tuple[Call, ...]
    results: tuple[Result, ...]
    bodies: tuple[Body, ...]
    parts: tuple[MessagePart, ...]
    images: tuple[Image, ...]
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
    def text(self) -> str: ...
    @property
    def voices(self) -> tuple[str, str] | None: ...
    def unabridged(self) -> Entry: ...
    @property
    def is_only_thinking(self) -> bool: ...
    @property
    def is_from_user(self) -> bool: ...
    @property
    def speaker(self) -> str: ...
    @property
    def nbytes(self) -> int: ...
