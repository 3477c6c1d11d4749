"""The forecast and the post-mortem, under real limits."""

import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import JOBS, MEMVIGIL, MIB, ROOT, Outcome, marked_lines
from limits import required_cgroup, under_address_limit

JOB = JOBS / "linked_dying"
LIMIT = 256 * MIB


def blames(finding, name):
    return finding["blame"]["line"] in marked_lines(ROOT / "test/jobs/linked_dying.cc", f"// GROWS {name}")


def steps_of(stdout):
    """Each step's number and time."""
    rows = [line.split() for line in stdout.splitlines() if line.startswith("step ")]
    return [(int(step), float(seconds)) for _, step, seconds in rows]


def check_forecast(outcome, limit_name):
    death = steps_of(outcome.stdout)[-1][0] + 1
    seen = [json.loads(line) for line in outcome.stdout.splitlines() if line.startswith("{")]
    late = [finding["forecast"] for finding in seen if finding["forecast"]["step"] >= death / 2]
    errors = [abs(one["step"] + one["steps_left"]["likely"] - death) / death for one in late]
    print(
        f"{limit_name}: death at step {death}, forecast at {seen[0]['step']}, worst error {max(errors):.1%}"
    )
    assert seen[0]["step"] < death / 4
    assert max(errors) <= 0.1
    assert blames(seen[-1], "leak") and limit_name in seen[-1]["message"]
    assert outcome.stderr.count("memvigil: oom_forecast:") == 1  # a reminder waits for a minute
    return death


def test_a_leak_in_a_cgroup_is_forecast_and_its_death_explained(watched):
    with required_cgroup(LIMIT) as limited:
        outcome = watched.run(*limited, JOB, "leak")
    death = check_forecast(outcome, "cgroup limit")
    assert outcome.status == 137
    assert "memvigil: killed: the kernel's OOM killer" in outcome.stderr
    # The cgroup is gone by now, and its counter with it.
    (killed,) = outcome.findings("killed")
    assert "OOM killer" in killed["message"] and "256 MiB" in killed["message"]
    assert blames(killed, "leak") and killed["bytes_per_step"] == pytest.approx(MIB, rel=0.3)
    (leak,) = outcome.findings("leak")
    leak_step = int(leak["message"].split("-")[1].split(",")[0])
    assert leak_step + int(leak["left"].split()[1]) == pytest.approx(death, rel=0.1)


def test_a_leak_under_an_address_limit_is_forecast(watched):
    outcome = watched.run(*under_address_limit(2 * LIMIT), JOB, "leak")
    death = check_forecast(outcome, "RLIMIT_AS")
    # A step takes 1 MiB. The search for the holder must not cost the job one of glibc's arenas.
    assert outcome.findings("leak")[0]["holder"] and death > 2 * LIMIT / MIB - 64


def test_a_forecast_ends_when_a_buffer_is_full(watched):
    outcome = watched.run(JOB, "buffer", flags=["--limit=256M", "--fail-on=oom_forecast"])
    assert [finding["status"] for finding in outcome.findings("oom_forecast")] == ["ended"]
    assert outcome.status == 0 and "memvigil: ended: oom_forecast" in outcome.stderr


def test_loading_and_page_cache_are_no_cause_for_a_forecast(watched):
    with required_cgroup(176 * MIB) as limited:
        outcome = watched.run(*limited, JOB, "load")
    assert outcome.status == 0 and outcome.findings("oom_forecast") == []


def test_one_rank_speaks_for_the_host_and_another_takes_over(watched):
    outcome = watched.run(JOB, "ranks", flags=["--limit=400M"])
    first, second = sorted(outcome.findings("oom_forecast"), key=lambda finding: finding["step"])
    # Two ranks need until step 68 to use what three did when the first died.
    assert first["step"] <= 45 and second["step"] > 60 and first["pid"] != second["pid"]
    assert first["bytes_per_step"] == pytest.approx(3 * MIB, rel=0.3)


@pytest.mark.parametrize("scenario", ["burst", "small_burst", "worker"])
def test_a_burst_that_kills_within_a_step_leaves_its_site(watched, scenario):
    with required_cgroup(LIMIT) as limited:
        outcome = watched.run(*limited, JOB, scenario)
    (killed,) = outcome.findings("killed")
    assert "OOM killer" in killed["message"] and blames(killed, scenario), outcome.stderr
    assert (killed["pid"] == outcome.report()["processes"][0]["pid"]) == (scenario != "worker")


def test_without_the_launcher_an_oom_kill_is_claimed_only_while_its_counter_lasts(watched):
    with required_cgroup(LIMIT) as limited:
        outcome = watched.bare(*limited, JOB, "burst")
        assert "OOM killer" in outcome.findings("killed")[0]["message"]
    (killed,) = outcome.findings("killed")
    assert "OOM killer" not in killed["message"] and "probably an OOM kill" in killed["message"]
    assert blames(killed, "burst")


@pytest.mark.clock  # its steps are shorter than the time between two readings
def test_a_full_dev_shm_is_forecast_and_explains_sigbus(watched):
    small_shm = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=100m none /dev/shm && exec "$@"', "sh"]
    if watched.bare(*small_shm, "true").status != 0:
        pytest.skip("no private /dev/shm can be mounted here")
    outcome = watched.bare(*small_shm, MEMVIGIL, "run", "--", JOB, "shm")
    (forecast,), (killed,) = outcome.findings("oom_forecast"), outcome.findings("killed")
    assert outcome.status == 135 and forecast["step"] < 25
    assert forecast["domain"] == killed["domain"] == "shm"
    assert "SIGBUS" in killed["message"] and "/dev/shm" in killed["message"] and blames(killed, "shm")


def test_an_abort_is_traced_to_the_request_before_it(watched):
    outcome = watched.run(JOB, "abort")
    (killed,) = outcome.findings("killed")
    assert outcome.status == 134 and "aborted" in killed["message"] and blames(killed, "abort")


@pytest.mark.parametrize(("name", "count"), [("KILL", 1), ("TERM", 0)])
def test_a_signal_from_elsewhere_is_no_oom_kill(watched, name, count):
    outcome = watched.run("sh", "-c", f"kill -{name} $$")
    assert len(outcome.findings("killed")) == count and "OOM killer" not in outcome.stderr


def kill_at_a_random_moment(directory, delay):
    """Returns how many seconds of steps the report lacks."""
    environment = {**os.environ, "MEMVIGIL_DIR": str(directory)}
    with subprocess.Popen([JOB, "steps"], env=environment, stdout=subprocess.PIPE, text=True) as job:
        first_line = job.stdout.readline()
        time.sleep(delay)
        job.kill()
        times = dict(steps_of(first_line + job.stdout.read()))
    last = max(times.values())
    if not list(directory.glob("*.jsonl")):
        return last - times[1]
    report = Outcome(0, "", "", directory).report()
    assert report["problems"] == []
    (killed,) = report["findings"]
    assert killed["kind"] == "killed" and "OOM" not in killed["message"]
    return last - times.get(report["processes"][0]["steps"], last)


@pytest.mark.clock
def test_kill_9_at_200_moments_loses_at_most_a_second(tmp_path):
    moments = random.Random(9)
    delays = [moments.uniform(0, 2.5) for _ in range(200)]
    with ThreadPoolExecutor(25) as pool:
        lost = list(pool.map(kill_at_a_random_moment, [tmp_path / str(n) for n in range(200)], delays))
    print(f"{len(list(tmp_path.iterdir()))} reports; most lost: {max(lost):.2f} s")
    assert max(lost) <= 1


def test_growth_after_a_long_steady_spell_is_still_forecast_in_time(watched):
    source = """
        import memvigil, time
        kept, steady_until = [], time.monotonic() + 9
        while True:
            if time.monotonic() > steady_until:
                kept.append(b"x" * (2 << 20))
            memvigil.step(), time.sleep(0.04)
    """
    with required_cgroup(LIMIT) as limited:
        outcome = watched.run(*limited, sys.executable, watched.script(source))
    (killed,), (forecast,) = outcome.findings("killed"), outcome.findings("oom_forecast")
    assert "OOM killer" in killed["message"] and forecast["step"] < killed["step"] - 30
