"""Sets a long-running process's garbage collector and allocator."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BLOCK = 4 * 2**20


def tune_allocation() -> None:
    """Call it once everything is imported and loaded."""
    # A full collection stops every call, and would spend most of its time on imported code.
    gc.freeze()
    # Loading a large resource makes many objects and no cycles. Python looks every 700.
    gc.set_threshold(20_000)
    if platform.libc_ver()[0] == "glibc":
        # Left alone, it comes to keep freed blocks of up to 32 MiB, for each thread apart.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BLOCK)
