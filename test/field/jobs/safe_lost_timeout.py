# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""A healthy search gives each trial a time limit. The limit is an Exception, from a signal handler or a thread."""

import ctypes
import signal
import sys
import threading
import time

import torch


class Timeout(Exception):
    pass


def on_alarm(signum, frame):
    del signum, frame  # Unused.
    raise Timeout


def start_timer(seconds):
    if sys.argv[1] == "signal":
        signal.setitimer(signal.ITIMER_REAL, seconds)
    else:  # as stopit does
        target = [ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Timeout)]
        threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, target).start()


signal.signal(signal.SIGALRM, on_alarm)
sys.setswitchinterval(0.0005)
weight = torch.nn.Parameter(torch.ones(4))
optimizer = torch.optim.SGD([weight], lr=0.1)
optimizer.step()
lost = 0
for trial in range(400):
    end = time.monotonic() + 2
    try:
        start_timer(0.003)
        while time.monotonic() < end:
            optimizer.step()
        lost += 1
    except Timeout:
        pass
print(lost, "time limits were lost")
sys.exit(bool(lost))
