from typing import final

__pyx_capi__: dict[str, object]

@final
class Outline: ...

def compact_text(text: bytes, start: int, end: int) -> memoryview | None: ...
