"""The lowest cards of each group, found with no ids: what a worker does, and how results merge."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from ctxsvc._core.groups import GroupLowest
from ctxsvc._core.numbering import Numbering
from ctxsvc.batch.arrow_values import TEXT
from ctxsvc.batch.parts import FilePart
from ctxsvc.batch.work import Kernels
from ctxsvc.memory.columns import Floats, Integers
from ctxsvc.memory.retirement import key_bound


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """Cards as parallel arrays. `table` has their ids and kept columns, once those are read.

    `scores` holds their sort keys.
    """

    groups: Integers
    scores: Floats
    indexes: Integers
    table: pa.Table | None = None

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, rows: slice | Integers) -> "Rows":
        # A slice of a table would keep, and pickle, the whole of it.
        places = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        table = None if self.table is None else self.table.take(places)
        return Rows(self.groups[rows], self.scores[rows], self.indexes[rows], table)

    @property
    def order(self) -> NDArray[np.complex128]:
        """By group and then by score, which is how NumPy compares complex numbers."""
        order = self.groups.astype(np.complex128)
        order.imag = self.scores
        return order

    @staticmethod
    def joined(batches: Sequence["Rows"]) -> "Rows":
        return Rows(
            np.concatenate([rows.groups for rows in batches]),
            np.concatenate([rows.scores for rows in batches]),
            np.concatenate([rows.indexes for rows in batches]),
            pa.concat_tables(rows.table for rows in batches).combine_chunks(),
        )

    @staticmethod
    def ranked(batches: Sequence["Rows"]) -> "Rows":
        rows = Rows.joined(batches)
        return rows[rows.order.argsort(kind="stable")]


class Groups:
    """Numbers the groups from 0, in the order of their first cards. With no keys there is one."""

    def __init__(self) -> None:
        self._numbering = Numbering(secrets.randbits(64))
        self._keys: list[pa.Array] = []

    def __len__(self) -> int:
        return max(1, len(self._numbering))

    def numbers(self, keys: pa.Array | None, size: int) -> Integers:
        if keys is None:
            return np.zeros(size, np.int64)
        numbers, new_rows = np.empty(size, np.int64), np.empty(size, np.int64)
        nulls = keys.is_null().to_numpy(False).view(np.uint8) if keys.null_count else None
        if new := self._numbering.add(*_comparable(keys), nulls, numbers, new_rows):
            self._keys.append(keys.take(new_rows[:new]))
        return numbers

    def keys(self) -> pa.Array | None:
        """The key of each number."""
        if len(self._keys) > 1:
            self._keys = [pa.concat_arrays(self._keys)]
        return self._keys[0] if self._keys else None


@dataclass(frozen=True, slots=True, eq=False)
class GroupWinners:
    """A worker's cards, with the keys of the groups as it numbered them."""

    rows: Rows
    keys: pa.Array | None

    def renumbered(self, groups: Groups) -> Rows:
        if self.keys is None:
            return self.rows
        numbers = groups.numbers(self.keys, len(self.keys))
        return replace(self.rows, groups=numbers[self.rows.groups])


def lowest_of_groups(
    parts: Sequence[FilePart], kernels: Kernels, limit: int, below: float
) -> GroupWinners:
    groups, lowest = Groups(), GroupLowest(limit, key_bound(below))
    for part in parts:
        start = part.start
        for block in part.blocks():
            columns, candidates = block.columns, block.candidates
            numbers = groups.numbers(block.keys, columns.size)
            scores = kernels.of(block).score(columns)
            indexes = np.arange(start, start := start + columns.size)
            if candidates is not None:
                scores, rows = candidates.sort_keys(scores), candidates.replaced | candidates.live
                numbers, scores, indexes = numbers[rows], scores[rows], indexes[rows]
            lowest.add(numbers, scores, indexes, len(groups))
    return GroupWinners(rows_of(lowest, ranked=False), groups.keys())


def lowest_with_ids(part: FilePart, kernels: Kernels, limit: int, below: float) -> GroupWinners:
    """In input order."""
    found = lowest_of_groups([part], kernels, limit, below)
    rows = found.rows[found.rows.indexes.argsort()]
    return GroupWinners(replace(rows, table=part.table(rows.indexes - part.start)), found.keys)


def rows_of(lowest: GroupLowest, *, ranked: bool) -> Rows:
    size = len(lowest)
    rows = Rows(np.empty(size, np.int64), np.empty(size), np.empty(size, np.int64))
    lowest.read(rows.groups, rows.scores, rows.indexes, ranked)
    return rows


def _comparable(keys: pa.Array) -> tuple[Integers, NDArray[np.uint8] | None]:
    """Integers, or offsets with the bytes that they divide, as `Numbering` takes them."""
    keys = getattr(keys, "storage", keys)
    kind = keys.type
    if types.is_temporal(kind):
        keys = keys.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    if types.is_integer(keys.type) or types.is_boolean(kind) or types.is_null(kind):
        keys = keys.cast(pa.int64(), safe=False)
        return np.frombuffer(keys.buffers()[1], np.int64, len(keys), 8 * keys.offset), None
    is_number = types.is_floating(kind) or types.is_decimal(kind)
    keys = keys.cast(TEXT if is_number else pa.large_binary())
    _, offsets, text = keys.buffers()
    edges = np.frombuffer(offsets, np.int64, len(keys) + 1, 8 * keys.offset)
    return edges, np.frombuffer(text or b"", np.uint8)
