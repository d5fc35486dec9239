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
        self._items: OrderedDict[K, tuple[V, int]] = OrderedDict()  # the oldest first
        self._lock = fork_safe_lock()

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, key: K) -> bool:
        return key in self._items

    def sizes(self) -> dict[K, int]:
        """By key, the bytes that were stated."""
        with self._lock:
            return {key: size for key, (_, size) in self._items.items()}

    def get(self, key: K) -> V | None:
        if (item := self._items.get(key)) is None:
            return None
        with self._lock:
            try:  # noqa: SIM105 (`suppress` is slow)
                self._items.move_to_end(key)
            except KeyError:
                pass  # another thread has just dropped it
        return item[0]

    def pop(self, key: K) -> V | None:
        with self._lock:
            value, size = self._items.pop(key, (None, 0))
            self.size -= size
        return value

    def pop_first(self, keys: Iterable[K]) -> V | None:
        """Takes out the value of the first key that is present."""
        for key in filter(self._items.__contains__, keys):
            if (value := self.pop(key)) is not None:
                return value
        return None

    def put(self, key: K, value: V, size: int) -> None:
        """Stores the value, unless it is larger than the whole cache."""
        if size > self.capacity:
            self.pop(key)
            return
        items, dropped = self._items, []  # freed after the lock is: a finalizer may use a cache
        with self._lock:
            if earlier := items.get(key):
                self.size -= earlier[1]
                items.move_to_end(key)
            items[key] = value, size
            self.size += size
            while self.size > self.capacity:
                dropped.append(oldest := items.popitem(last=False))
                self.size -= oldest[1][1]
