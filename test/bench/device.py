"""What memvigil adds to a device allocation and its free, on the fake GPU. Usage: device.py [BUILD]"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(sys.argv[1] if len(sys.argv) > 1 else "build").resolve()
CASES = (
    ("driver", "cudaMalloc and cudaFree", 5000),
    ("sync", "cudaStreamSynchronize", 50),
    ("steady", "cached tensor, steady job", 100),
    ("growing", "cached tensor, every size leaking", 100),
)


def nanoseconds(mode, **environment):
    fakes = {"LD_LIBRARY_PATH": str(BUILD / "test/device/fakes"), "FAKE_GPU_MIB": "81920"}
    command = [BUILD / "test/device/device_bench", mode]
    done = subprocess.run(
        command, env={**os.environ, **fakes, **environment}, capture_output=True, check=True
    )
    return float(done.stdout)


with tempfile.TemporaryDirectory() as directory:
    watched = {"LD_PRELOAD": str(BUILD / "lib/libmemvigil.so"), "MEMVIGIL_DIR": directory}
    for mode, title, target in CASES:
        added = statistics.median(nanoseconds(mode, **watched) - nanoseconds(mode) for _ in range(7))
        print(f"{title:36}{added:6.0f} ns added (target {target}){'' if added <= target else '  MISSED'}")
