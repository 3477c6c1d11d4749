"""A GPU that runs out, or soon will."""

import sys

import pytest
from gpu_jobs import IS_REAL, ROOT, needs_gpu, needs_package, needs_real_gpu

pytestmark = needs_gpu

SAMPLE = ["2", "4", "44"]  # of the matrix in test/fit


@pytest.mark.parametrize(
    ("allocator", "stories"),
    [
        ("backend:native", "creep retry huge convolution fragmentation capped graph_pool memory_pool leak"),
        ("backend:native", "stranding"),
        ("backend:native", "activations"),
        ("backend:native", "optimizer_state"),
        ("expandable_segments:True", "huge graph_pool leak"),
        ("backend:cudaMallocAsync", "huge idle_pool"),
    ],
)
def test_verdicts(jobs, allocator, stories):
    jobs.stories("torch_failures.py", stories, PYTORCH_CUDA_ALLOC_CONF=allocator)


@needs_real_gpu("the fake has no cuDNN")
def test_a_search_for_a_workspace(jobs):
    if "refusals: 0 " in jobs.stories("torch_failures.py", "workspace").stdout:
        pytest.skip("cuDNN asked for no workspace that was too large")


@pytest.mark.parametrize("story", ["crowded", "shared_within_the_job"])
def test_a_gpu_that_two_processes_share(jobs, story):
    jobs.stories("neighbour.py", story, FAKE_GPU_SHARED="shared-gpu")


def test_no_room_for_a_context(jobs):
    jobs.stories("contexts.py", "no_room", FAKE_GPU_SHARED="shared-gpu")


@pytest.mark.clock
@pytest.mark.parametrize("settings", [{}] + [{"FAKE_CONTAINER": 1}] * (not IS_REAL))
def test_a_context_that_grows(jobs, settings):
    jobs.stories("contexts.py", "growing", **settings)


@needs_package("peft")
def test_the_first_advice_cures_language_models(jobs):
    told = jobs.run(sys.executable, ROOT / "test/fit/matrix.py", *SAMPLE).stdout
    assert told.splitlines()[-1].startswith(f"cured {len(SAMPLE)} of {len(SAMPLE)};"), told


@pytest.mark.clock
def test_a_spinning_hang(jobs):
    told = jobs.stories("hang.py", "spinning", MEMVIGIL_STALL_AFTER=3).stderr
    assert "spinning, waiting for the device" in told
