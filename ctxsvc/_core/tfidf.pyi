from array import array
from collections.abc import Callable, Iterable
from typing import Self, final

@final
class Vocabulary:
    def __new__(cls, stem: Callable[[str], str], is_everyday: Callable[[str], bool]) -> Self: ...

@final
class Tfidf:
    def __new__(
        cls, vocabulary: Vocabulary, documents: Iterable[Iterable[tuple[list[str], float]]]
    ) -> Self: ...
    def likeness(self, words: list[str]) -> tuple[array[float], array[int]]: ...
    @property
    def nbytes(self) -> int: ...
