"""Stalls are found and explained, and healthy jobs that go without steps are left alone."""

import contextlib
import re
import sys

import pytest
from harness import BUILD, MIB, ROOT, marked_lines, system_library
from limits import required_cgroup
from live_jobs import LiveJob, wait_for

JOBS = ROOT / "test/jobs/python"
# For a job that must go on within its patience, or a process that must answer another: a second or two here.
by_the_clock = pytest.mark.clock

STALLS = {
    "dead_producer": r"idle, waiting to be woken.*no other thread or child",
    "lock_order": r"waiting for a lock.*also  pid \d+, thread \d+: waiting for a lock\n.* in prefetch",
    "polls_beside_a_heartbeat": r"idle, asleep.*threads: asleep\n.* in beat",
    "silent_server": r"waiting on a socket",
    "never_resolved": r"waiting on descriptors",
    "full_pipe": r"for pid \d+ \(head\)",
    "killed_worker": r"for pid \d+ \(python.*\), which was killed by SIGKILL",
    "stopped_worker": r"for pid \d+ \(python.*\), which is stopped",
    "gil_is_held": r"thread \d+: asleep",
    "armed_only": r"no first step",
    "goes_round": r"going round the same lines.*loop  at \S+ in hang: while True",
    "between_epochs": r"since step 20",
    "on_a_thread": r"idle, asleep.*waiting for a thread or process to end",
    "takes_no_steps": r"no progress for .* idle, waiting to be woken",
}

HEALTHY = [
    "sleeps_after_training",
    "waits_after_training",
    "serves_after_training",
    "trains_on_request",
    "asks_the_user",
    "notebook",
    "takes_tasks",
    "spare_workers",
    "trained_in_children",
    "beside_an_idle_helper",
    "trained_on_a_thread",
    "disarmed",
    "computes",
    "scores_slowly",
    "writes_slowly",
    "uploads",
    "waits_for_a_thread",
    "waits_for_a_compiler",
    "suspended",
    "starved",
]


@contextlib.contextmanager
def side_by_side(folder, script, names):
    """They mostly sleep."""
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(LiveJob(folder / name, sys.executable, script, name)) for name in names
        }


@pytest.fixture(scope="module")
def stalled(tmp_path_factory):
    with side_by_side(tmp_path_factory.mktemp("stalled"), JOBS / "stalled.py", STALLS) as jobs:
        wait_for(lambda: all("memvigil: stall:" in job.outcome().stderr for job in jobs.values()))
        wait_for(lambda: all(job.outcome().findings("stall") for job in jobs.values()), 30)
    return {name: job.outcome() for name, job in jobs.items()}


@pytest.fixture(scope="module")
def unhurried(tmp_path_factory):
    with side_by_side(tmp_path_factory.mktemp("unhurried"), JOBS / "unhurried.py", HEALTHY) as jobs:
        return {name: job.finish() for name, job in jobs.items()}


@pytest.mark.parametrize("name", STALLS)
def test_stall(stalled, name):
    outcome = stalled[name]
    (finding,) = outcome.findings("stall", "active")
    lines = (JOBS / "stalled.py").read_text().splitlines()
    assert name in lines[finding["blame"]["line"] - 1].partition("#")[2], outcome.stderr
    assert re.search(STALLS[name], outcome.stderr, re.DOTALL), outcome.stderr
    assert "torch_xla" not in outcome.stderr and "num_workers" not in outcome.stderr


@by_the_clock
@pytest.mark.parametrize("name", HEALTHY)
def test_healthy(unhurried, name):
    outcome = unhurried[name]
    assert outcome.status == 0, outcome.stderr
    assert max(process["steps"] for process in outcome.report()["processes"]) > 10
    assert outcome.findings("stall") == [], outcome.stderr


@by_the_clock
@pytest.mark.parametrize(
    ("name", "told"),
    [
        (
            "stall_fork_lock_held",
            r"no first step.*for loader worker 0 \(pid \d+\), waiting for a lock at \S+:32.*forked.*spawn",
        ),
        (
            "stall_rank_skips_collective",
            r"since step 30.*in a collective.*rank 0\].*for rank 1, not in this call but .*:28 in train",
        ),
    ],
)
def test_incident(tmp_path, name, told):
    script = ROOT / f"test/incidents/{name}.py"
    # Their own timers would leave a loaded machine too little time.
    copy = tmp_path / script.name
    copy.write_text(script.read_text().replace("(23)", "(600)"))
    with LiveJob(tmp_path, sys.executable, copy, stall_after=5) as job:
        findings = job.stalls(2)  # the process that waits, and the one that it waits for
        alerts = job.outcome().stderr
    assert {finding["blame"]["line"] for finding in findings} == marked_lines(script)
    assert alerts.count("memvigil: stall:") == 1
    assert re.search(told, alerts, re.DOTALL), alerts


@by_the_clock
def test_a_forked_child_that_waits_for_openmps_threads(tmp_path):
    system_library("libgomp.so.1")
    with LiveJob(tmp_path, sys.executable, JOBS / "stalled.py", "forked_from_a_pool_of_threads") as job:
        findings = job.stalls(2)
        alerts = job.outcome().stderr
    assert alerts.count("memvigil: stall:") == 1
    assert re.search(r"in parallel_region.*threads that it does not have.*spawn", alerts, re.DOTALL), alerts
    assert all("spawn" in finding["advice"] for finding in findings)


@by_the_clock
def test_ranks_that_wait_for_a_working_rank_are_healthy(tmp_path):
    with LiveJob(
        tmp_path, sys.executable, JOBS / "unhurried_ranks.py", tmp_path / "store", stall_after=2.5
    ) as job:
        outcome = job.finish()
    assert outcome.status == 0, outcome.stderr
    assert outcome.findings("stall") == [], outcome.stderr
    assert {0, 1} <= {process["rank"] for process in outcome.report()["processes"]}


@by_the_clock
def test_a_stall_that_clears_is_ended(watched):
    source = """
import time, memvigil
def stalls():
    return [finding for finding in memvigil.findings() if finding.kind == "stall"]
for step in range(20):
    memvigil.step()
    if step in (5, 19):
        seen = len(stalls())
        for _ in range(20):
            time.sleep(2)
            if len(stalls()) > seen:
                break
"""
    outcome = watched.run(sys.executable, "-c", source, flags=["--stall-after", "0.5", "--fail-on", "stall"])
    assert outcome.status == 0, outcome.stderr
    assert [(finding["step"], finding["status"]) for finding in outcome.findings("stall")] == [
        (6, "ended"),
        (20, "ended"),
    ]
    endings = re.findall(
        r"memvigil: ended: stall at .*: the job went on, after a pause of [\d.]+ s \[", outcome.stderr
    )
    assert len(endings) == 2, outcome.stderr


def test_a_trainer_that_never_starts_and_a_stray_torch_xla(watched):
    (watched.folder / "stray").mkdir()
    (watched.folder / "stray/torch_xla.py").touch()
    script = watched.script("""
        import sys, threading, torch, transformers
        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, index):
                threading.Event().wait()  # BLAME
        arguments = transformers.TrainingArguments("out", report_to=[], use_cpu=True)
        trainer = transformers.Trainer(torch.nn.Linear(1, 1), arguments, train_dataset=Rows())
        sys.path.append("stray")  # only now, since transformers would call into it
        import torch_xla
        trainer.train()
    """)
    with LiveJob(watched.folder, sys.executable, script) as job:
        (finding,) = job.stalls()
    assert finding["blame"]["line"] in marked_lines(script)
    assert finding["message"].startswith("no first step")
    assert "USE_TORCH_XLA=0" in finding["advice"]


def test_a_native_deadlock_names_its_line_and_the_holder(tmp_path):
    program = BUILD / "jobs/linked_stall"
    with (
        LiveJob(tmp_path / "a", program, "deadlock") as stuck,
        LiveJob(tmp_path / "b", program, "rest") as resting,
    ):
        (finding,) = stuck.stalls()
        assert resting.finish().findings("stall") == []
    assert finding["blame"]["line"] in marked_lines(ROOT / "test/jobs/linked_stall.cc", "// BLAME")
    assert "main" in [frame["function"] for frame in finding["stack"]]
    assert re.search(
        r"mutex of thread \d+, waiting for a lock .* in prefetch.*a deadlock", str(finding["notes"])
    )


def test_thrashing(watched):
    script = watched.script("""
        import mmap, os, random, memvigil
        used = memvigil.snapshot().resident_bytes // 2**20
        ballast = bytearray(b"x") * (90 - used) * 2**20
        with open("table", "w+b", buffering=0) as file:
            for _ in range(32):
                file.write(b"x" * 2**20)
                os.fsync(file.fileno())
            table = mmap.mmap(file.fileno(), 0)
        table.madvise(mmap.MADV_RANDOM)  # or a slow disk would read ahead, and fault too seldom
        for step in range(20):
            memvigil.step()
            while step == 10: table[random.randrange(len(table))]
    """)
    with (
        required_cgroup(100 * MIB) as limited,
        LiveJob(watched.folder, *limited, sys.executable, script) as job,
    ):
        (finding,) = job.stalls()
    assert "thrashing" in finding["message"]
    assert "more memory" in finding["advice"]
