"""The rule that memvigil runs none of the job's code, and leaves no trace in it."""

import json
import sys

from harness import ROOT

JOB = ROOT / "test/jobs/python/tripwire.py"


def test_objects_that_log_every_use_get_the_same_log_bare_and_watched(watched):
    settings = {"env": {"PYTHONHASHSEED": 0, "JAX_PLATFORMS": "cpu"}, "timeout": 900}
    hooked = watched.run(sys.executable, JOB, 0, flags=["--leak-min", "16M"], **settings)
    assert hooked.status == 0, hooked.stderr
    assert "memvigil: warning" not in hooked.stderr
    assert any("`kept`" in (leak["holder"] or "") for leak in hooked.findings("leak")), hooked.stderr
    seen = json.loads(hooked.stdout)

    bare = watched.bare(sys.executable, JOB, seen["leaking"][-2], **settings)
    expected = json.loads(bare.stdout)
    assert len(expected["eager"]) > 1000
    for scene in expected:
        assert seen[scene] == expected[scene], scene
