"""Steps and phases from real frameworks. Each job runs once, and prints what it saw."""

import json
import sys

import pytest
from harness import MIB, ROOT, marked_lines

JOBS = ROOT / "test/jobs/python"


def run_job(watched, name):
    outcome = watched.run(sys.executable, JOBS / name)
    assert outcome.status == 0, outcome.stderr
    assert "memvigil: warning" not in outcome.stderr
    return outcome, json.loads(outcome.stdout.splitlines()[-1])


def test_pytorch(watched):
    _, seen = run_job(watched, "torch_loops.py")
    assert seen == {
        "resumed_at_500": 503,
        "accumulation": 5,
        "two_optimizers": 5,
        "subclass_calling_super": 5,
        "closure": 5,
        "compiled": 5,
        "compiled_loop_and_then_plain": 6,
        "compiled_but_given_up_on": 5,
        "one_inside_another": 5,
        "api_in_compiled_code": 3,
        "whole_graph_stays_whole": 0,
        "api_silences_hooks": 5,
        # Another model's eval() is no phase, nor is this one's once it has been trained in that mode.
        "phases": [None, "eval", None, "eval", None, None],
        "while_saving": "checkpoint",
        "labels": ["loader worker 0", "loader worker 1"],
        "source": "torch",
    }


def test_trainer_and_lightning(watched):
    outcome, seen = run_job(watched, "trainers.py")
    assert seen["lightning eval"] == [[step, "lightning", "eval"] for step in (6, 2, 12)]
    assert seen["lightning save"] == [[6, "lightning", "checkpoint"]]
    assert seen["trainer eval"][:4] == [[step, "transformers", "eval"] for step in (4, 8, 8, 12)]
    assert seen["trainer end"] == [[step, "transformers", None] for step in (8, 140)]

    (leak,) = outcome.findings("leak", "active")
    assert leak["phase"] == "eval"
    assert leak["blame"]["line"] in marked_lines(JOBS / "trainers.py")
    assert leak["bytes_per_step"] == pytest.approx(2 * MIB, rel=0.2)
    assert leak["holder"].startswith("`leaky.kept`: list of")


def test_jax(watched):
    _, seen = run_job(watched, "jax_loops.py")
    assert seen.pop("nan_check") == "works"
    first = {"resumed_with_donation_and_evaluation": 101, "resumed_optax_state": 71, "resumed_nnx": 51}
    assert len(seen) == 12
    assert seen == {name: [first.get(name, 1) + turn for turn in range(3)] for name in seen}
