"""What a job needs of a file: parts that can each be read and scored by themselves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ctxsvc.adapters.files.text import file_error
from ctxsvc.memory.columns import Columns, Integers
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.retirement import Candidates

if TYPE_CHECKING:
    import pyarrow as pa


class Block(NamedTuple):
    """Consecutive cards. `keys` has each card's group, and `exposure` their file's own weights.

    Without `candidates`, all are ranked, by exposure alone.
    """

    columns: Columns
    candidates: Candidates | None = None
    keys: "pa.Array | None" = None
    exposure: Exposure | None = None

    def rows(self, rows: slice) -> "Block":
        return Block(
            self.columns.rows(rows.start, rows.stop),
            None if self.candidates is None else self.candidates.rows(rows),
            None if self.keys is None else self.keys[rows],
            self.exposure,
        )


class FilePart(Protocol):
    """`size` consecutive cards, with `start` cards before them. It can be sent to a worker."""

    @property
    def start(self) -> int: ...

    @property
    def size(self) -> int: ...

    def blocks(self) -> Iterator[Block]:
        """The cards in order, with valid values."""

    def ids(self, rows: Integers) -> list[str]:
        """`rows` ascend, and count from the part's first card."""

    def table(self, rows: Integers) -> "pa.Table":
        """Likewise, the ids and then each kept column."""


class CardReader(Protocol):
    absent: tuple[str, ...]
    """The exposure fields it has no column for, known once a part has been read."""

    id_warning: str | None
    """Where its ids come from, if that is in doubt. Likewise known once a part has been read."""

    expected_cards: int
    """Exact for Parquet, and an estimate for text."""

    def parts(self, *, every_id: bool) -> Iterator[FilePart]:
        """With `every_id`, each part is small enough for all its ids to be held at once."""


@dataclass(frozen=True, slots=True, eq=False)
class LoadedPart:
    """A part that is in memory. Without `read_ids`, its ids are row numbers."""

    start: int
    block: Block
    read_ids: Callable[[Integers], list[str]] | None
    kept: "tuple[pa.Array, ...]" = ()

    @property
    def size(self) -> int:
        return self.block.columns.size

    def blocks(self) -> Iterator[Block]:
        yield self.block

    def ids(self, rows: Integers) -> list[str]:
        return self.read_ids(rows) if self.read_ids else row_numbers(self.start + rows)

    def table(self, rows: Integers) -> "pa.Table":
        from ctxsvc.batch.arrow_values import table_of, texts

        return table_of(texts(self.ids(rows)), [column.take(rows) for column in self.kept])


def row_numbers(indexes: Integers) -> list[str]:
    return list(map(str, (indexes + 1).tolist()))


def has_arrow() -> bool:
    return find_spec("pyarrow") is not None


def require_arrow(name: str, need: str = "Parquet") -> None:
    if not has_arrow():
        raise file_error(name, f"{need} needs pyarrow; run pip install 'ctxsvc[batch]'")
