cdef extern from *:
    void prefetch "__builtin_prefetch" (const void *address) noexcept nogil

cdef enum:
    BLOCK = 256  # rows whose memory is asked for before any of it is needed
