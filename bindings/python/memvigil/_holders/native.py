"""The types of the library's own module: lib/holders/native_module.cc. For the checker only."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any, NewType, Protocol, Union

Function = Callable[..., Any]
Walk = NewType("Walk", object)  # its tables are freed with it
# An object's address, class and role, and the object itself if it is a number, a short str or a plain key.
Glance = tuple[int, type, str, Any]
# A native function of the value so far, or a tuple of one and its further arguments.
Step = Union[Function, tuple[Any, ...]]
Steps = tuple[Step, ...]
# A node's object (None if it has gone), "key", "index" or "", a glance at that key or the index, a variable's
# code object or module name, and whether that is a library's.
Found = tuple[Union[Glance, None], str, Any, Any, int]
# Heft, node, role, length, bytes, those in graphs, those that views pin, owners of native memory, and when it was seen.
Heavy = tuple[float, int, str, int, float, float, float, float, float]


class Native(Protocol):
    def now(self) -> float: ...
    def is_wanted(self) -> int: ...
    def warn(self, text: bytes, /) -> None: ...

    def guard(self, function: Function, faults: list[None], on_fault: Function, /) -> Function:
        """Calls it in the shield, unless there are faults. An exception goes to `on_fault`, and gives None."""

    def hook(self, function: Function, listeners: list[Any], has_trampoline: bool = ..., /) -> Function:
        """Calls it, and tells the listeners, to which more may be added. See _hooks/patch.py."""

    def hook_in_place(self, function: FunctionType, listeners: list[Any], /) -> None: ...
    def set_compiler_switch(self, switch: Function, /) -> None: ...
    def is_in_compiled_call(self) -> int: ...

    # As id(), sys._getframe(), f_code and vars(), but with no audit event, and nothing that a class overrides.
    def address(self, value: object, /) -> int: ...
    def frame(self) -> FrameType: ...
    def code_of(self, frame: FrameType, /) -> CodeType: ...
    def fields(self, value: object, /) -> dict[str, Any] | None: ...

    def read(self, value: object, steps: tuple[Step, ...], /) -> Any:
        """What the last step gives, or None once one raises or gives None."""

    def read_each(self, value: object, readings: tuple[tuple[Step, ...], ...], /) -> list[Any]: ...
    def if_exactly(self, value: object, kind: type, /) -> object: ...
    def call_method(self, value: object, name: str, /) -> object: ...
    def glance(self, value: object, /) -> Glance: ...
    def glance_at_items(self, iterable: object, /) -> list[Glance]: ...

    def function_parts(self, function: object, /) -> tuple[Any, ...] | None:
        """Its code, closure, defaults and keyword defaults."""

    def read_graph(
        self, node: object, most: int, seconds: float, seen: set[int], of_saved: Steps, of_leaf: Steps, /
    ) -> tuple[int, list[Any], list[Any], float]:
        """How many nodes it read, what the steps gave for saved tensors and leaves, and how much larger it is."""

    def leaks(self) -> tuple[int, list[dict[str, Any]]] | None:
        """The findings' revision and the leaks that may have a holder, as the watch thread last told them."""

    def room(self) -> int:
        """The bytes that this process's search may take."""

    def report(self, finding: bytes, holder: dict[str, Any], /) -> None: ...

    def words_for(self, holder: dict[str, Any], /) -> tuple[str, str]:
        """The holder and its cure, as an alert would give them."""

    def format_bytes(self, size: float, /) -> str: ...
    def is_known_text(self, text: str, /) -> int: ...
    def is_users_class(self, walk: Walk, kind: type, /) -> int: ...
    def referents(self, value: object, /) -> list[Any]: ...
    def few_items(self, container: object, /) -> list[Any]: ...

    def inline_names(self, kind: type, /) -> list[str]:
        """Of the attributes that its instances keep without a __dict__."""

    def generator_variables(self, value: object, /) -> list[Any]:
        """Names and values in turn."""

    def begin_walk(
        self, room: int, host: bool, whole: bool, stdlib: str, package: str, owner: int, /
    ) -> Walk: ...
    def advance(self, walk: Walk, now: float, tensor_hooks: object, seconds: float, /) -> int: ...
    def unweighed(self, walk: Walk, /) -> list[int]: ...
    def find(self, walk: Walk, tensor_hooks: object, nodes: list[int], /) -> list[Found]: ...
    def object_of(self, walk: Walk, tensor_hooks: object, node: int, /) -> object: ...
    def charge(
        self, walk: Walk, node: int, now: float, size: float, graph: float, view: float, /
    ) -> None: ...
    def add_up(self, walk: Walk, least_bytes: float, /) -> int: ...

    def heavy(self, walk: Walk, parent: int = ..., /) -> list[Heavy]:
        """A node's children that could be holders, or without a node, such variables."""
