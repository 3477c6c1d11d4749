"""What the stories of PyTorch share."""

import functools
import gc
import os

import story
import torch

PAGE = 2 * story.MIB
IS_REAL = "MEMVIGIL_REAL_GPU" in os.environ
empty = functools.partial(torch.empty, dtype=torch.uint8, device="cuda")  # with no frame of its own


def share(fraction):
    """Of what is free, in whole pages."""
    return int(torch.cuda.mem_get_info()[0] * fraction) // PAGE * PAGE


def is_async():
    return torch.cuda.get_allocator_backend() == "cudaMallocAsync"


def transformer(layers=2, width=256, heads=4):
    make = functools.partial(torch.nn.TransformerEncoderLayer, batch_first=True, device="cuda")
    return torch.nn.Sequential(*[make(width, heads, 4 * width) for _ in range(layers)])


def run(stories):
    story.run(stories, between=lambda: (gc.collect(), torch.cuda.empty_cache()))
