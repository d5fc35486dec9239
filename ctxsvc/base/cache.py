"""A least-recently-used cache bounded in bytes."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from ctxsvc.base.locks import fork_safe_lock

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class ByteCache(Generic[K, V]):
    """Safe to share between threads. Callers state each value's size."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._items: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = fork_safe_lock()

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, key: K) -> bool:
        return key in self._items

    def get(self, key: K) -> V | None:
        with self._lock:
            item = self._items.get(key)
            if item is None:
                return None
            self._items.move_to_end(key)
            return item[0]

    def get_each(self, keys: Iterable[K]) -> list[V | None]:
        found: list[V | None] = []
        with self._lock:
            for key in keys:
                if item := self._items.get(key):
                    self._items.move_to_end(key)
                found.append(item[0] if item else None)
        return found

    def pop(self, key: K) -> V | None:
        with self._lock:
            return self._remove(key)

    def pop_first(self, keys: Iterable[K]) -> V | None:
        """Takes out the value of the first key that is present."""
        with self._lock:
            for key in filter(self._items.__contains__, keys):
                return self._remove(key)
        return None

    def put(self, key: K, value: V, size: int) -> None:
        """Stores the value, unless it is larger than the whole cache."""
        self.put_each(((key, value, size),))

    def put_each(self, items: Iterable[tuple[K, V, int]]) -> None:
        held = self._items
        with self._lock:
            for key, value, size in items:
                if key in held:
                    self._remove(key)
                if size <= self.capacity:
                    held[key] = value, size
                    self.size += size
            while self.size > self.capacity:
                self.size -= held.popitem(last=False)[1][1]

    def _remove(self, key: K) -> V | None:
        item = self._items.pop(key, None)
        if item is None:
            return None
        self.size -= item[1]
        return item[0]
