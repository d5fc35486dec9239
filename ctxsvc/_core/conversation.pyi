from array import array
from typing import Self

from typing_extensions import disjoint_base

from ctxsvc._core.memo import Memo
from ctxsvc.history.conversation.dependencies import DependencyIndex
from ctxsvc.history.conversation.entry import Edit, Entry
from ctxsvc.history.format import Format

@disjoint_base
class Columns:
    format: Format
    entries: list[Entry]
    costs: array[int]
    costs_without_thinking: array[int]
    running_costs: array[int]
    needs_before: array[int]
    needs_after: array[int]
    blank_marks: bytearray
    present: array[int]
    systems: array[int]
    non_system: array[int]
    requests: array[int]
    replies: array[int]
    pins: array[int]
    results: array[int]
    with_images: array[int]
    send_points: array[int]
    repairs: dict[int, Edit]
    faults: dict[int, str]
    with_thinking: set[int]
    estimates: set[int]
    unsized: set[int]
    loads_tools: set[int]
    dependencies: DependencyIndex | None
    memo: Memo
    def __new__(cls, format: Format) -> Self: ...
    def __len__(self) -> int: ...
    def thinking_cost(self, index: int) -> int: ...
