"""JAX on its own allocator."""

import time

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


story.run(globals())
