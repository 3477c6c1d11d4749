"""Rank 1 of several ends in step 20, and the others do not notice. usage: dying_ranks.py kill|segv|raise|cancel"""

import ctypes
import os
import signal
import sys
import time

import memvigil


def train(rank, how):
    for step in range(2000):
        time.sleep(0.1 if step < 20 else 0.03)
        memvigil.step()
        if step != 19 or rank != 1:
            continue
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if how == "segv":
            ctypes.string_at(0)
        if how == "cancel":
            os.kill(os.getppid(), signal.SIGTERM)
        if how == "raise":
            raise ValueError("a bad batch")


if __name__ == "__main__":
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]), sys.argv[-1])
    else:
        import concurrent.futures

        with concurrent.futures.ProcessPoolExecutor(3) as pool:
            print(list(pool.map(train, range(3), [sys.argv[-1]] * 3)))
