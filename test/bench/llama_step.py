"""The host time that memvigil and PyTorch's memory history add to a step of a 1B Llama on the fake GPU."""

import os
import statistics
import subprocess
import sys
import tempfile

from overhead import BUILD, HERE

ROUNDS = 5
FAKES = BUILD / "test/device/fakes"
FAKE_GPU = {
    "LD_LIBRARY_PATH": str(FAKES),
    "LD_PRELOAD": str(FAKES / "libcudart_null.so.1"),
    "FAKE_GPU_MIB": "81920",
    "OMP_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
}


def main():
    job = [sys.executable, HERE / "workloads/llama.py"]
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "bare": job,
            "memvigil": [BUILD / "bin/memvigil", "run", "-q", "--dir", folder, "--", *job],
            "_record_memory_history": [*job, "history"],
        }
        rounds = [
            {
                name: float(subprocess.check_output(words, env=os.environ | FAKE_GPU))
                for name, words in commands.items()
            }
            for _ in range(ROUNDS)
        ]
    print(f"bare: {statistics.median(times['bare'] for times in rounds):.1f} ms a step")
    for name in list(commands)[1:]:
        added = sorted(times[name] / times["bare"] - 1 for times in rounds)
        print(f"{name}: {statistics.median(added):+.1%} ({added[0]:+.1%} to {added[-1]:+.1%})")


if __name__ == "__main__":
    main()
