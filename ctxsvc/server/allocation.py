"""Sets a long-running process's garbage collector and allocator."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BLOCK = 4 * 2**20
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_allocation() -> None:
    """Call it once everything is imported and loaded."""
    # A full collection stops every call, and would spend most of its time on imported code.
    gc.freeze()
    # Loading a large resource makes many objects and no cycles. Python looks every 700.
    gc.set_threshold(20_000)
    if _glibc is not None:
        # Left alone, it comes to keep freed blocks of up to 32 MiB, for each thread apart.
        _glibc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BLOCK)


def release_free_memory(freed: int) -> None:
    """After that many bytes were freed in small blocks, which no large one can reuse."""
    if _glibc is not None and freed > 2 * _LARGE_BLOCK:
        _glibc.malloc_trim(0)
