"""Arithmetic on embeddings.

It uses einsum, which treats every row alike, where BLAS would give equal texts unequal scores.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]


def as_floats(values: Any, takes_booleans: bool = False) -> Matrix | None:
    """A float32 copy, or None unless the values are numbers in a regular shape."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        return None
    if array.dtype.kind not in ("bfiu" if takes_booleans else "fiu"):
        return None
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def as_vectors(values: Any, *counts: int, takes_booleans: bool = False) -> Matrix | None:
    """A model's answer as finite rows of one length, or None unless it is one of so many."""
    rows = as_floats(values, takes_booleans)
    if rows is None or rows.ndim != 2 or len(rows) not in counts or not rows.size:
        return None
    return rows if np.isfinite(rows).all() else None


def products(rows: Matrix, vector: Matrix) -> Floats:
    return np.asarray(np.einsum("ij,j->i", rows, vector, dtype=np.float64))


def cosines(rows: Matrix, vector: Matrix) -> Floats:
    return products(rows, vector) / (_lengths(rows) * _lengths(vector[None]))


def at_unit_length(rows: Matrix) -> Matrix:
    return np.divide(rows, _lengths(rows)[:, None], out=np.empty(rows.shape, np.float32))


def _lengths(rows: Matrix) -> Floats:
    """Never 0, so that a row of zeros can be divided by its own."""
    squares: Floats = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    return np.maximum(np.sqrt(squares), 1e-150)
