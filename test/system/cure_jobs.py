"""Runs the jobs of test/cures, which its README describes."""

import contextlib
import re
import shlex
import shutil
import sys

import pytest
from fake_gpu import needs_cuda_build, needs_fake_gpu, null_kernels
from harness import MEMVIGIL, MIB, ROOT, Harness, memvigil
from limits import required_cgroup, with_own_shm
from live_jobs import LiveJob, wait_for

JOBS = sorted((ROOT / "test/cures").glob("[a-z]*.py"))
QUIET = {
    "OMP_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "JAX_PLATFORMS": "cpu",
}


def row_of(job):
    return job.stem.partition("-")[0]


def header_of(job, cured=False):
    header = dict(re.findall(r"(?m)^# ([a-z ]+): (.*)", job.read_text().partition('"""')[0]))
    if cured:
        header |= {key[6:]: value for key, value in header.items() if key.startswith("cured ")}
    return header


def cases(slow):
    def is_slow(job):
        imports = re.search(
            r"(?m)^\s*(import|from) (torch|jax|transformers|lightning|_language_model)", job.read_text()
        )
        return "slow" in header_of(job) or imports is not None

    def marks(header):
        return [needs_fake_gpu, needs_cuda_build] * ("gpu" in header) + [pytest.mark.clock] * (
            "hangs" in header
        )

    return [
        pytest.param(job, id=job.stem, marks=marks(header_of(job))) for job in JOBS if is_slow(job) == slow
    ]


@contextlib.contextmanager
def set_up(job, header):
    """Yields the job's command and its variables."""
    env = QUIET | dict(word.split("=", 1) for word in shlex.split(header.get("env", "")))
    if "gpu" in header:
        env = null_kernels(FAKE_GPU_MIB=header["gpu"]) | env
    cap = required_cgroup(int(header["cgroup"]) * MIB) if "cgroup" in header else contextlib.nullcontext([])
    with cap as limited:
        yield [*limited, sys.executable, job], env


def run(job, header, folder, *arguments):
    shm = with_own_shm(int(header["shm"]) * MIB) if "shm" in header else []
    launcher = [*shm, MEMVIGIL, "run", *shlex.split(header.get("flags", "")), "--"]
    with set_up(job, header) as (command, env):
        return Harness(folder).bare(*launcher, *command, *arguments, env=env)


def advice_for_sick(job, folder):
    header = header_of(job)

    def advice_in(outcome):
        found = outcome.findings(severity=None)
        return [finding["advice"] for finding in found if finding["cure"] == row_of(job)]

    if "explain" in header:
        with set_up(job, header) as (command, env):
            explained = memvigil("explain", input=Harness(folder).bare(*command, env=env).stderr).stdout
        return re.findall(r"(?m)^  try +(.*)", explained), explained
    if "hangs" in header:
        with (
            set_up(job, header) as (command, env),
            LiveJob(folder, *command, flags=shlex.split(header["flags"]), env=env) as live,
        ):
            wait_for(lambda: "memvigil: stall:" in live.outcome().stderr or live.process.poll() is not None)
            return wait_for(lambda: advice_in(live.outcome()), 20), live.outcome().stderr
    outcome = run(job, header, folder)
    return advice_in(outcome), outcome.stderr


def follow_the_advice(job, folder):
    header = header_of(job, cured=True)
    for program in header.get("needs", "").split():
        shutil.which(program) or pytest.skip(f"{program} is not installed")
    advice, output = advice_for_sick(job, folder)
    assert advice, output
    for way in header.get("ways", "first").split():
        (folder / way).mkdir()
        cured = run(job, header, folder / way, "--cured", advice[-1], way)
        assert cured.status == 0, f"{way}: {advice[-1]}\n{cured.stderr}"
        alerts = set(re.findall(r"(?m)^memvigil: (\w+): .*\]$", cured.stderr)) - {"ended", "holder"}
        if any(cured.directory.glob("*.jsonl")):
            alerts |= {finding["kind"] for finding in cured.findings()}
        assert alerts <= set(header.get("remains", "").split()), f"{way}: {advice[-1]}\n{cured.stderr}"
