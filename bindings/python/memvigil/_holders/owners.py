"""For growth that no variable matches: whether an object may own it natively, or nothing holds it at all."""

from __future__ import annotations

from .growth import is_mentioned, last_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .census import Census, Holding, Path
    from .growth import Leak
    from .source import Origin

_LEAST_CHANGE = 0.25  # of a leak's growth: with as much, variables may be holding it after all
_LEAST_PART = 0.01  # of a leak's rate: what a part of an owner must gain to be named
_MOST = 0.7  # of an owner's growth, likewise
_LONGEST_WHOLE = 128  # a longer container may be only sampled
_FEWEST_GARBAGE = 32  # more objects. Those of the call that is under way come and go in such numbers.
_WEIGHED = ("numpy", "torch")  # a census sees what their objects own
_INERT_ROLES = ("leaf", "function", "builtin", "class", "list", "tuple", "dict", "set", "deque")


class Owner:
    def __init__(self, path: Path, noun: str, is_used: bool, growing_part: Path | None) -> None:
        self.path, self.noun = path, noun
        self.is_used = is_used  # by the blamed line
        self.growing_part = growing_part


class Lasting:
    """The objects that were the same in every census. One that is made anew each time cannot own a leak."""

    def __init__(self) -> None:
        self._holdings: dict[Path, tuple[Holding, Holding]] | None = None  # the first and the latest

    def note(self, census: Census) -> None:
        if self._holdings is None:
            self._holdings = {path: (one, one) for path, one in census.holdings.items() if one.identity}
        self._holdings = {
            path: (first, latest)
            for path, (first, _) in self._holdings.items()
            if (latest := census.holdings.get(path)) and latest.identity == first.identity
        }

    def _latest(self) -> list[tuple[Path, Holding]]:
        return [(path, latest) for path, (_, latest) in (self._holdings or {}).items()]

    def is_used_by(self, origin: Origin) -> bool:
        """Whether the line, or the library that it calls, has something to keep a cache for, such as a model."""
        return any(
            origin.package in one.packages
            or (one.role not in _INERT_ROLES and last_name(path) in origin.names)
            for path, one in self._latest()
        )

    def hides_items(self, leak: Leak) -> bool:
        """Whether the lines around the leak name a container that a census does not see all of."""
        return any(
            ((one.length or 0) > _LONGEST_WHOLE or one.item_noun == "object") and is_mentioned(path, leak)
            for path, one in self._latest()
        )

    def owner(self, leak: Leak, origin: Origin) -> Owner | None:
        """It has two of these: the line names it, its library allocates, it has parts that may be native."""
        ranked = []
        for path, one in self._latest():
            is_used = last_name(path) in origin.names
            allocates = any(
                package in origin.packages and package not in _WEIGHED for package in one.packages
            )
            if one.role == "object" and is_used + allocates + (one.opaque > 0) >= 2:
                part = self._growing_part(path, leak)
                rank = (is_used, allocates, part is not None, -len(path))
                ranked.append((rank, Owner(path, one.noun, is_used, part)))
        return max(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def _growing_part(self, owner: Path, leak: Leak) -> Path | None:
        """Such as a vocabulary, whose tables in Python grow with its native ones."""
        rates = {
            path: (latest.size - first.size) / (latest.when - first.when)
            for path, (first, latest) in (self._holdings or {}).items()
            if len(path) - len(owner) <= 1 and path[: len(owner)] == owner and latest.when > first.when
        }
        least = max(_MOST * rates.pop(owner, 0), _LEAST_PART * leak.rate)
        return max((path for path in rates if rates[path] >= least), key=rates.__getitem__, default=None)


def variables_may_hold(leak: Leak, grown: float, first: Census, latest: Census) -> bool:
    """While the leak has `grown`. A container that was emptied or moved meanwhile shows no growth."""
    before, after = (
        {path: one.size for path, one in census.holdings.items() if len(path) == 2}
        for census in (first, latest)
    )
    changes = [after.get(path, 0) - before.get(path, 0) for path in {*before, *after}]
    if max([sum(changes), *map(abs, changes)]) >= _LEAST_CHANGE * grown:
        return True
    return any(
        one.length and one.size >= leak.size / 2 and is_mentioned(path, leak)
        for path, one in latest.holdings.items()
    )


def may_be_garbage(collectable: list[int], steps: float | None) -> bool:
    """From how many objects the collector tracked at each census, over that many steps."""
    fewest = min(_FEWEST_GARBAGE, steps / 2) if steps else _FEWEST_GARBAGE
    return collectable == sorted(collectable) and collectable[-1] - collectable[0] >= fewest
