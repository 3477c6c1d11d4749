"""In a job of many processes, the alert names the one that hangs or dies first, and its line."""

import re
import signal
import sys

import pytest
from fake_gpu import fake_gpu, needs_fake_gpu
from harness import ROOT, marked_lines, memvigil
from hung_ranks import JOBS, QUICK, alerts_in, check_hang, is_marked
from live_jobs import LiveJob, wait_for

by_the_clock = pytest.mark.clock


@by_the_clock
@pytest.mark.parametrize("name", QUICK)
def test_ranks_that_hang(tmp_path, name):
    check_hang(tmp_path, name)


@by_the_clock
@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("skipped_call", r"ranks disagree at collective 66 .*rank 1: all_reduce.*try +make the condition"),
        ("leaves_early", r"a collective did not end.*rank 1 exited with status 0, after step 20"),
    ],
)
def test_a_job_that_fails_before_the_patience_runs_out(watched, name, told):
    outcome = watched.run(sys.executable, JOBS / "diverging.py", name, 2, 3)
    (finding,) = outcome.findings("stall")
    assert is_marked(finding, "diverging.py", name)
    (alert,) = alerts_in(outcome, "stall")
    assert re.search(told, alert, re.DOTALL), alert
    assert outcome.findings("killed") == []


def test_explain_finds_the_odd_rank_in_a_watchdogs_log():
    log = (ROOT / "test/logs/nccl_watchdog.log").read_text()
    told = memvigil("explain", input=log).stdout
    assert re.search(
        r"collective 20417.*rank 2: all_gather of 8,192 .*ranks 0-1, 3: all_reduce of 1 .*odd   rank 2",
        told,
        re.DOTALL,
    )
    without_it = memvigil("explain", input=re.sub(r".*rank2.*\n", "", log)).stdout
    assert "no timeout from rank 2" in without_it
    assert "disagree" not in without_it and "  try" not in without_it


@needs_fake_gpu
@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("sync", "spinning, waiting for the device"),
        ("copy", "spinning, waiting for the device"),
        ("launch", "spinning, waiting for the device"),
        ("on_autograds_thread", "idle, waiting for the device"),
        ("beside_a_proxy", "idle, waiting to be woken"),
    ],
)
@by_the_clock
def test_a_wait_for_the_device_is_known_from_the_driver(tmp_path, name, told):
    env = {"LD_LIBRARY_PATH": str(fake_gpu()["LD_LIBRARY_PATH"])}
    with LiveJob(tmp_path, sys.executable, JOBS / "on_the_device.py", name, env=env) as job:
        (finding,) = job.stalls()
    assert finding["message"].endswith(told)
    assert is_marked(finding, "on_the_device.py", name)


@needs_fake_gpu
@by_the_clock
def test_syncs_that_end_are_progress(watched):
    outcome = watched.run(
        sys.executable, JOBS / "on_the_device.py", "generates", flags=["--stall-after", "1"], env=fake_gpu()
    )
    assert outcome.status == 0 and outcome.findings(severity=None) == [], outcome.stderr


@by_the_clock
@pytest.mark.parametrize("name", ["stuck", "asleep"])
def test_a_job_that_goes_still_as_a_whole(tmp_path, name):
    with LiveJob(tmp_path, sys.executable, JOBS / "actors.py", "pool", name) as job:
        (finding,) = job.stalls()
    assert finding["blame"]["line"] in marked_lines(JOBS / "actors.py", f"# {name}")
    assert "since step 20" in finding["message"] and "inside a task" in finding["message"]


@by_the_clock
@pytest.mark.parametrize("name", ["calls_out", "computes", "rests"])
def test_a_slow_task_is_no_stall(watched, name):
    outcome = watched.run(sys.executable, JOBS / "actors.py", "pool", name, flags=["--stall-after", "2"])
    assert outcome.status == 0 and outcome.findings(severity=None) == [], outcome.stderr


@by_the_clock
@pytest.mark.parametrize("patience", [1, 30])
def test_a_job_that_is_ended_while_overdue_is_not_clean(watched, patience):
    script = watched.script("""
        import signal, sys, threading, time, memvigil
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        for step in range(20):
            time.sleep(0.01)
            memvigil.step()
            if step == 10:
                threading.Event().wait()
    """)
    with LiveJob(watched.folder, sys.executable, script, stall_after=patience) as job:
        if patience == 1:
            job.stalls()
        else:
            wait_for(
                lambda: '"seconds":12.' in "".join(path.read_text() for path in job.directory.glob("*.jsonl"))
            )
        job.process.send_signal(signal.SIGTERM)
        outcome = job.finish()
    assert outcome.status == 0
    assert outcome.report()["outcome"] == "incomplete"
    assert "may have hung" in outcome.stderr


LAUNCHERS = {
    "torchrun": [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=3",
    ],
    "pool": [],
}


@by_the_clock
def test_a_launcher_that_polls_excuses_no_hang(tmp_path):
    check_hang(tmp_path, "skipped_call", [*LAUNCHERS["torchrun"], "--monitor-interval=0.02"])


@pytest.mark.parametrize(
    ("launcher", "how", "told"),
    [
        ("torchrun", "kill", r"SIGKILL .* rank 1\].*ranks 0, 2 stopped by the job, with SIGTERM"),
        ("pool", "segv", r"SIGSEGV .*2 other processes stopped by the job, with SIGTERM"),
    ],
)
def test_the_first_death_is_named(watched, launcher, how, told):
    outcome = watched.run(sys.executable, *LAUNCHERS[launcher], JOBS / "dying_ranks.py", how)
    (finding,) = outcome.findings("killed")
    (alert,) = alerts_in(outcome, "killed")
    assert re.search(told, alert, re.DOTALL), alert
    assert finding["blame"] is None and {note["label"] for note in finding["notes"]} <= {
        "why",
        "last",
        "then",
    }


@pytest.mark.parametrize(
    ("how", "told"), [("cancel", "exit status 1)"), ("raise", "first to end was rank 1")]
)
def test_ranks_that_the_launcher_stops_page_nobody(watched, how, told):
    outcome = watched.run(sys.executable, *LAUNCHERS["torchrun"], JOBS / "dying_ranks.py", how)
    assert outcome.findings(severity=None) == [], outcome.stderr
    assert told in outcome.stderr
