"""Device memory that no allocating call takes: that of a CUDA context."""

import ctypes
import os
import subprocess
import sys
import time

import memvigil
import story
from story import MIB

OUT_OF_MEMORY = 2
driver = ctypes.CDLL("libcuda.so.1")


def make_context():
    context = ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    return driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or driver.cuCtxSetCurrent(context)


def allocate(size):
    return driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size))


def free_bytes():
    free = ctypes.c_size_t()
    assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(ctypes.c_size_t())) == 0
    return free.value


def load_module(size):
    module = ctypes.c_void_p()
    code = f".version 7.0\n.target sm_50\n.address_size 64\n.visible .global .b8 table[{size}];\n"
    assert driver.cuModuleLoadData(ctypes.byref(module), code.encode()) == 0
    assert driver.cuModuleGetGlobal_v2(ctypes.byref(ctypes.c_uint64()), None, module, b"table") == 0


def growing():
    assert make_context() == 0 and allocate(free_bytes() // 2) == 0
    time.sleep(story.DEFERRAL)  # for NVML to be read
    rate = free_bytes() // 500 // MIB * MIB
    for _ in range(300):
        load_module(rate)
        time.sleep(0.05)
        memvigil.step()
    story.expect("leak", leak_class="context", per_step=rate, within=0.25)
    assert story.series("device:0.others") < 20 * rate, "the context passed for a neighbour"
    assert allocate(free_bytes() + rate) == OUT_OF_MEMORY
    story.expect("alloc_failed", cause="the CUDA context has grown", after_seconds=story.DEFERRAL)


def fill():
    assert make_context() == 0
    for power in range(36, 19, -1):
        while allocate(2**power) == 0:
            pass
    print(flush=True)
    sys.stdin.read()


def take_most():
    assert make_context() == 0 and allocate(free_bytes() * 8 // 10) == 0
    print(free_bytes(), flush=True)
    sys.stdin.read()


def no_room():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, __file__, "fill"], env={**os.environ, "MEMVIGIL_RUN_ID": "another-job"}, **pipes
    ) as hog:
        assert hog.stdout.readline()
        assert make_context() == OUT_OF_MEMORY
        finding = story.expect("alloc_failed", cause="neighbour", after_seconds=story.DEFERRAL)
    assert "a CUDA context could not be made" in finding["message"]


story.run(globals())
