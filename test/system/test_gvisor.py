"""Under gVisor, whose /proc shows no fork, no wait and no sharing."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import MEMVIGIL, Outcome, memvigil

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("runsc"), reason="needs root, and gVisor's runsc"
)


def sandboxed(watched, source, *flags):
    runsc = ["runsc", f"--root={watched.folder}/state", "--network=none", "--ignore-cgroups"]
    command = [
        MEMVIGIL,
        "run",
        "--dir",
        watched.directory,
        *flags,
        "--",
        sys.executable,
        watched.script(source),
    ]
    # Without an overlay, what the job writes stays. Its /tmp would be a new one.
    done = subprocess.run(
        [*runsc, "do", "--force-overlay=false", "--cwd", watched.folder, *command],
        capture_output=True,
        text=True,
        timeout=180,
    )
    return Outcome(done.returncode, done.stdout, done.stderr, watched.directory).checked()


def test_forked_workers_do_not_count_their_parent_again(watched):
    outcome = sandboxed(
        watched,
        """
        import multiprocessing, time, memvigil
        data = b"x" * (150 << 20)
        with multiprocessing.get_context("fork").Pool(4):
            for _ in range(50):
                time.sleep(0.1)
                memvigil.step()
        """,
        "--limit=500M",
    )
    assert outcome.status == 0 and outcome.findings(severity=None) == [], outcome.stderr
    report = memvigil("report", outcome.directory)
    assert "corrupt" not in report.stdout + report.stderr and "50 steps" in report.stdout


def test_workers_that_do_grow_are_over_the_limit(watched):
    outcome = sandboxed(
        watched,
        """
        import multiprocessing, time, memvigil
        def grow(_):
            time.sleep(2)
            data = b"x" * (150 << 20)
            time.sleep(60)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            result = pool.map_async(grow, range(4), 1)
            time.sleep(5)
            while not result.ready() and "over_limit" not in [one.kind for one in memvigil.findings()]:
                time.sleep(0.1)
                memvigil.step()
        """,
        "--limit=500M",
    )
    assert outcome.findings("over_limit"), outcome.stderr


@pytest.mark.clock
def test_a_wait_that_the_kernel_does_not_name(watched):
    outcome = sandboxed(
        watched,
        """
        import os, threading, time, memvigil
        memvigil.on_finding(lambda _: threading.Timer(1, os._exit, [1]).start())
        lock = threading.Lock()
        for step in range(20):
            time.sleep(0.01)
            memvigil.step()
            if step >= 10:
                lock.acquire()
        """,
        "--stall-after=2",
    )
    (finding,) = outcome.findings("stall")
    assert finding["message"].endswith("waiting for a lock")
    assert finding["blame"]["source"] == "lock.acquire()"
