"""Whole jobs of many kinds, bare and watched. They must print, warn, save and end alike, with no alert."""

import hashlib
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import MEMVIGIL, Harness
from limits import required_task_limit

JOBS = Path(__file__).parent / "jobs"
SETTINGS = {
    "PYTHONHASHSEED": 0,
    "PYTHONWARNINGS": "default",
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": 1,
    "HF_HUB_OFFLINE": 1,
    "HF_HUB_DISABLE_TELEMETRY": 1,
}
TIMES_AND_ADDRESSES = re.compile(r"\d\d:\d\d:\d\d\.\d+ +\d+|[\d-]{10} [\d:]{8} \d+:\d+|0x[0-9a-f]+|pid=\d+")


def observe(folder, command, allowed_warning=None, closing="no findings"):
    """Runs in a fresh folder of the same name, since checkpoints hold paths. A job saves under out/."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "out").mkdir(parents=True)
    outcome = Harness(folder).bare(*command, env=SETTINGS, timeout=1200)
    files = sorted(path for path in (folder / "out").rglob("*") if path.is_file())
    stderr = re.sub(rf"(?m)^memvigil: {closing} .*\n", "", outcome.stderr)
    if allowed_warning:
        stderr = re.sub(rf"(?m)^memvigil: warning: .*{allowed_warning}.*\n", "", stderr, count=1)
    return outcome, {
        "status": outcome.status,
        "stdout": outcome.stdout,
        "stderr": sorted(TIMES_AND_ADDRESSES.sub("N", stderr).splitlines()),  # processes share it
        "files": {
            str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files
        },
    }


def compare(folder, job, steps, status=0, prefix=(), **allowed):
    name, *arguments = job.split()
    command = (sys.executable, JOBS / name, *arguments)
    _, bare = observe(folder / "job", (*prefix, *command))
    assert (bare["status"], bool(bare["stdout"])) == (status, True), "\n".join(bare["stderr"])
    outcome, watched = observe(folder / "job", (*prefix, MEMVIGIL, "run", "--", *command), **allowed)
    for part in bare:
        assert watched[part] == bare[part], outcome.stderr
    report = outcome.report()
    assert report["findings"] == []
    assert max(process["steps"] or 0 for process in report["processes"]) == steps


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"{module} is not installed")


@pytest.mark.parametrize(
    ("job", "steps"),
    [
        pytest.param(
            "inductor.py", 100, marks=pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs g++")
        ),
        pytest.param("uvloop_server.py", 0, marks=needs("uvloop")),
        pytest.param("greenlets.py", 320, marks=needs("greenlet")),
        ("jax_orbax.py", 300),
        ("lightning_resume.py", 100),
        ("trainer_resume.py", 80),
        ("start_method.py spawn", 100),
        ("start_method.py forkserver", 100),
        ("sharded_ranks.py", 100),
        ("profilers.py", 125),
    ],
)
def test_a_healthy_job(tmp_path, job, steps):
    compare(tmp_path, job, steps)


def test_a_job_that_is_shipped_to_a_python_without_memvigil(tmp_path):
    compare(tmp_path, "shipped.py", 25, closing=r"(no findings|incomplete: pid \d+ .* only from outside,)")


@pytest.mark.skipif(
    sys.version_info < (3, 11), reason="a wrapper cannot leave a traceback before Python 3.11"
)
def test_a_job_that_is_preempted_and_then_fails(tmp_path):
    compare(tmp_path, "preempted.py", 100, status=1, closing="the job failed; no findings")


def test_a_job_under_a_pids_limit(tmp_path):
    """Bare, it takes 97 tasks. The limit leaves four more."""
    with required_task_limit(101) as words:
        compare(
            tmp_path,
            "many_workers.py",
            200,
            prefix=words,
            allowed_warning="near its limit on processes",
            closing="incomplete: memvigil had no thread",
        )
