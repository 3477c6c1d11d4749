"""memvigil's figures for a device, held against PyTorch's own."""

import collections
import ctypes
import os
import random
import threading

import memvigil
import torch
import torch_story
from story import MIB, expect_silence, series
from torch_story import PAGE, empty, is_async


def idle_in_snapshot():
    """By what can become of them. An expandable segment is given back page by page."""
    idle = collections.Counter()
    for segment in torch.cuda.memory_snapshot():
        page = segment["total_size"]
        if segment["is_expandable"]:
            page = PAGE if segment["segment_type"] == "small" else 10 * PAGE
        in_use, start = collections.Counter(), 0
        for block in segment["blocks"]:
            end = start + block["size"]
            while block["state"] == "active_allocated" and start < end:
                part = min(end - start, page - start % page)
                in_use[start // page] += part
                start += part
            start = end
        if tuple(segment["segment_pool_id"]) != (0, 0):
            idle["private"] += segment["total_size"] - sum(in_use.values())
        else:
            idle["stranded"] += len(in_use) * page - sum(in_use.values())
    return idle


def check_totals(outside):
    """`outside` is what the process took from the driver past the allocator."""
    told, stats = collections.Counter(memvigil.snapshot().series), torch.cuda.memory_stats()
    assert told["device:0"] - outside == stats["allocated_bytes.all.current"]
    if is_async():  # a real pool shrinks unseen
        reserved = told["device:0.reserved"] or told["device:0"]
        assert torch_story.IS_REAL or reserved == stats["reserved_bytes.all.current"]
        return collections.Counter(pooled=reserved - told["device:0"])
    assert told["device:0.reserved"] - outside == stats["reserved_bytes.all.current"]
    idle = idle_in_snapshot()
    assert (told["device:0.stranded"], told["device:0.private"]) == (idle["stranded"], idle["private"])
    return idle


def random_job():
    held, graphs, seen = [empty(512)], [], collections.Counter()
    outside = series() - torch.cuda.memory_allocated()
    assert 0 <= outside < 64 * MIB
    for dice in map(random.Random, range(3)):

        def some_tensor(dice=dice):
            return empty(512 * dice.choice([1, 100, 3000, 30000, 300000]) * dice.randint(1, 3))

        for _ in range(150):
            with torch.cuda.stream(dice.choice([None, None, torch.cuda.Stream()])):
                held.append(some_tensor())
            if len(held) > 10:
                del held[dice.randrange(len(held))]
            roll = dice.random()
            if roll < 0.05:
                torch.cuda.empty_cache()
            elif roll < 0.07 and not is_async():
                graphs = [*graphs[-1:], torch.cuda.CUDAGraph()]
                with torch.cuda.graph(graphs[-1]):
                    held.append([some_tensor().zero_() for _ in range(3)][dice.randrange(3)])
            seen += check_totals(outside)
    assert set(seen) == ({"pooled"} if is_async() else {"stranded", "private"})
    expect_silence()


def pools_come_and_go():
    """A graph's addresses may go to the next tensor, and another thread's tensors are not the graph's."""
    held, graph = [empty(512)], torch.cuda.CUDAGraph()
    outside = series() - torch.cuda.memory_allocated()
    prefetch = threading.Thread(target=lambda: empty(300 * MIB))
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        empty(900 * MIB).zero_()
        prefetch.start(), prefetch.join()
    assert check_totals(outside)["private"] >= 900 * MIB
    del graph
    torch.cuda.empty_cache()
    empty(900 * MIB)
    assert check_totals(outside)["private"] < 100 * MIB and held


def pinned():
    before = series("pinned")
    held = torch.empty(32 * MIB, dtype=torch.uint8, pin_memory=True)
    assert series("pinned") - before == held.numel()


def sleep_mode():
    """Memory is unmapped under live tensors and mapped again, as vLLM does between an RL trainer's steps."""
    path, size = os.environ["SLEEPING_ALLOCATOR"], torch_story.share(0.07)
    library, held = ctypes.CDLL(path), [empty(512)]
    allocator = torch.cuda.memory.CUDAPluggableAllocator(path, "allocate", "release")
    pool = torch.cuda.MemPool(allocator._allocator)
    before = series(), series("device:0.reserved")
    with torch.cuda.use_mem_pool(pool):
        held += [empty(size) for _ in range(8)]
    del held[-1]

    def figures():
        return series() - before[0], series("device:0.reserved") - before[1], series("device:0.unmapped")

    for _ in range(40):
        library.fall_asleep()
        empty(512)
        assert figures() == (0, 0, 7 * size)
        library.wake_up()
        assert figures() == (7 * size, 8 * size, 0)
        memvigil.step()
    expect_silence()
    print("ok sleep_mode", flush=True)
    os._exit(0)  # the allocator frees nothing, and PyTorch may end the pool after it


torch_story.run(globals())
