from typing import Self, final

@final
class HashNumbers:
    def __new__(cls, expected: int = 0) -> Self: ...
