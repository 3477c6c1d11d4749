"""Healthy jobs that go without a step for a while. Run one by its name."""

import asyncio
import concurrent.futures
import http.server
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

SPELL = 3.5
FORK = multiprocessing.get_context("fork")


def train(pause=None):
    for step in range(20):
        time.sleep(0.01)
        memvigil.step()
        if pause and step == 10:
            pause()


def later(action):
    threading.Timer(SPELL, action).start()


def repeat(work, rest):
    end = time.monotonic() + SPELL
    while time.monotonic() < end:
        work()
        time.sleep(rest)


def burn():
    def work():
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    repeat(work, 0.03)


def sleeps_after_training():
    for _epoch in range(2):
        for _ in range(20):
            memvigil.step()
    time.sleep(SPELL)


def waits_after_training():
    train()
    lock = threading.Lock()
    lock.acquire()
    later(lock.release)
    lock.acquire()


def serves_after_training():
    train()
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    later(server.shutdown)
    server.serve_forever()


def trains_on_request():
    with socket.create_server(("127.0.0.1", 0)) as server:
        later(lambda: socket.create_connection(server.getsockname()).close())
        train(server.accept)


def asks_the_user():
    keys, keyboard = os.pipe()
    os.dup2(keys, 0)
    later(lambda: os.write(keyboard, b"y\n"))
    train(input)


def notebook():
    async def kernel():
        for cell in ("for _ in range(20): memvigil.step()", "pass"):
            await asyncio.create_task(run(cell))
            await asyncio.sleep(SPELL / 2)

    async def run(cell):
        exec(compile(cell, f"<ipython-input-{len(cell)}>", "exec"))

    asyncio.run(kernel())


def takes_tasks():
    tasks = queue.Queue()
    tasks.put(train)
    later(lambda: tasks.put(sys.exit))
    while True:
        task = tasks.get()
        task()


def spare_workers():
    train()
    with FORK.Pool(3) as pool:
        pool.apply(train)
        repeat(memvigil.step, 0.05)


def trained_in_children():
    def child():
        train()
        time.sleep(SPELL)

    for _trial in range(1):
        process = FORK.Process(target=child)
        process.start()
        process.join()


def beside_an_idle_helper():
    with subprocess.Popen([sys.executable, "-c", "import threading; threading.Event().wait()"]) as helper:
        repeat(memvigil.step, 0.05)
        helper.kill()


def trained_on_a_thread():
    threading.Thread(target=train).start()
    time.sleep(SPELL)


def disarmed():
    train(lambda: (memvigil.disarm(), time.sleep(SPELL)))


def computes():
    train(burn)


def scores_slowly():
    train(lambda: repeat(lambda: bytearray(8192), 0.1))


def writes_slowly():
    block = bytes(2**18)
    with open(os.devnull, "wb", buffering=0) as file:
        train(lambda: repeat(lambda: file.write(block), 0.1))


def uploads():
    def save_checkpoint():
        time.sleep(SPELL)

    train(save_checkpoint)


def waits_for_a_thread():
    train(lambda: concurrent.futures.ThreadPoolExecutor().submit(burn).result())


def waits_for_a_compiler():
    train(lambda: subprocess.run(["sh", "-c", '"$0" "$1" burn; true', sys.executable, __file__], check=True))


def suspended():
    def pause():
        subprocess.Popen(["sh", "-c", f"sleep {SPELL}; kill -CONT {os.getpid()}"])
        os.kill(os.getpid(), signal.SIGSTOP)
        time.sleep(0.5)

    train(pause)


def starved():
    """It shares one core with a greedy process that is not its child, and has the lowest priority there is."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    subprocess.run(["sh", "-c", f"timeout {SPELL} sh -c 'while :; do :; done' &"], check=True)

    def crawl():
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        end = time.monotonic() + SPELL - 1
        while time.monotonic() < end:
            pass
        os._exit(0)

    train(crawl)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
