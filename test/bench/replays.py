#!/usr/bin/env python3
"""Time a hundred replays of the recordings in test/recordings, one command each. The target is 10 s."""

import itertools
import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import memvigil  # noqa: E402
from recorded_jobs import RECORDED, unpack  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    paths = [unpack(name, Path(folder)) for name in RECORDED]
    start = time.monotonic()
    for path in itertools.islice(itertools.cycle(paths), 100):
        memvigil("replay", "--json", path, check=True)
    seconds = time.monotonic() - start
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(
    f"100 replays of {len(paths)} recordings: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"
)
