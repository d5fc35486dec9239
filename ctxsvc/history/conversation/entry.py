"""A message as selection sees it, whatever its format, and the changes that may be made to it."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

SUMMARY_LABEL = "[Summary of earlier messages]\n"
BLOCK_LABEL = "[Reference material for the next request; not written by the user]\n"
NOTE_LABEL = "[Note on earlier history; not written by the user]\n"
RECALL_LABEL = "[Quoted from earlier in this conversation, for the next request]\n"
OWN_LABELS = (SUMMARY_LABEL, BLOCK_LABEL, NOTE_LABEL, RECALL_LABEL)


class Role(Enum):
    SYSTEM = "system"
    USER = "user"
    MODEL = "assistant"
    TOOL = "tool"


SYSTEM, USER, MODEL, TOOL = Role


class Call(NamedTuple):
    id: str
    tokens: int
    approval: str | None = None  # the id of a second result that it may have, before its own
    is_optional: bool = False  # it is valid with no result


class Result(NamedTuple):
    ids: tuple[str, ...]  # some dialects answer several calls at once
    tokens: int


class Part(NamedTuple):
    """A long text of the user's, or a call's arguments. Only the agent strategy shortens these."""

    path: tuple[str | int, ...]  # the keys that lead to it in the message
    text: str
    is_value: bool = False  # the message holds the JSON value itself, and not its text


@dataclass(slots=True, eq=False)
class Body:
    """A part of a tool result that may be shortened. Media has no text, and can only be removed."""

    result: int
    text: str | None
    tokens: int
    least: int | None = None  # the tokens of its shortest form
    last_cut: tuple[int, str, int] | None = None  # cap, text, tokens
    handle: str = ""  # for its markers to carry
    part: Part | None = None  # if it stands for one, and so is in no result


@dataclass(slots=True, eq=False)
class Entry:
    """Costs add up: taking out a call, a result or thinking saves exactly its tokens."""

    role: Role
    tokens: int
    text: str = ""
    has_own_content: bool = True  # anything but calls, results and signed thinking
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    bodies: tuple[Body, ...] = ()
    parts: tuple[Part, ...] = ()
    thinking: int = 0  # tokens that are valid only behind an unchanged prefix
    is_reasoning: bool = False  # an item that must be followed by what it led to
    joins_previous: bool = False
    estimated: bool = False
    has_media: bool = False
    loads: tuple[str, ...] = ()  # deferred tools, which from now on the request is charged for
    unsized: bool = False  # refers to a document whose size cannot be known
    pinned: bool = False
    name: str | None = None
    timestamp: float = math.nan
    importance: float = 0.0

    @property
    def is_only_thinking(self) -> bool:
        return bool(self.thinking) and not (self.has_own_content or self.calls)

    @property
    def is_from_user(self) -> bool:
        return self.role is USER and (self.has_own_content or not self.results)

    @property
    def speaker(self) -> str:
        if self.results and not self.has_own_content:
            return "tool"
        return f"{self.role.value} ({self.name[:32]})" if self.name else self.role.value

    @property
    def nbytes(self) -> int:
        copies = 3 if self.bodies or self.parts else 1  # the text, its bodies and their cuts
        return 500 + copies * len(self.text) * (1 if self.text.isascii() else 3)


class Edit(NamedTuple):
    """How a kept message differs from the one given. Numbers are positions in the entry."""

    saved: int = 0
    bodies: tuple[tuple[int, str], ...] = ()
    without_calls: frozenset[int] = frozenset()
    without_results: frozenset[int] = frozenset()
    without_thinking: bool = False
    parts: tuple[tuple[Part, str], ...] = ()
