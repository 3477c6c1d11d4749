"""Counts the instructions that each tool adds to a training step, where timing is too noisy to tell.

Cachegrind counts every thread's instructions over the steps that the workload times. It leaves out the
kernel's. See counting.cc for how memvigil's clock is kept in step. Needs Valgrind 3.23 or later,
which conda-forge has. The counts stay in build/bench/counts, for `cg_annotate --diff`.
"""

import argparse
import re
import sys

from overhead import BUILD, WORKLOADS, Setup, installed_setups, measure

COUNTING = BUILD / "bench/libcounting.so"
COUNTS = BUILD / "bench/counts"

# A workload reads the clock twice: before and after the steps that it times.
DRIVER = f"""
import ctypes, runpy, sys, time
counting = ctypes.CDLL({str(COUNTING)!r})
switches, clock = [counting.stop_counting, counting.start_counting], time.perf_counter
def perf_counter():
    if sys._getframe(1).f_globals["__name__"] == "__main__":
        switches.pop()()
    return clock()
time.perf_counter = perf_counter
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def count(workload, steps, setup, counts, slowdown=1):
    """Instructions and milliseconds a step."""
    valgrind = ["valgrind", "--tool=cachegrind", "--instr-at-start=no", f"--cachegrind-out-file={counts}"]
    variables = {
        **setup.variables,
        "LD_PRELOAD": f"{setup.variables.get('LD_PRELOAD', '')} {COUNTING}".strip(),
        "COUNTING_SLOWDOWN": str(slowdown),
        "PYTHONHASHSEED": "0",
    }
    command = [sys.executable, "-c", DRIVER, WORKLOADS[workload][1], str(steps)]
    milliseconds, _ = measure(command, Setup(prefix=[*setup.prefix, *valgrind], variables=variables))
    total = re.search(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)
    return int(total[1]) / steps, milliseconds


def main():
    # heaptrack and memray start the job themselves, and cost enough for a clock to tell.
    setups = {
        name: setup for name, setup in installed_setups().items() if name not in ("heaptrack", "memray")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["train", "trainer", "jax"])
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--tool", action="append", choices=[name for name in setups if setups[name].baseline])
    arguments = parser.parse_args()
    workload, steps = arguments.workload, arguments.steps
    COUNTS.mkdir(exist_ok=True)

    def count_with(name, slowdown=1):
        return count(workload, steps, setups[name], COUNTS / f"{workload}-{steps}-{name}", slowdown)

    bare, slowed = count_with("bare")
    slowdown = round(slowed / measure(WORKLOADS[workload], Setup())[0])
    print(f"bare: {bare:,.0f} instructions a step, {slowdown} times slower under valgrind", flush=True)
    for name in arguments.tool or ["memvigil"]:
        baseline = bare if setups[name].baseline == "bare" else count_with(setups[name].baseline)[0]
        print(f"{name}: {count_with(name, slowdown)[0] / baseline:.4f}", flush=True)


if __name__ == "__main__":
    main()
