"""Checks, with no GPU, that PyPI's CUDA builds of PyTorch and JAX bind to memvigil's hooks and still run.

Usage: check_cuda_wheels.py BUILD TORCH_PYTHON JAX_PYTHON. The wheels are large, so no test suite runs this.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

BUILD, TORCH_PYTHON, JAX_PYTHON = Path(sys.argv[1]).resolve(), *sys.argv[2:]
LIBRARY = BUILD / "lib/libmemvigil.so"
SYMBOLS = Path(__file__).resolve().parents[2] / "hooks/device/device_symbols.h"
HOOKED = set(re.findall(r"^ *X\(((?:cu|_ZN)\w+),", SYMBOLS.read_text(), re.MULTILINE))
BINDING = re.compile(r"binding file (\S+) \[\d+\] to (\S+) \[\d+\]: normal symbol `(\w+)'")

TORCH = """
import torch
weights = torch.ones(8, requires_grad=True)
weights.square().sum().backward()
print(torch.__version__, torch.version.cuda, torch.cuda.is_available(), weights.grad.sum().item())
"""
JAX = """
import jax, jax_plugins
print(jax.__version__, jax.default_backend(), jax.grad(lambda x: (x * x).sum())(jax.numpy.ones(8)).sum())
"""


def run(python, source, watched=True, **settings):
    with tempfile.TemporaryDirectory() as directory:
        if watched:
            settings.update(LD_PRELOAD=str(LIBRARY), MEMVIGIL_DIR=directory)
        return subprocess.run(
            [python, "-c", source], env={**os.environ, **settings}, capture_output=True, text=True
        )


def check_runs(python, source):
    bare, watched = run(python, source, watched=False), run(python, source)
    assert bare.returncode == watched.returncode == 0 and bare.stdout == watched.stdout, watched.stderr
    assert "memvigil" not in watched.stderr, watched.stderr
    print("same result bare and watched:", bare.stdout.strip())


def check_bindings(python, source):
    """Every reference to a hooked symbol, from any library, goes to memvigil."""
    users = defaultdict(set)
    for user, provider, symbol in BINDING.findall(
        run(python, source, LD_DEBUG="bindings", LD_BIND_NOW="1").stderr
    ):
        if symbol in HOOKED and user != provider != str(LIBRARY) and user != str(LIBRARY):
            raise SystemExit(f"{user} takes {symbol} from {provider}")
        if symbol in HOOKED and provider == str(LIBRARY) != user:
            users[Path(user).name].add(symbol)
    for user, symbols in sorted(users.items()):
        print(f"  {user}: {' '.join(sorted(symbols))}")
    return users


def check_lookups(python, source):
    """On the fake driver, the real runtime fetches the allocator through memvigil before it gives up."""
    done = run(python, source, LD_LIBRARY_PATH=str(BUILD / "test/device/fakes"), FAKE_SHOW_LOOKUPS="1")
    callers = set(re.findall(r"cuMemAlloc was looked up from (\S+)", done.stdout))
    assert callers == {LIBRARY.name}, (callers, done.stderr)
    print("  every lookup of cuMemAlloc on the fake driver came through memvigil")


check_runs(TORCH_PYTHON, TORCH)
allocator = check_bindings(TORCH_PYTHON, TORCH)["libc10_cuda.so"]
assert "cudaMalloc" in allocator and sum(symbol.startswith("_ZN3c10") for symbol in allocator) == 2
check_lookups(TORCH_PYTHON, "import torch; torch.cuda.is_available()")

check_runs(JAX_PYTHON, JAX)
check_bindings(JAX_PYTHON, JAX)
check_lookups(JAX_PYTHON, JAX)
