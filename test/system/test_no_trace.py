"""The framework hooks leave nothing that a job can see."""

import json
import sys

import pytest
from harness import ROOT

JOB = ROOT / "test/jobs/python/traces.py"


def test_frameworks_look_the_same_bare_and_watched(watched):
    command = (sys.executable, JOB, "functions")
    settings = {"env": {"PYTHONHASHSEED": 0, "JAX_PLATFORMS": "cpu"}, "timeout": 900}
    hooked, bare = watched.run(*command, **settings), watched.bare(*command, **settings)
    assert (hooked.status, bare.status) == (0, 0), hooked.stderr + bare.stderr
    assert "memvigil: warning" not in hooked.stderr
    seen, expected = (json.loads(outcome.stdout.splitlines()[-1]) for outcome in (hooked, bare))
    for probe in expected:
        assert seen[probe] == expected[probe], probe


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_frameworks_import_warns_and_fails_at_the_jobs_line(watched, name):
    watched.script("import warnings; warnings.warn('old', stacklevel=2); raise ImportError", f"{name}.py")
    script = watched.script(f"import {name}")
    hooked, bare = watched.run(sys.executable, script), watched.bare(sys.executable, script)
    assert "job.py:1: UserWarning: old" in bare.stderr
    assert bare.stderr in hooked.stderr


def test_a_function_in_a_phase_warns_at_its_caller_and_can_be_pickled(watched):
    outcome = watched.python("""
        import pickle, warnings, cloudpickle, memvigil

        @memvigil.phase("eval")
        def evaluate():
            warnings.warn("old", stacklevel=2)
            return memvigil.snapshot().phase

        print(evaluate(), pickle.loads(cloudpickle.dumps(evaluate))())
    """)
    assert outcome.stdout == "eval eval\n", outcome.stderr
    assert "job.py:9: UserWarning: old" in outcome.stderr
