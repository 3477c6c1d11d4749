"""Runs jobs on the fake GPU of test/device."""

import importlib.metadata

import pytest
from harness import BUILD, LIBRARY

JOBS = BUILD / "test/device"
FAKES = JOBS / "fakes"
RUNTIME = FAKES / "libcudart_fake.so.1"
NULL_RUNTIME = FAKES / "libcudart_null.so.1"

needs_fake_gpu = pytest.mark.skipif(
    not RUNTIME.exists(), reason="the fake GPU is built only where the CUDA toolkit and CUPTI are installed"
)
needs_cuda_build = pytest.mark.skipif(
    not any(file.name == "libc10_cuda.so" for file in importlib.metadata.files("torch")),
    reason="this PyTorch is not a CUDA build",
)


def fake_gpu(**settings):
    return {"LD_LIBRARY_PATH": FAKES, "CUDA_VISIBLE_DEVICES": None, **settings}


def fake_gpu_and_runtime(**settings):
    """For a job that links the real runtime, which cannot start on the fake driver."""
    return fake_gpu(LD_PRELOAD=f"{LIBRARY} {RUNTIME}", **settings)


def null_kernels(**settings):
    """With these, CUDA PyTorch trains through its real allocator, and every value is zero."""
    return fake_gpu(LD_PRELOAD=NULL_RUNTIME, **settings)


def notes(finding):
    return "\n".join(note["text"] for note in finding["notes"])
