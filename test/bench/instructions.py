"""Counts the instructions that memvigil adds to a workload, where timing is too noisy to tell.

Valgrind runs the workload at two lengths, and the difference leaves out start-up. It slows the job about
twenty times but not the clock, so the watch thread's ticks count about twenty times too much.
"""

import argparse
import os
import re
import subprocess
import tempfile

from overhead import BUILD, WORKLOADS


def count(command, watched):
    prefix = [BUILD / "bin/memvigil", "run", "--"] if watched else []
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*prefix, "valgrind", "--tool=cachegrind", "--cache-sim=no", *command],
            cwd=folder,
            env={**os.environ, "PYTHONHASHSEED": "0"},
            capture_output=True,
            text=True,
            check=True,
        )
    return int(re.findall(r"I\s+refs:\s+([\d,]+)", done.stderr)[-1].replace(",", ""))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["train", "trainer", "jax"])
    parser.add_argument("--steps", type=int, default=40)
    arguments = parser.parse_args()
    command = WORKLOADS[arguments.workload]
    bare, watched = (
        (count([*command, str(1 + arguments.steps)], watched) - count([*command, "1"], watched))
        / arguments.steps
        for watched in (False, True)
    )
    print(f"{bare:,.0f} instructions a step bare, {watched:,.0f} watched: {watched / bare:.4f}")


if __name__ == "__main__":
    main()
