"""The CPU that memvigil's own threads take in a steady job, for one rank and for many with workers."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overhead import BUILD

# Light, so that hundreds fit on a small machine, but never idle for long enough that memvigil would rest.
JOB = """
import os, sys, time, memvigil
ranks, workers, end = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
def work(pause, on_step):
    while not os.path.exists(end):
        b"x" * (2 << 20)
        on_step(), time.sleep(pause)
for _ in range(workers):
    if os.fork() == 0:
        work(0.4, lambda: sum(range(20_000)))
        os._exit(0)
work(0.05, memvigil.step)
for _ in range(workers):
    os.wait()
"""
LAUNCH = 'for rank in $(seq 0 $(($1 - 1))); do RANK=$rank WORLD_SIZE=$1 "$0" -c "$4" $1 $2 "$3" & done; wait'


def descendants(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        yield task
        for child in (task / "children").read_text().split():
            yield from descendants(child)


def own_seconds(launcher):
    tasks = [task for task in descendants(launcher) if (task / "comm").read_text().startswith("memvigil")]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def share_of_a_core(ranks, workers, settle, seconds):
    with tempfile.TemporaryDirectory() as folder:
        end = Path(folder, "end")
        job = ["bash", "-c", LAUNCH, sys.executable, str(ranks), str(workers), end, JOB]
        with subprocess.Popen([BUILD / "bin/memvigil", "run", "-q", "--dir", folder, "--", *job]) as launcher:
            try:
                time.sleep(settle)
                start, before = time.monotonic(), own_seconds(launcher.pid)
                time.sleep(seconds)
                return (own_seconds(launcher.pid) - before) / (time.monotonic() - start)
            finally:
                end.touch()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", action="append", help="RANKSxWORKERS. Default: 1x0, 8x8 and 80x8")
    parser.add_argument("--settle", type=float, default=60)
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    print(f"on {os.cpu_count()} cores")
    for size in arguments.size or ["1x0", "8x8", "80x8"]:
        ranks, workers = map(int, size.split("x"))
        share = share_of_a_core(ranks, workers, arguments.settle, arguments.seconds)
        print(f"{ranks} ranks with {workers} workers each: {share:.2%} of a core", flush=True)


if __name__ == "__main__":
    main()
