"""The first advice cures language models that do not fit: the whole matrix of test/fit."""

import json
import sys

import pytest
from fake_gpu import needs_cuda_build, needs_fake_gpu, null_kernels
from harness import ROOT

pytestmark = [needs_fake_gpu, needs_cuda_build]


@pytest.mark.parametrize("first", range(0, 64, 8))
def test_the_first_advice_cures(watched, first):
    env = null_kernels(OMP_NUM_THREADS=1, HF_HUB_OFFLINE=1)
    outcome = watched.run(sys.executable, ROOT / "test/fit/matrix.py", *range(first, first + 8), env=env)
    results = [json.loads(line) for line in outcome.stdout.splitlines()[:-1]]
    assert len(results) == 8, outcome.stderr
    assert [one for one in results if not one["cured"] or one.get("larger_fits") is False] == []
