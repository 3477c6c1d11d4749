"""The steps of a job that leaks."""

import sys
import time
from pathlib import Path

import memvigil
from _advice import CURED

ROW = Path(sys.argv[0]).stem.partition("-")[0]


def block():
    return b"x" * 2**18


def steps(cured=150, most=1000, seconds=0):
    """A sick job goes on until it has its advice. A cured one takes twice the steps that show a leak."""
    for step in range(cured if CURED else most):
        yield step
        time.sleep(seconds)
        memvigil.step()
        if any(finding.cure == ROW for finding in memvigil.findings()):
            return
