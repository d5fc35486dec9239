"""A least-recently-used cache bounded in bytes."""

from collections.abc import Hashable
from typing import TypeVar

from ctxsvc._core.cache import Lru

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class ByteCache(Lru[K, V]):
    """Safe to share between threads. Callers state each value's size."""
