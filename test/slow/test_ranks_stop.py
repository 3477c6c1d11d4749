"""--checkpoint-and-stop with several ranks."""

import sys

from harness import ROOT, Harness

TRAINERS = ROOT / "test/jobs/python/leaky_trainers.py"


def test_lightning_ranks_stop_at_one_step_though_only_one_is_short_of_memory(tmp_path):
    watched = Harness(tmp_path)
    job = [sys.executable, TRAINERS, "lightning"]
    stopped = watched.run(*job, flags=["--checkpoint-and-stop"], env={"OWN_LIMIT": 1})
    assert stopped.status == 75, stopped.stderr
    ranks = [process for process in stopped.report()["processes"] if process["steps"] > 0]
    assert len(ranks) == 2 and ranks[0]["steps"] == ranks[1]["steps"]
    assert len(stopped.findings("oom_forecast")) == 1 and stopped.findings("killed") == []

    resumed = watched.run(*job, str(ranks[0]["steps"] + 2))
    assert resumed.status == 0, resumed.stderr
    assert resumed.stdout.split()[0] == str(ranks[0]["steps"] + 1)
