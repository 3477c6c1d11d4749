"""memvigil under a real cgroup v2 and a real Slurm, in a virtual machine that test/vm/run boots."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT

pytestmark = pytest.mark.skipif(
    not Path("/etc/debian_version").exists() or os.uname().machine != "x86_64",
    reason="the guest is made from an x86-64 Debian's packages",
)


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    """What each part of the guest's script printed."""
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True)
    settings = {"VM_PACKAGES": "slurmctld slurmd slurm-client munge", "VM_CACHE": str(BUILD / "vm-cache")}
    done = subprocess.run(
        [ROOT / "test/vm/run", prefix, ROOT / "test/vm/guest", "bash", "checks.sh"],
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
    )
    (BUILD / "guest.log").write_text(done.stdout + done.stderr)
    _, *pieces = re.split(r"^=== (\S+)\n", done.stdout, flags=re.MULTILINE)
    assert pieces, done.stdout + done.stderr
    return dict(zip(pieces[::2], pieces[1::2]))


def test_a_restarted_container_does_not_deny_the_oom_kill(said):
    assert re.search(r"^killed: .*OOM.*150 MiB", said["restarted-container"], re.MULTILINE)
    assert "counted no OOM kill" not in said["restarted-container"]


def test_a_kill_at_a_hidden_limit_is_not_put_down_to_ram(said):
    assert "ran out at a limit that it could not see" in said["hidden-ancestor"]


def test_memory_high_is_forecast(said):
    assert re.search(r"oom_forecast: .*memory.high of 120 MiB", said["memory-high"])


def test_swap_is_room(said):
    foreseen = re.search(r"oom_forecast: .*\(with swap\) of 200 MiB near step (\d+)", said["swap"])
    killed = re.search(r"killed: .* after step (\d+)", said["swap"])
    assert int(foreseen[1]) == pytest.approx(int(killed[1]), rel=0.2)


def test_two_tasks_on_a_node_act_once_for_each_alert(said):
    lines = said["two-tasks"].splitlines()
    assert 0 < lines.count("action") <= sum(line.startswith("memvigil: oom_forecast:") for line in lines)


def test_a_job_saves_exits_with_75_and_is_requeued_until_it_finishes(said):
    starts = [int(step) for step in re.findall(r"^from step (\d+)", said["requeue"], re.MULTILINE)]
    assert len(starts) > 1 and starts == sorted(set(starts))
    assert "finished" in said["requeue"] and "JobState=COMPLETED" in said["requeue"]
    assert "killed" not in said["requeue"]


def test_without_cgroups_the_tasks_share_what_they_asked_slurm_for(said):
    foreseen = re.search(r"oom_forecast: .*Slurm request of 300 MiB near step (\d+)", said["unconfined"])
    assert 100 < int(foreseen[1]) < 160
