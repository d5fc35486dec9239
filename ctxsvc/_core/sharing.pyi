from array import array
from collections.abc import Callable

def fill(
    order: array[int],
    sizes: array[int],
    room: int,
    excerpt_of: Callable[[int, int], tuple[str, int]] | None = None,
) -> tuple[array[int], dict[int, str], int]: ...
def without_weak(
    order: array[int],
    sizes: array[int],
    room: int,
    strength: array[float],
    is_asked_for: array[int],
) -> array[int]: ...
def without(order: array[int], unwanted: array[int]) -> array[int]: ...
def total_size(order: array[int], sizes: array[int]) -> int: ...
