from collections.abc import Iterable
from typing import Self, final

@final
class Extractor:
    def __new__(cls, cues: Iterable[str]) -> Self: ...
    def add(self, text: str, weight: float) -> None: ...
    def choose(self, room: float) -> list[tuple[int, int, int]]: ...

__reduce_cython__: object
__setstate_cython__: object
