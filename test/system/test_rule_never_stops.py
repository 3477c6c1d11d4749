"""The rule: no action of memvigil's ends a job that would have lived."""

import pytest

FLAGS = ["--limit=500M", "--checkpoint-and-stop"]

# A checkpoint takes half of the limit, and each job grows well past the other half.
TRAINER = """\
import collections, multiprocessing, os, sys, time, memvigil
from memvigil._checkpoint import Stopper

class Saver(Stopper):
    def save_bytes(self, step): return 250 << 20
    def position(self, step): return step
    def world_size(self, step): return 1
    def save(self, step): return "nothing"

def block(): return bytearray(b"x") * (1 << 20)

def train(steps, work):
    saver = Saver()
    for step in range(steps):
        work(step)
        memvigil.step()
        time.sleep(0.02)
        memvigil.findings()  # waits for each step to be judged, however slow the machine is
        saver.at_step(step)

def in_step_with(work, trains):
    "Has a forked child do the work of each step, as a loader worker or as another rank."
    here, there = multiprocessing.Pipe()
    def serve():
        while True:
            work(there.recv())
            if trains:
                memvigil.step()
            there.send(None)
    multiprocessing.get_context("fork").Process(target=serve, daemon=True).start()
    return lambda step: (here.send(step), here.recv())

kept, recent = [], collections.deque(maxlen=350)
def leak(step): kept.append(block())
def fill(step): recent.append(block())
"""

HEALTHY = {
    "buffer": "train(400, fill)",
    "buffer in a worker": "memvigil.step(); train(400, in_step_with(fill, False))",
    "buffer in another rank": "train(400, in_step_with(fill, True))",
    "epochs": "memvigil.plan(700, steps_per_epoch=340); "
    "train(500, lambda step: leak(step) if step % 340 else kept.clear())",
    "ends in time": "memvigil.plan(350); train(350, leak)",
    "one peak": "train(150, lambda step: step == 70 and [(block(), time.sleep(0.005)) for _ in range(400)])",
}
DOOMED = {
    "leak": "train(450, leak)",
    "leak in another rank": "train(450, in_step_with(leak, True))",
    "leak in a worker": "memvigil.step(); train(500, in_step_with(leak, False))",
    "buffer too large": "recent = collections.deque(maxlen=900); train(450, fill)",
    "ends too late": "memvigil.plan(900); train(450, leak)",
}


@pytest.mark.parametrize("job", HEALTHY)
def test_a_job_that_fits_is_not_stopped(watched, job):
    outcome = watched.python(TRAINER + HEALTHY[job], flags=FLAGS)
    assert outcome.status == 0, outcome.stderr


@pytest.mark.parametrize("job", DOOMED)
def test_a_job_that_does_not_fit_is_stopped_in_time(watched, job):
    outcome = watched.python(TRAINER + DOOMED[job], flags=FLAGS)
    assert outcome.status == 75, outcome.stderr
    step = int(outcome.stderr.split("stops after step ")[1].split()[0])
    # A worker judges its growth by the clock, and until then no room is kept for saving.
    assert 100 < step < (480 if job == "leak in a worker" else 250)


@pytest.mark.parametrize("job", ["buffer", "epochs", "ends in time"])
def test_a_job_that_fits_gets_no_signal_and_runs_no_command(watched, job):
    flags = ["--limit=500M", "--signal=KILL", "--exec=touch acted", "--act-on=oom_forecast"]
    outcome = watched.python(TRAINER + HEALTHY[job], flags=flags)
    assert outcome.status == 0 and not (watched.folder / "acted").exists(), outcome.stderr


def test_an_alert_at_exit_does_not_signal_a_job_whose_handlers_are_gone(watched):
    source = """
        import ctypes, signal, memvigil
        signal.signal(signal.SIGUSR1, lambda *_: None)
        for _ in range(100):
            ctypes.pythonapi.PyMem_RawMalloc(1 << 20)
            memvigil.step()
    """
    outcome = watched.python(source, flags=["--signal=USR1"])
    assert outcome.status == 0 and "memvigil: leak:" in outcome.stderr, outcome.stderr
