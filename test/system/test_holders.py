"""The search for holders, on real heaps in this process. A leak is given, not found."""

import collections
import contextlib
import ctypes
import functools
import gc
import itertools
import logging.handlers
import math
import queue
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
from harness import BUILD, ROOT

KIB = 1024
STEPS = 40


@pytest.fixture(scope="module", autouse=True)
def holders():
    """Imports the search alone: the package's __init__ would hook this process's torch."""
    package = sys.modules["memvigil"] = types.ModuleType("memvigil")
    package.__path__ = [str(ROOT / "bindings/python/memvigil")]
    global census, inquiry, growth, buffers, masking, native, record
    from memvigil._holders import buffers, census, growth, inquiry, masking, record

    # Not the whole library, which would take this process for the job that starts the other tests' jobs.
    library = ctypes.CDLL(BUILD / "lib/libheap_walk_only.so")
    native = ctypes.PYFUNCTYPE(ctypes.py_object)(("heap_walk_module", library))()

    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "memvigil"]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """What a census finds must not depend on how fast this machine is."""
    monkeypatch.setattr(census, "GRAPH_SECONDS", math.inf)


def take_census(whole=False):
    return census.take_census(native, "host", KIB, 0, whole)


def in_words(found):
    holder, advice = native.words_for(record.encoded(found))
    to_come, verdict = found.get("bytes_to_come", 0), found.get("holding", "variable")
    return types.SimpleNamespace(holder=holder, advice=advice, verdict=verdict, bytes_to_come=to_come)


def search(step, *rates, domain="host", steps=STEPS, deadline=math.inf, unit="step", owner=None):
    """Leaks for a while, then goes on stepping as a job would. Returns an explanation for each rate."""
    for _ in range(steps):
        step()
    leaks = [growth.Leak(str(n), rate * steps, rate) for n, rate in enumerate(rates)]
    cases = [inquiry.Case(leak) for leak in leaks]
    if owner is not None:
        cases[0].owner, cases[0].owner_is_class = (
            (id(owner), True) if isinstance(owner, type) else (owner, False)
        )
    asked = inquiry.Inquiry(native, domain, unit, cases, {leak.id for leak in leaks}, 0)
    found, now = {}, 0
    while not asked.finished:
        if now >= asked.due:
            found |= asked.advance(now, deadline)
        step()
        now += 1
    return [in_words(found[leak.id]) if leak.id in found else None for leak in leaks]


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


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (in_closure, r"outputs`.* arrays, \+1 per step"),
        (in_class, r"values`.* arrays, \+1 per step"),
        (in_linked_list, r"chain.head`.* chain of Box objects"),
        (in_text, r"log.text`.* \+64 KiB per step"),
        (in_hooks, r"encoder._forward_hooks`.* \+1 per step"),
    ],
)
def test_the_job_may_step_between_any_two_pieces_of_a_census(make, expected):
    step = make()
    assert re.search(expected, holder(step, 64 * KIB, deadline=0))


def test_a_leak_in_every_layer_is_named_by_one_of_them():
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(48)))
    for layer in model:
        layer.norms = []
    step = lambda: [layer.norms.append(block(4 * KIB)) for layer in model]  # noqa: E731
    (found,) = search(step, 192 * KIB)
    assert re.match(r"`model\[\d+\]\.norms` .* \+1 per step; other parts of `model` grow too", found.holder)
    assert found.advice == "", "it is a part of a library's object"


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


def test_a_part_of_a_librarys_object_is_not_the_users_to_clear():
    handler = logging.handlers.BufferingHandler(capacity=None)
    (found,) = search(lambda: handler.buffer.append(block()), 64 * KIB)
    assert (found.holder.split()[0], found.advice) == ("`handler.buffer`", "")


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
    assert found.advice == ""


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


def test_two_holders_that_would_explain_it_alike_are_both_named():
    inputs, targets = [], []
    (found,) = search(lambda: (inputs.append(block()), targets.append(block())), 64 * KIB)
    assert "`inputs`" in found.holder and "`targets`" in found.holder and not found.advice


def test_a_holder_must_account_for_most_of_the_leak():
    rows = []
    assert holder(lambda: rows.append(block()), 160 * KIB) is None


def test_the_list_that_gains_items_is_named_and_not_its_last():
    epochs = [[]]

    def step():
        epochs[-1].append(block())
        epochs.extend([[]] * (len(epochs[-1]) == 41))

    assert holder(step, 64 * KIB).startswith("`epochs`")


def test_a_graph_keeps_its_weights_and_their_gradients():
    outputs = []

    def step():
        weight = torch.ones(8 * KIB, requires_grad=True)
        outputs.append(weight.sum())
        outputs[-1].backward()

    assert holder(step, 64 * KIB).startswith("`outputs`")


def test_harmless_growth_is_not_blamed_for_a_native_leak():
    losses, window, dataset = [], collections.deque(maxlen=30), block(50_000 * KIB)
    assert (
        holder(lambda: (losses.append((random.random(), dataset)), window.append(block())), 64 * KIB) is None
    )


def test_objects_with_native_memory_are_named_once_pointers_lead_to_their_class():
    streams = []
    assert holder(lambda: streams.append(zlib.compressobj()), 256 * KIB) is None
    found = holder(lambda: streams.append(zlib.compressobj()), 256 * KIB, owner=type(streams[0]))
    assert found.startswith("`streams`") and "each keeps native memory" in found


def test_one_object_whose_native_memory_grows():
    state = Box(stream=zlib.compressobj(), other=zlib.compressobj())
    found = holder(lambda: None, 256 * KIB, owner=id(state.stream))
    assert found.startswith("`state.stream`")


def in_deque(most):
    window = collections.deque(maxlen=most)
    return lambda: window.append(block())


def in_bounded_function_cache(most):
    embed = functools.lru_cache(maxsize=most)(lambda _: block())
    return lambda: embed(random.random())


def in_queue(most):
    waiting = queue.Queue(most or 0)
    return lambda: waiting.put(block())


def in_replay_memory(most):
    class Replay:
        def __init__(self):
            self.__capacity = most and float(most)
            self.fields = {"state": [], "next_state": []}

    replay = Replay()
    return lambda: [rows.append(block(32 * KIB)) for rows in replay.fields.values()]


def in_dict_subclass(most):
    class Recent(collections.OrderedDict):
        pass

    recent = Recent()
    recent.max_size = most
    return lambda: recent.setdefault(random.random(), block())


@pytest.mark.parametrize(
    "make", [in_deque, in_bounded_function_cache, in_queue, in_replay_memory, in_dict_subclass]
)
def test_a_container_that_will_be_full_is_bounded(make):
    (bounded,) = search(make(1000), 64 * KIB)
    assert (bounded.verdict, bounded.bytes_to_come) == ("bounded", pytest.approx(958 * 64 * KIB))
    assert "full at 1,000 items, after about 59.9 MiB more" in bounded.holder
    assert re.search("lower its (maxlen|maxsize|capacity|max_size)$", bounded.advice)
    (endless,) = search(make(None), 64 * KIB)
    assert (endless.verdict, endless.bytes_to_come) == ("variable", 0)


def test_what_only_looks_like_a_bound_is_none():
    passed = Box(capacity=8, kept=[])
    windows = Box(capacity=1000, by_user=[])
    full = collections.deque([[]], maxlen=1)
    outer = Box(capacity=1000, inner=Box(kept=[]))
    mixed = Box(window=collections.deque(maxlen=1000), log=[])

    def with_a_moving_bound():
        windows.by_user.append(collections.deque([block()], maxlen=100))
        windows.capacity += 1

    for step in (
        lambda: passed.kept.append(block()),
        with_a_moving_bound,
        lambda: full[0].append(block()),
        lambda: outer.inner.kept.append(block()),
        lambda: (mixed.window.append(block(36 * KIB)), mixed.log.append(block(28 * KIB))),
    ):
        (found,) = search(step, 64 * KIB)
        assert found.verdict == "variable", found.holder


def test_optimizer_state_is_made_once_for_each_parameter():
    experts = [torch.zeros(8 * KIB, requires_grad=True) for _ in range(100)]
    optimizer, unused = torch.optim.Adam(experts), iter(experts)

    def step():
        next(unused).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    (found,) = search(step, 64 * KIB)
    assert found.holder.startswith("`optimizer.state`")
    assert (found.verdict, found.bytes_to_come) == ("bounded", pytest.approx(58 * 64 * KIB))
    assert found.advice == ""


class Ranking:
    def __init__(self):
        self.scores = []

    def update(self, scores):
        self.scores.append(scores)

    def reset(self):
        self.scores.clear()


def test_a_metrics_state_lasts_until_it_is_reset_unless_it_keeps_graphs():
    metrics, weight = {"auc": Ranking()}, torch.ones(16 * KIB, requires_grad=True)
    (found,) = search(lambda: metrics["auc"].update(block()), 64 * KIB)
    assert found.verdict == "until_reset"
    assert found.advice.startswith("reset `metrics['auc']`")
    (found,) = search(lambda: metrics["auc"].update(weight.exp().sum()), 64 * KIB, steps=200)
    assert found.verdict == "graph"


def test_a_graph_is_conclusive_only_across_steps():
    weight, rollout = torch.ones(16 * KIB, requires_grad=True), []
    (found,) = search(lambda: rollout.append(weight.exp().sum()), 64 * KIB, unit="second")
    assert ("autograd graph" in found.holder, found.verdict) == (True, "variable")


def test_a_holder_by_its_size_at_exit_knows_a_bound_too():
    window = collections.deque((block() for _ in range(50)), maxlen=200)  # noqa: F841
    leak, taken = growth.Leak("0", 50 * 64 * KIB, 1), take_census()
    found = in_words(record.of_size(growth.of_leaks_size(leak.size, taken, None), leak, taken))
    assert (found.verdict, found.bytes_to_come) == ("bounded", pytest.approx(150 * 64 * KIB))


def test_only_tensors_of_the_leaking_domain_count(monkeypatch):
    shared, private = [], []

    def step():
        shared.append(torch.ones(16 * KIB).share_memory_())
        private.append(torch.ones(16 * KIB))

    assert holder(step, 64 * KIB, domain="shm", steps=20).startswith("`shared`")
    assert (buffers.domain_of("cuda", 1), buffers.domain_of("meta", None)) == ("device:1", None)
    # With no GPU here, meta tensors stand in for a device's.
    monkeypatch.setattr(buffers, "domain_of", lambda kind, _: "device:0" if kind == "meta" else "host")
    on_device = []
    step = lambda: (on_device.append(torch.ones(16 * KIB, device="meta")), private.append(block()))  # noqa: E731
    assert holder(step, 64 * KIB, domain="device:0").startswith("`on_device`")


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
    bounds = {name: property(trap(name)) for name in ("capacity", "maxlen", "param_groups")}
    hostile.append(type("Bounded", (collections.deque,), bounds)([block(900 * KIB)]))
    vars(hostile[-1]).update(dict.fromkeys([*bounds, "state"], 5))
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
        assert any(path[-1] == "batch" for path in take_census().holdings)
        del batch
        assert watcher() is None


def test_locals_that_the_job_holds_are_left_alone():
    def batches(size=8):
        arguments = locals()
        kept = [block()]
        yield arguments, kept

    answer = 42
    passed_to_a_callback = locals()
    before = dict(passed_to_a_callback)
    source = batches()
    arguments = next(source)[0]
    assert any(path[-1] == ".<locals>.kept" for path in take_census().holdings)
    assert (passed_to_a_callback, arguments) == (before, {"size": 8})


def test_a_census_within_a_debuggers_function_leaves_the_arguments_alone():
    def tracer(frame, event, _):
        take_census()

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        assert (lambda argument: argument)(42) == 42
    finally:
        sys.settrace(before)


def test_no_reference_outlives_a_piece_of_work():
    """One would delay a free, fail NumPy's resize(), and break a tuple that another thread is building."""
    graph = torch.ones(64 * KIB, requires_grad=True).exp()
    watched = [block(), graph, ([block()],), Box(kept=[block()]), {"a": block()}, in_generator().source, Box]
    counts = lambda: [sys.getrefcount(one) for one in watched]  # noqa: E731
    alone, pieces = counts(), 0
    taker = census.CensusTaker(native, "host", KIB, 0, whole=True)
    while not taker.advance(0, deadline=0):
        pieces += 1
        assert counts() == alone
    assert pieces > 20
    assert sum(path[1] == "watched" for path in taker.census.holdings) > 5


def test_what_is_freed_or_replaced_during_a_census_is_never_read():
    chance = random.Random(1)
    makers = [list, tuple, set, collections.deque, dict.fromkeys, lambda keys: Box(kept=keys)]

    def make(depth):
        if depth == 0:
            return chance.choice([lambda: bytes(2 * KIB), in_generator, in_closure, lambda: block(2 * KIB)])()
        return chance.choice(makers)([Box(inner=make(depth - 1)) for _ in range(chance.choice([1, 3, 9]))])

    changing = [make(3) for _ in range(20)]
    heap = [changing, bytes(2**28)]  # noqa: F841  # heavier than pytest's own, so that it is among those named
    for _ in range(3):
        taker = census.CensusTaker(native, "host", KIB, 0, room=2**21)
        while not taker.advance(0, deadline=0):
            changing[chance.randrange(20)] = make(chance.randrange(4))
            changing.reverse()
        assert (
            "test_what_is_freed_or_replaced_during_a_census_is_never_read",
            "heap",
        ) in taker.census.holdings


@pytest.mark.skipif(sys.version_info < (3, 11), reason="every instance has a __dict__ before Python 3.11")
def test_naming_an_attribute_gives_its_object_no_dict():
    class Trainer:
        def __init__(self):
            self.outputs = []

    trainer = Trainer()
    assert holder(lambda: trainer.outputs.append(block()), 64 * KIB).startswith("`trainer.outputs`")
    assert dict not in map(type, gc.get_referents(trainer))


def test_a_census_starts_no_collection_and_is_not_traced():
    kept = [[block(4 * KIB)] for _ in range(100)]  # noqa: F841
    events, thresholds, tracer = [], gc.get_threshold(), sys.gettrace()
    taker = census.CensusTaker(native, "host", KIB, 0)

    def work(_):
        before = len(events)
        taker.advance(0, math.inf)
        return events[before:]

    with contextlib.ExitStack() as stack:
        gc.callbacks.append(lambda *_: events.append("collection"))
        stack.callback(gc.callbacks.pop)
        stack.callback(gc.set_threshold, *thresholds)
        stack.callback(sys.settrace, tracer)
        gc.set_threshold(1)
        if sys.version_info >= (3, 11):
            sys.settrace(lambda *_: events.append("call"))
        assert native.guard(work, [], print)(None) == []
        assert gc.get_threshold()[0] == 1
    assert len(taker.census.holdings) > 64


def chain_of(count):
    chain = None
    for _ in range(count):
        chain = [chain]
    return chain


def tree_of(count):
    level = [[] for _ in range(count)]
    while len(level) > 1:
        level = [level[at : at + 4] for at in range(0, len(level), 4)]
    return level


@pytest.mark.parametrize("make", [chain_of, tree_of])
def test_a_walk_stays_within_its_room(make):
    heap = make(100_000)  # noqa: F841
    taker = census.CensusTaker(native, "host", KIB, 0, room=3 * 2**20)
    taker.advance(0, math.inf)
    assert 30_000 < taker.census.objects <= 2 * 2**20 / 56


def test_growth_shows_in_a_walk_that_is_cut_short():
    figures = [tree_of(3000) for _ in range(20)]

    def take(now):
        taker = census.CensusTaker(native, "host", 64 * KIB, now, room=3 * 2**20)
        taker.advance(now, math.inf)
        return taker.census

    before = take(0)
    figures += [tree_of(3000) for _ in range(4)]
    found = growth.growers(before, take(4), growth.size_of)
    assert before.is_cut_short
    (grown,) = (one for one in found if one.path[1:] == ("figures",))
    assert grown.rate == pytest.approx(grown.before.size / 20)


@pytest.mark.parametrize(
    "gather",
    [list, tuple, set, frozenset, dict.fromkeys, collections.deque, collections.OrderedDict.fromkeys],
    ids=lambda gather: gather.__qualname__,
)
def test_a_long_container_is_weighed_from_a_sample(gather):
    alone = take_census().objects
    many = gather(KIB * b"x" + bytes(number.to_bytes(4, "big")) for number in range(70_000))  # noqa: F841
    taken = take_census()
    (holding,) = (holding for path, holding in taken.holdings.items() if path[1:] == ("many",))
    assert (holding.length, holding.size / 70_000) == (70_000, pytest.approx(1.1 * KIB, rel=0.1))
    assert taken.objects - alone < 1000


def test_a_holder_is_found_among_very_many_modules_and_frames(monkeypatch):
    modules = {f"generated{n}": types.ModuleType("generated") for n in range(50_000)}
    modules["store"] = types.ModuleType("store")
    vars(modules["store"]).update(__file__="/job/store.py", kept=[])
    append = functools.partial(lambda: sys.modules["store"].kept.append(block()))
    sys.modules.update(modules)
    descend = lambda depth: descend(depth - 1) if depth else holder(append, 64 * KIB)  # noqa: E731
    try:
        assert descend(600).startswith("`store.kept`")
    finally:
        for name in modules:
            del sys.modules[name]


PLAIN_KEYS = ["eval", "val/loss", "layer1.0.conv2", "Conv2dBlock", "top-5 accuracy", 7, None, ("train", 3)]
SECRET_KEYS = [
    "hf_" + "Qx7" * 11,
    "sk-a8Kd93Lq0Zx",
    "AKIAMADEUP7EXAMPLEKEY",
    "9f86d081884c7d65",
    "dGhpcyBpcyBtYWRlIHVw",
    "someone@example.org",
    "user:hunter",
    "https://example.org/a?b=c",
    "000-12-3456",
    "a sentence that a user typed into the prompt",
    4000123412341234,
    b"eval",
    ("eval", "9f86d081884c7d65"),
    ("password", "hunter"),
]


def test_only_short_plain_keys_are_shown():
    for key in PLAIN_KEYS:
        assert masking.item_step(native, key, False) == f"[{repr(key).strip('()')}]"
    for key in SECRET_KEYS:
        assert masking.shown(masking.item_step(native, key, False)) == f"[<{type(key).__name__}>]"


def test_generated_keys_are_masked():
    chance, letters = random.Random(1), "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
    keys = ["".join(chance.choices(letters, k=20)) for _ in range(1000)]
    keys += [f"{chance.getrandbits(64):016x}" for _ in range(1000)]
    assert sum("<str>" not in masking.item_step(native, key, False) for key in keys) <= 10


def test_masked_keys_and_names_reach_neither_holder_nor_advice():
    by_user = {SECRET_KEYS[0]: [block(9000 * KIB)], SECRET_KEYS[1]: []}
    config = Box(api_keys={"prod": {"hunter": []}}, tokenizer={"cache": []})
    clients = Box(**{SECRET_KEYS[0]: []})
    for expected, step in {
        "by_user[<str>]": lambda: by_user[SECRET_KEYS[1]].append(block()),
        "config.api_keys[<str>][<str>]": lambda: config.api_keys["prod"]["hunter"].append(block()),
        "config.tokenizer['cache']": lambda: config.tokenizer["cache"].append(block()),
        "clients.<name>": lambda: getattr(clients, SECRET_KEYS[0]).append(block()),
    }.items():
        (found,) = search(step, 64 * KIB)
        assert re.match(f"`{re.escape(expected)}` .*: list of 42 arrays", found.holder)
        assert found.advice.startswith(f"clear `{expected}` ")
