"""More ways in which ranks disagree, and many ranks."""

import sys

import pytest
from hung_ranks import HANGS, JOBS, QUICK, alerts_in, check_hang
from live_jobs import LiveJob, wait_for

pytestmark = pytest.mark.clock


@pytest.mark.parametrize("name", [name for name in HANGS if name not in QUICK])
def test_ranks_that_hang(tmp_path, name):
    check_hang(tmp_path, name)


@pytest.mark.parametrize(("name", "told"), [("skipped_call", "odd   rank 63"), ("stuck_alone", "rank 63")])
def test_the_alert_for_64_ranks_fits_one_screen(tmp_path, name, told):
    with LiveJob(tmp_path, sys.executable, JOBS / "diverging.py", name, "64", stall_after=20) as job:
        wait_for(lambda: "memvigil: stall" in job.outcome().stderr, 300)
        job.stalls(64)
    (alert,) = alerts_in(job.outcome(), "stall")
    assert told in alert and alert.count("\n") <= 24, alert
