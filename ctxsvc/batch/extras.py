"""The columns that a job reads besides the id and the three that are scored."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ctxsvc.adapters.files.card_fields import (
    EXPOSURE_FIELDS,
    field_of,
    find_column,
    rank_of,
)
from ctxsvc.adapters.files.cards import absent_fields, parse_flags, spelled_times, successor
from ctxsvc.adapters.files.columns import CellError, Column
from ctxsvc.adapters.files.dates import parse_times
from ctxsvc.adapters.files.numbers import parse_counts, parse_weights
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.text import file_error, quoted
from ctxsvc.batch.input_file import InputFile
from ctxsvc.batch.parts import Block
from ctxsvc.memory import retirement
from ctxsvc.memory.columns import Columns

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

PIN_FIELDS = ("pinned", "always")
# All that the rule of which cards may go looks at.
RULE_FIELDS = (*PIN_FIELDS, "replaced_by", "created_at")


@dataclass(frozen=True, slots=True)
class Sparing:
    """Which of `RULE_FIELDS` a job heeds. With no `grace_period`, an export's or the usual one."""

    fields: tuple[str, ...] = ()
    now: float = 0.0
    grace_period: float | None = None


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a job asks for. `types` has the one type that each carried column has in the answer."""

    group_by: str | None = None
    keep: tuple[str, ...] = ()
    sparing: Sparing = Sparing()
    types: Mapping[str, "pa.DataType"] = field(default_factory=dict)

    @property
    def carried(self) -> tuple[str, ...]:
        return self.keep if self.group_by is None else (self.group_by, *self.keep)

    def without_group(self, candidates: Mapping[str, T]) -> dict[str, T]:
        """A column such as user_id does not stand in for the id if it is the group."""
        group = None if self.group_by is None else find_column(self.group_by, candidates)
        return {name: cells for name, cells in candidates.items() if name != group}


class Extras:
    """Where one file has what is `wanted`: in its own columns, or else in its folders' names.

    Attributes:
        own: The file's column for each carried name that it has.
        rule_columns: The file's column for each field that the job spares cards by.
    """

    def __init__(
        self, file: InputFile, names: Sequence[str], wanted: Wanted, spelling: Spelling
    ) -> None:
        self.wanted = wanted
        self._file = file.name
        partition = file.partition
        self.own: dict[str, str] = {}
        self._in_folders: dict[str, str | None] = {}
        for name in wanted.carried:
            if (column := find_column(name, names)) is not None:
                if names.count(column) > 1:
                    raise file_error(file.name, f"has two columns {quoted(column)}; rename one")
                self.own[name] = column
            elif (key := find_column(name, partition)) is not None:
                self._in_folders[name] = partition[key]
            else:
                known = ", ".join(map(quoted, [*names, *partition][:20]))
                raise file_error(file.name, f"has no column {quoted(name)}; it has {known}")
        fields = _fields(names)
        keys = {f: key for f, key in _fields(list(partition)).items() if f not in fields}
        heeded = wanted.sparing.fields
        read = [f for f in keys if f in EXPOSURE_FIELDS or f in heeded]
        values = {f: _value(file, f, partition[keys[f]], spelling) for f in read}
        self._exposure = {f: values[f] for f in EXPOSURE_FIELDS if f in values}
        self._rule_values = {f: values[f] for f in heeded if f in values}
        self._known = {*self.own.values(), *fields.values()}
        self.rule_columns = {f: fields[f] for f in heeded if f in fields}

    def absent(self, fields: Collection[str], others: Sequence[str], cards: int) -> tuple[str, ...]:
        """As `absent_fields`. A column that the job names is not an unknown one."""
        unknown = [name for name in others if name not in self._known]
        return absent_fields([*fields, *self._exposure], unknown, self._file, cards)

    def block(
        self,
        columns: Columns,
        values_of: Callable[[str, str], NDArray[Any]],
        array_of: Callable[[str], "pa.Array"],
        own_grace_period: float = retirement.DEFAULT_GRACE_PERIOD,
    ) -> Block:
        """`values_of` is given a field of the rule and its column, and `array_of` a column."""
        size, group_by = columns.size, self.wanted.group_by
        fixed = {name: np.full(size, value) for name, value in self._exposure.items()}
        values = {name: np.full(size, value) for name, value in self._rule_values.items()}
        values |= {name: values_of(name, column) for name, column in self.rule_columns.items()}
        return Block(
            columns._replace(**fixed),
            self._candidates(values, size, own_grace_period) if values else None,
            None if group_by is None else self._carried(group_by, size, array_of),
        )

    def _candidates(
        self, values: Mapping[str, NDArray[Any]], size: int, own_grace_period: float
    ) -> retirement.Candidates:
        sparing = self.wanted.sparing
        is_new = none = np.zeros(size, bool)
        if "created_at" in values:
            grace = own_grace_period if sparing.grace_period is None else sparing.grace_period
            is_new = retirement.in_grace_period(values["created_at"], sparing.now, grace)
        is_pinned = values.get("pinned", none) | values.get("always", none)
        return retirement.candidates(is_pinned, values.get("replaced_by", none), is_new)

    def kept(self, size: int, array_of: Callable[[str], "pa.Array"]) -> "tuple[pa.Array, ...]":
        return tuple(self._carried(name, size, array_of) for name in self.wanted.keep)

    def _carried(self, name: str, size: int, array_of: Callable[[str], "pa.Array"]) -> "pa.Array":
        from ctxsvc.batch.arrow_values import as_type, repeated

        if name in self._in_folders:
            return repeated(self._in_folders[name], size)
        return as_type(array_of(self.own[name]), self.wanted.types[name], self._file, name)


def rule_values(name: str, column: Column, spelling: Spelling) -> NDArray[Any]:
    """Times for `created_at`. For another of `RULE_FIELDS`, whether each card has it set."""
    if name == "created_at":
        return spelled_times(column, spelling)
    is_flag = name in PIN_FIELDS
    cells = parse_flags(name, column) if is_flag else column.parse(successor)
    return np.fromiter(map(bool, cells), bool, len(cells))


def _fields(names: Sequence[str]) -> dict[str, str]:
    """The name that stands for each field that is scored or spared."""
    fields = {}
    for name in (*EXPOSURE_FIELDS, "pinned", "created_at"):
        # One field at a time, since the objects of a JSON file may each spell it differently.
        if found := [each for each in names if field_of(each) == name]:
            fields[name] = min(found, key=rank_of)
    for name in ("always", "replaced_by"):
        if column := find_column(name, names):
            fields[name] = column
    return fields


def _value(file: InputFile, name: str, text: str | None, spelling: Spelling) -> Any:
    """A field's value in a folder's name, which is read as a cell is."""
    cell = Column(file.name, name, [text], [0])
    try:
        match name:
            case "access_count":
                return parse_counts(cell, spelling.decimal)[0]
            case "dwell":
                return parse_weights(cell, spelling.decimal or ".")[0]
            case "last_accessed" | "created_at":
                return parse_times(cell, spelling.date_order, False)[0]
            case _:
                return rule_values(name, cell, spelling)[0]
    except CellError as error:
        problem = str(error).removeprefix(f"{file.name}, line 0: ")
        raise file_error(file.name, f"in its folder's name, {problem}") from None
