from array import array
from enum import IntEnum

class Kind(IntEnum):
    PLAIN = 0
    TEXTS = 1
    VARINTS = 2
    MESSAGE = 3
    JSON = 4

def count_items(data: bytes, table: array[int], counts: array[int]) -> int: ...
