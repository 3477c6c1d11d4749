"""Real training: silence when it is healthy, and the right line and rate when it leaks."""

import pytest
from gpu_jobs import ALLOCATORS, HERE, compile_with_nvcc, needs_gpu, needs_package, needs_real_gpu

pytestmark = needs_gpu


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_healthy_loops_and_then_a_leak(jobs, allocator):
    stories = "mixed_precision checkpointing forked_pinned_loader leaking graphs"
    jobs.stories("torch_training.py", stories, PYTORCH_CUDA_ALLOC_CONF=allocator)


def test_batches_of_varying_length(jobs):
    jobs.stories(
        "torch_training.py",
        "varying_lengths small_leak_among_varying_lengths",
        TORCH_CUDNN_SDPA_DEPRIORITIZED=1,
    )


def test_cudnns_cache_of_attention_shapes(jobs):
    jobs.stories("torch_training.py", "attention_shapes", MEMVIGIL_LEAK_MIN="16M")


def test_a_forked_child_has_none_of_the_gpu(jobs):
    jobs.healthy("torch_training.py", "forked_child")


@needs_package("peft")
def test_trainer_with_lora(jobs):
    jobs.healthy("torch_training.py", "trainer_with_lora")


def test_sleep_mode(jobs, tmp_path):
    flags = ["-shared", "-cudart=none", "-Xcompiler=-fPIC", "-lcuda"]
    library = compile_with_nvcc(HERE / "sleeping_allocator.c", tmp_path / "libsleeping.so", *flags)
    jobs.healthy("torch_totals.py", "sleep_mode", SLEEPING_ALLOCATOR=library)


@needs_real_gpu("the fake has no cuDNN, Triton or NCCL")
@pytest.mark.parametrize("story", ["convolutions", "compiled", "one_rank_group"])
def test_libraries(jobs, story):
    jobs.healthy("torch_training.py", story)
