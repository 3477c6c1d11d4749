"""CuPy, whose pool memvigil sees only from the driver's side."""

import cupy
import memvigil
import pytest
import story
from story import MIB, expect, expect_silence, series


def totals():
    cupy.cuda.runtime.free(0)
    before = series()
    held = [cupy.empty(size * MIB, "uint8") for size in range(1, 10)]
    assert series() - before == cupy.get_default_memory_pool().total_bytes() >= sum(a.nbytes for a in held)


def retry():
    free = cupy.cuda.runtime.memGetInfo()[0]
    cupy.empty(free * 6 // 10, "uint8")
    cupy.empty(free * 7 // 10, "uint8")
    expect_silence(after_seconds=story.DEFERRAL)


def huge():
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(2 * cupy.cuda.runtime.memGetInfo()[1], "uint8")  # huge
    expect("oversized", "huge", after_seconds=story.DEFERRAL)


def leak():
    held = []
    for _ in range(200):
        held.append(cupy.empty(4 * MIB, "uint8"))  # leak
        memvigil.step()
    expect("leak", "leak", per_step=4 * MIB)


story.run(globals())
