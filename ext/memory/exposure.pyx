"""Exposure scores over parallel columns, with the widest instructions the processor has."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t


cdef extern from "exposure_loop.h" nogil:
    score_loop_t score_loop(const char *name)


INSTRUCTION_SETS = tuple(
    [name for name in ("avx512", "avx2", "portable") if score_loop(name.encode()) != NULL]
)


cdef class Scorer:
    def __cinit__(
        self,
        double frequency_weight,
        double recency_weight,
        double dwell_weight,
        double half_life,
        double frequency_half_life,
        double now,
        str instructions not None,
        double latest=INFINITY,
    ):
        """A `frequency_half_life` of 0 leaves counts as they are."""
        self.formula = formula_t(
            frequency_weight + 0.0,
            recency_weight + 0.0,
            dwell_weight + 0.0,
            now,
            1 / half_life,
            1 / frequency_half_life if frequency_half_life else 0,
            latest,
        )
        self.loop = score_loop(instructions.encode())
        if self.loop == NULL:
            raise ValueError(f"this processor has no {instructions}")

    def score(
        self,
        const int64_t[::1] counts not None,
        const double[::1] last_accessed not None,
        const double[::1] dwell not None,
        double[::1] out not None,
    ):
        """Fills `out`. Returns False if a count is negative, a finite time is past the latest,
        or a dwell is negative or not finite."""
        cdef columns_t columns = columns_of(counts, last_accessed, dwell)
        cdef bint valid
        if out.shape[0] != counts.shape[0]:
            raise ValueError("out must be as long as the columns")
        with nogil:
            valid = self.loop(&self.formula, &columns, 0, out.shape[0], &out[0])
        return valid
