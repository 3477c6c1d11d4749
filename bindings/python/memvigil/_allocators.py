"""Exact totals from the C and Python allocators, which need no preload."""

from __future__ import annotations

import ctypes
import sys

_SMALL_OBJECT_BYTES = 64  # Python counts its blocks, and does not give their sizes
_SMALLEST_OBJECT_BYTES = 16
_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
_PROCESS = ctypes.CDLL(None)
_WIDE = hasattr(_PROCESS, "mallinfo2")  # since glibc 2.33


class _Totals(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t if _WIDE else ctypes.c_uint) for name in _FIELDS.split()]


_mallinfo = ctypes.CFUNCTYPE(_Totals)(("mallinfo2" if _WIDE else "mallinfo", _PROCESS))


def heap_bytes(block_bytes: int = _SMALL_OBJECT_BYTES) -> int:
    totals = _mallinfo()
    return int(totals.uordblks + totals.hblkhd) + sys.getallocatedblocks() * block_bytes


def least_heap_bytes() -> int:
    return heap_bytes(_SMALLEST_OBJECT_BYTES)
