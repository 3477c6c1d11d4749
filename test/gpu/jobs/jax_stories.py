"""JAX on its own allocator."""

import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import memvigil
import story
from story import MIB, expect, expect_silence, series


def loop(keep):
    advance, held = jax.jit(lambda x: jnp.tanh(x) + 1), []
    state = jnp.zeros(MIB, jnp.float32)
    for _ in range(200):
        state = advance(state).block_until_ready()
        if keep:
            held.append(state)
        time.sleep(0.006)
        memvigil.step()
    return held


def healthy():
    loop(keep=False)
    stats = jax.local_devices()[0].memory_stats()
    assert stats["pool_bytes"] <= series("device:0.reserved") < stats["pool_bytes"] + 512 * MIB
    assert series() < 512 * MIB, "the preallocated pool was counted as live"
    expect_silence(after_seconds=story.DEFERRAL)


def leak():
    held = loop(keep=True)
    expect("leak", per_step=held[0].nbytes)


def temporaries():
    """Each step takes half of the pool for a moment, so the leak has only the other half."""
    device = jax.local_devices()[0]
    limit = device.memory_stats()["bytes_limit"]
    side, rate = int((limit / 8) ** 0.5), limit // 800 // MIB * MIB

    @jax.jit
    def advance(x):
        return jax.lax.optimization_barrier(jnp.outer(x, x)).sum(0) / side

    state, held = jnp.ones(side), []
    for _ in range(150):
        state = advance(state).block_until_ready()
        held.append(jnp.zeros(rate, jnp.uint8).block_until_ready())
        time.sleep(0.02)
        memvigil.step()
    stats = device.memory_stats()
    assert stats["peak_bytes_in_use"] - stats["bytes_in_use"] > limit // 3
    story.expect_forecast(steps_left=(limit - stats["peak_bytes_in_use"]) / rate)


def shared():
    """A neighbour leaves JAX far less than its limit."""
    hog = [sys.executable, Path(__file__).with_name("contexts.py"), "take_most"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(hog, env={**os.environ, "MEMVIGIL_RUN_ID": "another-job"}, **pipes) as neighbour:
        room = int(neighbour.stdout.readline())
        held = []
        for _ in range(150):
            held.append(jnp.zeros(room // 500, jnp.uint8).block_until_ready())
            time.sleep(0.04)
            memvigil.step()
        (forecast,) = (one for one in story.new_findings() if one["kind"] == "oom_forecast")
        assert forecast["forecast"]["steps_left"]["likely"] < 500, story.shown([forecast])


story.run(globals())
