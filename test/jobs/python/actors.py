"""A script calls a generator and a trainer in turn, beside an idle server. usage: actors.py pool|ray NAME"""

import concurrent.futures
import ctypes
import fcntl
import multiprocessing
import queue
import socket
import struct
import sys
import threading
import time

import memvigil

KIND, NAME = sys.argv[1:3]
SPELL = 8


def serve():
    requests = queue.Queue()
    while True:
        requests.get()


def generate(name, round_):
    time.sleep(0.02)
    if round_ != 20:
        return
    if name == "stuck":
        threading.Event().wait()  # stuck
    if name == "asleep":
        time.sleep(3600)  # asleep
    if name == "calls_out":
        time.sleep(SPELL)
    if name == "computes":
        for _ in range(SPELL * 20):
            end = time.monotonic() + 0.05
            while time.monotonic() < end:
                pass
    if name == "grows":
        kept = []
        while True:
            kept.append(b"x" * (2 << 20))  # grows
            time.sleep(0.02)


def update():
    memvigil.step()


def in_pools():
    def actor():
        pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return lambda function, *arguments: pool.submit(function, *arguments).result

    return actor


def leave_the_network():
    """Ray asks cloud providers' metadata addresses where it runs. Here it can reach none."""
    new_network, set_flags, up_and_running = 0x40000000, 0x8914, 0x49
    if ctypes.CDLL(None).unshare(new_network) != 0:
        sys.exit("Ray is run only in a network of its own, which needs root")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def in_ray():
    leave_the_network()
    import ray

    @ray.remote(num_cpus=0)
    class Actor:
        def call(self, function, *arguments):
            return function(*arguments)

    def actor():
        handle = Actor.remote()

        def call(function, *arguments):
            result = handle.call.remote(function, *arguments)
            return lambda: ray.get(result)

        return call

    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=80 << 20, _node_ip_address="127.0.0.1")
    return actor


if __name__ == "__main__":
    actor = in_ray() if KIND == "ray" else in_pools()
    server, trainer, generators = actor(), actor(), [actor(), actor()]
    if KIND == "ray":
        server(serve)
    for round_ in range(30):
        for result in [generators[0](generate, "", round_), generators[1](generate, NAME, round_)]:
            result()
        trainer(update)()
    if NAME == "rests":
        time.sleep(SPELL)
