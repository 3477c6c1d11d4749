#!/usr/bin/env python3
"""Run jobs with --record, and keep one recording of each here.

Names are those of incidents or field cases, and may be patterns such as 'healthy-*'. Without any, the
recordings that are here are made again.
"""

import fnmatch
import json
import lzma
import os
import re
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parent / "system")]

from field import score  # noqa: E402
from harness import BUILD, MEMVIGIL, ROOT, Harness, memvigil  # noqa: E402
from limits import cgroup_of  # noqa: E402
from recorded_jobs import RECORDED, SCRIPTS  # noqa: E402

MEMORY_CAP = 16 * 2**30
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "JAX_PLATFORMS": "cpu"}


def without_machine(text, name, folder, venv):
    header, rows = text.split("\n", 1)
    neutral = {
        "host": "node",
        "pid": 2,
        "ppid": 1,
        "run_id": name,
        "started": 0,
        "command": f"python {name}.py",
    }
    places = {folder: "/job", venv: "/venv", BUILD: "/opt/memvigil", ROOT: "/opt/memvigil"}
    if (python := (venv / "bin/python").resolve().parents[1]) != Path("/usr"):
        places[python] = "/python"
    places.update({os.path.realpath(place): shown for place, shown in places.items()})
    for place in sorted(places, key=lambda place: -len(str(place))):
        rows = rows.replace(f"{place}/", f"{places[place]}/")
    strays = set(re.findall(r'(?m)^"(/(?!job/|venv/|python/|opt/memvigil/|usr/|lib/|dev/shm).*)"$', rows))
    assert not strays, strays
    return json.dumps({**json.loads(header), **neutral, "job": None}) + "\n" + rows


def run_incident(name, folder):
    """Returns the run's directory and the job's environment."""
    with cgroup_of(MEMORY_CAP) as capped:
        assert capped, "no memory cgroup can be made here"
        harness = Harness(folder)
        script = harness.script(SCRIPTS[name].read_text(), f"{name}.py")
        outcome = harness.run(*capped, sys.executable, script, flags=["--record"], env=OFFLINE, timeout=900)
    assert outcome.status == 0, outcome.stderr
    return outcome.directory, Path(sys.prefix)


def run_field_case(name, folder):
    """Under the case's own limits, since the verdict depends on them."""
    case = score.CASES[name]
    if faults := score.faults(str(MEMVIGIL), case, folder, record=True):
        print(f"{name}: the live run is wrong: {'; '.join(faults)}")
    return folder / "run", score.environment(case)


def record(name):
    """Keeps the process that has a finding, or else the one that took the most steps."""
    with tempfile.TemporaryDirectory() as folder:
        directory, venv = (run_field_case if name in score.CASES else run_incident)(name, Path(folder))
        live, replayed = (
            json.loads(memvigil(verb, "--json", directory).stdout) for verb in ("report", "replay")
        )
        assert replayed["findings"] == live["findings"], "the replay differs from the live run"
        troubled = {finding["pid"] for finding in live["findings"] if finding["status"] == "active"}
        chosen = max(
            live["processes"], key=lambda one: (one["pid"] in troubled, one["steps"] or 0, one["seconds"])
        )
        path = max(directory.glob(f"*-{chosen['pid']}-*.recording"), key=lambda one: one.stat().st_size)
        text = without_machine(path.read_text(), name, folder, venv)
    (HERE / f"{name}.recording.xz").write_bytes(lzma.compress(text.encode(), preset=9))
    print(
        f"{name}: {len(text) // 1024} KiB, {chosen['steps']} steps in {chosen['seconds']:.0f} s", flush=True
    )


if __name__ == "__main__":
    known = [*SCRIPTS, *score.CASES]
    for pattern in sys.argv[1:] or RECORDED:
        for job in fnmatch.filter(known, pattern) or sys.exit(
            f"no incident or field case is named {pattern}"
        ):
            record(job)
