from array import array
from collections.abc import Callable
from typing import Self, final

@final
class Analyzer:
    def __new__(cls, stem: Callable[[str], str]) -> Self: ...
    def terms(self, text: str) -> tuple[array[int], array[int]]: ...

def distinct(terms: array[int]) -> array[int]: ...
