"""Microseconds that each framework's step hook adds to a step. The target is 20.

    python test/bench/step_hooks.py [path/to/memvigil]

Bare and watched processes take turns, and each loop does as little as its framework allows. The figure is
the difference between their fastest batches of steps, in CPU time of the stepping thread.
"""

import json
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from types import SimpleNamespace

TARGET_MICROSECONDS = 20
ROUNDS = 2


def pytorch_step():
    import torch

    return torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0).step


def transformers_step():
    from transformers import TrainerControl, TrainerState
    from transformers.trainer import CallbackHandler

    handler, state, control = CallbackHandler([], None, None, None, None), TrainerState(), TrainerControl()
    optimizer_step = pytorch_step()

    def step():
        optimizer_step()
        state.global_step += 1
        handler.on_step_end(None, state, control)

    return step


def lightning_step():
    import lightning

    loop = lightning.Trainer(
        logger=False, enable_checkpointing=False, limit_val_batches=0
    ).fit_loop.epoch_loop
    loop.update_lr_schedulers = lambda *_, **__: None
    optimizer_step = pytorch_step()
    return lambda: (optimizer_step(), loop.on_advance_end(SimpleNamespace()))


def jax_step():
    import jax
    import optax

    step, params = jax.jit(lambda params: optax.apply_updates(params, params)), jax.numpy.ones(1)
    return lambda: step(params).block_until_ready()


def api_step():
    return getattr(sys.modules.get("memvigil"), "step", None) or (lambda: None)


def counted(source, step):
    """A trainer's hook counts in place of the optimizer's, as it does within train() or fit()."""
    if steps := sys.modules.get("memvigil._steps"):
        steps.owner = source.encode()
    return step


LOOPS = {
    "torch": pytorch_step,
    "transformers": transformers_step,
    "lightning": lightning_step,
    "jax": jax_step,
    "api": api_step,
}


def measure():
    steps = {source: make() for source, make in LOOPS.items()}
    times = {
        s: min(timeit.repeat(counted(s, step), timer=time.thread_time, number=500, repeat=20)) * 2000
        for s, step in steps.items()
    }
    print(json.dumps(times))


def main(memvigil):
    runs = {"bare": [], "watched": []}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            for name, prefix in (("bare", []), ("watched", [memvigil, "run", "--dir", folder, "--"])):
                done = subprocess.run([*prefix, sys.executable, __file__, "--measure"], capture_output=True)
                if done.returncode or b"memvigil: warning" in done.stderr:
                    sys.exit(done.stderr.decode())
                runs[name].append(json.loads(done.stdout.splitlines()[-1]))
    worst = 0
    for source in LOOPS:
        bare, watched = (min(run[source] for run in runs[name]) for name in runs)
        print(f"{source:<13} {bare:6.1f} us bare, {watched - bare:+5.1f} us watched")
        worst = max(worst, watched - bare)
    return worst > TARGET_MICROSECONDS


if __name__ == "__main__":
    if sys.argv[1:] == ["--measure"]:
        measure()
    else:
        sys.exit(main(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[2] / "build/bin/memvigil"))
