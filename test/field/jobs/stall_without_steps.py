"""A loop with no optimizer works for a while and then deadlocks."""

import threading
import time

lock = threading.Lock()
for _ in range(60):
    sum(bytearray(1 << 20))
    time.sleep(0.05)
lock.acquire()
lock.acquire(timeout=20)  # BLAME
