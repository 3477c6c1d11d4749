"""Jobs that stall, each at the line that is marked with its name. Run one by that name."""

import asyncio
import ctypes
import hashlib
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time

import memvigil

FORK = multiprocessing.get_context("fork")


def train(hang, steps=20):
    for _epoch in range(2):
        for step in range(steps):
            time.sleep(0.01)
            memvigil.step()
            if step == steps - 1:
                print(time.monotonic(), flush=True)
                hang()


def dead_producer():
    batches = queue.Queue()
    threading.Thread(target=lambda: None).start()
    train(lambda: batches.get())  # dead_producer


def lock_order():
    first, second, both_held = threading.Lock(), threading.Lock(), threading.Barrier(2)

    def prefetch():
        with second:
            both_held.wait()
            first.acquire()

    def hang():
        with first:
            both_held.wait()
            with second:  # lock_order
                pass

    threading.Thread(target=prefetch, daemon=True).start()
    train(hang)


def polls_beside_a_heartbeat():
    def beat():
        while True:
            hashlib.sha1(record)  # without the GIL, so that no other thread is caught waiting for it
            time.sleep(0.5)

    def hang():
        while not os.path.exists("ready"):
            time.sleep(0.05)  # polls_beside_a_heartbeat

    record = bytes(200_000)
    for _ in range(3):
        threading.Thread(target=beat, daemon=True).start()
        time.sleep(0.15)
    train(hang)


def silent_server():
    near, _far = socket.socketpair()
    train(lambda: near.recv(1))  # silent_server


def never_resolved():
    train(lambda: asyncio.run(asyncio.Event().wait()))  # never_resolved


def full_pipe():
    child = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    train(lambda: child.wait())  # full_pipe


def with_worker(then):
    results = FORK.Queue()
    worker = FORK.Process(target=time.sleep, args=(600,))
    worker.start()

    def hang():
        os.kill(worker.pid, then)
        results.get()  # killed_worker stopped_worker

    train(hang)


def killed_worker():
    with_worker(signal.SIGKILL)


def stopped_worker():
    with_worker(signal.SIGSTOP)


def gil_is_held():
    def hang():
        threading.Thread(target=ctypes.PyDLL(None).sleep, args=(600,)).start()  # gil_is_held
        threading.Event().wait()  # gil_is_held, if that thread was slow to start

    train(hang)


def armed_only():
    memvigil.arm()
    print(time.monotonic(), flush=True)
    threading.Event().wait()  # armed_only


def goes_round():
    def hang():
        position = 4
        while True:  # goes_round
            while position < 4:  # goes_round
                position += 1
            if len(sys.argv) > 5:  # goes_round
                position = 0

    train(hang)


def between_epochs():
    for _epoch in range(2):
        for _ in range(20):
            memvigil.step()
        print(time.monotonic(), flush=True)
        queue.SimpleQueue().get()  # between_epochs


def on_a_thread():
    trainer = threading.Thread(target=train, args=(lambda: time.sleep(600),))  # on_a_thread
    trainer.start()
    trainer.join()


def takes_no_steps():
    queue.Queue().get()  # takes_no_steps


def forked_from_a_pool_of_threads():
    def parallel_region():
        openmp.GOMP_parallel(body, None, 2, 0)

    openmp, body = ctypes.CDLL("libgomp.so.1"), ctypes.CDLL(None).getpid
    parallel_region()
    child = FORK.Process(target=parallel_region)
    child.start()
    child.join()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
