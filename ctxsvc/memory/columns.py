"""Cards as three parallel arrays, from whatever the caller has."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument, invalid

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Columns(NamedTuple):
    access_count: Integers
    last_accessed: Floats
    dwell: Floats

    @property
    def size(self) -> int:
        return len(self.dwell)

    def rows(self, start: int, stop: int) -> "Columns":
        count, last_accessed, dwell = self
        return Columns(count[start:stop], last_accessed[start:stop], dwell[start:stop])

    def check_lengths(self, first_row: int = 0) -> None:
        size = len(self.access_count)
        for field, column in (("last_accessed", self.last_accessed), ("dwell", self.dwell)):
            if len(column) != size:
                problem = (
                    f"the column has {len(column):,} rows and access_count has {size:,}; "
                    "give every card a value in each column"
                )
                raise invalid(field, problem, row=first_row + min(size, len(column)))

    def fault(self, first_row: int = 0) -> InvalidArgument:
        """Names the first invalid row, once a kernel has said that there is one."""
        is_late = np.isfinite(self.last_accessed) & (self.last_accessed > checks.LATEST_SECONDS)
        is_bad_dwell = (self.dwell < 0) | ~np.isfinite(self.dwell)
        row = int(np.argmax((self.access_count < 0) | is_late | is_bad_dwell))
        if is_late[row]:
            return checks.in_milliseconds("last_accessed", self.last_accessed[row], first_row + row)
        if self.access_count[row] < 0:
            problem = f"is {self.access_count[row]}; give a count of 0 or more"
            return invalid("access_count", problem, row=first_row + row)
        problem = f"is {self.dwell[row]}; give a finite number of 0 or more"
        return invalid("dwell", problem, row=first_row + row)


def as_columns(
    access_count: ArrayLike, last_accessed: ArrayLike, dwell: ArrayLike, first_row: int = 0
) -> Columns:
    """Checks types and lengths. Values are checked by the kernels, as they read them."""
    columns = Columns(
        _counts(access_count, first_row),
        _floats("last_accessed", last_accessed, first_row),
        _floats("dwell", dwell, first_row),
    )
    columns.check_lengths(first_row)
    return columns


def _vector(field: str, values: ArrayLike) -> NDArray[Any]:
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        # NumPy would read what lies under the mask.
        cells = [None if cell is np.ma.masked else cell for cell in np.ma.asarray(values)]
        values = np.array(cells, dtype=object)
    try:
        column = np.asarray(values)
    except (TypeError, ValueError):
        column = np.empty(())
    if column.ndim != 1:
        raise invalid(
            field, "is not a column; give a flat list or array with a value for each card"
        )
    # NumPy turns every number into text when one cell is text, which would hide the row.
    return np.asarray(values, dtype=object) if column.dtype.kind in "US" else column


def _floats(field: str, values: ArrayLike, first_row: int) -> Floats:
    column = _vector(field, values)
    if column.dtype.kind in "iuf":
        return np.ascontiguousarray(column, dtype=np.float64)
    is_time = field == "last_accessed"
    if is_time and column.dtype.kind == "M":
        since = column.astype("datetime64[us]") - np.datetime64(0, "us")
        return np.asarray(since / np.timedelta64(1, "s"), dtype=np.float64)
    if column.dtype.kind in "mM" and len(column):
        wanted = "Unix seconds or datetime64" if is_time else "a plain number"
        raise invalid(field, f"is a {column.dtype}; give {wanted}", row=first_row)
    read = checks.moment if is_time else checks.real
    floats = np.empty(len(column))
    for row, cell in enumerate(column.tolist()):
        try:
            floats[row] = math.nan if is_time and _is_missing(cell) else read(field, cell)
        except InvalidArgument as error:
            raise error.at(field, first_row + row) from None
    return floats


def _is_missing(cell: object) -> bool:
    """None, NaN or NaT, or pandas' NA, which answers every comparison with itself."""
    unequal: object = cell != cell
    if isinstance(unequal, bool | np.bool_):
        return cell is None or bool(unequal)
    return unequal is cell


def _counts(values: ArrayLike, first_row: int) -> Integers:
    column = _vector("access_count", values)
    if column.dtype.kind != "i":
        column = _floats("access_count", column, first_row)
        unfit = (column != np.floor(column)) | (np.abs(column) >= 2.0**63)
        if unfit.any():
            row = int(np.argmax(unfit))
            problem = f"is {column[row]}; give a whole number from 0 to under 2^63"
            raise invalid("access_count", problem, row=first_row + row)
    return np.ascontiguousarray(column, dtype=np.int64)
