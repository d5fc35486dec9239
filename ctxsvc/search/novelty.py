"""Which texts of a sequence bring up something new."""

from array import array

from ctxsvc.search.bm25 import query_terms

_ENOUGH = 4  # words


class Novelty:
    """`values` run from 0 to 1, by how many of a text's words no earlier text has."""

    def __init__(self) -> None:
        self.values = array("f")
        self._seen: set[int] = set()

    def add(self, text: str) -> None:
        known = len(self._seen)
        self._seen.update(query_terms(text).words)
        self.values.append(min(1, (len(self._seen) - known) / _ENOUGH))

    @property
    def nbytes(self) -> int:
        return 4 * len(self.values) + 100 * len(self._seen)
