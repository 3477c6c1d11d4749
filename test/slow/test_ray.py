"""Actor jobs on a real Ray of this machine alone."""

import re
import sys

import psutil
import pytest
from harness import MIB, ROOT, Harness, marked_lines
from limits import required_cgroup
from live_jobs import LiveJob

ACTORS = ROOT / "test/jobs/python/actors.py"
ALONE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray then takes the loopback address, and looks for no other
}

pytestmark = pytest.mark.clock


@pytest.fixture
def watched(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray keeps a token there
    return Harness(tmp_path)


def test_a_stuck_generator_is_shown_and_the_idle_server_is_not(watched):
    with LiveJob(watched.folder, sys.executable, ACTORS, "ray", "stuck", stall_after=3, env=ALONE) as job:
        (finding,) = job.stalls()
    assert finding["blame"]["line"] in marked_lines(ACTORS, "# stuck")
    (alert,) = re.findall(r"(?m)^memvigil: stall: .*\n(?:  .*\n)*", job.outcome().stderr)
    assert "in serve" not in alert and alert.count("\n") < 20, alert


@pytest.mark.parametrize("name", ["calls_out", "computes", "rests"])
def test_a_slow_remote_call_is_silent(watched, name):
    outcome = watched.run(sys.executable, ACTORS, "ray", name, flags=["--stall-after", "3"], env=ALONE)
    assert outcome.status == 0 and outcome.findings() == [], outcome.stderr


def test_rays_threshold_is_a_limit_and_its_kill_is_explained(watched):
    memory = psutil.virtual_memory()
    threshold = {"RAY_memory_usage_threshold": f"{1 - (memory.available - 1500 * MIB) / memory.total:.3f}"}
    with required_cgroup(4000 * MIB) as limited:
        outcome = watched.run(*limited, sys.executable, ACTORS, "ray", "grows", env=ALONE | threshold)
    killed = outcome.findings("killed")
    assert killed and all(one["message"].startswith("Ray killed the process") for one in killed), (
        outcome.stderr
    )
    assert "Ray memory threshold" in killed[0]["message"]
    assert any(one["blame"] and one["blame"]["line"] in marked_lines(ACTORS, "# grows") for one in killed)
