"""Combining and ordering rows of scores."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Row = TypeVar("Row", bound=NDArray[np.floating[Any]])


def fused(scores: Row, others: Row | None) -> Row:
    """Two measures from 0 to 1 as one, such as by keywords and by meaning if there is that."""
    if others is None:
        return scores
    both = scores + others
    both *= 0.5
    return both  # type: ignore[return-value]


def above_median(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Embedders differ in the range they use, so the median becomes 0 and the best 1."""
    above: NDArray[np.float32] = np.maximum(scores - np.median(scores), 0)
    above /= max(float(above.max()), 1e-9)
    return above


def best_first(scores: NDArray[Any]) -> NDArray[np.int64]:
    """The places of the scores. Equals stay in their order."""
    return (-scores).argsort(kind="stable")
