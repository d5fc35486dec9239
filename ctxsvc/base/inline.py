"""Keeps work on the event loop only for as long as it has few bytes to read.

A small request can lead to large work: on stored text, or on a document that it inflates. So code
that comes upon such bytes calls `spend` first, and past the allowance the work is unwound and
begun again on a thread. Anywhere else, `spend` does nothing.
"""

import threading

# A hop to a thread costs about as much as reading this many bytes of messages,
INLINE_BYTES = 32 * 1024
# or as copying this many times more,
COPIED_PER_READ = 16
# or as building this many items of a reply.
INLINE_ITEMS = 500

_BYTES_PER_TOKEN = 4

ALLOWANCE = 2 * INLINE_BYTES  # for a small request, and as much again of what it finds


class TooLargeForLoop(BaseException):
    """Unwinds the work. Not an `Exception`, so that no fallback mistakes it for a failure."""


class _Meter(threading.local):
    left: int | None = None  # None but in work that is being tried on the loop


meter = _Meter()


def spend(nbytes: int) -> None:
    """Call it before reading that many bytes, at a point from which the work can start over."""
    if (left := meter.left) is not None:
        if nbytes > left:
            raise TooLargeForLoop
        meter.left = left - nbytes


def spend_copying(nbytes: int) -> None:
    """Likewise for bytes that are only copied, or parsed by compiled code."""
    spend(nbytes // COPIED_PER_READ)


def spend_tokens(tokens: int) -> None:
    """Likewise for text that has been counted."""
    spend(_BYTES_PER_TOKEN * tokens)


def leave_loop() -> None:
    """For work that is slow whatever its size, or whose size shows only once it is done."""
    spend(ALLOWANCE + 1)


def is_on_loop() -> bool:
    return meter.left is not None


def is_bulky(items: int, nbytes: int) -> bool:
    """Whether building or copying that much is work for a thread."""
    return items > INLINE_ITEMS or nbytes > COPIED_PER_READ * INLINE_BYTES
