"""The CPU time that the search for pointers takes to call a leak lost, and the memory that it adds.

python test/bench/pointer_search.py [GIB...]

Each job holds so much data, and then loses a block at each step. The verdict takes two passes.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MEMVIGIL = Path(__file__).resolve().parents[2] / "build/bin/memvigil"


def search_seconds():
    threads = [task for task in Path("/proc/self/task").iterdir() if "search" in (task / "comm").read_text()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in threads) / 1e9


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def job(gib):
    import memvigil

    data = os.urandom(2**20) * (1024 * gib)  # noqa: F841
    start, added, before = None, 0, 0
    for step in range(100_000):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(b"x" * (2**16 + step % 2)))
        time.sleep(0.01)
        memvigil.step()
        if step % 10:
            continue
        beside_leak = resident_mib() - step / 16
        start = start or (time.monotonic() if search_seconds() else None)
        added, before = (max(added, beside_leak - before), before) if start else (0, beside_leak)
        if any(finding.holder for finding in memvigil.findings()):
            break
    print(
        f"{gib} GiB: {search_seconds():.1f} s of CPU in {time.monotonic() - start:.0f} s, {added:.1f} MiB added"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["job"]:
        job(int(sys.argv[2]))
    else:
        for size in sys.argv[1:] or ["1", "10"]:
            with tempfile.TemporaryDirectory() as folder:
                flags = ["-q", "--dir", folder, "--leak-min", "8M"]
                subprocess.run(
                    [MEMVIGIL, "run", *flags, "--", sys.executable, __file__, "job", size], check=True
                )
