"""PyTorch's CUDA allocators at the end of their room."""

import time

import memvigil
import pytest
import story
import torch
import torch_story
from story import MIB, expect, expect_forecast, expect_silence, series
from torch_story import empty, is_async, share, transformer


def runs_out():
    return pytest.raises(torch.cuda.OutOfMemoryError)


def retry():
    piece, retries = share(0.1), torch.cuda.memory_stats().get("num_alloc_retries", 0)
    held = [empty(piece) for _ in range(7)]
    del held[:-1]
    held.append(empty(8 * piece))
    assert torch.cuda.memory_stats()["num_alloc_retries"] > retries
    expect_silence(after_seconds=story.DEFERRAL)


def huge():
    with runs_out():
        empty(2 * torch.cuda.mem_get_info()[1])  # huge
    empty(512)  # which excuses nothing
    # The cudaMallocAsync back end gives no verdict of its own, so memvigil waits to see a retry.
    expect("oversized", "huge", cause="one huge request", after_seconds=story.DEFERRAL * is_async())


def convolution():
    """Its output cannot fit, and then a clean-up makes a small tensor, as a barrier does."""
    model, images = torch.nn.Conv2d(3, 8192, 1).cuda(), torch.empty(64, 3, 512, 512, device="cuda")
    with torch.backends.cudnn.flags(enabled=torch_story.IS_REAL), runs_out():
        model(images)  # convolution
    torch.zeros(1, device="cuda")
    expect("oversized", "convolution")


def workspace():
    """There is room for the output, and for few of the workspaces that cuDNN would like."""
    model, images = (
        torch.nn.Conv2d(256, 256, 5, padding=2).cuda(),
        torch.empty(64, 256, 128, 128, device="cuda"),
    )
    model(images[:1])
    held = empty(torch.cuda.mem_get_info()[0] - images.nbytes - 256 * MIB)
    for benchmark in (False, True):
        with torch.backends.cudnn.flags(enabled=True, benchmark=benchmark), torch.no_grad():
            model(images[benchmark:])
    print("refusals:", torch.cuda.memory_stats()["num_ooms"], "beside", held.nbytes)
    empty(512)
    expect_silence(after_seconds=story.DEFERRAL)


def fragmentation():
    piece = share(0.05)
    empty(18 * piece)
    held = [empty(piece) for _ in range(18)][::2]
    with runs_out():
        held.append(empty(4 * piece))
    expect("alloc_failed", cause="fragmentation")


def capped():
    torch.cuda.set_per_process_memory_fraction(0.1)
    with runs_out():
        empty(share(0.3))
    torch.cuda.set_per_process_memory_fraction(1.0)
    expect("alloc_failed", cause="a cap")


def graph_pool():
    held, graph, size = [empty(share(0.25))], torch.cuda.CUDAGraph(), share(0.85)
    with torch.cuda.graph(graph):
        empty(size).zero_()
    graph.replay()
    with runs_out():
        held.append(empty(share(1.5)))
    expect("alloc_failed", cause="private pools")


def memory_pool():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        empty(share(0.85))
    with runs_out():
        empty(share(1.2))
    expect("alloc_failed", cause="private pools")


def leak():
    rate, held = share(0.0025), []
    for _ in range(150):
        passing = [empty(size) for size in (rate, 4 * rate, 512, MIB)]
        held.append(empty(rate))  # leak
        del passing
        memvigil.step()
    expect("leak", "leak", per_step=rate, leak_class="heap")
    with runs_out():
        while True:
            held.append(empty(rate))
    expect("alloc_failed", cause="a leak")


def creep():
    """No batch fits in a segment of the ones before. The cache grows, and all of it can be given back."""
    for step in range(70):
        empty((10 + 20 * step) * MIB)
        memvigil.step()
    assert series("device:0.reserved") > 40_000 * MIB
    expect_silence()


def stranding():
    """Each stream has segments of its own, and a small tensor is left in each."""
    size, held = share(0.01), []
    for step in range(60):
        with torch.cuda.stream(torch.cuda.Stream(priority=-(step % 2))):
            empty(size)
            held.append(empty(2 * MIB))
        memvigil.step()
    found = [f for f in story.new_findings() if f["class"] == "fragmentation" and f["kind"] == "leak"]
    assert [f["severity"] for f in found] == ["alert"], story.shown(found)
    assert found[0]["bytes"] == pytest.approx(series("device:0.stranded"), rel=0.3)


def idle_pool():
    """Half of the GPU lies idle in the driver's pool. That is room, and no neighbour's."""
    room = share(1)
    empty(room // 2)
    held, rate = [empty(MIB)], room // 400 // MIB * MIB
    time.sleep(story.DEFERRAL)  # for NVML to be read
    for _ in range(120):
        held.append(empty(rate))  # idle pool
        time.sleep(0.02)
        memvigil.step()
    assert series("device:0.others") < room // 20
    expect("leak", "idle pool", per_step=rate)
    expect_forecast(steps_left=room / rate - 120)


def does_not_fit(model, batch, role):
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    with runs_out():
        model(batch).mean().backward()
        optimizer.step()
    finding = expect("alloc_failed", leak_class="does_not_fit")
    assert role in [part["role"] for part in finding["peak"]["parts"][:3]], story.shown([finding])


def activations():
    sequences = share(1) // (300 * MIB)
    does_not_fit(transformer(24, 1024, 16), torch.empty(sequences, 512, 1024, device="cuda"), "activations")


def optimizer_state():
    layers = share(0.29) // (768 * MIB)
    does_not_fit(transformer(layers, 4096, 16), torch.empty(1, 512, 4096, device="cuda"), "optimizer")


torch_story.run(globals())
