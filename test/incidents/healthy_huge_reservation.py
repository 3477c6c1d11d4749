"""Healthy: an arena reserves 1 TiB of address space with PROT_NONE, as GPU drivers and
language runtimes do, and only ever commits 32 MiB of it."""

import ctypes
import mmap
import time

import torch

torch.set_num_threads(1)
RESERVED, COMMITTED = 2**40, 2**25
PROT_NONE, MAP_NORESERVE = 0, 0x4000
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]

base = libc.mmap(None, RESERVED, PROT_NONE, mmap.MAP_PRIVATE | mmap.MAP_ANON | MAP_NORESERVE, -1, 0)
if base == ctypes.c_void_p(-1).value or libc.mprotect(base, COMMITTED, mmap.PROT_READ | mmap.PROT_WRITE):
    raise OSError("could not set up the arena")
arena = torch.frombuffer((ctypes.c_char * COMMITTED).from_address(base), dtype=torch.float32)
data = arena.normal_().view(-1, 128, 64)

model = torch.nn.Linear(64, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(230):
    opt.zero_grad()
    model(data[step]).square().mean().backward()
    opt.step()
    time.sleep(0.036)
