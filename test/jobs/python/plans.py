"""Loops that show their length in several ways. Each runs in a child, and prints as JSON the plans it saw."""

import contextlib
import functools
import gc
import json
import multiprocessing
import os
import threading
import time
import weakref

import memvigil
import torch
import torch._dynamo  # which each child would import for its optimizer
import tqdm
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, IterableDataset

torch.set_num_threads(1)
FORK = multiprocessing.get_context("fork")
bar = functools.partial(tqdm.tqdm, mininterval=0, miniters=1, file=open(os.devnull, "w"))  # noqa: SIM115
optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0.1)
seen = {}


def plan():
    now = memvigil._native.library().query("snapshot")
    return [now["planned_steps"], *(now["plan"][key] for key in ("epoch_start", "epoch_end", "epochs_ended"))]


def step(*look_at):
    optimizer.step()
    if (number := memvigil._native.library().steps_taken()) in look_at:
        seen[number] = plan()


def case(loop):
    def run():
        loop()
        print(json.dumps({loop.__name__: seen}), flush=True)

    child = FORK.Process(target=run)
    child.start()
    child.join()


@case
def loader_with_accumulation_and_evaluation():
    held_out = iter(DataLoader(range(1000)))
    for _ in range(3):
        for index, _ in enumerate(DataLoader(range(40)), 1):
            if index % 4 == 0:
                step(3, 10, 13, 23)
            if index % 20 == 0:
                next(held_out)
        list(DataLoader(range(100)))


@case
def loader_cut_short():
    for _ in range(2):
        for _ in zip(range(5), DataLoader(range(40))):
            step(8)


@case
def stream():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(range(7))

    for _ in range(2):
        for _ in DataLoader(Stream()):
            step(4, 10)


@case
def own_sampler_is_not_asked():
    class Sampler:
        def __iter__(self):
            return iter(range(7))

        def __len__(self):
            os._exit(1)

    for _ in DataLoader(range(7), sampler=Sampler()):
        step(4)


@case
def persistent_workers():
    class Rows:
        def __len__(self):
            return 20

        def __getitem__(self, index):
            return json.dumps(plan()) if index == 12 else ""

    memvigil.plan(40)
    loader = DataLoader(Rows(), None, num_workers=1, persistent_workers=True, multiprocessing_context=FORK)
    for _ in range(2):
        for row in loader:
            step(25)
            if row:
                seen["worker"] = json.loads(row)


@case
def bars_over_epochs_and_batches():
    for _ in bar(range(5)):
        for _ in bar(range(10)):
            step(5, 15)
        for _ in bar(range(30)):
            pass


@case
def bar_over_steps():
    with contextlib.suppress(KeyError):  # from Python 3.12 on, a handler jumps backward
        raise KeyError
    with bar(total=400) as progress:
        for index in range(1, 41):
            if index % 4 == 0:
                step(9)
            progress.update()


@case
def bar_that_is_reset():
    progress = bar(total=10)
    for _ in range(2):
        progress.reset()
        for _ in range(10):
            step(5, 15)
            progress.update()


@case
def bar_of_another_thread():
    turn = threading.Barrier(2)
    threading.Thread(target=lambda: [turn.wait() for _ in bar(range(99))], daemon=True).start()
    for _ in range(10):
        turn.wait()
        step(10)


@case
def bar_without_steps():
    for turn in bar(range(1000)):
        time.sleep(0.1)
        if turn == 12:
            now = memvigil._native.library().query("snapshot")
            seen["is_far_off"] = now["plan"]["last_second"] > now["seconds"] + 90
            break


@case
def scheduler_that_is_outrun():
    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 3)
    for _ in range(4):
        for _ in range(10):
            step(15, 35)
        scheduler.step()


@case
def resumed_scheduler():
    scheduler = lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=100)
    scheduler.load_state_dict({**scheduler.state_dict(), "last_epoch": 60, "_step_count": 61})
    warm_up = lr_scheduler.LinearLR(optimizer, total_iters=500)
    for _ in range(10):
        step(10)
        scheduler.step()
        warm_up.step()


@case
def watched_once():
    for index in memvigil.watch(range(9)):
        if index == 1:
            seen[index] = plan()


@case
def watched_each_epoch():
    for epoch in range(2):
        for index in memvigil.watch(range(9)):
            if index == 1:
                seen[epoch] = plan()


@case
def stated_for_a_resumed_job():
    memvigil.plan(530, steps_per_epoch=20)
    for number in range(511, 532):
        memvigil.step(number)
        if number in (515, 521, 531):
            seen[number] = plan()


@case
def nothing_is_kept():
    gc.disable()
    things = [iter(DataLoader(range(9))), bar(total=9), lr_scheduler.PolynomialLR(optimizer, 9)]
    for _ in range(5):
        next(things[0]), step(), things[1].update(), things[2].step()
    references = list(map(weakref.ref, things))
    things.clear()
    seen["alive"] = sum(reference() is not None for reference in references)
