"""A GPU that runs out, or soon will."""

import pytest
from gpu_jobs import needs_gpu, needs_real_gpu

pytestmark = needs_gpu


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


@pytest.mark.clock
def test_a_spinning_hang(jobs):
    told = jobs.stories("hang.py", "spinning", MEMVIGIL_STALL_AFTER=3).stderr
    assert "spinning, waiting for the device" in told
