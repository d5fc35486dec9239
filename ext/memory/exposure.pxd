from libc.stdint cimport int64_t


cdef extern from "exposure_loop.h" nogil:
    ctypedef struct formula_t:
        double frequency_weight, recency_weight, dwell_weight
        double now, half_lives_per_second, count_half_lives_per_second, latest

    ctypedef struct columns_t:
        const char *counts
        const char *last_accessed
        const char *dwell

    ctypedef int (*score_loop_t)(
        const formula_t *, const columns_t *, size_t, size_t, double *
    ) noexcept nogil


cdef class Scorer:
    cdef formula_t formula
    cdef score_loop_t loop


cdef inline columns_t columns_of(
    const int64_t[::1] counts, const double[::1] last_accessed, const double[::1] dwell
) except *:
    if not 0 < counts.shape[0] == last_accessed.shape[0] == dwell.shape[0]:
        raise ValueError("columns must have one length, above zero")
    return columns_t(
        <const char *>&counts[0], <const char *>&last_accessed[0], <const char *>&dwell[0]
    )
