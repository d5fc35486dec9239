from typing import Self

from typing_extensions import disjoint_base

@disjoint_base
class Lines:
    def __new__(cls, text: str) -> Self: ...

def unpadded(text: str) -> str: ...
def grouped_by_path(text: str) -> str: ...
