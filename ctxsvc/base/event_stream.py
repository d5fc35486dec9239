"""Splits server-sent events as their bytes arrive.

The usual libraries hold each event whole, and one event can carry an image of many MB.
"""

from collections.abc import Iterator

_DATA = b"data:"


class EventStream:
    def __init__(self) -> None:
        self._opening = b""  # of the current line, as far as it takes to tell its field
        self._follows_return = False

    def feed(self, chunk: bytes) -> Iterator[bytes | None]:
        """Gives pieces of the events' data, with white space left in, and None after each event."""
        is_split_break = self._follows_return and chunk.startswith(b"\n")
        self._follows_return = chunk.endswith(b"\r") if chunk else self._follows_return
        for line in chunk[is_split_break:].splitlines(keepends=True):
            lacking = len(_DATA) - len(self._opening)
            self._opening += line[:lacking]
            if self._opening == _DATA:
                yield line[lacking:]
            elif self._opening[0] in b"\r\n":
                yield None
            if line[-1] in b"\r\n":
                self._opening = b""
