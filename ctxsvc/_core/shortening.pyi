from collections.abc import Callable
from typing import Self, final

@final
class Shortener:
    def __new__(
        cls, text: str, handle: str, paged: Callable[[str, str, int], str] | None
    ) -> Self: ...
    def in_characters(self, size: int) -> str: ...
    def in_tokens(self, cap: int, whole: int, count: Callable[[str], int]) -> tuple[str, int]: ...
