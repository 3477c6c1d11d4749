"""The types of what the library gives the search: lib/monitors/leak/search_module.cc. For the checker only."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NewType, Protocol, TypeVar

_A = TypeVar("_A")
_R = TypeVar("_R")

Walk = NewType("Walk", object)  # its tables are freed with it
# A node's object (None if it has gone), "key", "index" or "", that key or index, a variable's code object or
# module name, and whether that is a library's.
Found = tuple[Any, str, Any, Any, int]
# Heft, node, role, length, bytes, those in graphs, those that views pin, opaque objects, and when it was seen.
Heavy = tuple[float, int, str, int, float, float, float, float, float]


class Native(Protocol):
    def now(self) -> float: ...
    def is_wanted(self) -> int: ...
    def collector_is_enabled(self) -> int: ...
    def warn(self, text: bytes, /) -> None: ...

    def unobserved(self, function: Callable[[_A], _R], argument: _A, /) -> _R:
        """Calls it out of sight of tracers, and so that it starts no collection."""

    def leaks(self) -> tuple[int, list[dict[str, Any]]] | None:
        """The findings' revision and the leaks that may have a holder, as the watch thread last told them."""

    def room(self) -> int:
        """The bytes that this process's search may take."""

    def report(
        self,
        finding: bytes,
        holder: bytes,
        advice: bytes,
        leak_class: str,
        verdict: str,
        bytes_to_come: int,
        /,
    ) -> None: ...
    def role(self, value: object, /) -> str: ...
    def referents(self, value: object, /) -> list[Any]: ...
    def few_items(self, container: object, /) -> list[Any]: ...

    def inline_names(self, kind: type, /) -> list[str]:
        """Of the attributes that its instances keep without a __dict__."""

    def generator_variables(self, value: object, /) -> list[Any]:
        """Names and values in turn."""

    def begin_walk(
        self,
        room: int,
        host: bool,
        whole: bool,
        stdlib: str,
        package: str,
        own: type,
        names: bytes,
        packages: bytes,
        /,
    ) -> Walk:
        """Objects with those names, or of those packages, count as heavy."""

    def advance(self, walk: Walk, now: float, tensor_hooks: object, seconds: float, /) -> int: ...
    def unweighed(self, walk: Walk, /) -> list[int]: ...
    def find(self, walk: Walk, tensor_hooks: object, nodes: list[int], /) -> list[Found]: ...
    def charge(
        self, walk: Walk, node: int, now: float, size: float, graph: float, view: float, /
    ) -> None: ...
    def add_up(self, walk: Walk, least_bytes: float, /) -> int: ...

    def coverage(self, walk: Walk, /) -> tuple[int, int]:
        """Whether it was a full search, and about how many objects the collector tracks."""

    def heavy(self, walk: Walk, parent: int = ..., /) -> list[Heavy]:
        """A node's children that could be holders, or without a node, such variables."""
