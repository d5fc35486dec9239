"""What a job needs of a file: parts that can each be read and scored by themselves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

from ctxsvc.adapters.files.text import file_error
from ctxsvc.memory.columns import Columns, Integers


class Part(Protocol):
    """`size` consecutive cards, with `start` cards before them. It can be sent to a worker."""

    @property
    def start(self) -> int: ...

    @property
    def size(self) -> int: ...

    def blocks(self) -> Iterator[Columns]:
        """The cards in order, with valid values."""

    def ids(self, rows: Integers) -> list[str]:
        """`rows` ascend, and count from the part's first card."""


class Source(Protocol):
    absent: tuple[str, ...]
    """The exposure fields it has no column for, known once a part has been read."""

    id_warning: str | None
    """Where its ids come from, if that is in doubt. Likewise known once a part has been read."""

    expected_cards: int
    """Exact for Parquet, and an estimate for text."""

    def parts(self, *, every_id: bool) -> Iterator[Part]:
        """With `every_id`, each part is small enough for all its ids to be held at once."""


@dataclass(frozen=True, slots=True, eq=False)
class LoadedPart:
    """A part that is in memory. Without `read_ids`, its ids are row numbers."""

    start: int
    columns: Columns
    read_ids: Callable[[Integers], list[str]] | None

    @property
    def size(self) -> int:
        return self.columns.size

    def blocks(self) -> Iterator[Columns]:
        yield self.columns

    def ids(self, rows: Integers) -> list[str]:
        return self.read_ids(rows) if self.read_ids else row_numbers(self.start + rows)


def row_numbers(indexes: Integers) -> list[str]:
    return list(map(str, (indexes + 1).tolist()))


def has_arrow() -> bool:
    return find_spec("pyarrow") is not None


def require_arrow(name: str) -> None:
    if not has_arrow():
        raise file_error(name, "Parquet needs pyarrow; run pip install 'ctxsvc[batch]'")
