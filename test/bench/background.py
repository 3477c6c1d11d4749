"""The CPU that memvigil's own threads take, at first and once the job is steady, for train.py and for many light ranks with workers."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overhead import BUILD, WORKLOADS

# Light, so that hundreds fit on a small machine, but never idle for long enough that memvigil would rest.
JOB = """
import os, sys, time, memvigil
def work(pause, on_step):
    while True:
        b"x" * (2 << 20)
        on_step(), time.sleep(pause)
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        work(0.4, lambda: sum(range(20_000)))
work(0.05, memvigil.step)
"""
LAUNCH = 'for rank in $(seq 0 $(($1 - 1))); do RANK=$rank WORLD_SIZE=$1 "$0" -c "$3" $2 & done; wait'


def descendants(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        yield task
        for child in (task / "children").read_text().split():
            yield from descendants(child)


def own_seconds(launcher):
    tasks = [task for task in descendants(launcher) if (task / "comm").read_text().startswith("memvigil")]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def shares_of_a_core(job, settle, seconds):
    """While it settles, and afterwards."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        command = [BUILD / "bin/memvigil", "run", "-q", "--dir", folder, "--", *job]
        with subprocess.Popen(command, start_new_session=True) as launcher:
            try:
                time.sleep(settle)
                start, before = time.monotonic(), own_seconds(launcher.pid)
                time.sleep(seconds)
                return before / settle, (own_seconds(launcher.pid) - before) / (time.monotonic() - start)
            finally:
                os.killpg(launcher.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["train", "8x8", "80x8"], help="train, or RANKSxWORKERS")
    parser.add_argument("--settle", type=float, default=60)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    print(f"on {os.cpu_count()} cores")
    for name in arguments.jobs:
        ranks = ["bash", "-c", LAUNCH, sys.executable, *name.split("x"), JOB]
        job = [*WORKLOADS[name], "100000000"] if name == "train" else ranks
        first, steady = shares_of_a_core(job, arguments.settle, arguments.seconds)
        print(f"{name}: {first:.2%} of a core at first, and then {steady:.2%}", flush=True)


if __name__ == "__main__":
    main()
