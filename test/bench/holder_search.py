"""The longest pause of a step and the memory that the holder search adds. The targets are 50 ms and 16 MiB.

    python test/bench/holder_search.py [--python PYTHON] [--objects N] [--memvigil PATH] [SHAPE...]

Each job builds a heap of one shape, and then leaks in native code, so that the search looks everywhere until
it gives up. The pause is the longest memvigil.step(), by the wall clock and in CPU time. Memory is the most
by which resident size, less the leak, exceeds that of a job with a small heap under `--holders off`.
"""

import argparse
import collections
import contextlib
import ctypes
import functools
import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import types
from pathlib import Path

TARGET_MILLISECONDS, TARGET_MIB = 50, 16
STEPS = 500
LEAK_BYTES = 2**19


class Example:
    __slots__ = ("label",)


def tree(count):
    level = [[] for _ in range(count * 3 // 4)]
    while len(level) > 1:
        level = [level[at : at + 4] for at in range(0, len(level), 4)]
    return level


def chain(count):
    link = None
    for _ in range(count):
        link = [link]
    return link


def emptied_dict(count):
    table = dict.fromkeys(range(count))
    for key in range(count - 5):
        del table[key]
    return table


def function_cache(count):
    cached = functools.lru_cache(maxsize=count)(lambda key: key)
    collections.deque(map(cached, range(count // 3)), maxlen=0)
    return cached


def modules(count):
    sys.modules.update((f"generated{n}", types.ModuleType("generated")) for n in range(count // 100))


def frames(_):
    def descend(depth, kept):
        return descend(depth - 1, [kept]) if depth else threading.Event().wait()

    for _ in range(500):
        threading.Thread(target=descend, args=(800, None), daemon=True).start()


def busy_threads(count):
    def churn():
        while True:
            _ = {str(word): [word] for word in range(400)}

    data = [[] for _ in range(count // 10)]
    for _ in range(4):
        threading.Thread(target=churn, daemon=True).start()
    return data


def tensors(count):
    import torch

    weight, total = torch.ones(8, requires_grad=True), 0
    for _ in range(count // 300):
        total = total + (weight * 2).tanh().sum()
    return total, [
        [[torch.ones(2**14) if n == 0 else torch.ones(1) for n in range(30)] for _ in range(60)]
        for _ in range(60)
    ]


def trainer(_):
    import transformers

    return transformers.Trainer, transformers.DistilBertModel(transformers.DistilBertConfig())


SHAPES = {
    "lists": lambda count: [[] for _ in range(count)],
    "instances": lambda count: [Example() for _ in range(count)],
    "dict": lambda count: {key: [] for key in range(count // 2)},
    "set": lambda count: set(range(count)),
    "deque": lambda count: collections.deque([] for _ in range(count)),
    **{make.__name__: make for make in (tree, chain, emptied_dict, function_cache, modules, frames)},
    **{make.__name__: make for make in (busy_threads, tensors, trainer)},
}


def status_mib(name):
    return int(Path("/proc/self/status").read_text().split(name + ":")[1].split()[0]) / 1024


def job(shape, count):
    import memvigil

    gc.disable()
    heap = SHAPES[shape](count)  # noqa: F841
    gc.enable()
    gc.collect()
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    with contextlib.suppress(PermissionError):  # so that other processes' turns do not count as a pause
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    start, walls, cpus, added = status_mib("VmRSS"), [], [], 0
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again
    for step in range(1, STEPS + 1):
        ctypes.memset(libc.malloc(LEAK_BYTES), 1, LEAK_BYTES)
        time.sleep(0.01)
        wall, cpu = time.perf_counter(), time.thread_time()
        memvigil.step()
        cpus.append(1000 * (time.thread_time() - cpu))
        walls.append(1000 * (time.perf_counter() - wall))
        added = max(added, status_mib("VmHWM") - start - step * LEAK_BYTES / 2**20)
    figures = {"wall": max(walls[1:]), "cpu": max(cpus[1:]), "total": sum(cpus), "mib": added}
    print(json.dumps(figures | {"steps": sum(cpu > 1 for cpu in cpus)}), flush=True)
    libc._exit(0)  # freeing such a heap takes long


def measure(options, shape, objects, holders):
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--dir", folder, "--leak-min", "16M", "--holders", holders]
        command = [options.memvigil, "run", *flags, "--", options.python, __file__, "--job", shape]
        done = subprocess.run([*command, "--objects", str(objects)], capture_output=True, text=True)
    if done.returncode or "leak:" not in done.stderr or "dropped" in done.stderr:
        sys.exit(f"{shape}: {done.stderr}")
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memvigil", default=Path(__file__).parents[2] / "build/bin/memvigil")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--objects", type=int, default=30_000_000)
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    options = parser.parse_args()
    if options.job:
        return job(options.shapes[0], options.objects)
    print(
        "| heap | longest pause, ms | in CPU time, ms | steps paused | CPU in all, ms | MiB |\n|---|---|---|---|---|---|"
    )
    missed, off = False, measure(options, "lists", 1000, "off")
    for shape in options.shapes:
        on = measure(options, shape, options.objects, "on")
        mib = on["mib"] - off["mib"]
        print(
            f"| {shape} | {on['wall']:.0f} | {on['cpu']:.0f} | {on['steps']} | {on['total']:.0f} | {mib:.1f} |",
            flush=True,
        )
        missed |= on["wall"] > TARGET_MILLISECONDS or mib > TARGET_MIB
    return missed


if __name__ == "__main__":
    sys.exit(main())
