"""A run's outcome is earned, and the summary, --fail-on, the report and diff agree on it."""

import json
import re
import subprocess
import sys

import pytest
from harness import JOBS, MEMVIGIL, memvigil
from made_runs import MIB, START, finding, records, stack, write

LEAK = [JOBS / "linked_growth", "one_block"]
GROWS_UNTIL_SEEN = """
    import time
    kept = []
    for _ in range(50):
        kept.append(b"x" * (1 << 20))
        time.sleep(0.1)
"""


def ending_with(lines, **ending):
    return [*lines[:-1], {"type": "end", **ending}] if ending else lines[:-1]


def reported(folder, *processes):
    for number, lines in enumerate(processes):
        write(folder, lines, f"{number}.jsonl")
    return json.loads(memvigil("report", "--json", folder).stdout), memvigil("report", folder).stdout


def hung(lines):
    return [*lines[:-1], {"type": "progress", "seconds": 160, "steps": 100}, lines[-1]]


FAULT = {"type": "fault", "message": "dropped the pytorch hooks"}
REFUSED = finding("alloc_failed", message="a request failed", seconds=2)


@pytest.mark.parametrize(
    ("lines", "outcome", "verdict"),
    [
        (records(), "clean", "no findings\n"),
        (records(findings=[REFUSED]), "clean", "no active findings (1 ended)"),
        (ending_with(records(findings=[REFUSED]), exit_code=1), "findings", "1 active finding"),
        (ending_with(records(), exit_code=1), "failed", "the job failed; no findings"),
        (ending_with(records(), signal=15), "failed", "the job was ended; no findings"),
        (hung(ending_with(records(), signal=15)), "failed", "the job was ended; incomplete: it took no step"),
        (ending_with(records()), "incomplete", "no findings so far"),
        ([*records(), FAULT], "incomplete", "incomplete: dropped the pytorch hooks"),
        ([*records(), {"type": "point", "step": "x"}], "incomplete", "incomplete: some of the run's records"),
    ],
)
def test_the_first_outcome_that_applies(tmp_path, lines, outcome, verdict):
    report, text = reported(tmp_path, lines)
    assert report["outcome"] == outcome and text.startswith(verdict), text


def test_a_failure_that_ended_only_a_child_is_over(tmp_path):
    child = {"ppid": 100, "steps": 9}
    refused = ending_with(records(101, findings=[finding("oversized")], **child), exit_code=1)
    report, _ = reported(tmp_path, records(), refused, ending_with(records(102, **child), signal=9))
    assert report["outcome"] == "clean"
    assert [(f["kind"], f["status"]) for f in report["findings"]] == [
        ("oversized", "ended"),
        ("killed", "ended"),
    ]


@pytest.mark.parametrize(("signal", "seconds", "is_blamed"), [(6, 99, True), (6, 2, False), (9, 99, False)])
def test_a_failed_request_is_blamed_only_if_the_death_followed_from_it(tmp_path, signal, seconds, is_blamed):
    request = {**REFUSED, "seconds": seconds, "bytes": 2**40}
    report, text = reported(tmp_path, ending_with(records(findings=[request]), signal=signal))
    assert ("probably because" in text, len({g["incident"] for g in report["groups"]})) == (
        is_blamed,
        2 - is_blamed,
    )


def test_ranks_that_a_cancelled_starter_ends_are_not_killed(tmp_path):
    state = {"oom_kills": {"machine": "elsewhere", "counter": "memory.events", "count": 0}}
    past = {"started": START - 10**9}
    starter = ending_with(records(progress={"steps": 0}, **past), exit_code=1)
    ranks = [ending_with(records(101 + n, ppid=100, rank=n, progress=state, **past)) for n in range(2)]
    report, _ = reported(tmp_path, starter, *ranks)
    assert (report["outcome"], report["findings"]) == ("failed", [])


def test_a_leak_and_all_that_it_led_to_are_one_incident(tmp_path):
    state = {
        "oom_kills": {"machine": "elsewhere", "counter": "memory.events", "count": 0},
        "headroom": {"host": {"bytes": MIB, "limit": {"bytes": 1024 * MIB, "source": "cgroup limit"}}},
        "kept": {"host": 700 * MIB},
    }
    leak = finding(rate=7 * MIB, bytes=700 * MIB, holder="`losses`", advice="detach it", cure="detach")
    found = [leak, finding("oom_forecast"), finding("over_limit"), finding("stall", frames=stack(70, "save"))]
    lines = records(rate=7 * MIB, findings=found, progress=state)
    report, text = reported(tmp_path, ending_with(lines, signal=9, oom_kills={"memory.events": 1}))
    incidents = {group["kind"]: group["incident"] for group in report["groups"]}
    assert incidents == {"killed": 0, "leak": 0, "oom_forecast": 0, "over_limit": 0, "stall": 1}
    assert text.startswith("2 active findings, first: killed at train.py:41")
    killed = report["findings"][-1]
    assert [killed[key] for key in ("holder", "cure", "bytes_per_step")] == ["`losses`", "detach", 7 * MIB]


@pytest.mark.parametrize(
    ("after", "doubt"),
    [
        (ending_with(records(), exit_code=1), "B failed (exit status 1)"),
        (ending_with(records()), "B was not seen to end"),
        ([*records(), FAULT], "B is incomplete (dropped the pytorch hooks)"),
        (records(findings=[finding(severity="note")]), "B has a note of growth on the same line"),
        (records(progress={"steps": 0}), "B ended before the point at which A showed it"),
    ],
)
def test_diff_is_inconclusive_unless_the_second_run_is_evidence(tmp_path, after, doubt):
    write(tmp_path / "a", records(rate=MIB))
    write(tmp_path / "b", after)
    text = memvigil("diff", tmp_path / "a", tmp_path / "b").stdout
    assert text.startswith(f"inconclusive: 1 finding not seen, but {doubt}\n")


def test_processes_that_follow_each_other_do_not_add_up(tmp_path):
    trials = [records(101 + n, ppid=100, rank=n % 2, steps=64, started=START + 1 + 70 * n) for n in range(4)]
    report, text = reported(tmp_path, records(progress={"steps": 0}, steps=300), *trials)
    assert "up to 64 steps in 5 min, 5 processes" in text
    assert max(site["live_bytes"] for site in report["sites"]) == 2 * 99 * MIB


def test_a_short_job_that_needed_no_thread_is_clean(watched):
    outcome = watched.run(sys.executable, "-c", "pass")
    assert outcome.report()["outcome"] == "clean" and "memvigil: no findings (" in outcome.stderr


def test_a_static_program_is_not_called_clean(watched):
    source = watched.script("int main() {}", "job.c")
    subprocess.run(["cc", "-static", source, "-o", watched.folder / "job"], check=True)
    outcome = watched.run("./job")
    assert outcome.report()["outcome"] == "incomplete" and "linked statically" in outcome.stderr


def test_a_child_that_grows_without_the_preload_is_not_called_clean(watched):
    outcome = watched.run(
        "sh", "-c", f"env -u LD_PRELOAD {sys.executable} -I {watched.script(GROWS_UNTIL_SEEN)}; :"
    )
    (gap,) = outcome.report()["gaps"]
    assert (
        re.search("was not watched|watched only from outside", gap)
        and f"memvigil: incomplete: {gap}" in outcome.stderr
    )


def test_a_parent_that_grows_while_it_is_young_and_then_waits_is_no_gap(watched):
    source = """
        import os, time
        kept = []
        for _ in range(26):
            kept.append(b"x" * 2**22)
            time.sleep(0.05)
        if os.fork() == 0:
            import memvigil
            for _ in memvigil.watch(range(25)):
                time.sleep(0.1)
        else:
            os.wait()
            os._exit(0)
    """
    outcome = watched.python(source)
    assert outcome.report()["gaps"] == [], outcome.stderr


def test_an_alert_that_its_holder_takes_back_is_neither_active_nor_lost(watched):
    source = """
        import collections, time, memvigil
        recent = collections.deque(maxlen=3000)
        for _ in range(2900):
            recent.append(b"x" * 2**17)
            time.sleep(0.01)
            if any(finding.holder for finding in memvigil.findings()):
                break
    """
    outcome = watched.python(source, flags=["--limit", "700M", "--leak-min", "16M", "--fail-on=leak"])
    assert "memvigil: leak:" in outcome.stderr and "maxlen" in outcome.stderr
    assert (outcome.status, outcome.report()["gaps"]) == (0, []), outcome.stderr


def test_a_list_that_is_cleared_after_each_epoch_has_come_back(watched):
    source = """
        import time, memvigil
        outputs = []
        for epoch in range(3):
            for _ in range(150):
                outputs.append(b"x" * 2**20)
                time.sleep(0.01)
                memvigil.step()
                memvigil.findings()
            outputs.clear()
    """
    outcome = watched.python(source)
    assert "memvigil: no active findings" in outcome.stderr
    assert [finding["advice"] for finding in outcome.findings(severity=None)] == [None]


def test_a_nested_launcher_hides_no_alert_and_earns_no_clean_outcome(watched):
    inner = [MEMVIGIL, "run", "-q", "--dir", "inner", "--"]
    assert watched.run(*inner, "true").report()["outcome"] == "incomplete"
    assert watched.run(*inner, *LEAK, flags=["--fail-on=leak"]).status == 3


@pytest.mark.parametrize("loss", ['ulimit -f 1; "$@"', '"$@"; rm run/*.jsonl', '"$@"; rm -r run; touch run'])
def test_fail_on_goes_by_the_alerts_whatever_became_of_the_files(watched, loss):
    outcome = watched.run("sh", "-c", loss, "sh", *LEAK, flags=["--fail-on=leak"])
    assert outcome.status == 3 and re.search(
        r"1 active finding.*\n  leak at .*\n  incomplete: ", outcome.stderr
    )
    if watched.directory.is_dir():
        assert outcome.report()["outcome"] == "findings"


def test_steps_count_on_through_exec(watched):
    source = """
        import os, sys, memvigil
        for _ in range(20):
            memvigil.step()
        os.execv(*([sys.executable, [sys.executable, sys.argv[0], "again"]] if len(sys.argv) == 1 else ["/bin/true", ["true"]]))
    """
    outcome = watched.python(source)
    assert "no findings (40 steps" in outcome.stderr


def test_forked_memory_counts_once_and_the_summary_has_the_reports_peak(watched):
    source = """
        import os, time, memvigil
        table = b"x" * (100 << 20)
        memvigil.step()
        for _ in range(3):
            if os.fork() == 0:
                memvigil.flush()
                time.sleep(0.5)
                os._exit(0)
        memvigil.flush()
        [os.wait() for _ in range(3)]
    """
    outcome = watched.python(source)
    assert max(site["live_bytes"] for site in outcome.report()["sites"]) == pytest.approx(100 * MIB, rel=0.02)
    peak = re.search(r"4 processes, peak ([\d.]+ MiB)", outcome.stderr)[1]
    assert re.search(f"{peak} +peak of host memory", memvigil("report", watched.directory).stdout)
