"""The prefetch thread dies on a bad record without posting its end mark, and the loop waits for ever.

Source: https://github.com/broadinstitute/tensorqtl/issues/139
"""

import os
import queue
import signal
import threading
import time

import torch


def read_batches():
    for index in range(1000):
        yield torch.randn(64, 8) * float("1" if index != 60 else "n/a")


def prefetched(source):
    def fill():
        for item in source:
            ready.put(item)
        ready.put(None)

    ready = queue.Queue(4)
    threading.Thread(target=fill, daemon=True).start()
    while (item := ready.get()) is not None:  # BLAME
        yield item


torch.set_num_threads(1)
model = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
signal.signal(signal.SIGALRM, lambda *_: os._exit(124))

for batch in prefetched(read_batches()):
    signal.alarm(10)
    opt.zero_grad()
    model(batch).square().mean().backward()
    opt.step()
    time.sleep(0.01)
