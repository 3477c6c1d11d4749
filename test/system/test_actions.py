"""What the user can have done about a finding."""

import json
import signal
import subprocess
import sys

import pytest
from harness import JOBS, MEMVIGIL, MIB, ROOT, marked_lines, memvigil
from limits import cgroup_of
from live_jobs import wait_for

JOB = JOBS / "linked_dying"
TRAINERS = ROOT / "test/jobs/python/leaky_trainers.py"


def test_the_cap_fails_a_large_request_and_no_other(watched):
    outcome = watched.run(JOB, "cap", flags=["--cap", "8 MiB"])
    assert (outcome.status, outcome.stdout) == (0, "")
    first = outcome.findings("oversized")[0]
    assert "--cap" in first["message"] and first["count"] == 1000
    assert first["blame"]["line"] in marked_lines(ROOT / "test/jobs/linked_dying.cc", "// GROWS cap")


def test_actions_that_fail_or_hang_stop_neither_the_job_nor_the_watch(watched):
    command = """cat > "$MEMVIGIL_FINDING_KIND.json"; echo "said $MEMVIGIL_FINDING_KIND"
        [ $MEMVIGIL_FINDING_KIND = leak ] && exit 7; sleep 600"""
    flags = ["--exec", command, "--signal=sigusr1", "--action-timeout=2", "--act-on=leak,oversized"]
    words = [MEMVIGIL, "run", "--limit=256M", *flags, "--", JOB, "acted_on"]
    awaited = {"exec: said oversized", "command hung", "failed with status 7", "callback has not returned"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["timeout", "60", *words], cwd=watched.folder, text=True, **pipes) as job:
        while awaited and (line := job.stderr.readline()):
            awaited = {text for text in awaited if text not in line}
        stdout, _ = job.communicate()
    assert (awaited, job.returncode) == (set(), 0)
    assert stdout.endswith("signals 2\n") and "said" not in stdout
    assert sorted(path.stem for path in watched.folder.glob("*.json")) == ["leak", "oversized"]
    assert json.loads((watched.folder / "oversized.json").read_text())["bytes"] == 2**50


def test_a_callbacks_child_blocks_only_the_signals_that_the_job_does(watched):
    outcome = watched.bare(JOB, "callback_child")
    assert int(outcome.stdout.split()[1], 16) == 1 << (signal.SIGUSR1 - 1)


def test_a_python_callback_that_hangs_is_reported(watched):
    source = """
        import contextlib, os, threading, time, memvigil
        called = threading.Event()
        memvigil.on_finding(lambda _: (called.set(), time.sleep(600)))
        with contextlib.suppress(MemoryError):
            bytearray(2**50)
        called.wait(60)
        while threading.active_count() > 2:
            time.sleep(0.05)
        os._exit(0)
    """
    outcome = watched.python(source, flags=["--action-timeout=0.1"])
    assert outcome.status == 0 and "has not returned after 0.1 s" in outcome.stderr


def test_a_command_outlives_a_job_that_dies_at_once(watched):
    watched.bare(JOB, "abort", env={"MEMVIGIL_EXEC": "'sleep' 0.2; echo late; touch 'done'"})
    assert wait_for((watched.folder / "done").exists)


def test_a_fatal_signal_comes_after_the_alert_and_the_record(watched):
    outcome = watched.run(JOB, "buffer", flags=["--signal=TERM", "--act-on=oom_forecast", "--limit=256M"])
    assert outcome.status == -15 and "memvigil: oom_forecast:" in outcome.stderr
    assert outcome.findings("oom_forecast", "active")


@pytest.mark.parametrize(("kinds", "status"), [("leak", 3), ("stall", 0)])
def test_fail_on_needs_no_launcher(watched, kinds, status):
    outcome = watched.bare(JOB, "short_leak", env={"MEMVIGIL_FAIL_ON": kinds})
    assert outcome.status == outcome.report()["processes"][0]["ending"]["exit_code"] == status


@pytest.mark.parametrize("flag", ["--signal=USR3", "--cap=12", "--act-on=fire", "--action-timeout=0"])
def test_a_bad_action_is_refused(flag):
    done = memvigil("run", flag, "--", "true")
    assert done.returncode == 2 and "expected" in done.stderr


def test_a_trainer_that_would_die_saves_a_checkpoint_and_resumes(watched):
    def train(*flags, resume=()):
        with cgroup_of(800 * MIB) as limited:
            job = [sys.executable, TRAINERS, "transformers", *resume]
            return watched.run(*(limited or []), *job, flags=flags, env={"OWN_LIMIT": None if limited else 1})

    dead = train()
    assert dead.status in (137, 1) and not list(watched.folder.glob("out/checkpoint-*")), dead.stderr
    stopped = train("--checkpoint-and-stop")
    (checkpoint,) = watched.folder.glob("out/checkpoint-*")
    assert stopped.status == 75 and f"Saved out/{checkpoint.name}" in stopped.stderr, stopped.stderr
    step, death = int(checkpoint.name.split("-")[1]), int(dead.stdout.split()[-2])
    print(f"died after step {death}; saved at step {step}")
    assert death / 2 < step < death

    resumed = train("--checkpoint-and-stop", resume=[str(step + 3)])
    assert resumed.status == 0, resumed.stderr
    # The first step after resuming starts from the weights that the job which died had at that step.
    assert resumed.stdout.splitlines()[0] == dead.stdout.splitlines()[step]
