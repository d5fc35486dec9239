"""Finds `cold_at` from the times of a history's messages."""

from collections.abc import Callable, Sequence


def cold_lengths(
    is_reply: Sequence[bool], time_of: Callable[[int], float], cache_seconds: float
) -> tuple[int, ...]:
    """The lengths at which a request came more than `cache_seconds` after the one before it.

    Each is judged by its own messages alone, so later ones never move it. A time that is not known
    is NaN, and shows no pause.
    """
    size, cold, previous = len(is_reply), [], 0
    for end in range(1, size + 1):
        if is_reply[end - 1] or (end < size and not is_reply[end]):
            continue
        if previous:
            sent, last_used = time_of(end - 1), time_of(previous)
            # A reply's time is the latest at which its request can have been sent. But one that
            # was stored together with what followed it says nothing of that.
            if last_used == sent:
                last_used = time_of(previous - 1)
            if sent - last_used > cache_seconds:
                cold.append(end)
        previous = end
    return tuple(cold)
