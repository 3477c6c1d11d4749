# /// script
# requires-python = "==3.11.*"
# dependencies = ["anyio==4.16.0"]
# ///
"""Healthy: slow blocking reads arrive faster than they end. AnyIO adds threads up to its limit of 120, and reuses them."""

import threading
import time

import anyio


def read_shard():
    buffer = bytearray(b"x") * 300_000
    time.sleep(8)
    return len(buffer)


async def main():
    anyio.to_thread.current_default_thread_limiter().total_tokens = 120
    async with anyio.create_task_group() as readers:
        for _ in range(200):
            readers.start_soon(anyio.to_thread.run_sync, read_shard)
            await anyio.sleep(0.06)
        print(threading.active_count(), "threads")


anyio.run(main)
