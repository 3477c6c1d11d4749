"""A ctypes wrapper opens a zlib stream per sample and never calls deflateEnd, so the
native state leaks where Python's own memory tools cannot see it."""

import ctypes
import time

import torch

torch.set_num_threads(1)
zlib = ctypes.CDLL("libz.so.1")
zlib.zlibVersion.restype = ctypes.c_char_p
STREAM_BYTES = 112  # sizeof(z_stream) on 64-bit Linux


def compressed_bound(length):
    stream = ctypes.create_string_buffer(STREAM_BYTES)
    status = zlib.deflateInit_(stream, 6, zlib.zlibVersion(), STREAM_BYTES)  # BLAME
    assert status == 0
    return zlib.deflateBound(stream, ctypes.c_ulong(length))


model = torch.nn.Linear(1, 1)
opt = torch.optim.Adam(model.parameters())
for step in range(250):
    x = torch.tensor([[compressed_bound(100 + i) / 100] for i in range(20)])
    opt.zero_grad()
    model(x).square().mean().backward()
    opt.step()
    time.sleep(0.035)
