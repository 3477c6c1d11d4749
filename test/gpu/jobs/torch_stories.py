"""PyTorch's CUDA allocators. All but `training` and `graphs` also run on the fake GPU."""

import functools
import gc
import random

import memvigil
import pytest
import story
import torch
from story import MIB, expect, expect_silence, series

UNIT = 2 * MIB
empty = functools.partial(torch.empty, dtype=torch.uint8, device="cuda")  # with no frame of its own


def share(fraction):
    """Of what is free, in whole pages."""
    return int(torch.cuda.mem_get_info()[0] * fraction) // UNIT * UNIT


def check_totals(outside):
    """`outside` is what the process took from the driver past the allocator, as cuBLAS does."""
    assert series() - outside == torch.cuda.memory_stats()["allocated_bytes.all.current"]
    if torch.cuda.get_allocator_backend() == "native":
        assert (
            series("device:0.reserved") - outside == torch.cuda.memory_stats()["reserved_bytes.all.current"]
        )


def totals():
    dice, held = random.Random(1), [empty(512)]
    outside = series() - torch.cuda.memory_allocated()
    assert 0 <= outside < 64 * MIB
    for _ in range(300):
        held.append(empty(512 * dice.choice([1, 100, 3000, 30000]) * dice.randint(1, 3)))
        if len(held) > 8:
            del held[dice.randrange(len(held))]
        if dice.random() < 0.05:
            torch.cuda.empty_cache()
        check_totals(outside)
    expect_silence()


def pinned():
    before = series("pinned")
    held = torch.empty(32 * MIB, dtype=torch.uint8, pin_memory=True)
    assert series("pinned") - before == held.numel()


def retry():
    piece, retries = share(0.1), torch.cuda.memory_stats().get("num_alloc_retries", 0)
    held = [empty(piece) for _ in range(7)]
    del held[:-1]
    held.append(empty(8 * piece))
    assert torch.cuda.memory_stats()["num_alloc_retries"] > retries
    expect_silence(after_seconds=story.DEFERRAL)


def huge():
    with pytest.raises(torch.cuda.OutOfMemoryError):
        empty(2 * torch.cuda.mem_get_info()[1])
    # The cudaMallocAsync back end gives no verdict of its own, so memvigil waits to see a retry.
    wait = 0 if torch.cuda.get_allocator_backend() == "native" else story.DEFERRAL
    expect("oversized", cause="one huge request", after_seconds=wait)


def fragmentation():
    piece = share(0.05)
    empty(18 * piece)
    held = [empty(piece) for _ in range(18)][::2]
    with pytest.raises(torch.cuda.OutOfMemoryError):
        held.append(empty(4 * piece))
    expect("alloc_failed", cause="fragmentation")


def capped():
    torch.cuda.set_per_process_memory_fraction(0.1)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        empty(share(0.3))
    torch.cuda.set_per_process_memory_fraction(1.0)
    expect("alloc_failed", cause="a cap")


def leak():
    rate, held = share(0.0025), []
    for _ in range(150):
        passing = [empty(size) for size in (rate, 4 * rate, 512, MIB)]
        held.append(empty(rate))  # leak
        del passing
        memvigil.step()
    expect("leak", "leak", per_step=rate, leak_class="heap")
    with pytest.raises(torch.cuda.OutOfMemoryError):
        while True:
            held.append(empty(rate))
    if torch.cuda.get_allocator_backend() == "native":
        expect("alloc_failed", cause="a leak")


def creep():
    """No batch fits in a segment of the ones before, so the cache grows while the tensors do not."""
    for step in range(70):
        empty((10 + 2 * step) * MIB)  # creep
        memvigil.step()
    expect("leak", "creep", leak_class="fragmentation")


def training_step():
    layers = [torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(2)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True)
    batch = torch.randn(32, 128, 256, device="cuda")

    def step():
        output = model(batch)
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        return output.detach()

    return step


def training():
    step, held = training_step(), []
    for _ in range(150):
        step()
    expect_silence()
    outside = series() - torch.cuda.memory_allocated()
    for _ in range(150):
        held.append(step().clone())  # kept
    expect("leak", "kept", per_step=4 * MIB)
    check_totals(outside)


def graphs():
    step, graph, side = training_step(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        output = step()
    graph.replay()
    torch.cuda.synchronize()
    before = series()
    for _ in range(150):
        graph.replay()
        memvigil.step()
    assert output.isfinite().all().item()
    assert abs(series() - before) < 64 * MIB
    expect_silence()


story.run(globals(), between=lambda: (gc.collect(), torch.cuda.empty_cache()))
