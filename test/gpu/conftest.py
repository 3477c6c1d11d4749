import json
import tarfile

import pytest
from gpu_jobs import RESULTS, Jobs


@pytest.fixture
def jobs(tmp_path, request):
    yield Jobs(tmp_path)
    if RESULTS and (tmp_path / "run").exists():
        with tarfile.open(RESULTS / f"{request.path.stem}.tar", "a") as runs:
            runs.add(tmp_path / "run", request.node.name)


def pytest_runtest_logreport(report):
    """Each result is on the disk at once, since the machine may be taken away."""
    if RESULTS and (report.when == "call" or not report.passed):
        result = {"case": report.nodeid, "outcome": report.outcome, "seconds": round(report.duration, 1)}
        with open(RESULTS / "results.jsonl", "a") as results:
            print(
                json.dumps(result | {"output": report.capstdout, "error": report.longreprtext}), file=results
            )
