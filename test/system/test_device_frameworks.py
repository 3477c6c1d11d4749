"""Real PyTorch and JAX under the device hooks."""

import sys

import pytest
from fake_gpu import JOBS, RUNTIME, fake_gpu, needs_cuda_build, needs_fake_gpu, notes
from harness import BUILD, LIBRARY, MIB, ROOT, marked_lines

PACKAGE = {"PYTHONPATH": ROOT / "bindings/python"}


def test_real_training_is_blamed_by_tensor(watched):
    script = watched.script(
        """
        import memvigil, torch, torch.autograd.profiler_legacy

        model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 8))
        kept = []
        for step in range(900):
            model(torch.randn(16, 8)).square().mean().backward()
            scratch = torch.empty(2**18)
            if step > 600:
                kept.append(torch.empty(2**18))  # BLAME
            for weights in model.parameters():
                weights.data, weights.grad = weights.data - 0.01 * weights.grad, None
            memvigil.step()
        with torch.autograd.profiler_legacy.profile(profile_memory=True) as profile:
            torch.empty(1000)
        assert any(event.device_memory_usage == 4000 for event in profile.function_events)
        """
    )
    preloads = f"{JOBS}/libc10_cpu_as_gpu.so {LIBRARY}"
    outcome = watched.bare(
        sys.executable, script, env={"LD_PRELOAD": preloads, "OMP_NUM_THREADS": 1, **PACKAGE}
    )
    assert outcome.status == 0, outcome.stderr
    (leak,) = [finding for finding in outcome.findings() if finding["domain"] == "device:0"]
    assert leak["blame"]["line"] in marked_lines(script)
    assert leak["step"] > 600 and leak["bytes_per_step"] == pytest.approx(MIB, rel=0.1)


@needs_fake_gpu
@needs_cuda_build
def test_pytorch_is_polled_where_nothing_is_hooked(watched):
    script = watched.script(
        """
        import time, memvigil, torch

        kept = []
        for step in range(150):
            kept.append(torch.empty(2**20, device="cuda:1"))
            time.sleep(0.006)
            memvigil.step()
        """
    )
    package = next(BUILD.glob("lib/**/python/memvigil")).parent
    outcome = watched.bare(
        sys.executable, script, env=fake_gpu(LD_PRELOAD=RUNTIME, PYTHONPATH=package, MEMVIGIL_REBIND="off")
    )
    (leak,) = outcome.findings("leak")
    assert (leak["domain"], leak["bytes_per_step"]) == ("device:1", pytest.approx(4 * MIB, rel=0.1))


@needs_fake_gpu
def test_jax_is_polled_and_its_preallocation_is_no_finding(watched):
    """JAX's CPU back end has no statistics, so the job supplies them, and preallocates on the fake GPU."""
    outcome = watched.python(
        f"""
        import ctypes, time, jax, memvigil

        MIB = 2**20
        assert not jax._src.xla_bridge.backends_are_initialized()
        ctypes.CDLL({str(RUNTIME)!r}).cudaMalloc(ctypes.byref(ctypes.c_void_p()), 768 * MIB)
        kept = []
        jax.Device.memory_stats = lambda _: {{
            "bytes_in_use": sum(array.nbytes for array in kept),
            "pool_bytes": 768 * MIB,
            "bytes_limit": 768 * MIB,
        }}
        state = jax.numpy.zeros(MIB // 2)
        for step in range(300):
            if step == 100:
                assert memvigil.findings() == []
                series = memvigil.snapshot().series
                assert (series["device:0"], series["device:0.reserved"]) == (0, 768 * MIB), series
            kept += [state] * (step >= 100)
            time.sleep(0.006)
            memvigil.step()
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 400.00MiB.")  # BLAME
        """,
        env=fake_gpu(JAX_PLATFORMS="cpu"),
    )
    assert "RuntimeError: RESOURCE_EXHAUSTED" in outcome.stderr
    (leak,) = outcome.findings("leak")
    assert (leak["domain"], leak["bytes_per_step"]) == ("device:0", pytest.approx(2 * MIB, rel=0.1))
    (failure,) = outcome.findings("alloc_failed")
    assert failure["bytes"] == 400 * MIB and "a leak" in notes(failure)
    assert failure["blame"]["line"] in marked_lines(watched.folder / "job.py")


@needs_fake_gpu
def test_jax_on_a_shared_gpu_has_less_than_its_limit(watched):
    """Its limit is 768 MiB, and a neighbour leaves it 400."""
    outcome = watched.python(
        f"""
        import ctypes, time, jax, memvigil

        MIB, taken = 2**20, 0
        runtime = ctypes.CDLL({str(RUNTIME)!r})
        jax.Device.memory_stats = lambda _: {{"bytes_in_use": taken, "pool_bytes": taken, "bytes_limit": 768 * MIB}}
        jax.numpy.zeros(1)
        while runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), MIB) == 0:
            taken += MIB
            time.sleep(0.012)
            memvigil.step()
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1.00MiB.")
        """,
        env=fake_gpu(JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES=1, FAKE_NEIGHBOUR_MIB=616),
    )
    (finding,) = outcome.findings("oom_forecast")
    forecast = finding["forecast"]
    assert forecast["step"] + forecast["steps_left"]["likely"] == pytest.approx(400, rel=0.1)
    assert outcome.findings("alloc_failed")
    assert "a cap" not in outcome.stderr and "JAX memory limit" not in outcome.stderr


@pytest.mark.parametrize(("temporaries", "at_start"), [(600, 0), (0, 900)])
def test_jaxs_forecast_counts_a_steps_temporaries_and_not_an_early_peak(watched, temporaries, at_start):
    outcome = watched.python(
        f"""
        import time, jax, memvigil

        MIB, step = 2**20, 0
        jax.Device.memory_stats = lambda _: {{
            "bytes_in_use": (100 + 2 * step) * MIB,
            "peak_bytes_in_use": max(100 + 2 * step + {temporaries}, {at_start}) * MIB,
            "bytes_limit": 1000 * MIB,
        }}
        jax.numpy.zeros(1)
        while step < 100:
            step += 1
            time.sleep(0.01)
            memvigil.step(), memvigil.findings()
        """,
        env={"JAX_PLATFORMS": "cpu"},
    )
    (finding,) = outcome.findings("oom_forecast")
    forecast = finding["forecast"]
    death = (1000 - 100 - temporaries) / 2
    assert forecast["step"] + forecast["steps_left"]["likely"] == pytest.approx(death, rel=0.1)
