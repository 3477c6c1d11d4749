"""One look at the heap, boiled down to the few paths that retain enough to be a holder."""

from __future__ import annotations

from .bounds import can_be_reset, capacity_of, fill_of_cache
from .buffers import Buffers
from .classes import loaded, module_of, name_of
from .edges import generator_variables, index_step, steps_from
from .masking import item_step, name_step, names_a_secret
from .unowned import Unowned

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .native import Found, Glance, Heavy, Native

    Path = tuple[str, ...]  # the function of a local variable, the variable, and each step from it
    # Heft, depth (so that the shallower of equals comes first), path, node, whether it is a library's, and
    # whether a name on the path is that of a secret.
    _Branch = tuple[float, int, Path, Heavy, bool, bool]

DEEPEST = 24
MOST_ROOM = 16 * 2**20
GRAPH_SECONDS = 0.018  # for one graph, which cannot be put down and taken up again

_WALK_SECONDS = 0.005
_BYTES_PER_OBJECT = 56  # in the walk's tables
_BATCH = 32
_MOST_PATHS = 1_500
_MOST_GRAPHS = 256
_MOST_GRAPH_NODES = 4_096
_CONTAINERS = ("list", "tuple", "dict", "set", "deque")
_NOUNS = {"tensor": "tensor", "numpy": "array", "jax": "array", "exception": "exception"}
_PACKAGE = __file__.rpartition("/")[0].rpartition("/")[0] + "/"


class Holding:
    __slots__ = (
        "can_be_reset",
        "capacity",
        "capacity_name",
        "graph_size",
        "in_library",
        "item_noun",
        "length",
        "noun",
        "owners",
        "role",
        "size",
        "view_size",
        "when",
    )

    def __init__(self, noun: str, item_noun: str | None, heavy: Heavy, in_library: bool) -> None:
        self.noun = noun  # "list", "tensor"
        self.item_noun = item_noun
        self.length = heavy[3] if heavy[2] in _CONTAINERS else None
        self.size, self.graph_size, self.view_size = heavy[4:7]  # bytes retained, which include the other two
        self.owners = heavy[7]  # how many objects keep the native memory that leaks
        self.when = heavy[8]  # the step or second at which it was seen
        self.in_library = in_library  # by the class of the nearest object above it, or else by its variable
        self.role = heavy[2]
        self.capacity: int | None = None  # the most items that it, or a container of its own, will take
        self.capacity_name = ""
        self.can_be_reset = False


class Census:
    def __init__(self, at: float) -> None:
        self.at = at  # when it was begun
        self.holdings: dict[Path, Holding] = {}
        self.compiled: dict[str, int] = {}  # executables by function; "" has JAX's total
        self.objects = 0
        self.is_cut_short = False  # the walk filled its room, and left out what lies deepest


def take_census(native: Native, domain: str, least_bytes: float, now: float, whole: bool = False) -> Census:
    """All at once, for a caller that has asked and can wait."""
    taker = CensusTaker(native, domain, least_bytes, now, whole)
    faults: list[BaseException] = []
    native.guard(taker.advance, [], faults.append)(now, float("inf"))
    if faults:
        raise faults[0]
    return taker.census


def _standard_library() -> str:
    file = loaded("os", "__file__")
    return file.rpartition("/")[0] + "/" if type(file) is str else "<none>"


def _snake_case(name: str) -> str:
    pairs = zip(" " + name, name)
    return "".join("_" * (c.isupper() and (b.islower() or b.isdigit())) + c.lower() for b, c in pairs)


class CensusTaker:
    """Works in pieces of a few milliseconds. It never refers to an object of the job's: see unowned.py."""

    def __init__(
        self,
        native: Native,
        domain: str,
        least: float,
        now: float,
        whole: bool = False,
        room: int = MOST_ROOM,
        owner: int = 0,
    ) -> None:
        room = min(room, MOST_ROOM)
        self.census = Census(now)
        self.whole = whole
        self._native = native
        self._least = least
        self._most_paths = _MOST_PATHS * room // MOST_ROOM
        self._buffers = Buffers(native, domain)
        self._walk_bytes = room * 2 // 3
        self._walk = native.begin_walk(
            self._walk_bytes, domain == "host", whole, _standard_library(), _PACKAGE, owner
        )
        self._now = now
        self._stage = 0
        self._pending: list[int] = []  # nodes, last first
        self._with_graph: list[int] = []
        self._graph_nodes = 0
        self._queue: list[_Branch] = []  # heaviest last

    def advance(self, now: float, deadline: float) -> bool:
        """Does one piece of work, and more until the deadline. Returns whether the census is complete."""
        self._now = now
        stages = (
            self._walk_on,
            self._weigh,
            self._weigh_graph,
            self._add_up,
            self._name,
            self._count_compiled,
        )

        def work() -> bool:
            while self._stage < len(stages):
                self._stage += not stages[self._stage]()
                if self._native.now() >= deadline:
                    break
            return self._stage == len(stages)

        return self._buffers.reading(work)

    def _find(self, nodes: list[int]) -> list[Found]:
        return self._native.find(self._walk, self._buffers.hooks_descriptor, nodes)

    def _object(self, node: int, glance: Glance) -> Unowned:
        route = ((self._native.object_of, self._buffers.hooks_descriptor, node),)
        return Unowned(self._native, self._walk, route, glance)

    # Each stage returns whether it has more to do.

    def _walk_on(self) -> bool:
        if self._native.advance(self._walk, self._now, self._buffers.hooks_descriptor, _WALK_SECONDS):
            return True
        self._pending = self._native.unweighed(self._walk)[::-1]
        return False

    def _weigh(self) -> bool:
        nodes, deadline = self._pending[: -_BATCH - 1 : -1], self._native.now() + _WALK_SECONDS
        for node, (glance, *_) in zip(nodes, self._find(nodes)):
            self._pending.pop()
            if glance is not None:
                self._weigh_one(node, self._object(node, glance))
            if self._native.now() > deadline:
                break
        if self._pending:
            return True
        self._graph_nodes = max(_MOST_GRAPH_NODES >> (len(self._with_graph) - 1).bit_length(), 32)
        self._pending = self._with_graph[:_MOST_GRAPHS][::-1]
        return False

    def _weigh_one(self, node: int, value: Unowned) -> None:
        if value.role == "jitted":
            self._note_jitted(value)
            return
        if value.role == "tensor" and self._buffers.sequence_of(value) is not None:
            self._with_graph.append(node)
        kept, used = self._buffers.share(value)
        self._native.charge(self._walk, node, self._now, kept, 0, kept if kept > 4 * used + 4096 else 0)

    def _note_jitted(self, function: Unowned) -> None:
        name = function.read(vars, (dict.get, "__name__"), (self._native.if_exactly, str))
        if name is not None:
            size = function.read((self._native.call_method, "_cache_size")) or 0
            self.census.compiled[name] = max(self.census.compiled.get(name, 0), size)

    def _weigh_graph(self) -> bool:
        if self._pending and (glance := self._find([node := self._pending.pop()])[0][0]) is not None:
            size = self._buffers.graph(self._object(node, glance), self._graph_nodes, GRAPH_SECONDS)
            self._native.charge(self._walk, node, self._now, size, size, 0)
        return bool(self._pending)

    def _add_up(self) -> bool:
        self.census.objects = self._native.add_up(self._walk, self._least)
        self.census.is_cut_short = self.census.objects * _BYTES_PER_OBJECT > 0.95 * self._walk_bytes
        self._queue = [(heavy[0], 0, (), heavy, False, False) for heavy in self._native.heavy(self._walk)]
        self._queue.sort()
        return False

    def _name(self) -> bool:
        """The heaviest first, so that the limits cut off what matters least."""
        if not self._queue or len(self.census.holdings) >= self._most_paths:
            return False
        _, _, path, heavy, in_library, is_secret = self._queue.pop()
        children = self._native.heavy(self._walk, heavy[1]) if len(path) < DEEPEST else []
        own, *found = self._find([heavy[1], *(child[1] for child in children)])
        if own[0] is None:
            return True
        value = self._object(heavy[1], own[0])
        if not path:
            path, in_library = _variable_path(value.kind, own), bool(own[4])
        if path not in self.census.holdings:
            self.census.holdings[path] = self._holding(value, heavy, in_library)
            if value.role == "object" and module_of(value.kind) != "builtins":
                in_library = not self._native.is_users_class(self._walk, value.kind)
            is_secret = bool(children) and (is_secret or names_a_secret(path[-1]))
            for step, child in self._branches(value, list(zip(children, found)), is_secret):
                self._queue.append((child[0], -len(path), (*path, step), child, in_library, is_secret))
            self._queue.sort(key=_heft_and_depth)
            del self._queue[: -self._most_paths]
        return True

    def _children(self, parent: Heavy) -> list[tuple[Heavy, Found]]:
        children = self._native.heavy(self._walk, parent[1])
        return list(zip(children, self._find([child[1] for child in children]))) if children else []

    def _branches(
        self, value: Unowned, children: list[tuple[Heavy, Found]], is_secret: bool
    ) -> Iterator[tuple[str, Heavy]]:
        others: dict[int, tuple[Heavy, type]] = {}  # by address
        for heavy, (child, place, key, *_) in children:
            if child is not None and place:
                is_key = place == "key"
                yield (
                    _key_step(self._native, key, is_secret) if is_key else index_step(value.kind, key),
                    heavy,
                )
            elif child is not None:
                others[child[0]] = heavy, child[1]
        if not others:
            return
        below = dict(others)
        if value.role == "function" or generator_variables(value):
            # Its variables lie within tuples, dicts, cells or a frame.
            level = [heavy for heavy, _ in others.values()]
            for _ in range(2):
                deeper = [pair for heavy in level[:_BATCH] for pair in self._children(heavy)]
                below.update((found[0][0], (heavy, found[0][1])) for heavy, found in deeper if found[0])
                level = [heavy for heavy, _ in deeper]
        steps = steps_from(value, below)
        for address, (heavy, kind) in below.items():
            if address in steps:
                yield steps[address], heavy
            elif address in others and kind is dict and self._is_namespace(address, value):
                names = ((found[2][3], inner) for inner, found in self._children(heavy) if found[1] == "key")
                yield from ((name_step(name), inner) for name, inner in names if type(name) is str)

    def _is_namespace(self, address: int, owner: Unowned) -> bool:
        return owner.role == "class" or owner.read(self._native.fields, self._native.address) == address

    def _holding(self, value: Unowned, heavy: Heavy, in_library: bool) -> Holding:
        noun = f"class {value.read(name_of)}" if value.role == "class" else _noun(value.kind, value.role)
        items = value.glances(self._native.few_items) if heavy[3] else ()
        nouns = {_noun(kind, role) for _, kind, role, _ in items}
        holding = Holding(noun, nouns.pop() if len(nouns) == 1 else None, heavy, in_library)
        if fill := fill_of_cache(value):
            holding.length, holding.capacity = fill
            holding.capacity_name = "maxsize"
        elif holding.role == "object" or holding.role in _CONTAINERS:
            holding.capacity, holding.capacity_name = capacity_of(value)
            holding.can_be_reset = can_be_reset(value.kind)
        return holding

    def _count_compiled(self) -> bool:
        if backends := loaded("jax._src.xla_bridge", "_backends"):  # only those that the job has started
            self.census.compiled[""] = sum(len(one.live_executables()) for one in list(backends.values()))
        if (counters := loaded("torch._dynamo.utils", "counters")) is not None:
            self.census.compiled["torch.compile"] = counters.get("stats", {}).get("unique_graphs", 0)
        return False


def _heft_and_depth(branch: _Branch) -> tuple[float, int]:
    return branch[:2]


def _noun(kind: type, role: str) -> str:
    """The names of some standard classes say little without their module."""
    module = module_of(kind)
    return _NOUNS.get(role) or (f"{module}." if module in ("functools", "itertools") else "") + name_of(kind)


def _key_step(native: Native, key: Glance, is_secret: bool) -> str:
    address, kind, _, scalar = key
    return item_step(native, scalar, is_secret) if type(scalar) is kind else f"[<{name_of(kind)}>]\0{address}"


def _variable_path(kind: type, found: Found) -> Path:
    _, place, key, scope, in_library = found
    if place != "key":
        return ("", f"<{name_of(kind)} object>")
    name = key[3]
    if scope is None or type(scope) is str:
        prefix = "" if scope in (None, "__main__", "__mp_main__") else f"{scope}."
        return "", name_step(name, prefix)
    if name == "self" and in_library:  # the reader does not have that method in front of them
        return ("", _snake_case(name_of(kind)))
    return (getattr(scope, "co_qualname", scope.co_name).rpartition("<locals>.")[2], name)
