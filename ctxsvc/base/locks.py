"""Locks that a forked child finds free, with what they guard in one piece."""

from __future__ import annotations

import os
import threading
from weakref import WeakSet

_locks: WeakSet[threading.Lock] = WeakSet()
_listing = threading.Lock()
_held_for_fork: list[threading.Lock] = []


def fork_safe_lock() -> threading.Lock:
    """A fork waits for it. So its holder must not take or make another, nor wait on a peer."""
    lock = threading.Lock()
    with _listing:
        _locks.add(lock)
    return lock


def _take_all() -> None:
    _listing.acquire()
    _held_for_fork.append(_listing)
    for lock in list(_locks):
        lock.acquire()
        _held_for_fork.append(lock)


def _release_all() -> None:
    held = _held_for_fork.copy()
    _held_for_fork.clear()
    for lock in reversed(held):
        lock.release()


os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
