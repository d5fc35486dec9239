from array import array
from typing import final

from ctxsvc._core.messages import Entry

@final
class Instructions:
    def before(self, end: int, entries: list[Entry]) -> array[int]: ...
