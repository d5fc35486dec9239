from libc.stdint cimport uint64_t


cdef inline uint64_t mix(uint64_t state, uint64_t value) noexcept nogil:
    """Folds a value into a hash, spreading each of its bits over the whole result."""
    state = (state ^ value) * 0x9E3779B97F4A7C15ULL + 0x632BE59BD9B4E019ULL
    state = (state ^ (state >> 32)) * 0xD6E8FEB86659FD93ULL
    return state ^ (state >> 29)
