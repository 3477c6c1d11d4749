#!/usr/bin/env python3
"""Run jobs with --record, and keep one recording of each here. Without names, all of them."""

import json
import lzma
import os
import re
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "system"))

from harness import BUILD, ROOT, Harness, memvigil  # noqa: E402
from limits import cgroup_of  # noqa: E402
from recorded_jobs import SCRIPTS  # noqa: E402

MEMORY_CAP = 4 * 2**30
FLAGS = {"leak_after_ignored_buffer": ["--ignore", "fill_replay", "--limit", "1G"]}
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "JAX_PLATFORMS": "cpu"}


def without_machine(text, name, folder):
    header, rows = text.split("\n", 1)
    neutral = {
        "host": "node",
        "pid": 2,
        "ppid": 1,
        "run_id": name,
        "started": 0,
        "command": f"python {name}.py",
    }
    places = {folder: "/job", sys.prefix: "/venv", BUILD: "/opt/memvigil", ROOT: "/opt/memvigil"}
    if sys.base_prefix != "/usr":
        places[sys.base_prefix] = "/python"
    places.update({os.path.realpath(place): shown for place, shown in places.items()})
    for place in sorted(places, key=lambda place: -len(str(place))):
        rows = rows.replace(f"{place}/", f"{places[place]}/")
    strays = set(re.findall(r'(?m)^"(/(?!job/|venv/|python/|opt/memvigil/|usr/|lib/|dev/shm).*)"$', rows))
    assert not strays, strays
    return json.dumps({**json.loads(header), **neutral, "job": None}) + "\n" + rows


def record(name):
    """Keeps the process that has a finding, or else the one that took the most steps."""
    with tempfile.TemporaryDirectory() as folder, cgroup_of(MEMORY_CAP) as capped:
        assert capped, "no memory cgroup can be made here"
        harness = Harness(Path(folder))
        script = harness.script(SCRIPTS[name].read_text(), f"{name}.py")
        flags = ["--record", *FLAGS.get(name, [])]
        outcome = harness.run(*capped, sys.executable, script, flags=flags, env=OFFLINE, timeout=900)
        assert outcome.status == 0, outcome.stderr
        live = outcome.report()
        replayed = json.loads(memvigil("replay", "--json", outcome.directory).stdout)
        assert replayed["findings"] == live["findings"], "the replay differs from the live run"
        troubled = {finding["pid"] for finding in live["findings"] if finding["status"] == "active"}
        chosen = max(
            live["processes"], key=lambda one: (one["pid"] in troubled, one["steps"], one["seconds"])
        )
        path = max(
            outcome.directory.glob(f"*-{chosen['pid']}-*.recording"), key=lambda one: one.stat().st_size
        )
        text = without_machine(path.read_text(), name, folder)
    (HERE / f"{name}.recording.xz").write_bytes(lzma.compress(text.encode(), preset=9))
    print(
        f"{name}: {len(text) // 1024} KiB, {chosen['steps']} steps in {chosen['seconds']:.0f} s", flush=True
    )


if __name__ == "__main__":
    for job in sys.argv[1:] or SCRIPTS:
        record(job)
