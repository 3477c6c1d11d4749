"""The scenarios of test/jobs/python/diverging.py, and what their alerts must say."""

import re
import sys

from harness import ROOT, memvigil
from live_jobs import LiveJob

JOBS = ROOT / "test/jobs/python"
QUICK = [
    "skipped_call",
    "uneven_batches",
    "sharded_branch",
    "holds_the_gil",
    "raises",
]  # the others are in test/slow

# The number of ranks, what the alert must say, and its cure.
HANGS = {
    "skipped_call": (
        3,
        r"collective 66 of the default group.*ranks 0-1: broadcast of 8 float32.*rank 2: all_reduce of 16 "
        r"float32.*odd   rank 2.*if rank != ODD or step != 20",
        "same_condition",
    ),
    "another_order": (2, r"rank 0: all_reduce of 3 .*rank 1: broadcast of 5", "same_collectives"),
    "another_size": (2, r"all_reduce of 7 int64.*rank 1: all_reduce of 0 int64", "same_sizes"),
    "uneven_batches": (2, r"rank 1: barrier.*rank 1 is outside the training loop", "same_batches"),
    "skips_a_batch": (2, r"cut the loop short at .*: if rank == ODD and step == 15", "same_collectives"),
    "meets_another_line": (2, r"collective 86 ", "same_condition"),
    "two_groups": (2, r"rank 0: .* of group 1 .*rank 1: .* of group 2 ", "same_collectives"),
    "sharded_branch": (2, r"rank 0: all_gather .*if is_routed", "same_condition"),
    "raises": (2, r"rank 1 makes its call while it handles KeyError", None),
    "arms_of_one_test": (2, r'if name == "mean".*sort what a loop', "same_collectives"),
    "one_is_behind": (3, r"call  rank 0: none yet; it is waiting to be woken", "same_condition"),
    "both_receive": (2, r"in a send or a receive", None),
    "worker_dies": (2, r"for pid \d+ .*which was killed by SIGKILL", None),
    "stuck_alone": (2, r"(waits for|\[pid \d+,) rank 1", None),
    "holds_the_gil": (2, r"(waits for|\[pid \d+,) rank 1", None),
}


def alerts_in(outcome, kind):
    return re.findall(rf"(?m)^memvigil: {kind}: .*\n(?:  .*\n)*", outcome.stderr)


def is_marked(finding, script, name):
    return name in (JOBS / script).read_text().splitlines()[finding["blame"]["line"] - 1].partition("#")[2]


def check_hang(tmp_path, name, launcher=()):
    ranks, told, cure = HANGS[name]
    with LiveJob(
        tmp_path, sys.executable, *launcher, JOBS / "diverging.py", name, str(ranks), stall_after=2
    ) as job:
        findings = job.stalls(ranks)
        assert "1 active finding" in memvigil("report", job.directory).stdout
    (alert,) = alerts_in(job.outcome(), "stall")
    assert re.search(told, alert, re.DOTALL), alert
    assert any(is_marked(finding, "diverging.py", name) for finding in findings), alert
    assert {finding["cure"] for finding in findings} == {cure}, alert
