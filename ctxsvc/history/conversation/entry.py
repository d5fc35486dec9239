"""A message as selection sees it, whatever its format, and the changes that may be made to it."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

SUMMARY_LABEL = "[Summary of earlier messages]\n"
BLOCK_LABEL = "[Reference material for the next request; not written by the user]\n"
OWN_LABELS = (SUMMARY_LABEL, BLOCK_LABEL)


class Role(Enum):
    SYSTEM = "system"
    USER = "user"
    MODEL = "assistant"
    TOOL = "tool"


SYSTEM, USER, MODEL, TOOL = Role


class Call(NamedTuple):
    id: str
    tokens: int


class Result(NamedTuple):
    ids: tuple[str, ...]  # some dialects answer several calls at once
    tokens: int


@dataclass(slots=True, eq=False)
class Body:
    """A part of a tool result that may be shortened. Media has no text, and can only be removed."""

    result: int
    text: str | None
    tokens: int
    least: int | None = None  # the tokens of its shortest form
    last_cut: tuple[int, str, int] | None = None  # cap, text, tokens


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
    thinking: int = 0  # tokens that are valid only behind an unchanged prefix
    is_reasoning: bool = False  # an item that must be followed by what it led to
    joins_previous: bool = False
    estimated: bool = False
    unsized: bool = False  # refers to a document whose size cannot be known
    pinned: bool = False
    name: str | None = None
    timestamp: float = math.nan
    importance: float = 0.0

    @property
    def is_only_thinking(self) -> bool:
        return bool(self.thinking) and not (self.has_own_content or self.calls)

    @property
    def nbytes(self) -> int:
        copies = 3 if self.bodies else 1  # the text, its bodies and their cuts
        return 500 + copies * len(self.text) * (1 if self.text.isascii() else 3)


class Edit(NamedTuple):
    """How a kept message differs from the one given. Numbers are positions in the entry."""

    saved: int = 0
    bodies: tuple[tuple[int, str], ...] = ()
    without_calls: frozenset[int] = frozenset()
    without_results: frozenset[int] = frozenset()
    without_thinking: bool = False
