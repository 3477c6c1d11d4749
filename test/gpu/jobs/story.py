"""What the jobs here share. Each runs the stories named on its command line, which check themselves."""

import json
import linecache
import sys
import time

import memvigil
from memvigil._native import library

MIB = 2**20
DEFERRAL = 2.5  # seconds, by which a refusal that nobody retried has been reported
_told = set()


def series(name="device:0"):
    return memvigil.snapshot().series.get(name, 0)


def new_findings(after_seconds=0):
    """The device findings since the last call."""
    time.sleep(after_seconds)
    found = [f for f in library().query("findings") if f["domain"] != "host" and f["id"] not in _told]
    _told.update(f["id"] for f in found)
    return found


def expect_silence(after_seconds=0):
    found = new_findings(after_seconds)
    assert not found, json.dumps(found, indent=1)


def expect(kind, mark=None, cause=None, per_step=None, leak_class=None, after_seconds=0):
    """Exactly one new finding of this kind, on the line that ends in `mark`."""
    found = [f for f in new_findings(after_seconds) if f["kind"] != "oom_forecast"]
    shown = json.dumps([{**f, "stack": None} for f in found], indent=1)
    assert [f["kind"] for f in found] == [kind], shown
    (finding,) = found
    assert mark is None or linecache.getline(finding["blame"]["file"], finding["blame"]["line"]).endswith(
        f"# {mark}\n"
    ), shown
    assert cause is None or cause in json.dumps(finding["notes"][:3]), shown
    assert per_step is None or abs(finding["bytes_per_step"] / per_step - 1) < 0.2, shown
    assert leak_class in (None, finding["class"]), shown


def run(stories, between=lambda: None):
    for name in sys.argv[1:]:
        stories[name]()
        between()
        print("ok", name, flush=True)
