"""A column of cells as a file holds them, and errors that say where a cell is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ctxsvc.adapters.files.text import quoted
from ctxsvc.errors import InvalidArgument

T = TypeVar("T")

_BLANKS = frozenset({"", "-", "–", "—", "\\n", "n/a", "na", "<na>", "nil", "none", "null"})


class _Absent(str):
    __slots__ = ()


# The cell of a key that a JSON object lacks. It reads as empty, and is told from null by identity.
ABSENT = _Absent()


class CellError(InvalidArgument):
    """A fault in one cell. Its text names the file and the place."""


class Ambiguous(CellError):
    """A cell has two readings. The rest of the file, or an option, may settle which is meant."""


@dataclass(frozen=True, slots=True)
class Column:
    """Some or all of one column: strings from a table, any values from JSON.

    `places` numbers each cell in the file, counting in `unit`s.
    """

    file: str
    field: str
    cells: Sequence[Any]
    places: Sequence[int]
    unit: str = "line"

    def parse(self, read: Callable[[Any], T]) -> list[T]:
        """Reads each cell. `read` raises InvalidArgument with a problem that ends in its mend."""
        values: list[T] = []
        try:
            for cell in self.cells:
                values.append(read(cell))
        except InvalidArgument as error:
            kind = Ambiguous if isinstance(error, Ambiguous) else CellError
            raise self.error(len(values), str(error), kind) from None
        return values

    def error(self, index: int, problem: str, kind: type[CellError] = CellError) -> CellError:
        cell, place = self.cells[index], self.places[index]
        value = "" if cell is None or cell == "" else f" {quoted(cell)}"
        return kind(
            f"{self.file}, {self.unit} {place}: {self.field}{value} {problem}",
            field=self.field,
            row=place,
        )


def is_blank(cell: object) -> bool:
    """Whether a cell that should hold a number, a time or a flag says that it has none."""
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _BLANKS)
