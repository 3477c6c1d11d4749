"""Runs PyTorch loops of several shapes, and prints as JSON what memvigil made of each."""

import copy
import io
import json
import warnings

import memvigil
import torch
from torch.utils.data import DataLoader

torch.set_num_threads(1)
model = torch.nn.Linear(2, 1)
seen = {}


def backward():
    model(torch.ones(2)).sum().backward()


def count(loop):
    before = memvigil.snapshot().step
    loop()
    seen[loop.__name__] = memvigil.snapshot().step - before


@count
def resumed_at_500():
    optimizer = torch.optim.Adam(model.parameters())
    state = {"step": torch.tensor(500.0), "exp_avg": torch.zeros(1, 2), "exp_avg_sq": torch.zeros(1, 2)}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": {0: state}})
    for _ in range(3):
        backward()
        optimizer.step()


@count
def accumulation():
    optimizer = copy.deepcopy(torch.optim.AdamW(model.parameters()))
    for batch in range(1, 21):
        backward()
        if batch % 4 == 0:
            optimizer.step()


@count
def two_optimizers():
    optimizers = [torch.optim.SGD([model.weight], lr=0), torch.optim.RMSprop([model.bias])]
    for _ in range(5):
        for optimizer in optimizers:
            backward()
            optimizer.step()


@count
def subclass_calling_super():
    class Clipped(torch.optim.SGD):
        def step(self):
            super().step()

    optimizer = Clipped(model.parameters(), lr=0)
    for _ in range(5):
        optimizer.step()


@count
def closure():
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)
    for _ in range(5):
        optimizer.step(lambda: backward() or torch.zeros(()))


@count
def compiled():
    step = torch.compile(torch.optim.SGD(model.parameters(), lr=0).step, backend="eager")
    for _ in range(5):
        step()


@count
def compiled_loop_and_then_plain():
    class Clipped(torch.optim.SGD):
        def step(self):
            super().step()

    optimizer = Clipped(model.parameters(), lr=0)

    def epoch():
        for batch in DataLoader(torch.ones(3, 2)):
            model(batch).sum().backward()
            optimizer.step()

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        torch.compile(epoch, backend="eager")()
    epoch()


@count
def compiled_but_given_up_on():
    optimizer = torch.optim.RMSprop(model.parameters(), lr=0)
    step = torch.compile(lambda: optimizer.step(), backend="eager")
    with torch.compiler.set_stance("eager_on_recompile"):
        for _ in range(5):
            step()


@count
def one_inside_another():
    class Outer(torch.optim.Optimizer):
        def step(self):
            inner.step()

    inner, outer = torch.optim.SGD(model.parameters(), lr=0), Outer(model.parameters(), {})
    for _ in range(5):
        outer.step()


@count
def whole_graph_stays_whole():
    class Nudge(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            model.bias.add_(1)

    optimizer = Nudge(model.parameters(), {})

    @torch.compile(backend="eager", fullgraph=True)
    def step():
        model.eval()
        optimizer.step()
        model.train()

    step()


@count
def step_for_each_group():
    optimizer = torch.optim.SGD([{"params": [model.weight]}, {"params": [model.bias]}], lr=0)
    groups = optimizer.param_groups
    for _ in range(5):
        backward()
        for group in groups:
            optimizer.param_groups = [group]
            optimizer.step()


@count
def weights_replaced_at_each_step():
    optimizer, weights = torch.optim.SGD([model.bias], lr=0), [torch.ones(1) for _ in range(5)]
    for weight in weights:
        backward()
        optimizer.param_groups[0]["params"] = [weight]
        optimizer.step()


class TellsPhase:
    def __reduce__(self):
        seen["while_saving"] = memvigil.snapshot().phase
        return int, ()


class TellsLabel:
    def __len__(self):
        return 2

    def __getitem__(self, _):
        return memvigil._native.library().query("snapshot")["label"]


replaced, optimizer = (torch.optim.SGD(model.parameters(), lr=0) for _ in range(2))
replaced.step()
optimizer.step()
del replaced  # the model is still being trained
seen["phases"] = []
for change in (torch.nn.Linear(1, 1).eval, model.eval, model.train, model.eval, optimizer.step, model.eval):
    change()
    seen["phases"].append(memvigil.snapshot().phase)
torch.save(TellsPhase(), io.BytesIO())
seen["labels"] = list(
    DataLoader(TellsLabel(), batch_size=None, num_workers=2, multiprocessing_context="fork")
)
seen["source"] = memvigil.snapshot().step_source


@count
def api_silences_hooks():
    for turn in memvigil.watch(range(5)):
        for _ in range(1 + turn):
            optimizer.step()


@count
def api_in_compiled_code():
    @torch.compile(backend="eager")
    def epoch():
        for batch in memvigil.watch(torch.ones(2, 2)):
            with memvigil.phase("forward"):
                model(batch)
        memvigil.step()

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        epoch()


print(json.dumps(seen))
