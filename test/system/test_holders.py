"""The search for holders, on real heaps in this process. No library is needed: a leak is given, not found."""

import collections
import contextlib
import functools
import gc
import itertools
import logging
import math
import random
import re
import sys
import threading
import types
import weakref
import zlib

import numpy as np
import pytest
import torch
from harness import ROOT

KIB = 1024
STEPS = 40


@pytest.fixture(scope="module", autouse=True)
def holders():
    """Imports the search alone: the package's __init__ would hook this process's torch."""
    package = sys.modules["memvigil"] = types.ModuleType("memvigil")
    package.__path__ = [str(ROOT / "bindings/python/memvigil")]
    global census, inquiry, growth, buffers, roots
    from memvigil._holders import buffers, census, growth, inquiry, roots

    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "memvigil"]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """What a census finds must not depend on how fast this machine is."""
    for budget in ("NEAR_SECONDS", "WHOLE_SECONDS", "NAMING_SECONDS"):
        monkeypatch.setattr(census, budget, math.inf)


@pytest.fixture(autouse=True)
def quick(request, monkeypatch):
    """Walking all of torch takes a second, so one test alone does."""
    if "library" not in request.node.name:
        monkeypatch.setattr(roots.Roots, "library_modules", lambda _: ())


def search(step, *rates, domain="host", steps=STEPS, source=""):
    """Leaks for a while, then goes on stepping as a job would. Returns an explanation for each rate."""
    for _ in range(steps):
        step()
    leaks = [growth.Leak(str(n), rate * steps, rate, source) for n, rate in enumerate(rates)]
    asked = inquiry.Inquiry(domain, "step", [inquiry.Case(leak) for leak in leaks], {x.id for x in leaks}, 0)
    found, now = {}, 0
    while not asked.finished:
        if now >= asked.due:
            found |= asked.advance(now)
        step()
        now += 1
    return [found.get(leak.id) for leak in leaks]


def holder(step, rate, **options):
    (found,) = search(step, rate, **options)
    return found and found.holder


def block(size=64 * KIB):
    return np.ones(size, np.uint8)


class Box:
    def __init__(self, **fields):
        vars(self).update(fields)


class Slotted:
    __slots__ = ("kept", "never_set")


def test_path_runs_through_attributes_items_and_slots():
    trainer = Box(weights=block(50_000 * KIB), callbacks=[Box(), Box(), Box(state={"eval": Slotted()})])
    trainer.callbacks[2].state["eval"].kept = []
    found = holder(lambda: trainer.callbacks[2].state["eval"].kept.append(torch.ones(16 * KIB)), 64 * KIB)
    assert found == (
        "`trainer.callbacks[2].state['eval'].kept` in test_path_runs_through_attributes_items_and_slots(): "
        "list of 42 tensors, +1 per step"
    )


def in_closure():
    outputs = []
    return lambda: outputs.append(block())


def in_default():
    return lambda seen=[]: seen.append(block())  # noqa: B006


def in_generator():
    def batches():
        replay = collections.deque()
        while True:
            replay.append(block())
            yield

    return Box(source=batches())


def in_class():
    class Meter:
        values = {}

        def __call__(self):
            self.values[len(self.values)] = block()

    return Meter()


def in_function_cache():
    embed = functools.lru_cache(maxsize=None)(lambda _: block())
    return lambda: embed(random.random())


def in_linked_list():
    chain = Box(head=None)
    return lambda: setattr(chain, "head", Box(data=block(), previous=chain.head))


def in_concatenation():
    state = Box(all=torch.ones(0))
    return lambda: setattr(state, "all", torch.cat([state.all, torch.ones(16 * KIB)]))


def in_text():
    log = Box(text="")
    return lambda: setattr(log, "text", log.text + "x" * 64 * KIB)


def in_many_lists():
    by_class = {label: [] for label in range(8)}
    return lambda: [values.append(block(8 * KIB)) for values in by_class.values()]


def in_small_objects():
    rows = []
    return lambda: rows.extend({"id": str(random.random()), "loss": random.random()} for _ in range(230))


def in_rows_of_batches():
    predictions = []
    return lambda: predictions.extend(torch.ones(64, 256).numpy())


def in_hooks():
    model = torch.nn.Sequential(collections.OrderedDict(encoder=torch.nn.Linear(1, 1)))
    return lambda: model.encoder.register_forward_hook(functools.partial(print, block()))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (in_closure, ["`step.<closure>.outputs`", "list of 42 arrays, +1 per step"]),
        (in_default, ["`step.<default>.seen`"]),
        (in_class, ["`step.__class__.values`", "dict of 42 arrays"]),
        (in_function_cache, ["embed`", "function cache of"]),
        (in_linked_list, ["chain.head`", "chain of Box objects"]),
        (in_concatenation, ["state.all`", "tensor of 2.6 MiB, +64 KiB per step"]),
        (in_text, ["log.text`", "+64 KiB per step"]),
        (
            in_many_lists,
            ["by_class[", "list of 42 arrays, +1 per step; other parts of", "by_class` grow too"],
        ),
        (in_small_objects, ["rows`", "list of 9,660 dicts, +230 per step"]),
        (in_rows_of_batches, ["predictions`", "arrays, +64 per step"]),
        (in_hooks, ["model.encoder._forward_hooks`", "+1 per step"]),
    ],
)
def test_kinds_of_holder(make, expected):
    step = make()
    found = holder(step, 64 * KIB)
    assert all(text in found for text in expected), found
    assert "views" not in found


def test_a_leak_in_every_layer_is_named_by_one_of_them():
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(48)))
    for layer in model:
        layer.norms = []
    (found,) = search(lambda: [layer.norms.append(block(4 * KIB)) for layer in model], 192 * KIB)
    assert re.match(r"`model\[\d+\]\.norms` .* \+1 per step; other parts of `model` grow too", found.holder)
    assert re.match(r"clear `model\[\d+\]\.norms`", found.advice)


def test_exceptions_keep_their_frames():
    stored, failures = ValueError(), []

    def caught(error):
        batch = block()  # noqa: F841
        try:
            raise error
        except ValueError:
            return error

    (again,) = search(lambda: caught(stored), 64 * KIB)
    (anew,) = search(lambda: failures.append(caught(ValueError())), 64 * KIB)
    assert re.match("`stored` .*: exception of", again.holder)
    assert re.match("`failures` .*: list of 42 exceptions", anew.holder)
    assert "traceback keeps" in again.advice
    assert "traceback keeps" in anew.advice


def test_a_cycled_iterator_keeps_its_items():
    batches = itertools.cycle(block() for _ in itertools.count())
    (found,) = search(lambda: next(batches), 64 * KIB)
    assert found.holder.startswith("`batches`")
    assert "itertools.cycle" in found.advice


def test_cycles_through_gradients_are_a_guess_from_the_source():
    assert "perhaps" in holder(lambda: None, 64 * KIB, source="loss.backward(create_graph=True)")
    assert holder(lambda: None, 64 * KIB, source="autograd.grad(loss, x, create_graph=True)") is None


def test_a_view_that_autograd_rejects_does_not_end_the_search():
    weight, kept = torch.ones(4, 4, requires_grad=True), []
    with torch.no_grad():
        row = weight[0]
        weight.add_(1)
    with pytest.raises(RuntimeError):
        row.grad_fn  # noqa: B018
    assert holder(lambda: kept.append(block()), 64 * KIB).startswith("`kept`")


def test_holder_in_a_suspended_generator():
    loader = in_generator()
    assert "`loader.source.<locals>.replay`" in holder(lambda: next(loader.source), 64 * KIB)


def test_holder_that_no_variable_refers_to():
    def batches():
        shuffled = []
        while True:
            yield shuffled.append(block())

    class Reader:
        def __init__(self):
            self.cache = []

    # As on the interpreter's stack, or in native code.
    hidden = np.array([batches(), Reader()], object)
    step = lambda: (next(hidden[0]), hidden[1].cache.append(block(256 * KIB)))  # noqa: E731
    found = search(step, 64 * KIB, 256 * KIB)
    assert found[0].holder.startswith("`shuffled` in batches()")
    assert found[1].holder.startswith("`<Reader object>.cache`")


def test_holder_in_another_thread():
    wanted, done = threading.Semaphore(0), threading.Semaphore(0)
    going = True

    def prefetch():
        staged = []
        while wanted.acquire() and going:
            staged.append(block())
            done.release()

    thread = threading.Thread(target=prefetch)
    thread.start()
    try:
        found = holder(lambda: (wanted.release(), done.acquire()), 64 * KIB)
    finally:
        going = False
        wanted.release()
        thread.join()
    assert found.startswith("`staged` in prefetch()")


def test_holder_that_only_a_library_can_reach(monkeypatch):
    library = types.ModuleType("plots")
    library.__file__ = "/venv/site-packages/plots.py"
    exec("class Figures:\n    open = []", vars(library))
    monkeypatch.setitem(sys.modules, "plots", library)
    (found,) = search(lambda: library.Figures.open.append(block()), 64 * KIB)
    assert found.holder.startswith("`plots.Figures.open`:")
    assert found.advice.startswith("plots keeps these")


@pytest.mark.parametrize("layers", [1, 100])  # the second has more nodes than are walked
def test_retained_graph_is_recognised_and_weighed(layers):
    weight = torch.ones(64 * KIB // layers, requires_grad=True)
    state = Box(total=0)

    def step():
        value = weight
        for _ in range(layers):
            value = (value * 0.5).tanh()
        state.total = state.total + value.sum()

    (found,) = search(step, 256 * KIB, steps=60)
    assert "`state.total`" in found.holder
    assert "a tensor that keeps an autograd graph" in found.holder
    assert ".item()" in found.advice
    assert 250 <= float(found.holder.split("+")[1].split()[0]) <= 420


def test_list_of_losses_keeps_graphs():
    model, history = torch.nn.Linear(256, 1), []
    (found,) = search(lambda: history.append(model(torch.ones(64, 256)).sum()), 64 * KIB, steps=300)
    assert "`history`" in found.holder
    assert "autograd graph" in found.holder


@pytest.mark.parametrize(
    "cut", [lambda: torch.ones(64, 256)[0], lambda: block()[:8], lambda: torch.ones(64, 256)[0].numpy()]
)
def test_small_view_pins_its_storage(cut):
    firsts = []
    (found,) = search(lambda: firsts.append(cut()), 64 * KIB)
    assert "`firsts`" in found.holder
    assert "pins a large storage" in found.holder
    assert ".clone()" in found.advice


def test_each_leak_gets_its_own_holder_and_a_native_one_gets_none():
    large, small = [], []
    found = search(
        lambda: (large.append(block(200 * KIB)), small.append(block())), 64 * KIB, 150 * KIB, 200 * KIB
    )
    assert [one and one.holder.split()[0] for one in found] == ["`small`", None, "`large`"]


def test_equal_rates_are_told_apart_by_the_source():
    inputs, targets = [], []
    for name in ("inputs", "targets"):
        found = holder(
            lambda: (inputs.append(block()), targets.append(block())), 64 * KIB, source=f"{name}.append("
        )
        assert found.startswith(f"`{name}`")


def test_harmless_growth_is_not_blamed_for_a_native_leak():
    losses, window, dataset = [], collections.deque(maxlen=30), block(50_000 * KIB)
    assert (
        holder(lambda: (losses.append((random.random(), dataset)), window.append(block())), 64 * KIB) is None
    )


def test_objects_with_unseen_native_memory_are_a_guess():
    streams = []
    found = holder(lambda: streams.append(zlib.compressobj()), 256 * KIB)
    assert found.startswith("`streams`")
    assert "perhaps" in found


def test_only_tensors_of_the_leaking_domain_count(monkeypatch):
    shared, private = [], []

    def step():
        shared.append(torch.ones(16 * KIB).share_memory_())
        private.append(torch.ones(16 * KIB))

    assert holder(step, 64 * KIB, domain="shm", steps=20, source="private").startswith("`shared`")
    assert (buffers.domain_of("cuda", 1), buffers.domain_of("meta", None)) == ("device:1", None)
    # With no GPU here, meta tensors stand in for a device's.
    monkeypatch.setattr(buffers, "domain_of", lambda kind, _: "device:0" if kind == "meta" else "host")
    on_device = []
    step = lambda: (on_device.append(torch.ones(16 * KIB, device="meta")), private.append(block()))  # noqa: E731
    assert holder(step, 64 * KIB, domain="device:0", source="private").startswith("`on_device`")


def test_none_of_the_jobs_code_runs():
    calls = []

    def trap(name):
        return lambda *_, **__: calls.append(name) or 1 / 0

    names = (
        "__getattr__ __len__ __iter__ __getitem__ __sizeof__ __repr__ __str__ __eq__ __bool__ items values"
    )
    traps = {name: trap(name) for name in names.split()} | {"__class__": property(trap("__class__"))}
    meta = type("Meta", (type,), traps | {"__getattribute__": trap("meta"), "__hash__": trap("hash")})
    hostile = [
        meta("Hostile", (base,), traps | {"__hash__": object.__hash__})() for base in (list, dict, object)
    ]
    hostile.append(type("Proxy2", (), {"__dict__": property(trap("__dict__")), "__slots__": ("inner",)})())
    hostile[3].inner = hostile[2].payload = block(900 * KIB)
    dict.__setitem__(hostile[1], hostile[2], block(900 * KIB))
    spy = type("Spy", (torch.Tensor,), {"numel": trap("numel"), "grad_fn": property(trap("grad_fn"))})
    hostile.append(torch.ones(9).as_subclass(spy))
    spy.__torch_function__ = classmethod(trap("__torch_function__"))
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: [tensor], trap("unpack")):
        hostile.append(torch.ones(9, requires_grad=True).exp())
    hostile += [torch.ones(3).to_sparse(), np.array([hostile[3]], object), logging.root]

    class Mode(torch.overrides.TorchFunctionMode):
        __torch_function__ = trap("mode")

    with Mode():
        found = holder(lambda: list.append(hostile[0], block()), 64 * KIB)
    assert calls == []
    assert "`hostile[0]`" in found


def test_nothing_is_kept_alive():
    with contextlib.ExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        batch = torch.ones(64 * KIB, requires_grad=True).exp()
        watcher = weakref.ref(batch)
        assert any(path[-1] == "batch" for path in census.take_census("host", KIB).holdings)
        del batch
        assert watcher() is None


def test_locals_that_the_job_holds_are_left_alone():
    answer = 42
    passed_to_a_callback = locals()
    census.take_census("host", KIB)
    assert passed_to_a_callback["answer"] == answer


def test_a_census_within_a_debuggers_function_leaves_the_arguments_alone():
    def tracer(frame, event, _):
        census.take_census("host", KIB)

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        assert (lambda argument: argument)(42) == 42
    finally:
        sys.settrace(before)


def test_a_tuple_that_another_thread_is_building_is_never_held():
    """CPython raises SystemError in that thread. Here it runs at every line of the search's."""
    building, counts = [], set()

    def tracer(*_):
        counts.add(sys.getrefcount(building[0]))
        return tracer

    found = roots.Roots()
    building.append(([],))
    alone, before = sys.getrefcount(building[0]), sys.gettrace()
    sys.settrace(tracer)
    try:
        list(found.generators()), list(found.users_instances())
    finally:
        sys.settrace(before)
    assert counts == {alone}


def test_a_heap_past_the_budget_is_cut_short(monkeypatch):
    clock = itertools.count()  # a second passes at each look
    monkeypatch.setattr("time.thread_time", lambda: next(clock))
    monkeypatch.setattr(census, "NEAR_SECONDS", 20)
    monkeypatch.setattr(census, "NAMING_SECONDS", 20)
    chain = None
    for _ in range(50_000):
        chain = [chain]
    seen = [
        holding.size for path, holding in census.take_census("host", KIB).holdings.items() if "chain" in path
    ]
    assert max(seen, default=0) < 50_000 * sys.getsizeof(chain) / 10
    assert next(clock) < 100  # it looks once in 64 objects
