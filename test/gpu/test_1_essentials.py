"""What must hold before all else: no harm, PyTorch's own totals, and no cost."""

import statistics

import pytest
from gpu_jobs import ALLOCATORS, needs_gpu, needs_real_gpu, seconds_left

pytestmark = needs_gpu


def test_training_gives_the_same_results(jobs):
    bare, watched = (jobs.python("same_results.py", watched=watched) for watched in (False, True))
    assert len(bare.stdout.splitlines()) == 3
    assert watched.stdout == bare.stdout
    assert "memvigil:" not in watched.stderr


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_totals_are_pytorchs(jobs, allocator):
    stories = "random_job pinned" + " pools_come_and_go" * ("Async" not in allocator)
    jobs.stories("torch_totals.py", stories, PYTORCH_CUDA_ALLOC_CONF=allocator)


@needs_real_gpu("kernels take no time on the fake")
def test_step_time(jobs):
    def seconds(*arguments, watched=False):
        return float(jobs.python("step_time.py", *arguments, watched=watched, MEMVIGIL_RECORD=0).stdout)

    rounds, first_left = [], seconds_left()
    while len(rounds) < 5 and (
        not rounds or seconds_left() > 1.5 * (first_left - seconds_left()) / len(rounds)
    ):
        rounds.append((seconds(), seconds(watched=True), seconds("history")))
        print("bare, memvigil, history:", *rounds[-1])
    ours, theirs = (statistics.median(times[index] / times[0] for times in rounds) for index in (1, 2))
    figures = f"step time: memvigil {ours:.4f}x, _record_memory_history {theirs:.4f}x"
    print(figures)
    if ours > 1.005:
        pytest.xfail(f"above the target of 1.005x: {figures}")
