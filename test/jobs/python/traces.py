"""Prints as JSON what a job can see of its frameworks. It must be the same bare and watched.

    traces.py FUNCTIONS [PROBE...]

A watched run lists the functions that memvigil has wrapped in the file FUNCTIONS, and a bare run reads them.
"""

import copy
import functools
import gc
import inspect
import io
import json
import pickle
import pkgutil
import re
import sys
import traceback
import warnings
from pathlib import Path

import cloudpickle
import dill
import torch
from torch._dynamo.utils import counters
from torch.optim.optimizer import _use_grad_for_differentiable
from torch.utils.data import DataLoader

torch.set_num_threads(1)
X = torch.ones(4)
PROBES = {}


def probe(function):
    PROBES[function.__name__] = function
    return function


def plain(text):
    """Without addresses, ids and the numbers of generated names."""
    return re.sub(r"0x[0-9a-f]+|\d{9,}|_[0-9a-f]{8}_[0-9a-f_]{27}", "N", str(text))


def warnings_of(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function()
    return [plain(f"{warning.filename}:{warning.lineno}: {warning.message}") for warning in caught]


def warned_places(function):
    """Where warnings of each stacklevel from within `function` are placed."""
    places = [text.rpartition(": ")[0] for text in warnings_of(function)]
    assert places
    return list(dict.fromkeys(places))


def warn_from_here(*_args, **_kwargs):
    for level in range(1, 100):
        warnings.warn("from a callee", stacklevel=level)


class Sign(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"differentiable": False})

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.sub_(parameter.grad.sign())


class Decorated(Sign):
    @_use_grad_for_differentiable
    def step(self):
        self.param_groups[0]["params"][0].mul_(0.5)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.dropout = torch.nn.Linear(4, 1), torch.nn.Dropout(0.0)

    def forward(self, inputs):
        return self.layer(self.dropout(inputs))


class Switching(Net):
    def train(self, mode=True):
        return super().train(mode)

    def forward(self, inputs):
        self.dropout.eval()
        outputs = self.layer(self.dropout(inputs))
        torch.nn.Module.train(self.dropout)
        return outputs


def trained(kind=Net, optimizer=torch.optim.Adam):
    torch.manual_seed(0)
    model = kind()
    optimizer = optimizer(model.parameters())
    model(X).sum().backward()
    optimizer.step()
    return model, optimizer


@probe
def pickles():
    model, optimizer = trained(Switching, Sign)
    model.register_forward_hook(print)  # numbered by a count that all of torch's hooks share
    others = [model, model.eval, DataLoader([1]), copy.deepcopy(model)]
    optimizers = [optimizer, trained(Net, Decorated), copy.deepcopy(trained())]  # dill fails on any, bare too
    seen = {}
    for module, things in ((pickle, others + optimizers), (cloudpickle, others + optimizers), (dill, others)):
        saved = io.BytesIO()
        torch.save(things, saved, pickle_module=module)
        assert b"memvigil/_" not in saved.getvalue() and b"memvigil._" not in saved.getvalue()
        seen[module.__name__] = len(saved.getvalue())
    seen["hooks"] = list(model._forward_hooks)
    return seen


def compiled(function, **options):
    """The graphs, breaks, frames, guards and warnings of three calls."""
    graphs, guards = [], []

    def backend(module, _inputs):
        graphs.append(module.code)
        return module.forward

    def note_guards(installed):
        guards.append(
            sorted(plain(f"{guard.inner_create_fn().__name__} {guard.name}") for guard in installed)
        )

    torch._dynamo.reset()
    counters.clear()
    function = torch._dynamo.optimize(backend, guard_export_fn=note_guards, **options)(function)
    warned = warnings_of(lambda: [function() for _ in range(3)])
    assert guards
    counts = {
        name: {plain(key): n for key, n in counters[name].items()} for name in ("frames", "graph_break")
    }
    return {"graphs": plain(graphs), "guards": guards, "warnings": warned, **counts}


@probe
def compiled_epoch():
    (model, optimizer), loader = trained(Net, torch.optim.SGD), DataLoader(torch.ones(4, 4), batch_size=2)

    def epoch():
        model.train()
        for batch in loader:
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        model.eval()
        torch.save(model.state_dict(), io.BytesIO())

    return compiled(epoch)


@probe
def compiled_step():
    return compiled(trained()[1].step)


@probe
def compiled_construction():
    model, _ = trained()
    return compiled(lambda: torch.optim.SGD(model.parameters()).step() or next(iter(DataLoader([X]))) + 1)


@probe
def whole_graph():
    model, optimizer = trained(Switching, Sign)

    def step():
        model.eval()
        optimizer.step()
        model.train()
        return model(X)

    return compiled(step, nopython=True)


@probe
def exported():
    model, _ = trained(Switching)
    programs = [torch.export.export(model, (X,), strict=strict) for strict in (False, True)]
    return [plain(program) for program in programs]


@probe
def scripted_and_traced():
    model, _ = trained()
    scripted = torch.jit._script.script(model).eval().train()
    traced = torch.fx.symbolic_trace(trained(Switching)[0])
    return [
        scripted.code,
        torch.jit._trace.trace(model, X).code,
        plain(traced.graph),
        copy.deepcopy(traced).eval().code,
    ]


@probe
def profiled():
    _, optimizer = trained()
    with torch.profiler.profile(with_stack=True, record_shapes=True, profile_memory=True) as profile:
        optimizer.step()
    events = list(profile.profiler.kineto_results.experimental_event_tree())
    for event in events:
        events += event.children
    optimizers = [
        event.extra_fields.optimizer for event in events if hasattr(event.extra_fields, "optimizer")
    ]
    return [len(found.parameters) for found in optimizers if found]


class Warns(torch.nn.Module):
    children = staticmethod(lambda: warn_from_here() or [])

    def __reduce__(self):
        warn_from_here()
        return int, ()


class WarnsWhenIterated:
    def __iter__(self):
        warn_from_here()
        return iter([[0]])


@probe
def torch_warnings():
    trained()
    return [
        warned_places(Warns().eval),
        warned_places(lambda: torch.save(Warns(), io.BytesIO())),
        warned_places(lambda: iter(DataLoader([X], batch_sampler=WarnsWhenIterated()))),
    ]


@probe
def tracebacks():
    try:
        torch.nn.Linear(1, 1).train("no")
    except ValueError:
        return traceback.format_exc()


@probe
def trainer_warnings():
    import lightning
    import transformers

    class Callback(transformers.TrainerCallback):
        on_step_end = on_train_begin = on_evaluate = staticmethod(warn_from_here)

    class Regression(torch.nn.Linear):
        def forward(self, inputs, labels):
            return {"loss": super().forward(inputs).sum()}

    class Module(lightning.LightningModule):
        on_save_checkpoint = validation_step = staticmethod(warn_from_here)

        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

        def training_step(self, batch):
            return self.layer(batch).sum()

    rows = [{"inputs": X, "labels": X}]
    options = {"max_steps": 1, "eval_strategy": "steps", "eval_steps": 1, "use_cpu": True, "report_to": []}
    arguments = transformers.TrainingArguments("out", **options)
    trainer = transformers.Trainer(Regression(4, 1), arguments, None, rows, rows, callbacks=[Callback()])
    fitter = lightning.Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False)
    return [
        warned_places(trainer.train),
        warned_places(lambda: fitter.fit(Module(), X[None, None], X[None, None])),
        warned_places(lambda: fitter.save_checkpoint("last.ckpt")),
    ]


@probe
def jax_caches():
    import jax
    import optax
    from flax import nnx

    def update(params, state):
        warn_from_here()
        updates, state = adam.update(jax.grad(lambda params: warn_from_here() or params.sum())(params), state)
        return optax.apply_updates(params, updates), state

    @nnx.jit
    def nnx_step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: model.kernel.sum())(model))

    model = nnx.Linear(1, 1, rngs=nnx.Rngs(0), kernel_init=nnx.initializers.ones)
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
    adam, step = optax.adam(0.1), jax.jit(update, donate_argnums=(0, 1))
    values = [(params := jax.numpy.ones(3), adam.init(params))]
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    with jax.transfer_guard("disallow_explicit"), jax.checking_leaks():
        nnx_step(model, optimizer)
        warned = warned_places(lambda: [values.append(step(*values[-1])) for _ in range(3)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lowered = jax.jit(functools.partial(update)).lower(*values[-1])
    return {
        "warnings": warned,
        "traces and compilations": events,
        "cached": step._cache_size(),
        "donated": [[leaf.is_deleted() for leaf in jax.tree.leaves(value)] for value in values],
        "program": lowered.as_text(debug_info=True),
        "pickled": len(cloudpickle.dumps([step, optax.apply_updates, optax.MultiSteps(adam, 2), optimizer])),
    }


def place_of(function):
    """A decorator may have left its own name on a method."""
    if "<locals>" not in function.__qualname__:
        return f"{function.__module__}:{function.__qualname__}"
    classes = (each for each in gc.get_objects() if issubclass(type(each), type))
    methods = ((kind, name) for kind in classes for name, value in vars(kind).items() if value is function)
    return next(f"{kind.__module__}:{kind.__qualname__}.{name}" for kind, name in methods)


def after_pickling(module, function):
    try:
        saved = module.dumps(function)
    except (pickle.PicklingError, AttributeError) as error:
        return plain(error)
    assert b"memvigil/_" not in saved and b"memvigil._" not in saved
    return module.loads(saved) is function


@probe
def wrapped_functions():
    import orbax.checkpoint  # noqa: F401

    listing = Path(sys.argv[1])
    if patch := sys.modules.get("memvigil._hooks.patch"):
        listing.write_text("\n".join(map(place_of, patch.hooked)))
    seen = {}
    for name in sorted(listing.read_text().split()):
        function = pkgutil.resolve_name(name)
        function = function.fget if isinstance(function, property) else function
        seen[name] = [
            plain(inspect.signature(function)),
            plain(function.__defaults__),
            function.__doc__,
            inspect.getsource(function),
            sorted(vars(function)),
            function.__module__,
            [after_pickling(module, function) for module in (pickle, cloudpickle)],
        ]
    assert len(seen) > 5
    return seen


print(json.dumps({name: PROBES[name]() for name in sys.argv[2:] or PROBES}))
