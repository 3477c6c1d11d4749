"""Runs each workload bare, under memvigil and under its peers, interleaved, and prints the ratios.

Each workload prints its own time, without start-up. A peer is compared with its own baseline: a sampling
allocator with the same allocator not sampling. Peers that are not installed are left out.
"""

import argparse
import ctypes.util
import importlib.util
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("MEMVIGIL_BUILD", HERE.parents[1] / "build")).resolve()
CHURN = BUILD / "bench/churn"
WORKLOADS = {
    "churn-1": [CHURN, "1", "10000000", "1024"],
    "churn-2": [CHURN, "2", "10000000", "1024"],
    "churn-64k": [CHURN, "1", "3000000", "65536"],
    "objects": [sys.executable, HERE / "workloads/objects.py"],
    "train": [sys.executable, HERE / "workloads/train.py"],
    "trainer": [sys.executable, HERE / "workloads/trainer.py"],
    "jax": [sys.executable, HERE / "workloads/jax_mlp.py"],
}


@dataclass
class Setup:
    baseline: str = ""
    prefix: list = field(default_factory=list)
    variables: dict = field(default_factory=dict)
    python_module: list = field(default_factory=list)


def installed_setups():
    setups = {
        "bare": Setup(),
        "forwarding hook": Setup("bare", variables={"LD_PRELOAD": str(BUILD / "bench/libforward_only.so")}),
        "countdown hook": Setup("bare", variables={"LD_PRELOAD": str(BUILD / "bench/libcountdown_only.so")}),
        "memvigil": Setup("bare", [BUILD / "bin/memvigil", "run", "--"]),
        "rebound": Setup(
            "bare",
            variables={
                "LD_PRELOAD": str(BUILD / "jobs/liblate.so"),
                "LATE_LIBRARY": str(BUILD / "lib/libmemvigil.so"),
            },
        ),
        "import": Setup("bare", variables={"PYTHONPATH": f"{HERE}/importing:{BUILD}/lib/memvigil/python"}),
    }
    samplers = {"tcmalloc": {"TCMALLOC_SAMPLE_PARAMETER": "524288"}, "jemalloc": {"MALLOC_CONF": "prof:true"}}
    for name, sampling in samplers.items():
        if library := ctypes.util.find_library(name):
            setups[name] = Setup(variables={"LD_PRELOAD": library})
            setups[f"{name} sampling"] = Setup(name, variables={"LD_PRELOAD": library, **sampling})
    if shutil.which("heaptrack"):
        setups["heaptrack"] = Setup("bare", ["heaptrack"])
    if importlib.util.find_spec("memray"):
        setups["memray"] = Setup("bare", python_module=["-m", "memray", "run", "-q"])
    return setups


def measure(command, setup):
    """The workload's own figure, and its peak resident KiB."""
    with tempfile.TemporaryDirectory() as folder:
        if setup.python_module:
            command = [command[0], *setup.python_module, "-o", "memray.bin", *command[1:]]
        output = subprocess.check_output(
            ["/usr/bin/time", "-f", "%M", "-o", "peak", *setup.prefix, *command],
            cwd=folder,
            env={**os.environ, **setup.variables},
            stderr=subprocess.DEVNULL,
            text=True,
        )
        figures = [line for line in output.splitlines() if line.replace(".", "").isdigit()]
        return float(figures[-1]), int(Path(folder, "peak").read_text())


def compare(command, setups, rounds):
    others = ("rebound", "countdown hook") if command[0] == sys.executable else ("import", "memray")
    setups = {name: setup for name, setup in setups.items() if name not in others}
    results = {name: [] for name in setups}
    for _ in range(rounds):
        for name in random.sample(list(setups), len(setups)):
            results[name].append(measure(command, setups[name]))
    cells = {}
    for name, setup in setups.items():
        if setup.baseline:
            ratios = [run[0] / base[0] for run, base in zip(results[name], results[setup.baseline])]
            low, middle, high = statistics.quantiles(ratios, method="inclusive")
            cells[name] = f"{middle:.2f} ({low:.2f}-{high:.2f})"
    peaks = [statistics.median(peak for _, peak in results[name]) for name in ("memvigil", "bare")]
    return cells, (peaks[0] - peaks[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    setups = installed_setups()
    if arguments.no_peers:
        setups = {
            name: setups[name]
            for name in ("bare", "forwarding hook", "countdown hook", "memvigil", "rebound", "import")
        }
    columns = [name for name, setup in setups.items() if setup.baseline]
    print("Median ratio of times (quartiles)\n")
    print("| workload |", " | ".join(columns), "| memvigil's added peak memory |")
    print("|---" * (len(columns) + 2) + "|")
    for workload in arguments.workloads:
        cells, added = compare(WORKLOADS[workload], setups, arguments.rounds)
        print(
            f"| {workload} |",
            " | ".join(cells.get(name, "") for name in columns),
            f"| {added:.1f} MiB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
