"""Compares two censuses, and gives each leak the path that best explains it. Pure functions."""

from __future__ import annotations

from .census import DEEPEST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from .census import Census, Holding, Path

_MOST = 0.7  # of a path's growth: what one branch needs to be named in its place
_LEAST_NAMED = 0.25  # likewise, what its branches need together for one to stand as an example
_LEAST_RATE = 0.5  # of a leak's. Allocators and small objects cost more than a census sees.
_LEAST_RETAINED = 0.2  # of the bytes leaked so far
_ALL = 0.9  # of a path's growth: what its bounded or resettable parts need for it to count as such
_SAME_RATE = 4 / 3  # rates within this factor cannot be told apart
_FEWEST_OWNERS = 8  # one that owns all counts as so many
_FARTHEST_KEEPER = 3  # steps from a container up to an object that bounds or resets it


class Leak:
    def __init__(self, id: str, size: float, rate: float) -> None:
        self.id = id
        self.size = size  # leaked so far
        self.rate = rate  # bytes per step, or per second where there are no steps


class Growth:
    def __init__(self, path: Path, before: Holding, after: Holding) -> None:
        self.path, self.before, self.after = path, before, after
        self.span = after.when - before.when  # in steps or seconds
        self.chain = False  # a linked list
        self.example: Growth | None = None  # the fastest of several branches that share the growth
        self.bound: Holding | None = None  # what has the capacity, if it is bounded
        self.time_to_fill = 0.0  # in steps or seconds
        self.resetter: Path | None = None  # the metric whose state it is
        self.rival: Path | None = None  # would explain the leak as well

    def per_unit(self, measure: Callable[[Holding], float]) -> float:
        return (measure(self.after) - measure(self.before)) / self.span

    @property
    def rate(self) -> float:
        return self.per_unit(size_of)


def least_bytes(leaks: list[Leak]) -> float:
    """What a path must retain for a census to list it. A leak may be spread over every layer of a model."""
    return max(min(leak.size for leak in leaks) / 256, 4096)


def size_of(holding: Holding) -> float:
    return holding.size


def length_of(holding: Holding) -> float:
    return holding.length or 0


def owners_of(holding: Holding) -> float:
    return holding.owners


def _make_up_for_cuts(before: Census, after: Census) -> None:
    """In a walk that is cut short, a container's new items only crowd out the depths of its old ones.

    So where its items are all of a kind, each is taken to weigh as much as one did before.
    """
    for path, holding in after.holdings.items() if after.is_cut_short else ():
        earlier = before.holdings.get(path)
        if earlier and holding.item_noun and holding.length and 1 < (earlier.length or 0) < holding.length:
            holding.size = max(holding.size, earlier.size * holding.length / (earlier.length or 1))


def growers(before: Census, after: Census, measure: Callable[[Holding], float]) -> list[Growth]:
    """The paths at which growth stops being any one branch's."""
    _make_up_for_cuts(before, after)
    grown = {
        path: Growth(path, earlier, holding)
        for path, holding in after.holdings.items()
        if (earlier := before.holdings.get(path)) and measure(holding) > measure(earlier)
        if holding.when > earlier.when
    }
    branches: dict[Path, list[Growth]] = {}
    for path, growth in grown.items():
        branches.setdefault(path[:-1], []).append(growth)
    found = []
    # A list that gains items is the holder, though its last item may be what grows just now.
    lists = {
        path
        for path, one in grown.items()
        if one.after.role in ("list", "deque") and one.per_unit(length_of) > 0
    }
    for path, growth in grown.items():
        if any(path[:end] in lists for end in range(2, len(path))):
            continue
        if len(path) >= DEEPEST:
            if head := grown.get(_head_of_chain(path)):
                found.append(Growth(head.path, head.before, head.after))
                found[-1].chain = True
        elif path in lists or all(
            part.per_unit(measure) < _MOST * growth.per_unit(measure) for part in branches.get(path, ())
        ):
            found.append(Growth(path, growth.before, growth.after))
            found[-1].example = _example_within(growth, branches)
            _note_ends(found[-1], branches, before, after)
    return found


def _keepers(path: Path, census: Census) -> Iterator[tuple[Path, Holding]]:
    """The path and those just above it, nearest first."""
    for end in range(len(path), max(len(path) - _FARTHEST_KEEPER - 1, 1), -1):
        if holding := census.holdings.get(path[:end]):
            yield path[:end], holding


def bound_for(path: Path, before: Census, after: Census) -> Holding | None:
    """What has a container's capacity: itself, or the object around it. One that moves or is passed is none."""
    length = after.holdings[path].length
    for above, holding in _keepers(path, after) if length else ():
        earlier = before.holdings.get(above, holding)
        if above != path and holding.length != earlier.length:
            break  # it gains containers, however small each stays
        if holding.capacity and (above == path or holding.length is None):
            is_kept = holding.capacity == earlier.capacity and (length or 0) <= holding.capacity
            return holding if is_kept else None
        if holding.role == "object":
            break
    return None


def resetter_for(path: Path, census: Census) -> Path | None:
    return next((above for above, holding in _keepers(path, census) if holding.can_be_reset), None)


def _note_ends(growth: Growth, branches: dict[Path, list[Growth]], before: Census, after: Census) -> None:
    """Whether nearly all of the growth is in containers that will be full, or will be reset."""
    parts, pending = [], [growth]
    while pending:
        part = pending.pop()
        if part.per_unit(length_of) <= 0 and part.path in branches:
            pending += branches[part.path]
        else:
            parts.append(part)
    bounded, reset = 0.0, 0.0
    for part in sorted(parts, key=lambda part: -part.rate):
        if (items := part.per_unit(length_of)) > 0 and (bound := bound_for(part.path, before, after)):
            bounded += part.rate
            left = (bound.capacity or 0) - length_of(part.after)
            growth.time_to_fill = max(growth.time_to_fill, left / items)
            growth.bound = growth.bound or bound
        if resetter := resetter_for(part.path, after):
            reset += part.rate
            growth.resetter = growth.resetter or resetter
    growth.bound = growth.bound if 0 < _ALL * growth.rate <= bounded else None
    growth.resetter = growth.resetter if reset >= _ALL * growth.rate else None


def _example_within(growth: Growth, branches: dict[Path, list[Growth]]) -> Growth | None:
    """A model gains no layers when each of them keeps a list: it is the lists that need clearing."""
    inner = growth
    while (parts := branches.get(inner.path)) and inner.per_unit(length_of) <= 0:
        if sum(part.rate for part in parts) < _LEAST_NAMED * inner.rate:
            break
        inner = max(parts, key=lambda part: part.rate)
    return inner if inner is not growth and len(inner.path) < DEEPEST else None


def _head_of_chain(path: Path) -> Path:
    return path[: next((at for at in range(2, len(path)) if path.count(path[at]) > 2), len(path))]


def _misfit(leak: Leak, growth: Growth) -> float:
    """One line seldom feeds two holders, but one holder often keeps what several lines allocate."""
    ratio = growth.rate / leak.rate
    return float(max(1 / ratio, ratio**0.5))


def _nested(one: Path, other: Path) -> bool:
    return one[: len(other)] == other[: len(one)]


def assign(leaks: Iterable[Leak], candidates: list[Growth]) -> dict[str, Growth]:
    """Best fits first. Growth that one leak accounts for explains no other."""
    pairs = [
        (leak, growth)
        for leak in leaks
        for growth in candidates
        if growth.rate >= _LEAST_RATE * leak.rate and growth.after.size >= _LEAST_RETAINED * leak.size
    ]
    assigned: dict[str, Growth] = {}
    spent: list[tuple[Path, float]] = []
    for leak, growth in sorted(pairs, key=lambda pair: _misfit(*pair)):
        left = growth.rate - sum(rate for path, rate in spent if _nested(path, growth.path))
        if left >= _LEAST_RATE * leak.rate and leak.id not in assigned:
            assigned[leak.id] = growth
            spent.append((growth.path, min(leak.rate, left)))
    for leak, other in pairs:
        chosen = assigned.get(leak.id)
        is_alike = chosen is not None and 1 / _SAME_RATE < other.rate / chosen.rate < _SAME_RATE
        if chosen and is_alike and not any(_nested(path, other.path) for path, _ in spent):
            chosen.rival = other.path
    return assigned


def keeper_of_class(before: Census, after: Census) -> Growth | None:
    """The path that gains most of the new objects of the class that owns a leak's native memory."""
    candidates = growers(before, after, owners_of)
    best = max(candidates, key=lambda growth: growth.per_unit(owners_of), default=None)
    in_all = sum(growth.per_unit(owners_of) for growth in candidates)
    return best if best and best.per_unit(owners_of) >= _MOST * in_all else None


def path_to_owner(census: Census) -> Path | None:
    """To the one object that owns it."""
    paths = (path for path, one in census.holdings.items() if one.owners >= _FEWEST_OWNERS)
    return max(paths, key=len, default=None)


def of_leaks_size(size: float, census: Census, earlier: Census | None) -> Path | None:
    """The one container or graph that retains about what has leaked, unless it is known not to grow."""
    before = earlier.holdings if earlier else {}

    def fits(path: Path, holding: Holding) -> bool:
        # No graph outlives the job's last step by design, so a large one needs no other evidence.
        is_graph = holding.noun == "tensor" and holding.graph_size > holding.size / 2
        is_series = bool(holding.item_noun) and (holding.length or 0) > 1 and holding.size <= 2 * size
        is_flat = path in before and before[path].size >= holding.size
        return holding.size >= _MOST * size and (is_graph or is_series) and not is_flat

    fitting = sorted((path for path, holding in census.holdings.items() if fits(path, holding)), key=len)
    if not fitting or not all(_nested(fitting[0], path) for path in fitting):
        return None
    whole = census.holdings[fitting[0]].size
    return max((path for path in fitting if census.holdings[path].size >= _ALL * whole), key=len)


def growing_cache(before: Census, after: Census) -> tuple[str, int, int] | None:
    """The function with the most new executables, how many it has, and how many are new."""
    new = {name: count - before.compiled.get(name, count) for name, count in after.compiled.items()}
    name = max(new, key=lambda name: new[name] * (2.01 if name else 1), default=None)  # rather a name
    return (name, after.compiled[name], new[name]) if name is not None and new[name] > 0 else None
