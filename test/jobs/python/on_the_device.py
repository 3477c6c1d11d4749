"""Jobs that wait for the fake GPU, as they would for a collective whose peer is missing. Run one by its name."""

import ctypes
import sys
import threading
import time

import memvigil

driver = ctypes.CDLL("libcuda.so.1")


def train(pause):
    driver.cuInit(0)
    for step in range(20):
        time.sleep(0.01)
        memvigil.step()
        if step == 10:
            pause()


def start_proxy():
    """As NCCL's does while a transfer is pending."""
    libc, held = ctypes.CDLL(None), ctypes.c_int()
    libc.pthread_spin_init(ctypes.byref(held), 0)
    libc.pthread_spin_lock(ctypes.byref(held))
    threading.Thread(target=libc.pthread_spin_lock, args=(ctypes.byref(held),), daemon=True).start()


def hang_in(name, *arguments):
    driver.fakeHoldDevice(1)
    innocent = getattr(driver, name)
    innocent(*arguments)  # sync copy launch


def sync():
    train(lambda: (start_proxy(), hang_in("cuStreamSynchronize", None)))


def copy():
    train(lambda: hang_in("cuMemcpyDtoH_v2", None, None, None))


def launch():
    train(lambda: hang_in("cuLaunchKernel", None, 1, 1, 1, 1, 1, 1, 0, None, None, None))


def on_autograds_thread():
    def backward():
        libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
        driver.fakeHoldDevice(1)
        libc.pthread_create(ctypes.byref(thread), None, driver.cuStreamSynchronize, None)
        libc.pthread_join(thread, None)  # on_autograds_thread

    train(backward)


def beside_a_proxy():
    train(lambda: (start_proxy(), threading.Event().wait()))  # beside_a_proxy


def generates():
    """Healthy: nearly always in a sync, but each one ends."""

    def release():
        while True:
            time.sleep(0.1)
            driver.fakeHoldDevice(0)

    def decode():
        threading.Thread(target=release, daemon=True).start()
        for _token in range(40):
            hang_in("cuStreamSynchronize", None)

    train(decode)


globals()[sys.argv[1]]()
