"""Finds the first message that holds a text, without reading all of a long log for each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_BLOCK_CHARACTERS = 32_000
_HASH_BITS = 16


class Mentions:
    """Messages are grouped in blocks. A block is read only if it has all of a text's 4-grams."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._blocks: list[range] = []
        start = size = 0
        for end, text in enumerate(texts, 1):
            size += len(text)
            if size >= _BLOCK_CHARACTERS or end == len(texts):
                self._blocks.append(range(start, end))
                start, size = end, 0
        self._has_gram = np.zeros((2**_HASH_BITS, len(self._blocks)), bool)
        for number, rows in enumerate(self._blocks):
            self._has_gram[_grams("".join(texts[rows.start : rows.stop])), number] = True
        self._known: dict[str, int] = {}

    def first(self, text: str) -> int:
        """The index of the first message that holds the text, or else the number of messages."""
        if text not in self._known:
            likely = np.flatnonzero(self._has_gram[np.unique(_grams(text))].all(axis=0))
            rows = (row for number in likely.tolist() for row in self._blocks[number])
            holders = (row for row in rows if text in self._texts[row])
            self._known[text] = next(holders, len(self._texts))
        return self._known[text]


def _grams(text: str) -> NDArray[np.uint32]:
    """A hash of each run of four bytes."""
    data = text.encode(errors="surrogatepass")
    runs = np.ndarray(max(0, len(data) - 3), "<u4", data, strides=(1,))
    hashes: NDArray[np.uint32] = (runs * np.uint32(2_654_435_761)) >> np.uint32(32 - _HASH_BITS)
    return hashes
