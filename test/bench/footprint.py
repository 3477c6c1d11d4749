"""Measures start-up cost, memory and run-file size over long runs, and a slow leak beneath heavy churn."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from overhead import BUILD, WORKLOADS

# The holes in the job's own heap vary by more than memvigil adds, so they are given back first.
ANONYMOUS_KIB = """
import ctypes, gc, runpy, sys
runpy.run_path(sys.argv.pop(1), run_name="__main__")
gc.collect(), ctypes.CDLL(None).malloc_trim(0)
print(open("/proc/self/smaps_rollup").read().split("Anonymous:")[1].split()[0])
"""


def long_run(*arguments):
    """Goes through a small parent, since a child starts with its parent's peak."""
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output(
            ["/usr/bin/time", "-o", os.devnull, BUILD / "bench/linked_long_run", *map(str, arguments)],
            env={"MEMVIGIL_DIR": folder},
            stderr=subprocess.DEVNULL,
        )
        steps, findings, peak_kib = map(int, output.split())
        return (
            steps,
            findings,
            peak_kib / 1024,
            sum(path.stat().st_size for path in Path(folder).iterdir()) / 1024,
        )


def start_up(environment):
    start = time.perf_counter()
    os.waitpid(os.posix_spawn("/bin/true", ["true"], environment), 0)
    return time.perf_counter() - start


def anonymous_mib_added():
    python, script = WORKLOADS["train"]
    job = [python, "-c", ANONYMOUS_KIB, script, "1000"]
    with tempfile.TemporaryDirectory() as folder:
        watched = [BUILD / "bin/memvigil", "run", "-q", "--dir", folder, "--", *job]
        with_it, bare = (int(subprocess.check_output(command).split()[-1]) for command in (watched, job))
    return (with_it - bare) / 1024


def main():
    print("anonymous MiB added to train.py:", sorted(round(anonymous_mib_added(), 1) for _ in range(3)))
    added = [start_up({"LD_PRELOAD": str(BUILD / "lib/libmemvigil.so")}) - start_up({}) for _ in range(1000)]
    print(f"added to the start of /bin/true: {statistics.median(added) * 1e3:.2f} ms")

    bare = (
        int(
            subprocess.run(
                ["/usr/bin/time", "-f", "%M", BUILD / "bench/churn", "1", "1", "8"], capture_output=True
            ).stderr
        )
        / 1024
    )
    for steps, stack_bits in [(10**5, 0), (10**6, 0), (10**7, 0), (10**6, 17)]:
        _, findings, peak, file_kib = long_run(steps, stack_bits, 0, 0)
        print(
            f"{steps:,} steps, {2**stack_bits:,} stacks: {peak - bare:.1f} MiB added, {file_kib:.0f} KiB of run file, {findings} findings"
        )

    runs = [long_run(40_000, 0, 10 * 1024, 1024) for _ in range(10)]
    print(
        "10 KiB a step beneath 1 GiB of churn, found at steps:",
        sorted(steps if found else float("inf") for steps, found, *_ in runs),
    )


if __name__ == "__main__":
    main()
