"""Growth is a note first, and an alert only on evidence."""

import json

from harness import memvigil

STEADY = """
    import sys, time, memvigil
    seen, kept = [], []
    memvigil.on_finding(lambda finding: seen.append(finding.severity))
    for step in range({steps}):
        kept.append(bytearray({size}))
        time.sleep(0.005)
        memvigil.step()
    memvigil.flush()
    print([finding.severity for finding in memvigil.findings()], seen, memvigil.snapshot().active_findings)
    print("the loop is over", file=sys.stderr)
"""


def test_a_leak_far_from_the_limit_is_a_note_until_exit(watched):
    flags = ["--exec", "cat >>acted", "--alert-file", "alerts", "--fail-on", "leak"]
    outcome = watched.python(STEADY.format(steps=80, size=1 << 20), flags=flags)
    assert outcome.stdout == "['note'] ['note'] 0\n"
    during, after = outcome.stderr.split("the loop is over")
    assert ("memvigil" in during, "memvigil: leak:" in after, outcome.status) == (False, True, 3)
    for name in ("acted", "alerts"):
        assert json.loads((watched.folder / name).read_text())["severity"] == "alert"


def test_a_short_trial_mentions_slight_growth_and_does_not_fail(watched):
    outcome = watched.python(STEADY.format(steps=40, size=1 << 19), flags=["--fail-on", "any"])
    assert (outcome.status, outcome.findings(), len(outcome.notes("active"))) == (0, [], 1)
    assert "memvigil: leak:" not in outcome.stderr
    assert "no alerts, but 1 note" in outcome.stderr and "job.py:6" in outcome.stderr
    assert "leak (note): host memory grows" in memvigil("report", outcome.directory).stdout


def test_growth_within_a_call_that_runs_once_is_no_leak(watched):
    (watched.folder / "site-packages").mkdir()
    library = """
        import time
        def fit(model):
            for _ in range(130):
                model.append(bytearray(1 << 20))
                time.sleep(0.065)
    """
    watched.script(library, "site-packages/forest.py")
    source = "import forest\nmodel = []\nforest.fit(model)\n"
    outcome = watched.python(source, flags=["--limit", "300M"], env={"PYTHONPATH": "site-packages"})
    assert (outcome.findings(), len(outcome.notes())) == ([], 1), outcome.stderr
