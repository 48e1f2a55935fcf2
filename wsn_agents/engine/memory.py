"""Hands freed memory back to the system."""

import ctypes
import sys

_WORTHWHILE = 1_000_000  # links


def release_after_setup(links: int) -> None:
    """The C library keeps what set-up's temporaries took, a tenth of the memory of a large run."""
    if links >= _WORTHWHILE and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
