#!/usr/bin/env python3
"""Prints how long after --stall-after each stalled job's alert appears."""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))
from harness import ROOT
from live_jobs import LiveJob, wait_for
from test_stalls import JOBS, STALLS


def lateness(command, stall_after):
    """By the job's own clock where it prints when it hangs, and else by the alert's."""
    with (
        tempfile.TemporaryDirectory() as folder,
        LiveJob(Path(folder), sys.executable, *command, stall_after=stall_after) as job,
    ):
        wait_for(lambda: "memvigil: stall:" in job.outcome().stderr, stall_after + 60)
        now, outcome = time.monotonic(), job.outcome()
    told = re.search(r"stall: no (?:step for|first step after) (\S+) s", outcome.stderr)
    if not told:
        return float("inf")
    return (now - float(outcome.stdout.split()[0]) if outcome.stdout else float(told[1])) - stall_after


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stall-after", type=float, default=5)
    parser.add_argument("names", nargs="*", help="default: all")
    args = parser.parse_args()
    commands = {path.stem: [path] for path in sorted((ROOT / "test/incidents").glob("stall_*.py"))}
    commands |= {name: [JOBS / "stalled.py", name] for name in STALLS}
    for name in args.names or commands:
        print(f"{name:30}{lateness(commands[name], args.stall_after):+.1f} s", flush=True)


if __name__ == "__main__":
    main()
