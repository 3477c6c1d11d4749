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
FAKES = BUILD / "test/device/fakes"
ROOT = Path(__file__).resolve().parents[2]
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
SYMBOLS = ROOT / "hooks/device/device_symbols.h"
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
XLA = """
import time, jax, memvigil, numpy
jax._src.hardware_utils.has_visible_nvidia_gpu = lambda: True
held = []
for _ in range(120):
    held.append(jax.device_put(numpy.ones(2**19, "float32")))
    time.sleep(0.01)
    memvigil.step()
stats, series = jax.devices()[0].memory_stats(), memvigil.snapshot().series
assert (series["device:0"], series["device:0.reserved"]) == (stats["bytes_in_use"], stats["pool_bytes"])
print("totals agree")
jax.device_put(numpy.zeros(600 * 2**20, "uint8")).block_until_ready()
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
    log = run(python, source, LD_DEBUG="bindings", LD_BIND_NOW="1").stderr
    bindings = [
        binding for binding in BINDING.findall(log) if binding[2] in HOOKED and binding[0] != str(LIBRARY)
    ]
    users = defaultdict(set)
    for user, provider, symbol in bindings:
        if provider == str(LIBRARY):
            users[Path(user).name].add(symbol)
    # The log also shows memvigil's own search for each definition, in the name of the library.
    for user, provider, symbol in bindings:
        assert user == provider or symbol in users[Path(user).name], f"{user} takes {symbol} from {provider}"
    for user, symbols in sorted(users.items()):
        print(f"  {user}: {' '.join(sorted(symbols))}")
    return users


def check_lookups(python, source):
    """On the fake driver, the real runtime fetches the allocator through memvigil before it gives up."""
    done = run(python, source, LD_LIBRARY_PATH=str(FAKES), FAKE_SHOW_LOOKUPS="1")
    callers = set(re.findall(r"cuMemAlloc was looked up from (\S+)", done.stdout))
    assert callers == {LIBRARY.name}, (callers, done.stderr)
    print("  every lookup of cuMemAlloc on the fake driver came through memvigil")


def pad_fake(folder, name, fake, real, sources):
    """Builds a fake again, with a function that does nothing for each that it lacks."""

    def functions(library):
        return set(re.findall(r" T (\w+)", subprocess.check_output(["nm", "-D", library], text=True)))

    padding = folder / "padding.cc"
    missing = functions(real) - functions(FAKES / fake)
    padding.write_text("".join(f'extern "C" long {function}() {{ return 0; }}\n' for function in missing))
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{TOOLKIT}/include", f"-I{TOOLKIT}/extras/CUPTI/include"]
    files = [padding, *(Path(__file__).with_name(source) for source in sources)]
    subprocess.run(["c++", *flags, *files, f"-Wl,-Bsymbolic,-soname,{name}", "-o", folder / name], check=True)


def check_xla_allocator(python, folder):
    """XLA's real allocator preallocates on the fake GPU, leaks and runs out."""
    driver, runtime = "libcuda.so.1", "libcudart.so.13"
    pad_fake(folder, driver, driver, TOOLKIT / "lib64/stubs/libcuda.so", ["fake_driver.cc", "fake_lookup.cc"])
    pad_fake(folder, runtime, "libcudart_fake.so.1", TOOLKIT / "lib64" / runtime, ["fake_runtime.cc"])
    (folder / "libnvidia-ml.so.1").symlink_to(FAKES / "libnvidia-ml.so.1")
    settings = {"LD_LIBRARY_PATH": str(folder), "LD_PRELOAD": f"{LIBRARY} {folder / runtime}"}
    settings.update(PYTHONPATH=str(ROOT / "bindings/python"), JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1")
    done = run(python, XLA, watched=False, MEMVIGIL_DIR=str(folder), **settings)
    assert "totals agree" in done.stdout, done.stderr
    assert "leak: GPU 0 memory grows 2 MiB per step" in done.stderr, done.stderr
    assert "alloc_failed: a request for 600 MiB" in done.stderr, done.stderr
    print("  on the fake GPU, XLA's totals agree, and its leak and its failure are reported")


check_runs(TORCH_PYTHON, TORCH)
allocator = check_bindings(TORCH_PYTHON, TORCH)["libc10_cuda.so"]
assert "cudaMalloc" in allocator and sum(symbol.startswith("_ZN3c10") for symbol in allocator) == 2
check_lookups(TORCH_PYTHON, "import torch; torch.cuda.is_available()")

check_runs(JAX_PYTHON, JAX)
check_bindings(JAX_PYTHON, JAX)
with tempfile.TemporaryDirectory() as scratch:
    check_xla_allocator(JAX_PYTHON, Path(scratch))
