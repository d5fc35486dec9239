"""Results that can be long, and so build their items only when they are read."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeVar, overload

T = TypeVar("T")


class LazySequence(Sequence[T]):
    """Compares equal to a list or tuple of the same items, and adds and pickles as a list."""

    @abstractmethod
    def _item(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        positions = range(len(self))
        if isinstance(index, slice):
            return [self._item(position) for position in positions[index]]
        return self._item(positions[index])

    def __iter__(self) -> Iterator[T]:
        return map(self._item, range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LazySequence | list | tuple):
            return NotImplemented
        return len(self) == len(other) and list(self) == list(other)

    def __add__(self, other: Sequence[T]) -> list[T]:
        return [*self, *other]

    def __reduce__(self) -> tuple[type[list[T]], tuple[list[T]]]:
        return list, (list(self),)

    def __repr__(self) -> str:
        more = f" and {len(self) - 20:,} more" if len(self) > 20 else ""
        return f"{self[:20]!r}{more}"
